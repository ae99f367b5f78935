"""The one line, and the hooks that it lays over an agent's own class."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar, cast

from langroid import ChatAgent, ChatDocument, Entity, Task, ToolMessage
from langroid.agent.base import Agent
from langroid.agent.tools.task_tool import TaskTool
from langroid.exceptions import XMLException
from langroid.language_models.base import LanguageModel

from checkrein import ApprovalRequired, Guard, Unguardable, UsageError
from checkrein.integrations.adapter import Adapter, Identify, Message, require_version
from checkrein.integrations.langroid.conversation import (
    RESPONDING,
    Binding,
    Conversation,
    binding_of,
    is_guarded,
    mark_seen,
)
from checkrein.integrations.langroid.handling import (
    ADMITTED,
    BATCH,
    Batch,
    GuardedCall,
    framework_texts,
    note_complaint,
    record_framework_text,
    setting,
)
from checkrein.integrations.langroid.model import GuardedModel, guarded_model
from checkrein.integrations.langroid.request import is_exempt
from checkrein.integrations.langroid.results import Handled, text_of
from checkrein.integrations.langroid.tools import agents_of, handler_of, name_of, tasks_of

Target = TypeVar("Target", bound=ChatAgent | Task)
Input = str | ChatDocument | None

_ASKS_FOR_SCHEMA = "A response adhering to the following JSON schema was expected:"


def guarded(
    target: Target, guard: Guard, *, identify: Identify | None = None, thread: str | None = None
) -> Target:
    """Guard a `ChatAgent`, or a `Task` with its sub-tasks, in place, and return it.

    `thread` names the stored run. `identify` is given the agent at each prompt and each `resume`.
    """
    require_version("langroid", (0, 69), (0, 70))
    adapter, agents = Adapter(guard, identify), agents_of(target)
    for agent in agents:
        _require_guardable(agent)
    if is_guarded(agents[0]):
        raise UsageError("This agent is already guarded.")
    conversation = Conversation(adapter, agents[0], thread)
    for agent in agents:
        if not is_guarded(agent):
            _attach(Binding(agent, conversation, agent.system_message.strip()))
    for task in tasks_of(target) if isinstance(target, Task) else ():
        _rebind(task)
    return target


class _Guarded(ChatAgent):
    """Comes first among the bases, so it is outside whatever a subclass overrides."""

    @property
    def llm(self) -> LanguageModel | None:
        """Guards a model that is assigned later too, and gives a copy of the agent its own."""
        model: LanguageModel | None = vars(self)["llm"]
        if model and is_guarded(self) and not (isinstance(model, GuardedModel) and model.agent is self):
            model = vars(self)["llm"] = guarded_model(model, self)
        return model

    @llm.setter
    def llm(self, model: LanguageModel | None) -> None:
        vars(self)["llm"] = model

    def clone(self, i: int = 0) -> ChatAgent:
        clone, binding = super().clone(i), binding_of(self)
        conversation = Conversation(binding.conversation.adapter, clone, binding.conversation.given_thread)
        _attach(Binding(clone, conversation, binding.instructions, binding.name))
        return clone

    def init_state(self) -> None:
        super().init_state()
        if is_guarded(self) and (conversation := binding_of(self).conversation).root is self:
            conversation.restart()

    def init_message_history(self) -> None:
        super().init_message_history()
        if self.user_message:  # the application's words, though in the user's role
            binding = binding_of(self)
            binding.conversation.unrecorded.append((binding.name, Message("system", self.user_message)))

    def to_ChatDocument(  # noqa: N802
        self,
        msg: Any,
        orig_tool_name: str | None = None,
        chat_doc: ChatDocument | None = None,
        author_entity: Entity = Entity.AGENT,
    ) -> ChatDocument | None:
        """The first that an agent learns of a task's input."""
        document = super().to_ChatDocument(msg, orig_tool_name, chat_doc, author_entity)
        if author_entity == Entity.USER and chat_doc is None:
            _take_prompt(self, document)
        return document

    def _user_response_final(self, msg: Input, user_msg: str) -> ChatDocument | None:
        document = super()._user_response_final(msg, user_msg)
        _take_prompt(self, document)
        return document

    def _agent_response_final(self, msg: Input, results: Any) -> ChatDocument | None:
        if document := super()._agent_response_final(msg, results):
            mark_seen(document)
        return document

    def llm_response(self, message: Input = None) -> ChatDocument | None:
        with _responding(self, message):
            return super().llm_response(message)

    async def llm_response_async(self, message: Input = None) -> ChatDocument | None:
        with _responding(self, message):
            return await super().llm_response_async(message)

    def _strict_recovery_instructions(self, *args: Any, **kwargs: Any) -> str:
        words = super()._strict_recovery_instructions(*args, **kwargs)
        binding_of(self).recoveries.add(words)
        return words

    def get_formatted_tool_messages(self, input_str: str, from_llm: bool = True) -> list[ToolMessage]:
        """A reply is masked for its reader, which must not change the arguments that its tools get."""
        parsed = binding_of(self).parsed
        if parsed and from_llm and parsed[0] == input_str:
            self.tool_error = False
            return [tool.model_copy(deep=True) for tool in parsed[1]]
        try:
            return super().get_formatted_tool_messages(input_str, from_llm)
        except XMLException as error:
            if from_llm:
                note_complaint(str(error))
            raise

    def tool_validation_error(self, *args: Any, **kwargs: Any) -> str:
        return note_complaint(super().tool_validation_error(*args, **kwargs))

    def handle_message(self, msg: str | ChatDocument) -> Any:
        with _handling(self, msg) as batch:
            result = super().handle_message(msg)
        if words := framework_texts(self, batch, result):
            record_framework_text(self, words)
        return result

    async def handle_message_async(self, msg: str | ChatDocument) -> Any:
        with _handling(self, msg) as batch:
            result = await super().handle_message_async(msg)
        if words := framework_texts(self, batch, result):
            await batch.conversation.adapter.wait(record_framework_text, self, words)
        return result

    def _handle_message_final(self, tools: list[ToolMessage], results: list[Handled]) -> Any:
        final = super()._handle_message_final(tools, results)
        parts = [
            (f"Result from {name_of(type(tool))}: ", text_of(result))
            for tool, result in zip(tools, results, strict=True)
            if result is not None
        ]
        parts[1:] = [("\n\n" + words, text) for words, text in parts[1:]]
        if isinstance(final, str) and final == "".join(words + text for words, text in parts):
            binding_of(self).conversation.joined[final] = parts
        return final

    def handle_tool_message(self, tool: ToolMessage, chat_doc: ChatDocument | None = None) -> Handled:
        run, binding = super().handle_tool_message, binding_of(self)
        if ADMITTED.get() is tool or not handler_of(self, type(tool)) or is_exempt(self, type(tool)):
            return run(tool, chat_doc)
        with _batch_for(self, tool) as batch:
            handling = GuardedCall(batch, binding.conversation.open(binding.name), tool)
            if handling.key in batch.stop.finished:
                return cast(Handled, batch.stop.finished[handling.key])

            def handler(**arguments: Any) -> Any:
                with handling.admitted(arguments, _delegating) as checked:
                    return handling.whole(run(checked, chat_doc))

            try:
                return handling.finish(handling.call.run(handler))
            except ApprovalRequired as waiting:
                handling.pause(waiting)
        return None

    async def handle_tool_message_async(
        self, tool: ToolMessage, chat_doc: ChatDocument | None = None
    ) -> Handled:
        run, binding = super().handle_tool_message_async, binding_of(self)
        if is_exempt(self, type(tool)):
            return await run(tool, chat_doc)
        with _batch_for(self, tool) as batch:
            handling = GuardedCall(batch, await binding.conversation.aopen(binding.name), tool)
            if handling.key in batch.stop.finished:
                return cast(Handled, batch.stop.finished[handling.key])

            async def handler(**arguments: Any) -> Any:
                with handling.admitted(arguments, _delegating) as checked:
                    return handling.whole(await run(checked, chat_doc))

            try:
                return handling.finish(await handling.call.arun(handler))
            except ApprovalRequired as waiting:
                await binding.conversation.adapter.wait(handling.pause, waiting)
        return None


def _require_guardable(agent: object) -> None:
    if not isinstance(agent, ChatAgent):
        raise Unguardable(f"a `{type(agent).__name__}`", "Use a Langroid `ChatAgent`, or a `Task` of them.")
    for name in vars(_Guarded):
        if name != "llm" and name in vars(agent):
            raise Unguardable(f"an agent whose `{name}` was replaced", "Override it in a subclass.")


@cache
def _guarded_class(kind: type[ChatAgent]) -> type[ChatAgent]:
    return type(kind.__name__, (_Guarded, kind), {})


def _attach(binding: Binding) -> None:
    agent = binding.agent
    if not isinstance(agent, _Guarded):
        agent.__class__ = _guarded_class(cast(Any, type(agent)))
    vars(agent)["_checkrein"] = binding
    tell = agent.callbacks.set_parent_agent

    def join(parent: Agent) -> None:
        """A task calls this before each run of a sub-task."""
        theirs = binding_of(parent).conversation if is_guarded(parent) else None
        if theirs and theirs.adapter.guard is binding.conversation.adapter.guard:
            binding.conversation = theirs
        tell(parent)

    agent.callbacks.set_parent_agent = join


def _rebind(task: Task) -> None:
    """A task keeps the methods that its agent had when it was made."""
    task._entity_responder_map = dict(task.agent.entity_responders())
    task._entity_responder_async_map = dict(task.agent.entity_responders_async())


def _take_prompt(agent: ChatAgent, message: Input) -> None:
    binding = binding_of(agent)
    binding.conversation.take_prompt(binding.name, message)


@contextmanager
def _responding(agent: ChatAgent, message: Input) -> Iterator[None]:
    if isinstance(message, ChatDocument):
        _refuse_unguarded_sub_task(agent, message)
    if not (isinstance(message, str) and message.startswith(_ASKS_FOR_SCHEMA)):
        _take_prompt(agent, message)
    with setting(RESPONDING, True):
        yield


@contextmanager
def _handling(agent: ChatAgent, message: str | ChatDocument) -> Iterator[Batch]:
    """Text is not heard here: an application may be passing on what a model wrote."""
    if isinstance(message, ChatDocument):
        _refuse_unguarded_sub_task(agent, message)
        _take_prompt(agent, message)
    with (batch := Batch(agent, message)).running():
        yield batch


@contextmanager
def _batch_for(agent: ChatAgent, tool: ToolMessage) -> Iterator[Batch]:
    """A tool that the application or a handler gives to the agent is a message of its own."""
    if (batch := BATCH.get()) and batch.agent is agent:
        yield batch
    else:
        with (batch := Batch(agent, agent.create_agent_response(tool_messages=[tool]))).running():
            yield batch


def _refuse_unguarded_sub_task(agent: ChatAgent, message: ChatDocument) -> None:
    """Langroid tells a parent nothing of a sub-task until its result arrives."""
    about, binding = message.metadata, binding_of(agent)
    sender = Agent.from_id(about.agent_id) if about.status else None
    if sender and not is_guarded(sender) and not binding.conversation.is_result.get(text_of(message)):
        way_out = "Pass the root task to `guarded` after adding its sub-tasks."
        binding.conversation.open(binding.name).refuse(f"the sub-task `{about.sender_name}`", way_out)


def _delegating(agent: ChatAgent, tool: ToolMessage) -> ToolMessage:
    """`TaskTool` makes an agent of its own. It works under its maker's name, as the model chooses its own."""
    if not isinstance(tool, TaskTool):
        return tool
    binding, set_up = binding_of(agent), tool._set_up_task

    def guarded_task(maker: ChatAgent) -> Task:
        task = set_up(maker)
        conversation = Conversation(binding.conversation.adapter, binding.conversation.root, None)
        _attach(Binding(task.agent, conversation, None, binding.name))
        _rebind(task)
        conversation.take_prompt(binding.name, tool.prompt)
        return task

    delegating = tool.model_copy()
    vars(delegating)["_set_up_task"] = guarded_task
    return delegating
