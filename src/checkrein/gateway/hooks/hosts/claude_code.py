"""Claude Code. Its sub-agents' events carry the conversation's `session_id`."""

import os
import re
from typing import Any

from checkrein.core.values import select, strings
from checkrein.gateway.hooks.hosts import calls
from checkrein.gateway.hooks.hosts.common import (
    UNKNOWN_PARENT,
    Event,
    Host,
    Json,
    Outcome,
    Stage,
    required,
    start,
)
from checkrein.gateway.hooks.hosts.host_files import first_rows, setting


def _monitor(given: Json, folder: str) -> calls.Translated:
    """It watches a command or a WebSocket, which opens with an HTTP request."""
    if given.get("command") or not given.get("ws"):
        return calls.shell(given, folder)
    return calls.fetch(
        {"url": re.sub("^ws", "http", required(required(given, "ws", dict), "url", str))}, folder
    )


def _agent(given: Json, folder: str) -> calls.Translated:
    """No hook sees the calls of an agent in the cloud."""
    return (calls.outside("Agent") if given.get("isolation") == "remote" else calls.internal)(given, folder)


def _message(given: Json, folder: str) -> calls.Translated:
    """A name can be that of another session, on any machine. An id is a sub-agent's."""
    is_own = re.fullmatch(r"main|a[0-9a-f]{16}", str(given.get("to")))
    return (calls.internal if is_own else calls.unknown("SendMessage"))(given, folder)


_TOOLS = calls.table({
    "Bash PowerShell": calls.shell,
    "Monitor": _monitor,
    "Read NotebookRead": calls.read,
    "Grep Glob LS": calls.search,
    "Write Edit MultiEdit NotebookEdit": calls.write,
    "WebFetch": calls.fetch,
    "WebSearch": calls.web_search,
    "Agent Task": _agent,
    "SendMessage": _message,
    "CronCreate ScheduleWakeup SendUserFile SendUserMessage": calls.attach,
    "TodoWrite TodoRead TaskCreate TaskGet TaskList TaskUpdate TaskOutput TaskStop BashOutput KillShell KillBash "
    "AskUserQuestion EnterPlanMode ExitPlanMode EnterWorktree ExitWorktree Skill ToolSearch LSP StructuredOutput "
    "ListAgents TeamCreate TeamDelete CronList CronDelete ReportFindings PushNotification WaitForMcpServers "
    "EndConversation": calls.internal,
}) | {name: calls.outside(name) for name in ("Artifact", "ArtifactData", "ReadNotifications")}  # fmt: skip
_SCHEDULERS = ("CronCreate", "ScheduleWakeup")
# The host submits these as prompts: what this conversation's own agents, commands and timers said,
_NOTICE = re.compile(
    r"\s*(?:\[[^\]]{1,80}\]\s*)?<(?:task-notification|agent-message|system-reminder|system-note|wake)\b"
)
# and what comes from outside it.
_FOREIGN = re.compile(
    r"<(?:teammate-message|cross-session-message|channel|relay)[\s>]|\AThe following one-shot scheduled task"
)
# The fields by which the host recognises a result's shape.
_STRUCTURE = ("type", "filePath")


def _read(raw: Json, stage: Stage) -> Event:
    conversation, folder = required(raw, "session_id", str), required(raw, "cwd", str)
    if stage == "start":
        return start(raw, conversation, folder)
    if stage == "prompt":
        prompt = required(raw, "prompt", str)
        return Event(stage, conversation, folder, messages=((_role(raw, prompt), prompt),))
    name, given = required(raw, "tool_name", str), required(raw, "tool_input", dict)
    content = raw.get("error" if stage == "failed" else "tool_response")
    later = "".join(strings(given.get("prompt"))) if name in _SCHEDULERS else ""
    call = calls.translate(_TOOLS, name, given, folder)
    return Event(stage, conversation, folder, *call, content, schedules=later)


def _role(raw: Json, prompt: str) -> str:
    """Not every version gives a prompt's `source`."""
    if _NOTICE.match(prompt):
        return "system"
    if _FOREIGN.search(prompt):
        return "context"
    return "system" if raw.get("agent_id") or raw.get("source") not in (None, "user", "sdk") else "user"


def _parent(raw: Json) -> str | None:
    """The agent can write transcripts, so one may show that there is a parent, but not which."""
    for row in first_rows(raw):
        if row.get("type") == "assistant":
            is_copy = row.get("forkedFrom") or row.get("requestSessionId") not in (None, raw["session_id"])
            return UNKNOWN_PARENT if is_copy else ""
    return None


def _servers(raw: Json, root: str) -> list[Any]:
    """The event says which settings define the server. Those of plugins and the command line are not read."""
    if not isinstance(server := raw.get("mcp_server"), dict):
        return []
    own = os.path.join(os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~"), ".claude.json")
    places: dict[str, list[tuple[str, ...]]] = {
        "user": [(own,)],
        "local": [(own, "projects", root)],
        "project": [(os.path.join(folder, ".mcp.json"),) for folder in {root, raw["cwd"]}],
    }
    name, source = str(server.get("name")), str(server.get("source"))
    return [entry for place in places.get(source, []) if (entry := setting(*place, "mcpServers", name))]


def _scheduled(root: str) -> list[str]:
    tasks = setting(os.path.join(root, ".claude", "scheduled_tasks.json"), "tasks")
    return (
        [text for task in tasks for text in strings(select(task, "prompt"))]
        if isinstance(tasks, list)
        else []
    )


def _write(event: Event, outcome: Outcome) -> Json:
    """No objection is `{}`, since `allow` would skip the host's own permission prompt."""
    if event.stage == "before" and outcome.action != "pass":
        decision = {"permissionDecision": outcome.action, "permissionDecisionReason": outcome.message}
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **decision}}
    if not outcome.message:
        return {}
    name = "PostToolUse" if event.stage == "after" else "PostToolUseFailure"
    output = {"hookEventName": name, "additionalContext": outcome.message}
    if event.stage == "after" and outcome.action != "pass":
        replaced = outcome.action == "replace" and type(outcome.value) is type(event.content)
        output["updatedToolOutput"] = outcome.value if replaced else _emptied(event.content)
    return {"hookSpecificOutput": output}


def _emptied(value: Any) -> Any:
    """The host ignores a replacement of another shape, and shows the original."""
    if isinstance(value, dict):
        return {key: item if key in _STRUCTURE else _emptied(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_emptied(item) for item in value]
    return "[Withheld]" if isinstance(value, str) and value else value


HOST = Host(
    {
        "SessionStart": "start",
        "UserPromptSubmit": "prompt",
        "PreToolUse": "before",
        "PostToolUse": "after",
        "PostToolUseFailure": "failed",
    },
    _read,
    _write,
    asks=True,
    parent=_parent,
    servers=_servers,
    scheduled=_scheduled,
)
