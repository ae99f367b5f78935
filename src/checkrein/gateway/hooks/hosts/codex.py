"""Codex. It runs the tool on `ask`, and on any field that it does not know."""

import os
import re
from pathlib import Path
from typing import Any

from checkrein.core.values import select, strings
from checkrein.gateway.hooks.hosts import calls
from checkrein.gateway.hooks.hosts.common import Event, Host, Json, Outcome, Stage, required, start
from checkrein.gateway.hooks.hosts.host_files import first_rows, setting


def _typed(given: Json, folder: str) -> calls.Translated:
    """What is typed into a running program is read as a line. With nothing to type, the call only waits."""
    return (
        calls.shell({"command": given["chars"]}, folder)
        if given.get("chars")
        else calls.internal(given, folder)
    )


def _web(given: Json, folder: str) -> calls.Translated:
    """One tool searches, and opens pages by their URL or by a result's id."""
    urls = [
        text for key, value in given.items() if "query" not in key for text in strings(value) if "://" in text
    ]
    return calls.fetch({"url": urls}, folder) if urls else calls.web_search(given, folder)


_AGENTS = "spawn_agent send_message followup_task wait_agent list_agents interrupt_agent"
# A namespace is joined to its tool's name with nothing between.
_TOOLS = calls.table({
    "Bash": calls.shell,
    "write_stdin": _typed,
    "apply_patch": calls.patch,
    "view_image": calls.read,
    "web_search": calls.web_search,
    "webrun": _web,
    _AGENTS: calls.internal,
    " ".join(f"collaboration{name}" for name in _AGENTS.split()): calls.internal,
    "send_input close_agent resume_agent "
    "update_plan request_user_input request_user_input_async send_message_to_user_async request_permissions "
    "list_agent_models tool_search wait clocksleep clockcurr_time get_context_remaining wait_for_environment "
    "create_goal get_goal update_goal": calls.internal,
})  # fmt: skip


def _read(raw: Json, stage: Stage) -> Event:
    conversation, folder = required(raw, "session_id", str), required(raw, "cwd", str)
    if stage == "start":
        return start(raw, conversation, folder)
    if stage == "prompt":
        message = "system" if raw.get("agent_id") else "user", required(raw, "prompt", str)
        return Event(stage, conversation, folder, messages=(message,))
    call = calls.translate(_TOOLS, required(raw, "tool_name", str), required(raw, "tool_input", dict), folder)
    return Event(stage, conversation, folder, *call, raw.get("tool_response"))


def _parent(raw: Json) -> str | None:
    """A sub-agent's transcript names the conversation that it belongs to."""
    if raw.get("agent_id") or not (first := next(first_rows(raw), None)):
        return None
    return "".join(strings(select(first, "payload.forked_from_id")))


def _servers(raw: Json, root: str) -> list[Any]:
    """The event has only the server's name, with `_` for other marks, and each folder's settings may define it."""
    homes = [os.environ.get("CODEX_HOME") or os.path.expanduser("~/.codex")]
    homes += [str(folder / ".codex") for folder in (Path(raw["cwd"]), *Path(raw["cwd"]).parents)]
    tables = [setting(os.path.join(home, "config.toml"), "mcp_servers") for home in homes]
    return [
        entry
        for table in tables
        if isinstance(table, dict)
        for name, entry in table.items()
        if raw["tool_name"].startswith(f"mcp__{re.sub('[^A-Za-z0-9]', '_', name)}__")
    ]


def _write(event: Event, outcome: Outcome) -> Json:
    if outcome.action == "deny":
        decision = {"permissionDecision": "deny", "permissionDecisionReason": outcome.message}
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **decision}}
    if outcome.action != "pass":
        return {"decision": "block", "reason": outcome.text}
    note = {"hookEventName": "PostToolUse", "additionalContext": outcome.message}
    return {"hookSpecificOutput": note} if outcome.message else {}


HOST = Host(
    {"SessionStart": "start", "UserPromptSubmit": "prompt", "PreToolUse": "before", "PostToolUse": "after"},
    _read,
    _write,
    parent=_parent,
    servers=_servers,
)
