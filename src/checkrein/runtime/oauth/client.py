"""The requests of OAuth. Another party names most of their URLs, so each meets the network rules."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

import httpx2
from pydantic import BaseModel, ConfigDict, ValidationError

from checkrein.confine.connect import vetted_addresses
from checkrein.confine.egress import Egress
from checkrein.confine.http import client
from checkrein.core.decision import Decision
from checkrein.core.errors import CheckreinError, Denied
from checkrein.parse.url import Url, secure_url, without_credentials

SECONDS = 10.0
MAX_BYTES = 2**20


class OAuthError(CheckreinError):
    """`code` is the authorization server's, such as `invalid_grant`. No more of an answer is ever quoted."""

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code


class Document(BaseModel):
    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)

    def __repr_args__(self) -> list[Any]:
        return []  # some hold tokens


D = TypeVar("D", bound=Document)


class OAuthClient:
    """It follows no redirect, and sends nothing from `network.credentials`. Its methods block."""

    def __init__(self, egress: Egress) -> None:
        rules = egress.rules.for_oauth(egress.surface, SECONDS, MAX_BYTES)
        self._egress = replace(egress, rules=rules, own_authorization=True)

    def find(self, kind: type[D], *urls: str) -> D | None:
        """The document at the first of these URLs that has one."""
        for url in urls:
            with self.request("GET", url) as response:
                if response.is_server_error or response.status_code == 429:
                    raise _refusal(url, response)
                if response.status_code == 200 and "html" not in response.headers.get("content-type", ""):
                    return _parsed(kind, url, response.read())
        return None

    def get(self, kind: type[D], url: str, **content: Any) -> D:
        return self._exchange("GET", kind, url, **content)

    def post(self, kind: type[D], url: str, **content: Any) -> D:
        return self._exchange("POST", kind, url, **content)

    def _exchange(self, method: str, kind: type[D], url: str, **content: Any) -> D:
        with self.request(method, url, **content) as response:
            if not response.is_success:
                raise _refusal(url, response)
            return _parsed(kind, url, response.read() if kind.model_fields else b"{}")

    @contextmanager
    def request(self, method: str, url: str, **content: Any) -> Iterator[httpx2.Response]:
        """The response, with its body unread."""
        with _explained(url), client(self._egress) as http:
            http.headers["accept"] = "application/json"
            with http.stream(method, _secure(url).href, follow_redirects=False, **content) as response:
                yield response

    def for_browser(self, url: str) -> str:
        """Check a URL that the user will be sent to, as if it were ours to fetch."""
        egress, target = self._egress, _secure(url)
        with _explained(url):
            try:
                if reasons := egress.rules.check(target.href, surface=egress.surface):
                    raise Denied(Decision.of(reasons))
                vetted_addresses(
                    egress.rules, egress.resolver, target.host, target.port_number, egress.surface
                )
            except Denied as denied:
                egress.stop("GET", target.href, denied.decision.objections[0])
        return target.href


def error_code(value: object) -> str | None:
    """An `error` that is safe to show."""
    return value if isinstance(value, str) and re.fullmatch(r"[a-z_]{1,40}", value) else None


def _secure(url: str) -> Url:
    if not (parsed := secure_url(url)):
        raise OAuthError(
            f"OAuth needs HTTPS, or HTTP on loopback, but was sent to {without_credentials(url)}."
        )
    return parsed


@contextmanager
def _explained(url: str) -> Iterator[None]:
    origin = without_credentials(url)
    try:
        yield
    except Denied as denied:
        reason = denied.decision.objections[0]
        raise OAuthError(
            f"{origin} is outside the network rules. {reason.message} {reason.suggestion}"
        ) from None
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise OAuthError(f"{origin} could not be reached ({type(error).__name__}).") from None


def _parsed(kind: type[D], url: str, body: bytes) -> D:
    try:
        return kind.model_validate_json(body)
    except ValidationError as error:
        place = error.errors()[0]["loc"]
        fault = f"has no valid `{place[0]}`" if place else "is not a JSON object"
        raise OAuthError(f"An answer from {without_credentials(url)} {fault}.") from None


def _refusal(url: str, response: httpx2.Response) -> OAuthError:
    response.read()
    try:
        code = error_code(response.json()["error"])
    except (ValueError, LookupError, TypeError, RecursionError):
        code = None
    said = f"`{code}`" if code else f"HTTP status {response.status_code}"
    return OAuthError(f"{without_credentials(url)} answered with {said}.", code)
