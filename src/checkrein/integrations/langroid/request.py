"""Translates the messages and tools that a model is about to be sent."""

from collections.abc import Iterator
from copy import copy, deepcopy
from typing import Any

from langroid import ChatAgent, ToolMessage
from langroid.agent.tool_message import format_schema_for_strict
from langroid.language_models.base import LLMFunctionCall, LLMFunctionSpec, LLMMessage, OpenAIToolSpec, Role
from pydantic import create_model

from checkrein.integrations.adapter import AgentContext, Attachment, Definition, Item, Message, Result
from checkrein.integrations.langroid.conversation import Binding, binding_of
from checkrein.integrations.langroid.tools import definition_of, native_call, only_steers


class Translated:
    """One message as `items`. Langroid's own words between the texts are sent as they are."""

    def __init__(self, message: LLMMessage, binding: Binding, context: AgentContext) -> None:
        self._message = message
        text = message.content or ""
        self._tail = next((words for words in binding.recoveries if text.endswith(words)), "")
        text = text.removesuffix(self._tail)
        self._parts = binding.conversation.joined.get(text) or [("", text)] * bool(text.strip())
        self.items: list[Item] = [
            *(self._item(part, binding, context) for _, part in self._parts),
            *(native_call(id_, function) for id_, function in functions_of(message)),
            *(Attachment(file.mime_type, file.filename or "") for file in message.files),
        ]

    def rewritten(self, values: Iterator[Any]) -> LLMMessage:
        """A copy that holds the next of `values` in place of its own."""
        message = self._message.model_copy()
        if self._parts:
            message.content = "".join(words + next(values) for words, _ in self._parts) + self._tail
        if message.function_call:
            message.function_call = LLMFunctionCall(name=message.function_call.name, arguments=next(values))
        if message.tool_calls:
            message.tool_calls = [call.model_copy() for call in message.tool_calls]
            for call in message.tool_calls:
                if call.function:
                    call.function = LLMFunctionCall(name=call.function.name, arguments=next(values))
        for _ in message.files:
            next(values)
        return message

    def _item(self, text: str, binding: Binding, context: AgentContext) -> Item:
        role, is_result = self._message.role, binding.conversation.is_result
        if role in (Role.ASSISTANT, Role.SYSTEM):
            return Message(role.value, text)
        if role == Role.USER and text not in is_result:
            event = context.find(text)
            is_result[text] = bool(event and event.kind != "message")
        if role == Role.USER and not is_result[text]:
            return Message("user", text)
        return Result(self._message.tool_call_id, text)


def functions_of(message: LLMMessage) -> list[tuple[str | None, LLMFunctionCall]]:
    found = [(None, message.function_call), *((call.id, call.function) for call in message.tool_calls or ())]
    return [(id_, function) for id_, function in found if function]


def own_instructions(agent: ChatAgent, system_message: str) -> str:
    """Without the part about tools, whose descriptions may be an MCP server's and must vouch for nothing."""
    for part in (agent.system_tool_format_instructions, *_other_parts(agent)):
        system_message = system_message.replace(part.strip(), "")
    return system_message.strip()


def tool_instructions(agent: ChatAgent, context: AgentContext) -> str:
    """Langroid's text about the tools, for those that this agent is offered."""
    binding = binding_of(agent)
    offers = {
        name: _offer(agent, context, definition_of(agent.llm_tools_map[name]))
        for name in agent.llm_tools_usable
    }
    key = (offers, agent.system_tool_format_instructions, *_other_parts(agent))
    if binding.offered[0] != key:
        kinds = {
            name: _described(kind, offer)
            for name, kind in agent.llm_tools_map.items()
            if (offer := offers.get(name))
        }
        parts = [agent.system_tool_instructions, agent.system_tool_format_instructions]
        if kinds != {name: agent.llm_tools_map[name] for name in offers}:
            shown = copy(agent)
            shown.llm_tools_map = kinds
            parts = [
                shown.tool_instructions(),
                shown.tool_format_rules() if agent.config.use_tools else parts[1],
            ]
        binding.offered = key, "\n\n".join(filter(None, (*parts, agent.output_format_instructions)))
    return binding.offered[1]


def offered_options(agent: ChatAgent, context: AgentContext, options: dict[str, Any]) -> dict[str, Any]:
    """The keywords of `chat`, with the native tools that this agent is offered."""

    def offered(spec: LLMFunctionSpec, strict: bool | None = None) -> LLMFunctionSpec | None:
        given = Definition(spec.name, spec.description, spec.parameters)
        if not (offer := _offer(agent, context, given)):
            return None
        schema = offer.schema or {}
        if strict:
            format_schema_for_strict(schema := deepcopy(schema))
        return LLMFunctionSpec(name=offer.name, description=offer.description or "", parameters=schema)

    tools = [
        OpenAIToolSpec(type=tool.type, strict=tool.strict, function=spec)
        for tool in options.get("tools") or ()
        if (spec := offered(tool.function, tool.strict))
    ]
    functions = [*filter(None, map(offered, options.get("functions") or ()))]
    return options | {"tools": tools or None, "functions": functions or None}


def is_exempt(agent: ChatAgent, kind: type[ToolMessage]) -> bool:
    """A tool that only steers a task needs no manifest. If it has one, it is checked like any other."""
    tools = binding_of(agent).conversation.adapter.guard.tools
    return definition_of(kind).name not in tools and only_steers(agent, kind)


def _offer(agent: ChatAgent, context: AgentContext, definition: Definition) -> Definition | None:
    kind = agent.llm_tools_map.get(definition.name)
    return definition if kind and is_exempt(agent, kind) else context.offer(definition)


def _other_parts(agent: ChatAgent) -> tuple[str, str]:
    return agent.system_tool_instructions, agent.output_format_instructions


def _described(kind: type[ToolMessage], offer: Definition) -> type[ToolMessage]:
    if offer == definition_of(kind):
        return kind

    def schema(request: bool = False, defaults: bool = True) -> LLMFunctionSpec:
        spec, offered = kind.llm_function_schema(request, defaults), offer.schema or {}
        if offered != definition_of(kind).schema:
            named = {"request": {"type": "string", "enum": [offer.name]}}
            spec.parameters = offered | {
                "properties": named | offered.get("properties", {}),
                "required": [*offered.get("required", ()), "request"],
            }
        return spec

    described = create_model(kind.__name__, __base__=kind, purpose=(str, offer.description))
    described.llm_function_schema = staticmethod(schema)  # type: ignore[method-assign]
    return described
