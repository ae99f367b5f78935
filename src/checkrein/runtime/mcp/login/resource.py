"""What a server says about its authorization: its challenge, and its protected-resource metadata (RFC 9728)."""

import re
from collections.abc import Iterable
from typing import Annotated
from urllib.request import parse_http_list

import httpx2
from pydantic import Field

from checkrein.parse.url import is_under, parse_url
from checkrein.runtime.oauth import RESOURCE_METADATA
from checkrein.runtime.oauth.client import Document, OAuthClient, OAuthError
from checkrein.spec.mcp import SCOPE

MAX_SCOPES = 100

_ITEM = re.compile(r"(?:([^\s=]+)(?:\s+(?![\s=])|\Z))?(?:([^\s=]+)\s*=\s*(.*))?")


class Resource(Document):
    resource: str
    authorization_servers: Annotated[list[str], Field(min_length=1)]
    scopes_supported: list[str] | None = None


def challenge(response: httpx2.Response) -> dict[str, str]:
    """The parameters of the Bearer challenge in WWW-Authenticate."""
    found, scheme = {}, ""
    for item in parse_http_list(response.headers.get("www-authenticate", "")):
        if match := _ITEM.fullmatch(item):
            scheme = (match[1] or scheme).lower()
            if match[2] and scheme == "bearer":
                found[match[2].lower()] = match[3].strip('"')
    return found


def valid_scopes(names: Iterable[str]) -> list[str]:
    return [name for name in dict.fromkeys(names) if SCOPE.fullmatch(name)][:MAX_SCOPES]


def describe(http: OAuthClient, url: str) -> tuple[Resource | None, list[str]]:
    """The server's metadata, if it has any, and the scopes that it wants."""
    ping, accept = {"jsonrpc": "2.0", "id": 0, "method": "ping"}, "application/json, text/event-stream"
    with http.request("POST", url, json=ping, headers={"accept": accept}) as response:
        asked = challenge(response)
    places = [asked["resource_metadata"]] if "resource_metadata" in asked else _well_known(url)
    found = http.find(Resource, *places)
    # Otherwise a server could have us fetch a token for another, and hand it over.
    if found and not is_under(url, found.resource):
        raise OAuthError("The server's metadata describes another resource than its `url`.")
    scopes = asked.get("scope", "").split() or (found and found.scopes_supported) or []
    return found, valid_scopes(scopes)


def _well_known(url: str) -> list[str]:
    if (parsed := parse_url(url)) is None:
        return []
    root = parsed.origin + RESOURCE_METADATA
    return [*dict.fromkeys([root + parsed.path, root + parsed.path.rstrip("/"), root])]
