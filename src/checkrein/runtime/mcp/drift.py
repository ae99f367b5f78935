"""Keeps in the store how each server's last listing differed from the spec, and audits each difference once.

A difference belongs to the manifest that it was found against. So it is gone once the tool is pinned again, and
processes with different specs can share a store.
"""

import json
import logging
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from checkrein.core.decision import Reason
from checkrein.core.errors import StoreError
from checkrein.runtime.mcp import pins
from checkrein.runtime.mcp.interface import GuardLike
from checkrein.spec.digest import text_digest

if TYPE_CHECKING:
    from checkrein.store.drift import DriftRow
    from checkrein.store.session import Session

log = logging.getLogger("checkrein")

MOST_NEW_TOOLS = 200

_SERVER = ""
_KIND_OF_CODE = {
    "mcp.definition_changed": "changed",
    "mcp.target_missing": "mismatched",
    "mcp.injected_definition": "injected",
    "mcp.malformed_tool": "malformed",
    "manifest.unknown_tool": "new",
}
_DIFF, _PIN = "`checkrein tools diff {server}`", "`checkrein tools pin {server}`"
# What happened, and what to do next.
_ADVICE = {
    "changed": (
        "The server has changed the definition of `{tool}`.",
        f"Read the change with {_DIFF}. If it is harmless, run {_PIN} and reload the spec.",
    ),
    "injected": (
        "The definition of `{tool}` seems to hold injected instructions, so `tools pin` leaves it out.",
        f"Read it with {_DIFF}. If it is harmless, run `checkrein tools pin {{server}} --accept {{tool}}` "
        "and reload the spec.",
    ),
    "mismatched": (
        "The manifest of `{tool}` names a target that is not among the server's arguments.",
        f"Read them with {_DIFF}, correct `targets` and reload the spec.",
    ),
    "malformed": (
        "The server's definition of `{tool}` is malformed or too large.",
        "Report it to the server's maintainer, or go back to an earlier release.",
    ),
    "unreachable": (
        "The server `{server}` could not be listed, so its pins were not compared.",
        f"Run {_DIFF} to see its error.",
    ),
    "removed": (
        "The server no longer offers `{tool}`.",
        "Delete its manifest and reload the spec, or go back to the release that had it.",
    ),
    "new": (
        "The server offers `{tool}`, which has no manifest.",
        f"To use it, read {_DIFF}, run {_PIN}, review the drafted manifest and reload the spec.",
    ),
}


class Drift(NamedTuple):
    """One difference, and since when it has been seen. `tool` is empty if the server is `unreachable`."""

    server: str
    tool: str
    kind: str
    since: float

    @property
    def blocks(self) -> bool:
        return self.kind not in ("removed", "unreachable")

    @property
    def message(self) -> str:
        return _ADVICE[self.kind][0].format(server=self.server, tool=self.tool)

    @property
    def next_step(self) -> str:
        return _ADVICE[self.kind][1].format(server=self.server, tool=self.tool)


def current_drift(guard: GuardLike) -> list[Drift]:
    """What any process has seen to differ from this guard's spec, the gravest first."""
    found = [
        Drift(server, row.tool, row.kind, row.since)
        for server in guard.spec.settings.mcp.servers
        for row in _stored(guard, server)
    ]
    return sorted(found, key=lambda one: [*_ADVICE].index(one.kind))


def note_listing(guard: GuardLike, server: str, listed: Sequence[Any] | None) -> None:
    """`listed` is the whole of `tools/list`, or None if that failed. A store that fails holds up no listing."""
    from checkrein.store import drift

    seen = {_SERVER: "unreachable"} if listed is None else dict(_differences(guard, server, listed))

    def news() -> dict[str, str | None]:
        stored = {row.tool: row.kind for row in _stored(guard, server)}
        names = seen if listed is None else stored | seen
        return {name: seen.get(name) for name in names if seen.get(name) != stored.get(name)}

    def write(session: "Session") -> None:
        for name, kind in news().items():
            pin = _pin(guard, server, name)
            drift.remove(session, server, name, pin)
            if kind:
                drift.add(session, drift.DriftRow(server, name, pin, kind, session.now()))
            record = {"type": "drift", "server": server, "tool": name or None, "outcome": kind or "cleared"}
            guard.store.audit.append(record | {"spec": guard.spec.digest})

    try:
        if news():
            guard.store.write(write, lock=f"drift {server}")
    except StoreError as error:
        log.warning("How `%s` compares with its pins was not recorded. %s", server, error)


def _stored(guard: GuardLike, server: str) -> "list[DriftRow]":
    from checkrein.store import drift

    if not guard.store.exists():
        return []
    rows = guard.store.read(lambda session: drift.of_server(session, server))
    return [row for row in rows if row.kind in _ADVICE and row.pin == _pin(guard, server, row.tool)]


def _pin(guard: GuardLike, server: str, name: str) -> str:
    entry, tool = guard.spec.settings.mcp.servers[server], guard.tools.get(name)
    return text_digest(json.dumps([entry.command, entry.url, tool and [tool.digest, tool.manifest.digest]]))


def _differences(guard: GuardLike, server: str, listed: Sequence[Any]) -> Iterator[tuple[str, str]]:
    named = [
        (pins.tool_name(server, live["name"]), live)
        for live in listed
        if type(live) is dict and type(live.get("name")) is str
    ]
    unknown = sorted({name for name, _ in named if name not in guard.tools})
    left_out = set(unknown[MOST_NEW_TOOLS:])
    for name, live in named:
        if name not in left_out and (kind := _kind(guard, server, live)):
            # The server chooses a new tool's name, and may put a secret in it.
            yield name if name in guard.tools else guard.mask(name), kind
    offered, start = {name for name, _ in named}, pins.tool_name(server, "")
    for name, tool in guard.tools.items():
        is_pinned = tool.manifest.digest and tool.manifest.enabled
        if is_pinned and name.startswith(start) and "/" not in name and name not in offered:
            yield name, "removed"


def _kind(guard: GuardLike, server: str, live: dict[str, Any]) -> str | None:
    verdict = pins.admitted(guard, server, live)
    kind = _KIND_OF_CODE.get(verdict.code) if isinstance(verdict, Reason) else None
    if kind == "new" and (definition := pins.definition_of(server, live)):
        return "injected" if pins.injections(guard, definition) else kind
    return kind
