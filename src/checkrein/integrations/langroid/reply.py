"""Checks a model's reply before Langroid prints it, passes it on or runs its tools."""

from contextlib import suppress
from typing import Any

from langroid import ChatAgent, ChatDocument, ToolMessage
from langroid.exceptions import XMLException
from langroid.language_models.base import LLMFunctionCall, LLMResponse
from langroid.parsing.parse_json import extract_top_level_json
from langroid.parsing.routing import parse_addressed_message
from langroid.utils.constants import DONE, SEND_TO
from pydantic import ValidationError

from checkrein.core.values import as_data
from checkrein.integrations.adapter import AgentContext, Call, ModelTurn, counted
from checkrein.integrations.langroid.conversation import alias, binding_of
from checkrein.integrations.langroid.request import functions_of, is_exempt
from checkrein.integrations.langroid.tools import (
    SPEAKING,
    arguments_of,
    call_of,
    name_of,
    native_call,
    with_arguments,
)

# A tool, and the native call that it is made from, if any.
Written = tuple[ToolMessage, LLMFunctionCall | None]

_RECOVERY_TOOL = "tool_or_function"


def checked_reply(
    agent: ChatAgent, context: AgentContext, turn: ModelTurn, given: LLMResponse
) -> LLMResponse:
    binding, response, text = binding_of(agent), given.model_copy(deep=True), given.message or ""
    binding.parsed = None
    functions = functions_of(response.to_LLMMessage())
    tools: list[Written] = [(tool, one) for id_, one in functions if (tool := _native_tool(agent, id_, one))]
    made = {id(one) for _, one in tools}
    unmade = [one.name for _, one in functions if id(one) not in made]
    if not functions:
        found, unmade = _tools_in(agent, text)
        tools = [(tool, None) for tool in found]
    exempt = [n for n, (tool, _) in enumerate(tools) if is_exempt(agent, type(_meant(agent, tool)))]
    speaker = tools[0][0] if exempt and len(tools) == 1 else None
    said = speaker.content if isinstance(speaker, SPEAKING) else None
    # A tool that runs nothing is structured output, so its texts are checked as a reply is.
    for n in exempt if said is None else ():
        _replace(tools, n, turn.shown(arguments_of(tools[n][0])))
    calls = [native_call(*one) for one in functions] + [call_of(_meant(agent, tool)) for tool, _ in tools]
    spent = given.usage
    usage = (
        counted([spent.prompt_tokens], [spent.completion_tokens], cache_read_tokens=spent.cached_tokens)
        if spent
        else None
    )
    if said is None:
        recorded = shown = turn.finish(text, calls, usage)
    else:
        recorded = turn.finish(said, calls, usage, is_final=True)
        arguments = turn.shown(arguments_of(tools[0][0]) | {"content": ""}) | {"content": recorded}
        if _replace(tools, 0, arguments) or turn.withholds:
            shown = "" if functions else tools[0][0].format_example()
        else:
            shown = context.reply(text)
    _record_unmade(agent, context, unmade)
    response.message = shown if shown or given.message is not None else None
    response.reasoning = "" if turn.withholds else given.reasoning and context.reply(given.reasoning)
    response.message_with_reasoning = None
    response = context.mode.pick(response, given)
    if not functions and (tools or (shown != text and not unmade)):  # what Checkrein has added is no call
        binding.parsed = context.mode.pick((shown.strip(), [tool for tool, _ in tools]), None)
    binding.conversation.written = context.agent, calls
    for form in _forms(response):
        alias(context, form, recorded)
    return response


def _tools_in(agent: ChatAgent, text: str) -> tuple[list[ToolMessage], list[str]]:
    """Its tools, and the names of those that cannot be made. Langroid reports a broken message itself, later."""
    tool_error = agent.tool_error
    try:
        tools = agent.get_formatted_tool_messages(text)
    except (ValueError, XMLException) as error:
        kind = getattr(error, "tool_class", None)
        return [], [name_of(kind)] if kind else []
    finally:
        agent.tool_error = tool_error
    written = map(as_data, extract_top_level_json(text)) if "request" in text else ()
    names = [one.get("request") for one in written if isinstance(one, dict)]
    # An answer in JSON may have a `request` of its own, whose words must stay out of the record.
    return tools, [
        name
        for name in names
        if isinstance(name, str) and name.isidentifier() and name not in agent.llm_tools_map
    ]


def _record_unmade(agent: ChatAgent, context: AgentContext, names: list[str]) -> None:
    """No handler sees these. A tool that has a manifest and is not this agent's may be for another to handle."""
    for name in names:
        kind = agent.llm_tools_map.get(name)
        if not (is_exempt(agent, kind) if kind else context.manifest(name)):
            context.tool_call(Call(None, name, {})).turned_away(has_tool=kind is not None)


def _native_tool(agent: ChatAgent, id_: str | None, function: LLMFunctionCall) -> ToolMessage | None:
    """The tool that Langroid will make of a call. The call is left as Langroid will keep it."""
    ChatDocument._clean_fn_call(function)
    if kind := agent.llm_tools_map.get(function.name):
        with suppress(ValidationError):
            return kind.model_validate((function.arguments or {}) | ({"id": id_} if id_ else {}))
    return None


def _replace(tools: list[Written], n: int, arguments: dict[str, Any]) -> bool:
    """Whether that changed the tool."""
    tool, function = tools[n]
    tools[n] = with_arguments(tool, arguments), function
    if function and tools[n][0] is not tool:
        function.arguments = arguments
    return tools[n][0] is not tool


def _meant(agent: ChatAgent, tool: ToolMessage) -> ToolMessage:
    """After a broken call Langroid asks for it again inside another tool, and unpacks it like this."""
    inner = getattr(tool, "tool", None)
    if tool.request == _RECOVERY_TOOL and isinstance(inner, ToolMessage):
        return agent.llm_tools_map.get(inner.request, type(inner)).model_validate_json(inner.to_json())
    return tool


def _forms(response: LLMResponse) -> set[str]:
    """What is left of a reply as Langroid takes its addressee and its signals out."""
    text = response.message or ""
    forms = {text, response.message_with_reasoning or text}
    if "TO[" in text:
        forms.add(response.get_recipient_and_message()[1])
    if SEND_TO in text:
        forms.add(parse_addressed_message(text, SEND_TO)[1])
    return {form.strip() for one in forms for form in (one, one.replace(DONE, ""))}
