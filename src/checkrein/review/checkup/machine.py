"""Findings about this machine: who can touch the files, and whether the sandboxes start."""

import os
import stat
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from checkrein.confine.sandbox import Output, run_command, run_python
from checkrein.core.errors import CheckreinError, Denied
from checkrein.runtime.findings.finding import DoctorFinding, Severity
from checkrein.runtime.guard import Guard
from checkrein.store.sqlite import DATABASE_FILE, KEY_FILE

_BEYOND_OWNER = stat.S_IRWXG | stat.S_IRWXO


def permissions(guard: Guard) -> Iterator[DoctorFinding]:
    if os.name != "posix":
        return
    rules = [Path(os.path.realpath(file)) for file in (*guard.spec.files, *guard.spec.policy_files)]
    rules = [file for file in rules if os.path.isfile(file)]
    state: Path | None = getattr(guard.store.backend, "folder", None)
    for place in dict.fromkeys([*rules, *(file.parent for file in rules), *([state] if state else [])]):
        mode = _mode(place)
        # In a sticky folder, only a file's owner can replace it.
        if stat.S_ISDIR(mode) and mode & stat.S_ISVTX:
            continue
        if mode & stat.S_IWOTH:
            yield _exposed(place, "error", "Every user can change", "o-w")
        elif mode & stat.S_IWGRP:
            yield _exposed(place, "note", "Its group can change", "g-w")
    for file in (*sorted(state.glob(f"{KEY_FILE}*")), state / DATABASE_FILE) if state else ():
        if _mode(file) & _BEYOND_OWNER:
            yield _exposed(file, "error", "Users other than its owner have access to", "600")


def _mode(place: Path) -> int:
    return place.stat().st_mode if os.path.exists(place) else 0


def _exposed(place: Path, severity: Severity, who: str, mode: str) -> DoctorFinding:
    return DoctorFinding(
        "file_permissions", severity, str(place), f"{who} {place}.", f"Use `chmod {mode}` on it."
    )


def sandboxes(guard: Guard) -> Iterator[DoctorFinding]:
    """Each sandbox that the spec may need runs a program that does nothing."""
    settings = guard.spec.settings
    local = {name: server for name, server in settings.mcp.servers.items() if server.command}
    for name, server in local.items():
        if not server.sandbox:
            message = f"The server `{name}` runs with all of this user's access."
            fix = "Set `sandbox: true`, if it needs no network."
            yield DoctorFinding("unsandboxed_server", "note", name, message, fix, ("mcp", "servers", name))
    for_servers = any(server.sandbox for server in local.values())
    for_tools = any(tool.manifest.enabled and tool.manifest.runs_code for tool in guard.tools.values())
    faults = {}
    if for_servers or for_tools:
        paths = guard.bounds.paths
        faults["command"] = _fault(partial(run_command, ["true"], settings.sandbox, paths, agent=None))
    if for_tools:
        faults["python"] = _fault(partial(run_python, "None", settings.sandbox, inputs={}, tools={}))
    for kind, fault in faults.items():
        if fault:
            # A manifest does not say which of the two sandboxes its handler uses.
            needed = all(faults.values()) or (kind == "command" and for_servers)
            message = f"The {kind} sandbox does not work here. {fault}"
            fix = "Repair it, or acknowledge this if no tool uses it."
            yield DoctorFinding("sandbox_unavailable", "error" if needed else "warning", kind, message, fix)


def _fault(probe: Callable[[], Output]) -> str | None:
    try:
        output = probe()
    except Denied as refusal:
        return " ".join(f"{reason.message} {reason.suggestion}" for reason in refusal.decision.reasons)
    except (CheckreinError, OSError) as error:
        return str(error)
    if output.stopped:
        return f"An empty program reached the limit on {output.stopped}."
    return f"An empty program ended with status {output.exit_code}." if output.exit_code else None
