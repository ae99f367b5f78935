"""Gemini CLI. After a tool, the reason of a denial takes the place of the result."""

import re

from checkrein.gateway.hooks.hosts import calls
from checkrein.gateway.hooks.hosts.common import Event, Host, Json, Outcome, Stage, required, start

_ATTACHED = "--- Content from referenced files ---"
_RESOURCE = re.compile(r"^Content from @\S+:\S+:$", re.M)


def _agent(given: Json, folder: str) -> calls.Translated:
    """Any but these may drive a browser, or run on somebody's server."""
    is_local = given.get("agent_name") in ("codebase_investigator", "cli_help", "generalist")
    return (calls.internal if is_local else calls.outside("invoke_agent"))(given, folder)


_TOOLS = calls.table({
    "run_shell_command": calls.shell,
    "read_file": calls.read,
    "read_many_files list_directory glob grep_search search_file_content": calls.search,
    "write_file replace": calls.write,
    "web_fetch": calls.fetch,
    "google_web_search": calls.web_search,
    "invoke_agent": _agent,
    "write_todos ask_user activate_skill enter_plan_mode exit_plan_mode get_internal_docs "
    "codebase_investigator cli_help update_topic complete_task list_background_processes read_background_output "
    "tracker_create_task tracker_update_task tracker_get_task tracker_list_tasks tracker_add_dependency "
    "tracker_visualize": calls.internal,
})  # fmt: skip


def _read(raw: Json, stage: Stage) -> Event:
    conversation, folder = required(raw, "session_id", str), required(raw, "cwd", str)
    if stage == "start":
        return start(raw, conversation, folder)
    if stage == "prompt":
        return Event(stage, conversation, folder, messages=_messages(required(raw, "prompt", str)))
    given = required(raw, "tool_input", dict)
    if server := raw.get("mcp_context"):  # a server's tool may have the name of a built-in one
        call = calls.mcp(
            f"{required(server, 'server_name', str)}__{required(server, 'tool_name', str)}", given
        )
    else:
        call = calls.translate(_TOOLS, required(raw, "tool_name", str), given, folder)
    response = required(raw, "tool_response", dict) if stage == "after" else {}
    return Event(stage, conversation, folder, *call, response.get("llmContent") or response.get("error"))


def _messages(prompt: str) -> tuple[tuple[str, str], ...]:
    """The text of each `@file` and `@server:resource` follows the user's. A file can hold the end mark itself."""
    own, mark, attached = prompt.partition(_ATTACHED)
    role = "context" if _RESOURCE.search(attached) else "system"
    return (("user", own), (role, attached)) if mark else (("user", own),)


def _write(event: Event, outcome: Outcome) -> Json:
    if outcome.action != "pass":
        return {"decision": "deny", "reason": outcome.text}
    note = {"hookEventName": "AfterTool", "additionalContext": outcome.message}
    return {"hookSpecificOutput": note} if outcome.message else {}


HOST = Host(
    {"SessionStart": "start", "BeforeAgent": "prompt", "BeforeTool": "before", "AfterTool": "after"},
    _read,
    _write,
    servers=lambda raw, root: [raw.get("mcp_context")],
)
