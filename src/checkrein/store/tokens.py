"""Bearer tokens. Only a keyed hash is kept, and it covers the grants, so an edited row lets nobody in."""

import hmac
import json
import re
import secrets
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from functools import reduce
from hashlib import sha256
from typing import Any, Literal, get_args

from sqlalchemy import Column, Double, Table, Text, bindparam, null, select

from checkrein.core.caller import Caller
from checkrein.core.errors import UsageError
from checkrein.spec.retention import Retention
from checkrein.store import Store
from checkrein.store.keys import Keys
from checkrein.store.retention import finish_run
from checkrein.store.schema import Statement, metadata
from checkrein.store.session import Session

Role = Literal["admin", "approver", "viewer", "agent"]

MAX_SECONDS = 3650 * 86400
PREFIX = "crt_"
_IDENTITY = "idp_"
_TOKEN = re.compile(PREFIX + r"([0-9a-f]{12})_[0-9a-f]{64}")

tokens = Table(
    "tokens",
    metadata,
    Column("id", Text, primary_key=True),
    Column("role", Text, nullable=False),
    Column("tenant", Text),
    Column("principal", Text),
    Column("agents", Text, nullable=False),
    Column("created", Double, nullable=False),
    Column("expires", Double),
    Column("revoked", Double),
    Column("run", Text, nullable=False),
    Column("further_roles", Text, nullable=False),
    Column("hash", Text, nullable=False),
)

_THIS = tokens.c.id == bindparam("token")
_ADD = Statement(tokens.insert())
_ALL = Statement(select(tokens).order_by(tokens.c.created))
_FIND = Statement(select(tokens).where(_THIS))
_REVOKE = Statement(tokens.update().where(_THIS).values(revoked=bindparam("now"), hash=""))
_REHASH = Statement(tokens.update().where(_THIS).values(hash=bindparam("fresh")))
_RESET = Statement(tokens.update().where(_THIS).values(run=bindparam("fresh")))
_READMIT = Statement(tokens.update().where(_THIS).values(revoked=null(), hash=bindparam("fresh")))


@dataclass(frozen=True, slots=True)
class Token:
    """What a token grants. `run` is the id of its run in the MCP gateway."""

    id: str
    role: Role
    tenant: str | None
    principal: str | None
    agents: tuple[str, ...]
    created: float
    expires: float | None
    revoked: float | None
    run: str
    further_roles: tuple[str, ...] = ()

    @property
    def roles(self) -> tuple[str, ...]:
        """The roles that policies and `approver_role` see. Only `role` grants access to routes."""
        return self.role, *self.further_roles

    @property
    def is_identity(self) -> bool:
        """Whether it is the entry of somebody whom an identity provider has vouched for."""
        return self.id.startswith(_IDENTITY)

    def status(self, now: float) -> Literal["active", "expired", "revoked"]:
        if self.revoked is not None:
            return "revoked"
        return "expired" if self.expires is not None and now >= self.expires else "active"


class Tokens:
    """Issues, verifies and revokes bearer tokens. `by` says in the audit log who made a change."""

    def __init__(self, store: Store, clock: Callable[[], float] | None = None) -> None:
        self._store, self._clock = store, clock or store.now

    def create(
        self,
        role: Role,
        *,
        tenant: str | None = None,
        principal: str | None = None,
        agents: Iterable[str] = (),
        further_roles: Iterable[str] = (),
        seconds: float | None = None,
        by: str | None = None,
    ) -> tuple[str, Token]:
        """Issue a token, and return its text and grants. The text is not stored. Without `seconds` it never expires."""
        granted, further = tuple(dict.fromkeys(agents)), tuple(dict.fromkeys(further_roles))
        _check(role, tenant, principal, granted, seconds)
        _check_further(further)
        now = float(self._store.read(lambda _: self._clock()))
        expires = None if seconds is None else now + seconds
        id = secrets.token_hex(6)
        token = Token(id, role, tenant, principal, granted, now, expires, None, _new_run(), further)
        text = f"{PREFIX}{token.id}_{secrets.token_hex(32)}"
        self._store.write(lambda session: self._add(session, text, token, by), lock="tokens")
        return text, token

    def verify(self, text: str) -> Token | None:
        """The grants of a token that is genuine and in force."""
        match = _TOKEN.fullmatch(text)
        return self._store.read(lambda session: self._in_force(session, match[1], text)) if match else None

    def of_identity(self, issuer: str, tenant: str | None, principal: str) -> Token | None:
        """The entry of someone whom an identity provider has vouched for, unless it is revoked.

        It is made at their first call, and holds their run, so that a new access token does not clear its taint.
        """
        id = _IDENTITY + sha256(json.dumps([issuer, tenant, principal]).encode()).hexdigest()[:24]

        def enrol(session: Session) -> Token | None:
            if not session.rows(_FIND, token=id):
                token = Token(id, "agent", tenant, principal, (), self._clock(), None, None, _new_run())
                self._add(session, id, token, issuer)
            return self._in_force(session, id, id)

        known = self._store.read(lambda session: self._in_force(session, id, id))
        return known or self._store.write(enrol, lock="tokens")

    def status(self, token: Token) -> str:
        return token.status(self._clock())

    def find(self, id: str) -> Token:
        return self._store.read(lambda session: _find(session, id))

    def all(self) -> list[Token]:
        return [_token(row) for row in self._store.read(lambda session: session.rows(_ALL))]

    def revoke(self, id: str, *, by: str | None = None) -> None:
        """Refuse the token from now on, and end its run."""

        def work(session: Session) -> None:
            token = _find(session, id)
            if token.revoked is None:
                session.change(_REVOKE, token=id, now=self._clock())
                self._end_run(session, "revoked", token, by)

        self._store.write(work, lock="tokens")

    def reset(self, id: str, *, by: str | None = None) -> None:
        """End the token's run, and give it a new one that has read nothing. A revoked identity is let in again."""

        def work(session: Session) -> None:
            token = _find(session, id)
            if token.is_identity and token.revoked is not None:
                session.change(_READMIT, token=id, fresh=_hash(session, id, token))
            elif (status := token.status(self._clock())) != "active":
                raise UsageError(f"The token is {status}. Create another.")
            session.change(_RESET, token=id, fresh=_new_run())
            self._end_run(session, "reset", token, by)

        self._store.write(work, lock="tokens")

    def _add(self, session: Session, text: str, token: Token, by: str | None) -> None:
        lists = {"agents": json.dumps(token.agents), "further_roles": json.dumps(token.further_roles)}
        session.change(_ADD, **asdict(token) | lists, hash=_hash(session, text, token))
        self._record("created", token, by)

    def _in_force(self, session: Session, id: str, text: str) -> Token | None:
        for row in session.rows(_FIND, token=id):
            token = _token(row)
            if hmac.compare_digest(_hash(session, text, token).encode(), row[-1].encode()):
                return token if token.status(self._clock()) == "active" else None
        return None

    def _end_run(self, session: Session, outcome: str, token: Token, by: str | None) -> None:
        # Whoever stops a token may want to see what it did, so erasing is left to pruning.
        finish_run(session, self._store.audit, Retention(keep_content=True), token.run, self._clock())
        self._record(outcome, token, by)

    def _record(self, outcome: str, token: Token, by: str | None) -> None:
        keys = ("role", "further_roles", "tenant", "principal", "agents", "run")
        grants = {key: getattr(token, key) for key in keys}
        self._store.audit.append({"type": "token", "outcome": outcome, "token": token.id, "by": by, **grants})


def _check(
    role: str, tenant: str | None, principal: str | None, agents: tuple[str, ...], seconds: float | None
) -> None:
    if role not in get_args(Role):
        raise UsageError(f"A token's role is one of {', '.join(get_args(Role))}.")
    for agent in agents or (None,):
        Caller(agent, tenant, principal)
    if any(name is not None and not name.strip() for name in (tenant, principal, *agents)):
        raise UsageError("A token's tenant, principal and agents cannot be blank.")
    if seconds is not None and not 0 < seconds <= MAX_SECONDS:
        raise UsageError("A token's lifetime is more than 0, and ten years at most.")


def _check_further(roles: tuple[str, ...]) -> None:
    if not all(name.strip() and name.isprintable() and len(name) <= 256 for name in roles):
        raise UsageError("A further role is a printable name of 1 to 256 characters.")
    if set(roles) & set(get_args(Role)):
        raise UsageError(f"A token has just one of {', '.join(get_args(Role))}, so none is a further role.")


def _find(session: Session, id: str) -> Token:
    for row in session.rows(_FIND, token=id):
        return _token(row)
    raise UsageError("No token has this id. `checkrein tokens list` shows the ids.")


def _token(row: Any) -> Token:
    id, role, tenant, principal, agents, created, expires, revoked, run, further, _ = row
    agents, further = tuple(json.loads(agents)), tuple(json.loads(further))
    return Token(id, role, tenant, principal, agents, created, expires, revoked, run, further)


def _hash(session: Session, text: str, token: Token) -> str:
    covered = json.dumps([text, token.roles, token.tenant, token.principal, token.agents, token.expires])
    return reduce(_hash_under, session.checked_keys().generations, covered)


def _hash_under(text: str, keys: Keys) -> str:
    return hmac.digest(keys.derive(b"tokens"), text.encode(), "sha256").hex()


def rehash(session: Session) -> None:
    """Hash each stored hash under a new master key, so that the old key can forge no row."""
    for id, *_, stored in session.rows(_ALL):
        if stored:
            session.change(_REHASH, token=id, fresh=_hash_under(stored, session.keys))


def _new_run() -> str:
    return f"mcp_{secrets.token_hex(12)}"
