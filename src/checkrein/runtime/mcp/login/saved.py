"""One server's login, as the vault holds it. Each token is an entry of its own, so that it is masked."""

import math
from collections.abc import Callable
from hashlib import sha256
from typing import Any

from pydantic import ValidationError

from checkrein.runtime.oauth.client import Document
from checkrein.runtime.oauth.discovery import AuthorizationServer
from checkrein.runtime.oauth.grants import Issued
from checkrein.store.vault import Vault

EARLY_SECONDS = 60.0

_SECRETS = ("access", "former", "refresh", "secret")
_NEVER = 2.0**53


class Login(Document):
    """`former` is the access token before this one, which a server may still echo. Times are the store's."""

    server: AuthorizationServer
    resource: str
    scopes: list[str]  # those asked for, and those that the server has missed since
    client_id: str
    auth_method: str | None
    secret: str | None = None  # of a client that registered itself
    access: str = ""
    former: str | None = None
    refresh: str | None = None
    expires: float = _NEVER
    renew_at: float = _NEVER
    leased_until: float = 0  # while one process spends the refresh token

    def but(self, **changes: Any) -> "Login":
        return self.model_copy(update=changes)

    def with_tokens(self, issued: Issued, now: float) -> "Login":
        life = issued.expires_in or math.inf
        return self.but(
            access=issued.access_token,
            former=self.access,
            refresh=issued.refresh_token or self.refresh,
            expires=min(now + life, _NEVER),
            renew_at=min(now + life - min(EARLY_SECONDS, life / 2), _NEVER),
            leased_until=0,
        )


class SavedLogin:
    """The entries' names cover the URL, so a server of the same name at another address gets no token."""

    def __init__(self, vault: Vault, name: str, url: str) -> None:
        self._vault, self._prefix = vault, f"oauth.{name}.{sha256(url.encode()).hexdigest()[:16]}."

    def read(self) -> Login | None:
        return _login(self._vault.group(self._prefix))

    def change(
        self,
        change: Callable[[Login | None], Login | None],
        outcome: str | None = None,
        by: str | None = None,
    ) -> Login | None:
        """In one transaction. It returns the login as it was. An `outcome` is audited."""
        return _login(
            self._vault.change_group(self._prefix, lambda held: _entries(change(_login(held))), outcome, by)
        )


def _login(entries: dict[str, str]) -> Login | None:
    """One that has lost an entry counts as none, so that signing in again mends it."""
    try:
        login = Login.model_validate_json(entries.get("login", ""))
    except ValidationError:
        return None
    return login.but(**{key: entries.get(key) for key in _SECRETS}) if "access" in entries else None


def _entries(login: Login | None) -> dict[str, str]:
    if login is None:
        return {}
    secrets = {key: value for key in _SECRETS if (value := getattr(login, key))}
    return secrets | {"login": login.model_dump_json(exclude={*_SECRETS})}
