"""How the tools that the servers offer now compare with the spec."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from difflib import unified_diff
from typing import Any, Literal

from checkrein.core.errors import CheckreinError, UsageError
from checkrein.model.wire.items import Definition
from checkrein.runtime.guard import Guard
from checkrein.runtime.mcp.drift import note_listing
from checkrein.runtime.mcp.jsonrpc import RpcError
from checkrein.runtime.mcp.pins import definition_of, differences, injections, tool_name
from checkrein.runtime.mcp.upstream import connect
from checkrein.spec.spelling import suggest

Status = Literal["pinned", "new", "unpinned", "changed", "edited", "removed"]


@dataclass(slots=True)
class Compared:
    """One tool. `live` is None once it is `removed`; `edited` means that the manifest has left its digest."""

    name: str
    status: Status
    live: Definition | None
    injections: list[str]
    diff: list[str]
    listed: dict[str, Any] = field(default_factory=dict)  # as the server sent it


@dataclass(slots=True)
class Survey:
    tools: list[Compared] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


def survey(guard: Guard, servers: Sequence[str] = ()) -> Survey:
    """Start the named servers, or all. One that fails leaves the others' tools."""
    known, found = guard.spec.settings.mcp.servers, Survey()
    if not known:
        raise UsageError("The spec has no `mcp.servers`. `checkrein init --from FILE` reads a client's.")
    for server in servers:
        if server not in known:
            raise UsageError(f"Unknown server `{server}`. {suggest(server, known)}")
    for server in dict.fromkeys(servers or known):
        try:
            listed = _listed(guard, server)
        except (RpcError, CheckreinError) as error:
            found.failures.append(f"{server}: {error}")
            continue
        lives = [(live, tool) for tool in listed if (live := definition_of(server, tool))]
        counts = Counter(live.name for live, _ in lives)
        usable = [(live, tool) for live, tool in lives if counts[live.name] == 1]
        if len(usable) < len(listed):
            found.failures.append(f"{server}: Some of its tools are malformed, too large or listed twice.")
        if any(_quotes_a_secret(guard, live) for live, _ in usable):
            found.failures.append(f"{server}: A tool's definition holds a value from the vault.")
            continue
        found.tools += [*(_compared(guard, *tool) for tool in usable), *_removed(guard, server, counts)]
    return found


def _listed(guard: Guard, server: str) -> list[Any]:
    listed = None
    try:
        with closing(connect(guard, server, lambda name, message: None)) as upstream:
            listed = upstream.list("tools/list", "tools") if "tools" in upstream.capabilities() else []
        return listed
    finally:
        if guard.store.exists():
            note_listing(guard, server, listed)


def _quotes_a_secret(guard: Guard, live: Definition) -> bool:
    """Definitions are printed, and written to the spec. A short value could be there by chance."""
    text = json.dumps([live.name, live.description, live.schema])
    return any(len(value) >= 8 and json.dumps(value)[1:-1] in text for value in guard.secrets.known_values())


def _compared(guard: Guard, live: Definition, listed: dict[str, Any]) -> Compared:
    tool, before = guard.tools.get(live.name), list[str]()
    status: Status = "new"
    if tool and differences(live, tool.manifest):
        status, before = "changed", _lines(tool.manifest.description, tool.manifest.args_schema)
    elif tool and tool.manifest.digest:
        return Compared(
            live.name, "pinned" if tool.manifest.digest == tool.digest else "edited", live, [], []
        )
    elif tool:
        status = "unpinned"
    diff = list(unified_diff(before, _lines(live.description, live.schema), lineterm=""))[2:]
    return Compared(live.name, status, live, injections(guard, live), diff, listed)


def _removed(guard: Guard, server: str, offered: Counter[str]) -> Iterator[Compared]:
    for name, tool in guard.tools.items():
        if name.startswith(tool_name(server, "")) and tool.manifest.digest and name not in offered:
            yield Compared(name, "removed", None, [], [])


def _lines(description: str | None, schema: dict[str, Any] | None) -> list[str]:
    text = json.dumps(schema or {}, indent=2, sort_keys=True, ensure_ascii=False)
    return [*(description or "").split("\n"), *text.split("\n")]
