"""The changes between two specs, their policies' rules included, and how they read in a pull request."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

from checkrein.parse.text import visible
from checkrein.policy.program import written_rules
from checkrein.policy.syntax import Rule
from checkrein.review.revision import checked_out
from checkrein.runtime.posture import shown
from checkrein.spec.compare import Change, Direction, changes
from checkrein.spec.load import Spec, load_spec
from checkrein.spec.models import Settings
from checkrein.spec.nodes import KeyPath, dotted

_POLICY_TEXT = (("policy", "files"), ("policy", "rules"))
_FOLDERS = ("roots", "write_roots", "scratch")


@dataclass(frozen=True, slots=True)
class Version:
    """One side of a comparison. `folders` are its relative roots, as seen from the spec's own file."""

    settings: Settings
    rules: Sequence[Rule]
    folders: Mapping[tuple[KeyPath, str], str]


def read_version(name: str, spec: Path) -> Version:
    """Load one side of a diff. `name` is a file, a git revision of `spec`, or REVISION:FILE."""
    if os.path.isfile(name):
        return read_file_version(Path(name))
    revision, _, file = name.partition(":")
    with checked_out(revision, Path(file) if file else spec) as copy:
        return read_file_version(copy)


def read_file_version(file: Path) -> Version:
    spec = load_spec(file)
    return Version(spec.settings, written_rules(spec), dict(_folders(spec, file)))


def diff(old: Version, new: Version) -> list[Change]:
    """What loosens comes first."""
    found = [
        replace(change, old=_printable(change.path, change.old), new=_printable(change.path, change.new))
        for change in changes(old.settings, new.settings)
        if change.path not in _POLICY_TEXT
    ]
    found += _rule_changes(old.rules, new.rules)
    found += [
        Change(key[0], before, new.folders[key], "loosens")
        for key, before in old.folders.items()
        if new.folders.get(key, before) != before
    ]
    return sorted(found, key=lambda change: get_args(Direction).index(change.direction))


def _printable(path: KeyPath, value: Any) -> Any:
    """A diff goes to build logs, so what may hold a credential is hidden. A policy's facts are there to be read."""
    if value is None or path[0] == "policy":
        return value
    if isinstance(value, dict):
        return {key: _printable((*path, key), item) for key, item in value.items()}
    return shown(tuple(map(str, path)), value)


def _folders(spec: Spec, file: Path) -> Iterator[tuple[tuple[KeyPath, str], str]]:
    """The same words name another folder once they move to a file elsewhere."""
    sections: dict[KeyPath, Any] = {("files",): spec.settings.files}
    sections |= {("agents", name, "files"): agent.files for name, agent in spec.settings.agents.items()}
    for path, section in sections.items():
        for key in _FOLDERS:
            for index, name in enumerate(getattr(section, key, None) or ()):
                start = spec.folder_of(*path, key, index)
                if (
                    not os.path.isabs(name)
                    and not name.startswith("~")
                    and spec.layer_of(*path, key, index) == "application"
                ):
                    yield ((*path, key), name), os.path.relpath(os.path.join(start, name), file.parent)


def _rule_changes(old: Sequence[Rule], new: Sequence[Rule]) -> Iterator[Change]:
    before, after = ({(rule.head, rule.body, rule.shadowed): rule for rule in rules} for rules in (old, new))
    for key in before | after:
        was, now = before.get(key), after.get(key)
        if _text(was) == _text(now):
            continue
        head, _, shadowed = key
        direction: Direction = "loosens"
        if (was and now) or shadowed:
            direction = "neutral"
        elif head.name in (("deny", "ask") if now else ("allow", "trust")):
            direction = "tightens"
        yield Change(("policy", "rules"), _text(was), _text(now), direction)


def _text(rule: Rule | None) -> str | None:
    if rule is None:
        return None
    message = f" {json.dumps(rule.message, ensure_ascii=False)}" if rule.message else ""
    body = f" :- {', '.join(map(str, rule.body))}" if rule.body else ""
    return f"{rule.head}{message}{body}.{' % in shadow' if rule.shadowed else ''}"


def summary(found: Sequence[Change]) -> str:
    counts = [sum(change.direction == direction for change in found) for direction in get_args(Direction)]
    return "{} loosening, {} tightening, {} neutral.".format(*counts) if found else "No changes."


def markdown(found: Sequence[Change]) -> list[str]:
    lines = [f"### Checkrein spec: {summary(found)}"]
    if found:
        lines += ["", "| Change | Setting | Before | After |", "|---|---|---|---|"]
    for change in found:
        label = "**loosens**" if change.direction == "loosens" else change.direction
        lines.append(f"| {label} | {_code(dotted(change.path))} | {' | '.join(_cells(change))} |")
    return lines


def _cells(change: Change) -> tuple[str, str]:
    old, new = change.old, change.new
    if isinstance(old, list) and isinstance(new, list):
        removed, added = [item for item in old if item not in new], [item for item in new if item not in old]
        # One new host is easily missed in a long list.
        if (removed or added) and len(removed) < len(old):
            return f"removed {_value(removed)}" if removed else "", f"added {_value(added)}" if added else ""
    if change.path == ("policy", "rules"):
        return _code(old) if old else "", _code(new) if new else ""
    return _value(old), _value(new)


def _value(value: Any) -> str:
    return "unset" if value is None else _code(json.dumps(value, ensure_ascii=False))


def _code(text: str) -> str:
    """A code span that nothing in `text` can end. A bar is spelt out, since it would end the table's cell."""
    text = visible(text).replace("|", r"\u007c")
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
