"""Which servers a spec may hold. A server that is not allowed fails the load, so nothing can start it."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any

from pydantic import ValidationError

from checkrein.core.errors import Problem
from checkrein.parse.url import is_under, secure_url
from checkrein.spec.mcp import Allowed, Mcp, OAuth, Server, is_server_name
from checkrein.spec.nodes import Fault, KeyPath, Node
from checkrein.spec.spelling import slip_of

_ONLY_FOR_COMMANDS = ("cwd", "env", "secrets", "sandbox")


def server_problems(layers: Sequence[Node], root: Node) -> Iterator[Problem]:
    """Every layer's allow-lists hold, so a later layer can only narrow them."""
    yield from _unmanaged(layers)
    try:
        mcp = Mcp.model_validate(_at(root, "mcp") or {})
        lists = [Allowed.model_validate(_at(layer, "mcp", "allow") or {}) for layer in layers]
    except ValidationError:
        return  # Reported as a fault of shape.
    for name, server in mcp.servers.items():
        unlisted = (fault for allowed in lists for fault in _unlisted(name, server, allowed))
        for path, message, suggestion in (*_faults(name, server, mcp), *unlisted):
            yield root.problem(("mcp", "servers", name, *path), message, suggestion)
    limits = _at(root, "limits")
    for key in limits if isinstance(limits, dict) else ():
        named = _at(root, "limits", key, "server")
        if isinstance(named, str) and named not in mcp.servers and (meant := slip_of(named, mcp.servers)):
            yield root.problem(("limits", key, "server"), f"Unknown server `{named}`.", f"Write `{meant}`.")


def _at(node: Node, *path: str) -> Any:
    for step in path:
        if (child := node.children().get(step)) is None:
            return None
        node = child
    return node.plain()


def _unmanaged(layers: Sequence[Node]) -> Iterator[Problem]:
    manager, has_identity = None, any(_at(layer, "mcp", "identity") for layer in layers)
    for layer in layers:
        if manager and _at(layer, "mcp") is not None:
            message = f"`{manager.file}` sets `mcp.managed_only`, so no later layer may write under `mcp`."
            yield layer.problem(("mcp",), message, "Remove this, or have it added to that file.")
        elif manager and _at(layer, "identity") is not None and has_identity:
            message = (
                f"`{manager.file}` sets `mcp.managed_only`, so no later layer may change its `identity`."
            )
            yield layer.problem(("identity",), message, "Remove this, or have it added to that file.")
        elif not manager and _at(layer, "mcp", "managed_only") is True:
            manager = layer


def _faults(name: str, server: Server, mcp: Mcp) -> Iterator[Fault]:
    if not is_server_name(name):
        rule = "Use up to 32 letters, digits, `-` and `_`. Start with a letter, with no `__` and no `_` at the end."
        yield Fault((), "This is not a server's name.", rule)
    if (server.command is None) == (server.url is None):
        suggestion = "Write `command: [program, argument]` or `url: https://host/path`."
        yield Fault((), "A server needs exactly one of `command` and `url`.", suggestion)
    elif server.url:
        if mcp.require_https and not secure_url(server.url):
            yield Fault(("url",), "A server on another machine must use HTTPS.", "Write `https://`.")
        for key in _ONLY_FOR_COMMANDS:
            if getattr(server, key):
                suggestion = "Remove it. A remote server's secret is named under `network.credentials`."
                yield Fault((key,), f"Only a server with a `command` can have `{key}`.", suggestion)
    yield from _oauth_faults(server)
    if server.command and server.headers:
        yield Fault(
            ("headers",), "Only a server with a `url` can have `headers`.", "Remove it, or use `env`."
        )
    if mcp.require_allow and mcp.allow.urls is None and mcp.allow.commands is None:
        suggestion = f"List it under `mcp.allow.{'urls' if server.url else 'commands'}`."
        yield Fault((), "With `mcp.require_allow`, a server must come from an allow-list.", suggestion)
    for variable in server.env.keys() & server.secrets.keys():
        yield Fault(("env", variable), "The variable is under `secrets` too.", "Remove one of them.")


def _oauth_faults(server: Server) -> Iterator[Fault]:
    oauth = server.oauth
    if server.command and oauth != OAuth():
        yield Fault(("oauth",), "Only a server with a `url` can have `oauth`.", "Remove it.")
    if oauth.client_id and not oauth.issuer:
        message = "A client belongs to one authorization server, which the MCP server must not choose."
        yield Fault(("oauth", "client_id"), message, "Add `issuer`.")
    if oauth.client_secret and not oauth.client_id:
        yield Fault(("oauth", "client_secret"), "The secret belongs to no client.", "Add `client_id`.")


def _unlisted(name: str, server: Server, allowed: Allowed) -> Iterator[Fault]:
    if allowed.names is not None and not any(fnmatchcase(name, glob) for glob in allowed.names):
        yield _not_allowed((), "name")
    if allowed.urls is None and allowed.commands is None:
        return
    if server.url and not any(is_under(server.url, entry, patterns=True) for entry in allowed.urls or ()):
        yield _not_allowed(("url",), "url")
    if server.command and not any(_is_command(server.command, entry) for entry in allowed.commands or ()):
        yield _not_allowed(("command",), "command")


def _not_allowed(path: KeyPath, part: str) -> Fault:
    suggestion = f"Remove the server, or add it to `mcp.allow.{part}s` in each file that has `mcp.allow`."
    return Fault(path, f"The server's {part} is not allowed.", suggestion)


def _is_command(command: list[str], entry: list[str]) -> bool:
    """A last word `*` stands for any further arguments."""
    return command[: len(entry) - 1] == entry[:-1] if entry[-1] == "*" else command == entry
