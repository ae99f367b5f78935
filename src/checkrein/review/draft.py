"""Cautious manifests for the tools that appear in saved conversations, or that an agent defines."""

import json
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from checkrein.core.errors import SpecError, UsageError
from checkrein.core.values import Unreadable, as_data, copy_arguments, leaves, strings
from checkrein.flow.kinds import as_text
from checkrein.model.wire import formats
from checkrein.model.wire.items import Call, Definition, Result, WireError
from checkrein.parse.text import visible
from checkrein.review.conversations import Conversation
from checkrein.review.json_file import read_values
from checkrein.review.tool_arguments import Arguments
from checkrein.review.tool_effects import NO_HINTS, Guess, Hints, guess_effect
from checkrein.spec.load import trial_settings

_HEADER = """\
# A draft. Every line is a guess: check it against the tool's code.
# All results count as untrusted and private. For fewer prompts, run `checkrein learn`, or add where it is true:
#   trusted: true                                          no outsider can write the result
#   returns: {id: {kind: file_id, written_by: system}}     no outsider can write this field
version: 1
profile: production

tools:
"""
_PLAIN = re.compile(r"[A-Za-z_$][\w.$-]*", re.ASCII)


@dataclass(slots=True)
class Drafted:
    """One tool's manifest, and what to review in it. `manifest` is None if a spec cannot hold the name.

    `doubt` says why this one needs a look more than others do.
    """

    name: str
    manifest: dict[str, Any] | None
    notes: list[str]
    doubt: str | None = None


@dataclass(slots=True)
class _Seen:
    arguments: Arguments = field(default_factory=Arguments)
    definition: Definition | None = None
    redefined: bool = False
    hints: Hints = NO_HINTS
    own_name: str | None = None


def draft_manifests(conversations: Iterable[Conversation]) -> list[Drafted]:
    return [_draft(name, seen) for name, seen in sorted(_tools_in(conversations).items())]


def draft_tool(definition: Definition, listed: dict[str, Any]) -> Drafted:
    """`listed` is the entry of an MCP server's list. The spec's name for the tool may have been cut short."""
    own_name = re.sub("_+", "_", listed["name"])
    return _draft(definition.name, _Seen(definition=definition, hints=Hints.of(listed), own_name=own_name))


def likely_targets(conversations: Iterable[Conversation]) -> dict[str, dict[str, str]]:
    """By tool, the arguments that look like targets, each with its kind. A draft leaves out most of a read's."""
    return {name: seen.arguments.targets(name) for name, seen in _tools_in(conversations).items()}


def read_definitions(path: Path) -> list[Definition]:
    """Tool definitions as a model is offered them: a list, one a line, or under `tools`."""
    definitions = []
    for node in read_values(path):
        tools = node.find("tools") or node
        for tool in tools.children() if isinstance(tools.value, list) else [tools]:
            try:
                definitions += formats.read_definitions(tool.value)
            except WireError as error:
                raise tool.error(str(error)) from None
    if not definitions:
        raise UsageError(f"{path}: The file holds no tool definitions.")
    return definitions


def _tools_in(conversations: Iterable[Conversation]) -> dict[str, _Seen]:
    tools: defaultdict[str, _Seen] = defaultdict(_Seen)
    for conversation in conversations:
        for definition in conversation.definitions:
            seen = tools[definition.name]
            seen.redefined |= seen.definition not in (None, definition)
            seen.definition = definition
        returned: set[str] = set()
        for entry in conversation.entries:
            if isinstance(entry.item, Call):
                tools[entry.item.tool].arguments.add_call(arguments_of(entry.item), returned)
            elif isinstance(entry.item, Result):
                content = as_data(entry.item.content)
                returned.update(strings(content), map(as_text, leaves(content)))
    return tools


def to_yaml(drafts: Iterable[Drafted], header: str = _HEADER) -> str:
    """Comments hold only our own words. Everything from the log goes through the YAML writer."""
    entries = [
        "".join(f"# {note}\n" for note in draft.notes) + dump_yaml({draft.name: draft.manifest})
        for draft in drafts
        if draft.manifest is not None
    ]
    return header + textwrap.indent("\n".join(entries) or "{}\n", "  ")


def arguments_of(call: Call) -> dict[str, Any]:
    try:
        return copy_arguments(call.arguments)[0]
    except Unreadable:
        return {}  # a broken call shows nothing about the tool


def _draft(name: str, seen: _Seen) -> Drafted:
    if not _loads(name, {"effect": "write"}):
        return Drafted(name, None, ["A spec cannot hold this name, so its calls are denied."])
    notes = ["The log defines this tool in several ways; this is the last."] if seen.redefined else []
    definition = _definition(name, seen.definition, notes)
    if schema := definition.get("schema"):
        seen.arguments.add_schema(schema)
        seen.arguments.keep_only(schema)
    own = seen.own_name or name
    guess = guess_effect(own, definition.get("description"), seen.arguments, seen.hints)
    manifest = (_read if guess.effect == "read" else _side_effect)(own, guess, seen.arguments, notes)
    if not _loads(name, manifest | definition):
        # Some of the targets would let the others through unchecked; with none, the call asks.
        manifest = {key: value for key, value in manifest.items() if key not in ("targets", "amount")}
        notes.append("The guessed targets do not load, so they are left out.")
    is_aimless = guess.effect != "read" and "targets" not in manifest
    doubt = guess.doubt or ("no target is evident" if is_aimless else None)
    return Drafted(name, manifest | definition, notes, doubt)


def _definition(name: str, definition: Definition | None, notes: list[str]) -> dict[str, Any]:
    offered = {"description": definition.description, "schema": definition.schema} if definition else {}
    kept = {}
    for key, value in offered.items():
        if value and _loads(name, {"effect": "write", key: value}):
            kept[key] = value
        elif value:
            notes.append(f"The log's {key} does not load, so it is left out.")
    return kept


def _read(name: str, guess: Guess, arguments: Arguments, notes: list[str]) -> dict[str, Any]:
    notes.append("It seems to be a read: confirm that it changes nothing.")
    if targets := {one: kind for one, kind in arguments.targets(name).items() if kind in ("url", "sql")}:
        return {
            "effect": "read",
            **({"egress": True} if "url" in targets.values() else {}),
            "targets": targets,
        }
    return {"effect": "read", "egress": False} if guess.computes else {"effect": "read"}


def _side_effect(name: str, guess: Guess, arguments: Arguments, notes: list[str]) -> dict[str, Any]:
    manifest: dict[str, Any] = {"effect": guess.effect}
    if guess.intent:
        manifest["intent"] = [guess.intent]
    elif not guess.hands_over:
        notes.append(
            "No word group fits it: check `effect`, and add `intent` so that a user must ask for it."
        )
    if targets := arguments.targets(name, pays=guess.effect == "spend"):
        manifest["targets"] = targets
        notes.append("Confirm that `targets` has every argument that says where or on what it acts.")
    elif guess.hands_over and arguments.are_prose():
        manifest["targets"] = {}
        notes.append("It seems to hand the conversation to your staff, and so to have no target.")
    else:
        notes.append("No target is evident, so it asks after untrusted content. List them, or `targets: {}`.")
    if guess.effect == "spend" and (amount := arguments.amount()):
        manifest["amount"] = amount
    return manifest


def _loads(name: str, manifest: dict[str, Any]) -> bool:
    try:
        trial_settings({"version": 1, "tools": {name: manifest}})
    except SpecError:
        return False
    return True


class _Dumper(yaml.SafeDumper):
    """Quotes every string but a plain name, so that no YAML version reads it as something else."""

    def represent_text(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", text, None if _PLAIN.fullmatch(text) else '"')

    def represent_items(self, items: list[Any]) -> yaml.SequenceNode:
        is_flat = not any(isinstance(item, dict | list) for item in items)
        return self.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=is_flat or None)


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(list, _Dumper.represent_items)


def dump_yaml(entry: dict[str, Any] | list[Any], *, flow: bool = False) -> str:
    """With `flow`, on one line."""
    text = json.dumps(entry, ensure_ascii=False)
    return yaml.dump(
        entry,
        Dumper=_Dumper,
        sort_keys=False,
        default_flow_style=flow,
        width=2**30 if flow else 108,
        allow_unicode=visible(text) == text,
    )
