"""The bounds under `network`."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from checkrein.parse.url import host_pattern
from checkrein.spec.section import Section, Text, Tighter

_WORD = r"[A-Za-z0-9][A-Za-z0-9!#$&^_.+-]*"


def _host(text: str) -> str:
    if host_pattern(text) is None:
        raise ValueError(
            "This is not a host.",
            "Write a name, `*.name`, an address or a range such as 10.1.0.0/16, with no scheme, port or path.",
        )
    return text


def _not_every_host(text: str) -> str:
    if text == "*":
        raise ValueError("`*` would cover every host.", "Name the hosts.")
    return text


def _header(text: str) -> str:
    if not re.fullmatch(_WORD, text):
        raise ValueError("This is not a header's name.", "Write the name alone, such as `X-Api-Key`.")
    return text


def _media_type(text: str) -> str:
    if not re.fullmatch(rf"{_WORD}/(?:{_WORD}|\*)", text):
        raise ValueError("This is not a content type.", "Write one such as `application/json` or `text/*`.")
    return text


Host = Annotated[str, AfterValidator(_host)]
NamedHost = Annotated[Host, AfterValidator(_not_every_host)]
Header = Annotated[str, AfterValidator(_header)]
MediaType = Annotated[str, AfterValidator(_media_type)]
Port = Annotated[int, Field(ge=1, le=65535)]
Seconds = Annotated[float, Field(ge=0.001, le=86400, allow_inf_nan=False)]
Bytes = Annotated[int, Field(ge=1, le=2**40)]
SurfaceName = Literal["model", "mcp", "voice", "tools", "webhook", "identity"]
Scheme = Literal["https", "http", "wss", "ws"]
# TRACE would echo the vault's credentials, and CONNECT opens a tunnel, so neither can be allowed.
Method = Literal["GET", "HEAD", "OPTIONS", "QUERY", "POST", "PUT", "PATCH", "DELETE"]


class Reach(Section):
    """Where requests may go. A request must pass `network`'s own lists and those of its surface."""

    allow: Annotated[list[Host] | None, Tighter.FEWER] = None
    schemes: Annotated[list[Scheme] | None, Tighter.FEWER] = None
    ports: Annotated[list[Port] | None, Tighter.FEWER] = None
    methods: Annotated[list[Method] | None, Tighter.FEWER] = None


class Surface(Reach):
    """One kind of traffic."""

    content_types: Annotated[list[MediaType] | None, Tighter.FEWER] = None
    timeout: Annotated[Seconds, Tighter.LOWER] = 60.0
    max_bytes: Annotated[Bytes, Tighter.LOWER] = 10 * 2**20
    refuse_credentials: Annotated[bool, Tighter.HIGHER] = False
    refuse_headers: Annotated[list[Header], Tighter.MORE] = []


class StreamingSurface(Surface):
    """Traffic whose answers run long."""

    timeout: Annotated[Seconds, Tighter.LOWER] = 3600.0
    max_bytes: Annotated[Bytes, Tighter.LOWER] = 256 * 2**20


class Surfaces(Section):
    model: StreamingSurface = StreamingSurface()
    mcp: StreamingSurface = StreamingSurface()
    voice: StreamingSurface = StreamingSurface()
    tools: Surface = Surface()
    webhook: Surface = Surface()
    identity: Surface = Surface()


class Exemption(Section):
    """Hosts or ranges that may be reached although they are not public."""

    hosts: Annotated[list[NamedHost], Tighter.FEWER]
    ports: Annotated[list[Port] | None, Tighter.FEWER] = None
    surfaces: Annotated[list[SurfaceName] | None, Tighter.FEWER] = None


class Credential(Section):
    """A secret from the vault that is sent in a header."""

    hosts: Annotated[list[NamedHost], Tighter.FEWER]
    secret: Annotated[Text, Tighter.NEITHER]
    header: Annotated[Header, Tighter.NEITHER] = "Authorization"
    prefix: Annotated[str | None, Tighter.NEITHER] = None
    ports: Annotated[list[Port] | None, Tighter.FEWER] = None
    surfaces: Annotated[list[SurfaceName] | None, Tighter.FEWER] = None


class Network(Reach):
    require_allow: Annotated[bool, Tighter.HIGHER] = False
    loopback: Annotated[Literal["ask", "deny"], Tighter.HIGHER] = "deny"
    surfaces: Surfaces = Surfaces()
    exceptions: Annotated[dict[Text, Exemption], Tighter.FEWER] = {}
    credentials: Annotated[dict[Text, Credential], Tighter.FEWER] = {}
    bind: Annotated[list[Host], Tighter.NEITHER] = []
