"""Tells the instructions that an agent's definition fixes from those that are filled in for a request."""

import re
from typing import Any

from google.adk.agents import LlmAgent
from google.adk.agents.invocation_context import InvocationContext
from google.adk.flows.llm_flows.prompt._instructions import _INSTRUCTION_PREAMBLE
from google.adk.models.llm_request import LlmRequest
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.base_toolset import BaseToolset
from google.genai import types

from checkrein.integrations.adapter import Attachment

_SHARED = re.compile(r"\{\s*((?:user:|app:|artifact\.)[^{}?]+?)\??\s*\}")
_FROM_OUTSIDE = {"LoadMcpResourceTool", "McpInstructionProvider", "PreloadMemoryTool"}
_ADD_NOTHING = (BaseTool.process_llm_request, BaseToolset.process_llm_request, None)


def system_text(request: LlmRequest) -> str:
    given = request.config.system_instruction
    if given is None or isinstance(given, str):
        return given or ""
    # Validation turns a dict into the content or part that it stands for.
    parsed: Any = types.GenerateContentConfig(system_instruction=given).system_instruction
    content = parsed if isinstance(parsed, types.Content) else types.UserContent(parts=parsed)
    return "\n\n".join(part.text for part in content.parts or () if part.text)


def varies(agent: LlmAgent) -> bool:
    """Any braces count, since ADK decides which of them name state. So does a tool that edits requests."""
    return any(not isinstance(one, str) or "{" in one for one in _templates(agent)) or any(
        getattr(type(tool), "process_llm_request", None) not in _ADD_NOTHING for tool in agent.tools
    )


def shared_values(agent: LlmAgent, invocation: InvocationContext, request: LlmRequest) -> list[Attachment]:
    """What the instructions take from outside the session: from an MCP server, or from other runs."""
    names = (name for one in _templates(agent) if isinstance(one, str) for name in _SHARED.findall(one))
    state = invocation.session.state
    # By name, because some of the classes cannot be imported without the `mcp` package.
    writers = *_templates(agent), *agent.tools, *request.tools_dict.values()
    kinds = {kind.__name__ for one in writers for kind in type(one).__mro__}
    return [
        Attachment("instructions", f"{kind} wrote instructions.") for kind in sorted(kinds & _FROM_OUTSIDE)
    ] + [
        Attachment(name, str(state.get(name, "")))
        for name in names
        if name in state or name.startswith("artifact.")
    ]


def is_instruction(request: LlmRequest, content: types.Content) -> bool:
    """Beside a `static_instruction`, ADK sends the agent's instruction as a user message."""
    return any(content is one for one in request._transient_user_contents) and all(
        (part.text or "").startswith(_INSTRUCTION_PREAMBLE) for part in content.parts or ()
    )


def _templates(agent: LlmAgent) -> tuple[object, object]:
    return agent.instruction, getattr(agent.root_agent, "global_instruction", "")
