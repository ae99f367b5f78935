"""A host's tool call as a call of one of the coding pack's tools, so that one spec serves every host."""

import os
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from checkrein.core.errors import UsageError
from checkrein.core.values import strings
from checkrein.gateway.hooks.hosts.common import Json, required

Translated = tuple[str, Json]
Translator = Callable[[Json, str], Translated]

HOST_TOOL = "host_tool"
OTHER_TOOL = "other_tool"
# These two are not the pack's. Each becomes one of the above, by what is known of the run and its workspace.
MCP_TOOL = "mcp_tool"
UNKNOWN_TOOL = "unknown_tool"

_FILE_KEYS = ("file_path", "notebook_path", "absolute_path", "target_file", "path")
PATH_KEYS = (*_FILE_KEYS, "paths")
_FOLDER_KEYS = ("dir_path", "target_directory", "directory")
_PATTERN_KEYS = ("glob", "include", "include_pattern", "paths")
_OLD_TEXT_KEYS = ("old_string", "instruction")
_PATCHED = re.compile(r"^\s*\*\*\* (?:(?:Add|Update|Delete) File|Move to): *(.*\S)", re.M)
_LINK = re.compile(r"[a-zA-Z][\w+.-]{0,20}://\S*[^\s.,;:!?)\"']")
_MENTION = re.compile(r'(?<!\S)@(?:"([^"]+)"|([^\s#]*[^\s#.,;:!?)]))')
_MCP_PREFIX = re.compile(r"^mcp__|^MCP:")
# A tool with such a word in its name brings content in from outside.
_OUTSIDE = re.compile(r"web|fetch|brows|http|url|remote|download|mcp|resource|^discovered_tool_", re.I)


def table(rows: Mapping[str, Translator]) -> dict[str, Translator]:
    return {name: translator for names, translator in rows.items() for name in names.split()}


def translate(known: Mapping[str, Translator], name: str, given: Json, folder: str) -> Translated:
    if translator := known.get(name):
        return translator(given, folder)
    if _MCP_PREFIX.match(name):
        return mcp(_MCP_PREFIX.sub("", name).replace(":", "__"), given)
    is_outside = _OUTSIDE.search(name) or any("://" in text for text in strings(given.get("url")))
    return (outside if is_outside else unknown)(name)(given, folder)


def mcp(name: str, given: Json) -> Translated:
    return MCP_TOOL, {"tool": name, "input": given}


def outside(name: str) -> Translator:
    """For a tool of the host's that sends data out and brings content in."""
    return partial(_named, OTHER_TOOL, name)


def unknown(name: str) -> Translator:
    """For a tool of the host's that may send data out, and is not known to bring any in."""
    return partial(_named, UNKNOWN_TOOL, name)


def _named(kind: str, name: str, given: Json, folder: str) -> Translated:
    return kind, {"tool": name, "input": given, "paths": paths_in(given, folder, PATH_KEYS)}


def shell(given: Json, folder: str) -> Translated:
    inside = paths_in(given, folder, ("workdir", "working_directory", "cwd", *_FOLDER_KEYS))
    return "shell", {"command": required(given, "command", str), "cwd": next(iter(inside), folder)}


def read(given: Json, folder: str) -> Translated:
    return "read_file", {"path": _file(given, folder)}


def search(given: Json, folder: str) -> Translated:
    """A pattern of file names is judged as a path, so `*.pem` meets the deny globs."""
    start = next(iter(paths_in(given, folder, (*_FILE_KEYS, *_FOLDER_KEYS))), folder)
    return "search_files", {"paths": [start, *paths_in(given, start, _PATTERN_KEYS)]}


def write(given: Json, folder: str) -> Translated:
    rest = {key: value for key, value in given.items() if key not in _FILE_KEYS}
    return "write_file", {"path": _file(given, folder), "content": "\n".join(_new_text(rest))}


def patch(given: Json, folder: str) -> Translated:
    text = required(given, "command", str)
    paths = [_absolute(path, folder) for path in _PATCHED.findall(text)]
    if not paths:
        raise UsageError("The patch names no file.")
    added = "\n".join(line[1:] for line in text.split("\n") if line[:1] == "+")
    return "write_file", {"path": paths[0] if len(paths) == 1 else paths, "content": added}


def delete(given: Json, folder: str) -> Translated:
    return "delete_file", {"path": _file(given, folder)}


def fetch(given: Json, folder: str) -> Translated:
    """Gemini CLI takes its links inside a prompt."""
    prompt = " ".join(strings(given.get("prompt")))
    urls = strings(given.get("url")) or _LINK.findall(prompt)
    if not urls:
        raise UsageError("The fetch names no URL.")
    return "fetch", {"url": urls, "prompt": prompt}


def web_search(given: Json, folder: str) -> Translated:
    return "web_search", {"query": " ".join(strings(given))}


def internal(given: Json, folder: str) -> Translated:
    return HOST_TOOL, {}


def attach(given: Json, folder: str) -> Translated:
    """A message to the user or a prompt for later, for which the host reads the files that it names."""
    mentions = [
        quoted or bare for text in strings(given.get("prompt")) for quoted, bare in _MENTION.findall(text)
    ]
    paths = paths_in(given | {"mentions": mentions}, folder, ("files", "attachments", "mentions"))
    return ("search_files", {"paths": paths}) if paths else internal(given, folder)


def _file(given: Json, folder: str) -> str | list[str]:
    paths = paths_in(given, folder, _FILE_KEYS)
    if not paths:
        raise UsageError("The call names no file.")
    return paths[0] if len(paths) == 1 else paths


def paths_in(given: Json, folder: str, keys: tuple[str, ...]) -> list[str]:
    return [_absolute(path, folder) for key in keys for path in strings(given.get(key)) if path]


def _absolute(path: str, folder: str) -> str:
    return os.path.join(folder, os.path.expanduser(path))


def _new_text(value: Any) -> list[str]:
    if isinstance(value, dict):
        return _new_text([item for key, item in value.items() if key not in _OLD_TEXT_KEYS])
    return [text for item in value for text in _new_text(item)] if isinstance(value, list) else strings(value)
