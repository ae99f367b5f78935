"""Puts a login's access token on each request to its server."""

import asyncio
from collections.abc import AsyncGenerator

import httpx2

from checkrein.runtime.mcp.login.account import Account
from checkrein.runtime.mcp.login.resource import challenge
from checkrein.runtime.oauth.client import OAuthError


class LoginAuth(httpx2.Auth):
    """A request that got 401 has had no effect, so it is sent once more, with a new token."""

    def __init__(self, account: Account) -> None:
        self._account = account

    async def async_auth_flow(
        self, request: httpx2.Request
    ) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        account = self._account
        if (token := await asyncio.to_thread(account.token)) is None:
            yield request
            return
        response = yield _with(request, token)
        if response.status_code == 401:
            if token := await asyncio.to_thread(account.token, token):
                response = yield _with(request, token)
            if response.status_code == 401:
                raise OAuthError(f"It refuses the login's token. {account.advice}")
        if (
            response.status_code == 403
            and (asked := challenge(response)).get("error") == "insufficient_scope"
        ):
            advice = await asyncio.to_thread(account.want_scopes, asked.get("scope", "").split())
            raise OAuthError(f"It needs a scope that the login lacks. {advice}")


def _with(request: httpx2.Request, token: str) -> httpx2.Request:
    request.headers["authorization"] = f"Bearer {token}"
    return request
