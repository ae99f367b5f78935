"""Cursor. It does not enforce `ask` before a tool, and lets a hook replace only an MCP tool's result."""

from checkrein.core.errors import UsageError
from checkrein.core.values import as_data, strings
from checkrein.gateway.hooks.hosts import calls
from checkrein.gateway.hooks.hosts.common import Event, Host, Json, Outcome, Stage, required

_TOOLS = calls.table({
    "Shell": calls.shell,
    "Read": calls.read,
    "Grep Glob LS List SemanticSearch": calls.search,
    "Write StrReplace Edit EditNotebook": calls.write,
    "Delete": calls.delete,
    "WebFetch": calls.fetch,
    "WebSearch": calls.web_search,
    "Task TodoWrite ReadLints AskQuestion": calls.internal,
})  # fmt: skip


def _read(raw: Json, stage: Stage) -> Event:
    conversation, roots = required(raw, "conversation_id", str), strings(raw.get("workspace_roots"))
    if not roots:
        raise UsageError("The event has no `workspace_roots`. Open a folder.")
    folder, others = roots[0], tuple(roots[1:])
    if stage == "prompt":
        message = "user", required(raw, "prompt", str)
        return Event(stage, conversation, folder, messages=(message,), other_roots=others)
    given = required({"tool_input": as_data(raw.get("tool_input"))}, "tool_input", dict)
    cwd = required(raw, "cwd", str) if raw.get("cwd") else folder
    call = calls.translate(_TOOLS, required(raw, "tool_name", str), given, cwd)
    content = as_data(raw.get("error_message" if stage == "failed" else "tool_output"))
    return Event(stage, conversation, folder, *call, content, other_roots=others)


def _write(event: Event, outcome: Outcome) -> Json:
    if event.stage == "prompt":
        return {"continue": True}
    if event.stage == "before":
        refusal = {"permission": "deny", "user_message": outcome.message, "agent_message": outcome.message}
        return {"permission": "allow"} if outcome.action == "pass" else refusal
    if outcome.action == "pass":
        return {"additional_context": outcome.message} if outcome.message else {}
    if event.tool != calls.MCP_TOOL:
        return {}
    kept = outcome.action == "replace" and isinstance(outcome.value, dict)
    value = outcome.value if kept else {"content": [{"type": "text", "text": outcome.text}]}
    return {"updated_mcp_tool_output": value, "additional_context": outcome.message}


HOST = Host(
    {
        "beforeSubmitPrompt": "prompt",
        "preToolUse": "before",
        "postToolUse": "after",
        "postToolUseFailure": "failed",
    },
    _read,
    _write,
)
