"""People who sign in through the identity provider, and what their groups grant them. Its functions block."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from logging import getLogger
from threading import BoundedSemaphore
from typing import Any, NamedTuple

from checkrein.core.errors import UsageError
from checkrein.runtime.guard import Guard
from checkrein.runtime.oauth.claims import UnusableClaim, all_names, one_name, principal_of
from checkrein.runtime.oauth.client import OAuthClient, OAuthError
from checkrein.runtime.oauth.grants import Attempt, Registration
from checkrein.runtime.oauth.openid import OpenId
from checkrein.runtime.oauth.verify import InvalidToken
from checkrein.server.access import Refused
from checkrein.server.service import Service
from checkrein.spec.console import SignIn
from checkrein.spec.identity import Identity
from checkrein.store.tokens import Token

log = getLogger("checkrein")

# Anybody can start a sign-in, so a provider that stalls must not take all of the server's threads.
_TURNS = BoundedSemaphore(8)


class Person(NamedTuple):
    """What the provider vouched for. `groups` are only those that the spec names."""

    issuer: str
    principal: str
    tenant: str | None
    groups: list[str]
    run: str = ""  # of their entry among the tokens, so that resetting it ends their sessions


def provider_url(service: Service, attempt: Attempt) -> str:
    with _asking(service.guard) as provider:
        return provider.url(attempt, _settings(service.guard)[1].scopes)


def sign_in(service: Service, attempt: Attempt, answer: Mapping[str, str]) -> Person:
    """Who has come back from the provider with this answer. Raises Refused unless they may come in."""
    identity, settings = _settings(guard := service.guard)
    names, groups = identity.claims, identity.claims.roles or "groups"
    with _asking(guard) as provider:
        claims = provider.claims(attempt, answer, [*filter(None, (names.principal, names.tenant, groups))])
        person = Person(
            identity.issuer,
            principal_of(claims, names),
            one_name(claims, names.tenant) if names.tenant and names.tenant in claims else None,
            sorted({one.group for one in settings.groups}.intersection(all_names(claims, groups))),
        )
    try:
        token = grants(service, person)
    except Refused:
        _record(service, person, outcome="refused", tenant=person.tenant)
        raise
    granted = {key: getattr(token, key) for key in ("role", "further_roles", "tenant", "agents")}
    _record(service, person, outcome="ok", token=token.id, **granted)
    return person._replace(run=token.run)


def grants(service: Service, person: Person) -> Token:
    """What the person may do under the spec that is in force now. Raises Refused."""
    identity, settings = _settings(service.guard)
    granted = _mapped(identity, settings, person)
    entry = service.tokens.of_identity(person.issuer, person.tenant, person.principal)
    if entry is None:
        raise Refused(403, f"An admin has revoked the access of {person.principal}.")
    if person.issuer != identity.issuer or person.run not in ("", entry.run):
        raise Refused(403, "Your session has ended. Sign in again.")
    return replace(entry, **granted)


def _mapped(identity: Identity, settings: SignIn, person: Person) -> dict[str, Any]:
    """One entry decides, since a role from one and a tenant from another would grant more than either."""
    own = [one for one in settings.groups if one.group in person.groups]
    first = next((one for one in own if one.role), None)
    if first is None:
        raise Refused(
            403,
            f"The identity provider knows you as {person.principal}, but none of your groups has access "
            "to this console. Ask an admin to add you to one under `console.sign_in.groups`.",
        )
    tenant = None if first.all_tenants else first.tenant or person.tenant
    if tenant is None and identity.claims.tenant and not first.all_tenants:
        raise Refused(403, f"The identity provider gave {person.principal} no `{identity.claims.tenant}`.")
    adding = [first, *(one for one in own if not one.role and one.tenant in (None, tenant))]
    further = _distinct([role for one in adding for role in one.also_roles])
    return {"role": first.role, "tenant": tenant, "agents": _distinct(first.agents), "further_roles": further}


def _distinct(names: Collection[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))


def _record(service: Service, person: Person, **fields: Any) -> None:
    who = {"principal": person.principal, "by": person.issuer, "groups": person.groups}
    service.store.audit.append({"type": "sign_in", **who, **fields})


def _settings(guard: Guard) -> tuple[Identity, SignIn]:
    settings = guard.spec.settings
    if not (settings.identity and settings.console.sign_in):
        raise Refused(404, "This console has no identity provider. Sign in with a token.")
    return settings.identity, settings.console.sign_in


@lru_cache(maxsize=4)  # a reload brings another guard
def _provider(guard: Guard) -> OpenId:
    identity, settings = _settings(guard)

    def client() -> Registration:
        secret = settings.client_secret and guard.secrets.get(settings.client_secret).strip()
        if secret and not (secret.isascii() and secret.isprintable() and " " not in secret):
            raise UsageError(f"The secret `{settings.client_secret}` is not printable ASCII without spaces.")
        return Registration(client_id=settings.client_id, client_secret=secret)

    return OpenId(OAuthClient(guard.egress("identity")), identity.issuer, client)


@contextmanager
def _asking(guard: Guard) -> Iterator[OpenId]:
    if not _TURNS.acquire(blocking=False):
        raise Refused(503, "Too many sign-ins are waiting for the identity provider. Try again shortly.")
    try:
        yield _provider(guard)
    except (UnusableClaim, InvalidToken) as error:
        raise Refused(403, f"The identity provider's answer cannot be used. {error}") from None
    except (OAuthError, UsageError) as error:
        if code := isinstance(error, OAuthError) and error.code:
            raise Refused(403, f"The identity provider refused the sign-in, with `{code}`.") from None
        log.error("Signing in with the identity provider failed. %s", error)
        raise Refused(
            503, "Signing in with the identity provider failed. The server's log says why."
        ) from None
    finally:
        _TURNS.release()
