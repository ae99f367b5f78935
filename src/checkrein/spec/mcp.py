"""Settings for the MCP servers behind the gateway, and the names under which their tools are served."""

import hashlib
import json
import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from checkrein.parse.url import parse_url, secure_url
from checkrein.spec.confine import Variable
from checkrein.spec.network import Header, Port, Seconds
from checkrein.spec.secrets import SecretName
from checkrein.spec.section import Section, Text, Tighter

_SERVER = re.compile(r"[A-Za-z][A-Za-z0-9-]*+(?:_[A-Za-z0-9-]++)*+")
SCOPE = re.compile(r"[!#-\[\]-~]{1,200}")

_OWN_HEADERS = ("host", "accept", "content-type", "content-length", "transfer-encoding", "last-event-id")

Pack = Literal[
    "atlassian",
    "fetch",
    "filesystem",
    "git",
    "github",
    "notion",
    "playwright",
    "postgres",
    "slack",
    "supabase",
]
Governed = Literal["allow", "ask", "deny"]


def is_server_name(text: str) -> bool:
    """In `server__tool`, the first `__` must be where the server's name ends."""
    return len(text) <= 32 and _SERVER.fullmatch(text) is not None


def _word(text: str) -> str:
    if "\0" in text:
        raise ValueError("The text holds a NUL character.", "Remove it.")
    return text


def _command(words: list[str]) -> list[str]:
    if not (words and words[0].strip()):
        raise ValueError("The command names no program.", "Write [program, argument, ...].")
    return words


def _url(text: str) -> str:
    if not (text.lower().startswith(("https://", "http://")) and parse_url(text)):
        raise ValueError("This is not a server's URL.", "Write https://host/path, with no user or password.")
    return text


def _identifier(text: str) -> str:
    if not (url := secure_url(text)) or url.query or url.fragment:
        raise ValueError(
            "OAuth cannot use this URL.", "Write https://host/path, with no query. HTTP is for loopback."
        )
    return text


def _plain_header(name: str) -> str:
    if name.lower() in ("authorization", "proxy-authorization", "cookie"):
        raise ValueError("This header holds a credential.", "Name its secret under `network.credentials`.")
    if name.lower() in _OWN_HEADERS or name.lower().startswith("mcp-"):
        raise ValueError("The gateway sets this header itself.", "Remove it.")
    return name


def _header_value(text: str) -> str:
    if not (text.isascii() and text.isprintable() and text == text.strip()):
        raise ValueError(
            "This is not a header's value.", "Write one line of ASCII, with no space at its ends."
        )
    return text


def _scope(text: str) -> str:
    if not SCOPE.fullmatch(text):
        raise ValueError("This is not one scope.", "List each scope by itself, with no space or quote.")
    return text


PlainHeaders = dict[
    Annotated[Header, AfterValidator(_plain_header)], Annotated[str, AfterValidator(_header_value)]
]
Word = Annotated[str, AfterValidator(_word)]
Words = Annotated[list[Word], AfterValidator(_command)]
Address = Annotated[str, AfterValidator(_url)]
Identifier = Annotated[str, AfterValidator(_identifier)]
Scope = Annotated[str, AfterValidator(_scope)]


class OAuth(Section):
    """For `checkrein mcp login`, which discovers whatever is not set. `client_secret` is a name in the vault."""

    issuer: Annotated[Identifier | None, Tighter.NEITHER] = None
    client_id: Annotated[Annotated[str, Field(pattern=r"^[!-~]{1,2000}$")] | None, Tighter.NEITHER] = None
    client_secret: Annotated[SecretName | None, Tighter.NEITHER] = None
    scopes: Annotated[list[Scope] | None, Tighter.FEWER] = None
    redirect_port: Annotated[Port | None, Tighter.NEITHER] = None


class Server(Section):
    """One MCP server: a `command` to start, or a `url`. `secrets` maps a variable's name to one in the vault."""

    command: Annotated[Words | None, Tighter.NEITHER] = None
    url: Annotated[Address | None, Tighter.NEITHER] = None
    oauth: OAuth = OAuth()
    cwd: Annotated[Word | None, Tighter.NEITHER] = None
    env: Annotated[dict[Variable, Word], Tighter.NEITHER] = {}
    headers: Annotated[PlainHeaders, Tighter.NEITHER] = {}
    secrets: Annotated[dict[Variable, SecretName], Tighter.FEWER] = {}
    pack: Annotated[Pack | None, Tighter.NEITHER] = None
    sandbox: Annotated[bool, Tighter.HIGHER] = False
    timeout: Annotated[Seconds, Tighter.LOWER] = 120.0
    start_timeout: Annotated[Seconds, Tighter.LOWER] = 60.0
    stderr: Annotated[Literal["log", "discard"], Tighter.HIGHER] = "discard"
    max_message_bytes: Annotated[int, Field(ge=1024, le=2**30), Tighter.LOWER] = 16 * 2**20
    sampling: Annotated[Governed, Tighter.HIGHER] = "deny"
    elicitation: Annotated[Literal["allow", "deny"], Tighter.HIGHER] = "allow"


class Allowed(Section):
    """Which servers a spec may hold. With `urls` or `commands`, a server must match an entry of one of them."""

    names: Annotated[list[Text] | None, Tighter.FEWER] = None
    urls: Annotated[list[Address] | None, Tighter.FEWER] = None
    commands: Annotated[list[Words] | None, Tighter.FEWER] = None


class ProtectedResource(Section):
    """Which of the identity provider's tokens the gateway accepts over HTTP. `resource` is its URL."""

    resource: Annotated[Identifier, Tighter.NEITHER]
    audience: Annotated[Text | None, Tighter.NEITHER] = None
    scopes: Annotated[list[Scope], Tighter.MORE] = []


class Mcp(Section):
    """A layer with `managed_only` is the last that may write under `mcp`."""

    allow: Allowed = Allowed()
    identity: Annotated[ProtectedResource | None, Tighter.NEITHER] = None
    managed_only: Annotated[bool, Tighter.HIGHER] = False
    require_allow: Annotated[bool, Tighter.HIGHER] = False
    require_https: Annotated[bool, Tighter.HIGHER] = True
    servers: Annotated[dict[Text, Server], Tighter.FEWER] = {}


# Model providers take 64 characters, and clients put `mcp__checkrein__` in front.
MAX_LENGTH = 48

_UNACCEPTED = re.compile(r"[^A-Za-z0-9_-]")
_HASHED = re.compile(r"-[0-9a-f]{10}\Z")


def tool_name(server: str, tool: str) -> str:
    """`server__tool`. A name that had to be altered ends in a hash, so that it stays distinct."""
    name = f"{server}__{tool}"
    accepted = _UNACCEPTED.sub("_", name)[:MAX_LENGTH]
    if accepted == name and _SERVER.fullmatch(server) and not _HASHED.search(name):
        return name
    suffix = "-" + hashlib.sha256(json.dumps([server, tool]).encode()).hexdigest()[:10]
    start = "" if accepted[0].isalpha() else "_"
    return (start + accepted)[: MAX_LENGTH - len(suffix)] + suffix
