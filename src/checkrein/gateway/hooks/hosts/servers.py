"""What can be told of an MCP server: whether its paths are this machine's, and whether it is our gateway."""

import os
import re
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

from checkrein.core.values import strings
from checkrein.gateway.hooks.hosts.calls import PATH_KEYS, paths_in
from checkrein.gateway.hooks.hosts.common import Json
from checkrein.parse.tool_names import words_of

_FILE_SERVERS = {"fs", "file", "files", "filesystem", "desktop", "editor", "ide"}
_FILE_TOOL = re.compile(
    r"(?:read|write|edit|move|append|delete)_(?:\w+_)?files?|(?:list|create)_dir(?:ectory)?|directory_tree"
)
# Arguments which say that a path lies in some other place.
_ELSEWHERE = {"owner", "repo", "repository", "project_id", "bucket", "host", "container", "pod", "sandbox_id"}
# Without `-P` or `-I`, Python would take the module from the working folder.
_GATEWAY = re.compile(
    r"(?:checkrein|uvx checkrein(?:\[[\w,]+\])?(?:(?:@|==)[\w.]+)?|python[\d.]* (?:-E )?-[PI] -m checkrein) mcp "
)


def local_paths(tool: str, given: Json, folder: str, roots: Iterable[str]) -> list[str]:
    """The paths among a tool's arguments that are evidently local. Many are a repository's or a bucket's."""
    server, _, own = tool.rpartition("__")
    if _ELSEWHERE.isdisjoint(given) and (_FILE_SERVERS & {*words_of(server)} or _FILE_TOOL.fullmatch(own)):
        return paths_in(given, folder, (*PATH_KEYS, "source", "destination"))
    places = tuple(f"{place}/" for place in (*roots, os.path.expanduser("~")))
    named = [path for path in paths_in(given, "", PATH_KEYS) if f"{path}/".startswith(places)]
    return [path for path in named if os.path.isdir(os.path.dirname(path))]


def gateway_files(entry: Any, root: str) -> list[str] | None:
    """The program and spec that an entry of a host's settings names. None unless it starts `checkrein mcp`."""
    if not isinstance(entry, dict) or not isinstance(program := entry.get("command"), str):
        return None
    words = strings(entry.get("args"))
    if entry.get("url") or not _GATEWAY.match(" ".join([os.path.basename(program), *words, ""])):
        return None
    files = [program] if "/" in program else []
    files += [after for word, after in pairwise(words) if word == "--spec"]
    files += [word.removeprefix("--spec=") for word in words if word.startswith("--spec=")]
    if isinstance(variables := entry.get("env"), dict):
        files += strings(variables.get("CHECKREIN_SPEC"))
    folder = os.path.join(root, *strings(entry.get("cwd")))
    return [os.path.join(folder, os.path.expanduser(os.path.expandvars(file))) for file in files]
