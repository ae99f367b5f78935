"""Uploaded policies, and the tenants and runs that they are bound to. Each is identified by its text's digest."""

from dataclasses import dataclass

from sqlalchemy import Column, Double, Table, Text, bindparam, or_, select

from checkrein.core.errors import StoreError, UsageError
from checkrein.spec.digest import text_digest
from checkrein.store import Store
from checkrein.store.schema import Statement, metadata
from checkrein.store.session import Session

MAX_POLICIES = 256
MAX_BOUND = 16

# A key cannot be null, so empty text stands for no tenant, and for all of a tenant's runs.
policies = Table(
    "policies",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("digest", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("text", Text, nullable=False),
    Column("created", Double, nullable=False),
)
bindings = Table(
    "policy_bindings",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("run", Text, primary_key=True),
    Column("digest", Text, primary_key=True),
)

_OWNED, _BOUND = (table.c.tenant == bindparam("tenant") for table in (policies, bindings))
_THIS, _OF_THIS = (table.c.digest == bindparam("digest") for table in (policies, bindings))
_TO_RUN = bindings.c.run == bindparam("run")
_ADD = Statement(policies.insert())
_DIGESTS = Statement(select(policies.c.digest).where(_OWNED).order_by(policies.c.created))
_FIND = Statement(select(policies.c.name, policies.c.text, policies.c.created).where(_OWNED, _THIS))
_DELETE = Statement(policies.delete().where(_OWNED, _THIS))
_BIND = Statement(bindings.insert(), unless_present=True)
_UNBIND = Statement(bindings.delete().where(_BOUND, _OF_THIS, _TO_RUN))
_PLACES = Statement(select(bindings.c.run).where(_BOUND, _OF_THIS).order_by(bindings.c.run))
_HERE = Statement(select(bindings.c.digest).where(_BOUND, _TO_RUN))
_IN_FORCE = Statement(select(bindings.c.digest).where(_BOUND, or_(bindings.c.run == "", _TO_RUN)))
_ALL_BOUND = Statement(select(bindings.c.tenant, bindings.c.digest).distinct())


class NoSuchPolicy(UsageError):
    def __init__(self) -> None:
        super().__init__("No policy has this digest.")


@dataclass(frozen=True, slots=True)
class Uploaded:
    """A stored policy. `whole_tenant` and `runs` say where it is bound."""

    digest: str
    name: str
    text: str
    created: float
    whole_tenant: bool
    runs: tuple[str, ...]


class Policies:
    """Manages one tenant's policies. `by` says in the audit log who made a change."""

    def __init__(self, store: Store, tenant: str | None) -> None:
        self._store, self._tenant, self._key = store, tenant, tenant or ""

    def add(self, name: str, text: str, *, by: str) -> Uploaded:
        """Upload a policy. One with the same text keeps its name and bindings."""
        digest = text_digest(text)

        def work(session: Session) -> Uploaded:
            known = session.rows(_DIGESTS, tenant=self._key)
            if (digest,) not in known:
                if len(known) >= MAX_POLICIES:
                    raise UsageError(f"A tenant can keep {MAX_POLICIES} policies. Delete one.")
                row = {"digest": digest, "name": name, "text": text, "created": session.now()}
                session.change(_ADD, tenant=self._key, **row)
                self._record("uploaded", digest, None, by)
            return self._find(session, digest)

        return self._store.write(work, lock=f"policies {self._key}")

    def find(self, digest: str) -> Uploaded:
        return self._store.read(lambda session: self._find(session, digest))

    def all(self) -> list[Uploaded]:
        def work(session: Session) -> list[Uploaded]:
            found = (self._get(session, digest) for (digest,) in session.rows(_DIGESTS, tenant=self._key))
            return [policy for policy in found if policy]

        return self._store.read(work)

    def delete(self, digest: str, *, by: str) -> None:
        def work(session: Session) -> None:
            policy = self._find(session, digest)
            if policy.whole_tenant or policy.runs:
                raise UsageError("The policy is still bound. Unbind it first.")
            session.change(_DELETE, tenant=self._key, digest=digest)
            self._record("deleted", digest, None, by)

        self._store.write(work, lock=f"policies {self._key}")

    def bind(self, digest: str, run: str | None, *, by: str) -> Uploaded:
        """Bind a policy to one run, or with None to all of the tenant's runs."""

        def work(session: Session) -> Uploaded:
            self._find(session, digest)
            if session.change(_BIND, tenant=self._key, run=run or "", digest=digest):
                if len(session.rows(_HERE, tenant=self._key, run=run or "")) > MAX_BOUND:
                    raise UsageError(f"A tenant or a run can have {MAX_BOUND} policies bound. Unbind one.")
                self._record("bound", digest, run, by)
            return self._find(session, digest)

        return self._store.write(work, lock=f"policies {self._key}")

    def unbind(self, digest: str, run: str | None, *, by: str) -> Uploaded:
        def work(session: Session) -> Uploaded:
            if session.change(_UNBIND, tenant=self._key, run=run or "", digest=digest):
                self._record("unbound", digest, run, by)
            return self._find(session, digest)

        return self._store.write(work, lock=f"policies {self._key}")

    def in_force(self, run: str | None) -> tuple[str, ...]:
        """The digests of those that are bound to the tenant or to this run, sorted."""
        rows = self._store.read(lambda session: session.rows(_IN_FORCE, tenant=self._key, run=run or ""))
        return tuple(sorted({digest for (digest,) in rows}))

    def _find(self, session: Session, digest: str) -> Uploaded:
        if policy := self._get(session, digest):
            return policy
        raise NoSuchPolicy

    def _get(self, session: Session, digest: str) -> Uploaded | None:
        for name, text, created in session.rows(_FIND, tenant=self._key, digest=digest):
            if text_digest(text) != digest:
                raise StoreError(f"The stored text of the policy {digest} has been altered.")
            runs = [run for (run,) in session.rows(_PLACES, tenant=self._key, digest=digest)]
            return Uploaded(digest, name, text, created, "" in runs, tuple(filter(None, runs)))
        return None

    def _record(self, outcome: str, digest: str, run: str | None, by: str) -> None:
        entry = {"outcome": outcome, "policy": digest, "tenant": self._tenant, "run": run, "by": by}
        self._store.audit.append({"type": "policy", **entry})


def bound_anywhere(store: Store) -> list[Uploaded]:
    rows = store.read(lambda session: session.rows(_ALL_BOUND))
    return [Policies(store, tenant or None).find(digest) for tenant, digest in rows]
