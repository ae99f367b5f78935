"""Merge the hook into a host's settings, in the form that blocks when the hook fails, and take it out again."""

import json
import os
import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from checkrein.confine.descriptors import replace_file
from checkrein.core.errors import UsageError
from checkrein.gateway.hooks.channel import DEADLINE
from checkrein.gateway.hooks.client import absolute, python
from checkrein.gateway.hooks.hosts import HOSTS
from checkrein.gateway.hooks.json_text import put, remove, without_comments

_MAX_BYTES = 4 * 1024 * 1024
_TIMEOUT = DEADLINE + 15
# Hosts block on status 2 with a reason. A missing or killed interpreter gives neither.
_OR_BLOCK = " || /bin/sh -c 'echo Blocked by the Checkrein hook. >&2; exit 2'"


@dataclass(frozen=True, slots=True)
class _Format:
    file: str
    options: Mapping[str, object]
    folder_variable: str = ""


_FORMATS = {
    "claude-code": _Format(
        ".claude/settings.json",
        {"timeout": _TIMEOUT, "onFailure": "block"},
        "CLAUDE_CONFIG_DIR",
    ),
    "codex": _Format(
        ".codex/hooks.json",
        {"timeout": _TIMEOUT},
        "CODEX_HOME",
    ),
    "gemini": _Format(
        ".gemini/settings.json",
        {"name": "checkrein", "timeout": _TIMEOUT * 1000},
    ),
    "cursor": _Format(
        ".cursor/hooks.json",
        {"timeout": _TIMEOUT, "failClosed": True},
    ),
}


@dataclass(frozen=True, slots=True)
class Installed:
    changed: bool
    notes: list[str]
    """What the user must still do before the host runs the hook."""


def settings_file(host: str, *, project: bool) -> Path:
    form = _FORMATS[host]
    if project:
        return Path.cwd() / form.file
    if folder := os.environ.get(form.folder_variable):
        return Path(folder, Path(form.file).name)
    return Path((host == "gemini" and os.environ.get("GEMINI_CLI_HOME")) or Path.home(), form.file)


def install(host: str, file: Path, *, spec: str | None = None, state: str | None = None) -> Installed:
    entry = _entry(host, _command(host, spec, state))
    changed, text = _edit(
        file, lambda text: _merged(text if text.strip() else "{}\n", host, entry), normalise=True
    )
    return Installed(changed, _notes(host, _parsed(text, host)))


def uninstall(host: str, file: Path) -> bool:
    """Whether the file held the hook."""
    return _edit(file, lambda text: _unmerged(text, host) if text.strip() else text, normalise=False)[0]


def _edit(file: Path, change: Callable[[str], str], *, normalise: bool) -> tuple[bool, str]:
    """Whether the file has changed, and its text. With `normalise`, a byte order mark alone is cause to write."""
    real = Path(os.path.realpath(file))  # a link into someone's dotfiles stays a link
    old = _read(real)
    try:
        before = old.decode("utf-8-sig").replace("\r\n", "\n")
        text = change(before)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{file} is unchanged, since it cannot be read as settings: {error}.") from None
    new = (text.replace("\n", "\r\n") if b"\r\n" in old else text).encode()
    if changed := text != before or (normalise and new != old):
        _write(real, new)
    return changed, text


def _command(host: str, spec: str | None, state: str | None) -> str:
    words = [*python(), "checkrein", "hook", host]
    if spec:
        if not os.path.isfile(absolute(spec)):
            raise UsageError(f"There is no spec at {spec}.")
        words += ["--spec", absolute(spec)]
    if state:
        if ":/" in state:
            raise UsageError("A database's URL does not belong in a host's settings. Set CHECKREIN_STATE.")
        words += ["--state", absolute(state)]
    return shlex.join(words)


def _entry(host: str, command: str) -> dict[str, object]:
    options = _FORMATS[host].options
    if host == "cursor":
        return {"command": command, **options}
    return {"hooks": [{"type": "command", "command": command + _OR_BLOCK, **options}]}


def _parsed(text: str, host: str) -> dict[str, Any]:
    # Only Gemini CLI is known to read comments, and a host that cannot read its file runs no hook.
    settings = json.loads(without_comments(text) if host == "gemini" else text)
    if not isinstance(settings, dict) or not isinstance(settings.get("hooks") or {}, dict):
        raise ValueError("the file and its `hooks` must be JSON objects")
    return settings


def _merged(text: str, host: str, entry: dict[str, object]) -> str:
    settings = _parsed(text, host)
    if host == "cursor" and "version" not in settings:
        text = put(text, ["version"], 1)
    hooks = settings.get("hooks") or {}
    if not isinstance(settings.get("hooks"), dict):
        text = put(text, ["hooks"], {})
    for event in HOSTS[host].events:
        entries = hooks.get(event) or []
        if not isinstance(entries, list):
            raise ValueError(f"`hooks.{event}` must be a list")
        others = [rest for old in entries if (rest := _without_ours(old, host)) is not None]
        if entries and others == entries:
            text = put(text, ["hooks", event, len(entries)], entry)
        elif [old for old in entries if old not in others] != [entry]:
            text = put(text, ["hooks", event], [*others, entry])
    return text


def _unmerged(text: str, host: str) -> str:
    """Every event is searched, since another version may have used others. What only the hook filled goes too."""
    before = text
    for event, entries in (_parsed(text, host).get("hooks") or {}).items():
        if not isinstance(entries, list):
            continue
        rests = [_without_ours(entry, host) for entry in entries]
        if any(entries) and not any(rests):
            text = remove(text, ["hooks", event])
            continue
        for index, rest in reversed([*enumerate(rests)]):
            if rest != entries[index]:
                path: list[str | int] = ["hooks", event, index]
                text = remove(text, path) if rest is None else put(text, path, rest)
    return (
        remove(text, ["hooks"])
        if text != before and not _parsed(text, host)["hooks"] and host != "cursor"
        else text
    )


def _without_ours(entry: object, host: str) -> object | None:
    if not isinstance(entry, dict):
        return entry
    if re.search(rf"""(?:^|[\s/'"])checkrein['"]? hook {host}(?!\S)""", str(entry.get("command"))):
        return None
    if not isinstance(handlers := entry.get("hooks"), list) or not handlers:
        return entry
    others = [handler for handler in handlers if _without_ours(handler, host) is not None]
    return entry | {"hooks": others} if others else None


def _notes(host: str, settings: dict[str, Any]) -> list[str]:
    notes = []
    if settings.get("disableAllHooks"):
        notes.append("`disableAllHooks` is set in this file. No hook runs until you remove it.")
    if isinstance(switches := settings.get("hooksConfig"), dict) and switches.get("enabled") is False:
        notes.append("`hooksConfig.enabled` is false in this file. No hook runs until you remove it.")
    if host == "codex":
        notes.append("Codex skips a new or changed hook until you trust it: enter /hooks in Codex.")
    return notes


def _read(file: Path) -> bytes:
    if not file.exists():
        return b""
    if not file.is_file() or file.stat().st_size > _MAX_BYTES:
        raise UsageError(f"{file} must be a regular file of at most {_MAX_BYTES >> 20} MiB.")
    return file.read_bytes()


def _write(file: Path, data: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    folder = os.open(file.parent, os.O_RDONLY)
    try:
        replace_file(folder, file.name, data)
    finally:
        os.close(folder)
