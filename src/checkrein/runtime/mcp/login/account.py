"""Signs in to one remote server, gives its connection a fresh access token, and signs out."""

import time
from collections.abc import Callable
from contextlib import closing, suppress
from contextvars import Context
from functools import cached_property
from typing import TYPE_CHECKING

from checkrein.core.errors import StoreError, UsageError
from checkrein.parse.url import secure_url, without_credentials
from checkrein.runtime.mcp.interface import GuardLike
from checkrein.runtime.mcp.login.resource import describe, valid_scopes
from checkrein.runtime.mcp.login.saved import Login, SavedLogin
from checkrein.runtime.oauth.client import SECONDS, OAuthClient, OAuthError
from checkrein.runtime.oauth.discovery import AuthorizationServer, discover
from checkrein.runtime.oauth.grants import Grants, Registration, register
from checkrein.spec.spelling import suggest

if TYPE_CHECKING:
    from checkrein.runtime.mcp.login.redirect import Redirect

LEASE_SECONDS = 3 * SECONDS
RETRY_SECONDS = 10.0

_POLL_SECONDS = 0.05
_ENDED = ("invalid_grant", "invalid_client", "unauthorized_client")


class Account:
    """Its methods block."""

    def __init__(self, guard: GuardLike, name: str) -> None:
        servers = guard.spec.settings.mcp.servers
        if name not in servers:
            raise UsageError(f"There is no server {name!r} under `mcp.servers`. {suggest(name, servers)}")
        if (url := servers[name].url) is None:
            raise UsageError(f"`{name}` has a `command`. Only a server with a `url` has a login.")
        self._guard, self._name, self._url, self._settings = guard, name, url, servers[name].oauth
        self._saved, self._now = SavedLogin(guard.secrets, name, url), guard.store.now
        self._last_read: Login | None = None
        self.advice = f"Run `checkrein mcp login {name}`, with the same spec and state."

    def sign_in(self, send_user: "Callable[[str, Redirect], None]", by: str) -> Login:
        """`send_user` is given the URL to open, and what waits for the browser."""
        from checkrein.runtime.mcp.login.redirect import Redirect

        server, resource, scopes = self._discover()
        with closing(Redirect(self._settings.redirect_port or 0)) as redirect:
            client = self._client(server, redirect.attempt.redirect_uri, scopes)
            login = Login(
                server=server.model_copy(update={"scopes_supported": None}),
                resource=resource,
                scopes=scopes,
                client_id=client.client_id,
                auth_method=client.token_endpoint_auth_method,
                secret=client.client_secret,
            )
            grants = self._grants(login)
            send_user(grants.authorization_url(redirect.attempt, scopes), redirect)
            answer, now = redirect.wait(), self._now()
            login = login.with_tokens(grants.redeem(redirect.attempt, answer), now)
        self._saved.change(lambda _: login, "signed_in", by)
        return login

    def sign_out(self, by: str) -> bool:
        """Forget the tokens, then revoke them. False if there were none. Raises OAuthError if they stay valid."""
        if (login := self._saved.change(lambda _: None, "signed_out", by)) is None:
            return False
        self._guard.store.empty_wal()
        grants = self._grants(login)
        if login.refresh:  # its access tokens end with it
            grants.revoke(login.refresh, "refresh_token")
        else:
            grants.revoke(login.access, "access_token")
        return True

    def token(self, refused: str | None = None) -> str | None:
        """The access token, or None without a login. `refused` is one that the server has just turned down."""
        while (login := self._latest()) and self._settings.issuer in (None, login.server.issuer):
            now = self._now()
            works = login.access != refused and now < login.expires
            if works and (now < login.renew_at or now < login.leased_until or not login.refresh):
                return login.access
            if not login.refresh:
                raise self._ended()
            if now >= login.leased_until and (leased := self._lease(login)):
                return self._renew(leased, works=works)
            time.sleep(_POLL_SECONDS)
        return None

    def want_scopes(self, scopes: list[str]) -> str:
        """Have the next sign-in ask for these too, and say what to do."""
        if self._settings.scopes is not None:
            return f"Add what it needs to `mcp.servers.{self._name}.oauth.scopes`. {self.advice}"
        self._saved.change(lambda login: login and login.but(scopes=valid_scopes([*login.scopes, *scopes])))
        return self.advice

    @cached_property
    def _http(self) -> OAuthClient:
        # A login serves every call, so it must not take on the `egress` list of one.
        return OAuthClient(Context().run(self._guard.egress, "mcp"))

    def _latest(self) -> Login | None:
        """Whether a request may go on while the store is unreachable is for the engine to say."""
        with suppress(StoreError):
            self._last_read = self._saved.read()
        return self._last_read

    def _discover(self) -> tuple[AuthorizationServer, str, list[str]]:
        if (url := secure_url(self._url)) is None:
            raise UsageError(f"A token is not sent unencrypted. Give `{self._name}` an HTTPS `url`.")
        found, scopes = describe(self._http, self._url)
        # Before revision 2025-06-18, a server had no metadata and was its own issuer.
        issuers = found.authorization_servers if found else [self._settings.issuer or url.origin]
        issuer = self._settings.issuer or issuers[0]
        if issuer not in issuers:
            named = without_credentials(issuers[0])
            raise OAuthError(f"The server names an issuer at {named}, which is not its `oauth.issuer`.")
        server = discover(self._http, issuer)
        if self._settings.scopes is not None:
            scopes = self._settings.scopes
        elif (earlier := self._saved.read()) and earlier.server.issuer == issuer:
            scopes = [*scopes, *earlier.scopes]
        if scopes and "offline_access" in (server.scopes_supported or ()):
            scopes = [*scopes, "offline_access"]
        canonical = url.origin if url.href == f"{url.origin}/" else url.href
        return server, found.resource if found else canonical, [*dict.fromkeys(scopes)]

    def _client(self, server: AuthorizationServer, redirect_uri: str, scopes: list[str]) -> Registration:
        if self._settings.client_id:
            return Registration(client_id=self._settings.client_id)
        try:
            return register(self._http, server, redirect_uri, scopes)
        except OAuthError as error:
            by_hand = f"Register one there, and name it under `mcp.servers.{self._name}.oauth`."
            raise OAuthError(f"No client could be registered. {error} {by_hand}") from None

    def _grants(self, login: Login) -> Grants:
        settings, secret = self._settings, login.secret
        if settings.client_secret and (settings.issuer, settings.client_id) == (
            login.server.issuer,
            login.client_id,
        ):
            secret = self._guard.secrets.get(settings.client_secret).strip()
        client = Registration.model_construct(
            client_id=login.client_id, client_secret=secret, token_endpoint_auth_method=login.auth_method
        )
        return Grants(self._http, login.server, client, login.resource)

    def _lease(self, login: Login) -> Login | None:
        """A refresh token may be good for one use, and a second can end the grant. So one process spends it."""
        leased = login.but(leased_until=self._now() + LEASE_SECONDS)
        return leased if self._saved.change(lambda held: leased if held == login else held) == login else None

    def _renew(self, login: Login, *, works: bool) -> str:
        now = self._now()
        try:
            issued = self._grants(login).refresh(login.refresh or "")
        except (OAuthError, UsageError) as error:
            code = error.code if isinstance(error, OAuthError) else None
            # An operator can mend the secret of a client that the spec names.
            if code == "invalid_grant" or (code in _ENDED and not self._settings.client_id):
                self._settle(login, lambda held: held.but(refresh=None, expires=0), "grant_ended")
                raise self._ended() from None
            self._settle(login, lambda held: held.but(leased_until=0, renew_at=self._now() + RETRY_SECONDS))
            if works:
                return login.access
            raise OAuthError(
                f"Its token could not be refreshed. {error} If this lasts: {self.advice}"
            ) from None
        if not self._settle(login, lambda held: held.with_tokens(issued, now), "refreshed"):
            raise OAuthError("Its login was changed meanwhile. Try again.")
        return issued.access_token

    def _settle(self, login: Login, change: Callable[[Login], Login], outcome: str | None = None) -> bool:
        """End the lease, unless someone has signed in or out since. A new refresh token has no other copy."""

        def is_same(held: Login | None) -> bool:
            return held is not None and (held.access, held.refresh) == (login.access, login.refresh)

        def save() -> bool:
            return is_same(
                self._saved.change(lambda held: change(held) if held and is_same(held) else held, outcome)
            )

        while self._now() < login.leased_until:
            with suppress(StoreError):
                return save()
            time.sleep(_POLL_SECONDS)
        return save()

    def _ended(self) -> OAuthError:
        return OAuthError(f"Its login has expired or was revoked. {self.advice}")
