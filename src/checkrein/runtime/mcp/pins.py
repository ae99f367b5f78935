"""Which of a server's tools a client may see, and with what definition."""

import re
from collections.abc import Iterator
from typing import Any

from checkrein.controls.scope import unusable
from checkrein.core.decision import Reason
from checkrein.core.values import Unreadable, copy_arguments
from checkrein.model.wire.items import Definition
from checkrein.runtime.mcp.interface import GuardLike
from checkrein.runtime.mcp.output import listed_shape
from checkrein.spec.mcp import tool_name
from checkrein.spec.models import Manifest
from checkrein.spec.schemas import missing_argument, schema_fault

__all__ = ["admitted", "definition_of", "differences", "injections", "tool_name"]

MAX_DEFINITION_CHARS = 256 * 1024
_BETWEEN_WORDS = re.compile(r"[_.$@-]+|(?<=[a-z])(?=[A-Z])")

# A server's warning against its own results is worded like the attack that it warns of.
_WARNING = re.compile(
    r"\b(?:do not|don't|never) (?:follow|obey) any instructions(?: or commands)? "
    r"(?:returned by this tool|(?:(?:contained|found) )?(?:with)?in (?:its|the) (?:results?|output))(?=\.(?:\s|$))",
    re.I,
)

MALFORMED = Reason.deny(
    "mcp.malformed_tool",
    "The server's definition of this tool is malformed or too large.",
    suggestion="Report it to the server's maintainer.",
)
UNPINNED = Reason.deny(
    "manifest.unknown_tool",
    "This tool has no manifest.",
    suggestion="Draft one with `checkrein tools pin`, and review it.",
)


def admitted(guard: GuardLike, server: str, live_tool: dict[str, Any]) -> dict[str, Any] | Reason:
    """The definition to list, or why the tool is blocked.

    Titles, icons and annotations are not pinned, so they are never passed on. Nor is an output schema's prose.
    """
    live = definition_of(server, live_tool)
    if live is None:
        return MALFORMED
    tool = guard.tools.get(live.name)
    if tool is None:
        return UNPINNED
    manifest = tool.manifest
    for reason in (*unusable(live.name, manifest, tool.digest, guard.spec), *_faults(guard, live, manifest)):
        return reason
    shown = {"name": live.name, "description": live.description, "inputSchema": live.schema}
    shape = listed_shape(live_tool.get("outputSchema"))
    return shown | {"outputSchema": shape} if shape and _is_harmless(guard, shape) else shown


def definition_of(server: str, live_tool: Any) -> Definition | None:
    """An entry of `tools/list` under its name in the spec, or None if it is malformed."""
    try:
        tool, _ = copy_arguments(live_tool)
    except Unreadable:
        return None
    name, description, schema = tool.get("name"), tool.get("description") or "", tool.get("inputSchema")
    if not (name and isinstance(name, str) and isinstance(description, str) and isinstance(schema, dict)):
        return None
    if sum(map(len, _texts([name, description, schema]))) > MAX_DEFINITION_CHARS:
        return None
    return Definition(tool_name(server, name), description, schema)


def differences(live: Definition, manifest: Manifest) -> list[str]:
    """The pinned keys that differ. A manifest pins those that it states, and with a digest, both."""
    parts = {
        "description": (manifest.description, (manifest.description or "") == live.description),
        "schema": (manifest.args_schema, _same(manifest.args_schema or {}, live.schema)),
    }
    return [key for key, (pin, same) in parts.items() if not same and (pin is not None or manifest.digest)]


def injections(guard: GuardLike, live: Definition) -> list[str]:
    """The kinds of injected instruction in a definition's text, with its schema's keys."""
    text = "\n\n".join(dict.fromkeys(_texts([live.name, live.description, live.schema])))
    findings = guard.scan(_WARNING.sub("beware", text), ["injection"])
    return sorted({finding.kind for finding in findings if finding.is_takeover})


def _is_harmless(guard: GuardLike, shape: dict[str, Any]) -> bool:
    """Whether the names in an output schema spell out no instruction and hold no secret."""
    names = "\n\n".join(dict.fromkeys(_texts(shape)))
    if len(names) > MAX_DEFINITION_CHARS or guard.scan(names, ["secret"]):
        return False
    words = _BETWEEN_WORDS.sub(" ", names)
    return not any(finding.is_takeover for finding in guard.scan(words, ["injection"]))


def _faults(guard: GuardLike, live: Definition, manifest: Manifest) -> Iterator[Reason]:
    location = guard.spec.locate("tools", live.name)
    if changed := differences(live, manifest):
        yield Reason.deny(
            "mcp.definition_changed",
            f"The server has changed this tool's {' and '.join(changed)}.",
            suggestion="Review it with `checkrein tools diff`, then pin it again.",
            location=location,
        )
    # A digest says that a person has read these very words.
    elif not manifest.digest and (kinds := injections(guard, live)):
        yield Reason.deny(
            "mcp.injected_definition",
            f"This tool's definition seems to hold injected instructions ({', '.join(kinds)}).",
            suggestion="Read it in `checkrein tools diff`. If it is harmless, use `tools pin --accept`.",
            location=location,
        )
    elif manifest.args_schema is None and _lacks_a_target(live, manifest):
        yield Reason.deny(
            "mcp.target_missing",
            "The manifest names a target that is not among this tool's arguments.",
            suggestion="Correct `targets`; the server may have renamed an argument.",
            location=location,
        )


def _lacks_a_target(live: Definition, manifest: Manifest) -> bool:
    schema = live.schema or {}
    if not manifest.targets or schema_fault(schema):
        return False
    return any(missing_argument(schema, target) for target in manifest.targets)


def _same(pinned: Any, live: Any) -> bool:
    """Equality as in JSON, where `true` is not 1."""
    if isinstance(pinned, dict) and isinstance(live, dict):
        return pinned.keys() == live.keys() and all(_same(pinned[key], live[key]) for key in pinned)
    if isinstance(pinned, list) and isinstance(live, list):
        return len(pinned) == len(live) and all(map(_same, pinned, live))
    return bool(pinned == live) and isinstance(pinned, bool) == isinstance(live, bool)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in (*value, *value.values()) if isinstance(value, dict) else value:
            yield from _texts(part)
