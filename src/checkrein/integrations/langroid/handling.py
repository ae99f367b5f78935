"""Guards the tool calls of one message, and tells their results from Langroid's own text."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, TypeVar

from langroid import ChatAgent, ChatDocument, ToolMessage

from checkrein import ApprovalRequired, Decision
from checkrein.integrations.adapter import AgentContext, Outcome
from checkrein.integrations.langroid.conversation import RESPONDING, PausePoint, alias, binding_of
from checkrein.integrations.langroid.pausing import Paused
from checkrein.integrations.langroid.results import Handled, Returned, text_of
from checkrein.integrations.langroid.tools import call_of, with_arguments

T = TypeVar("T")

BATCH: ContextVar["Batch | None"] = ContextVar("checkrein_langroid_batch", default=None)
# The tool whose handler is running. Langroid's async hook may hand it on to the sync one.
ADMITTED: ContextVar[ToolMessage | None] = ContextVar("checkrein_langroid_admitted", default=None)


@contextmanager
def setting(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


class Batch:
    """The calls of one message. Each gets its turn before those that must wait stop the task."""

    def __init__(self, agent: ChatAgent, message: str | ChatDocument) -> None:
        self.agent, self.conversation = agent, binding_of(agent).conversation
        stop = self.conversation.stop
        self._resumed = stop if stop and stop.agent is agent and stop.message is message else None
        self.stop = PausePoint(agent, message, [], self._resumed.finished if self._resumed else {})
        self.requests: list[dict[str, Any]] = []
        self.decision: Decision | None = None
        self.complaints: list[str] = []  # Langroid's own, about a broken call
        self._keys = Counter[str]()

    def key(self, call: object) -> str:
        """Langroid's own tool messages have no ids. This one is the same when the message is resumed."""
        digest = hashlib.sha256(Outcome(call).text.encode()).hexdigest()[:24]
        self._keys[digest] += 1
        return f"{digest}-{self._keys[digest]}"

    @contextmanager
    def running(self) -> Iterator[None]:
        with setting(BATCH, self), setting(RESPONDING, True):
            yield
        if self.decision:
            self.conversation.stop = self.stop
            raise Paused(self.decision, self.requests, self.stop)
        if self._resumed:
            self.conversation.stop = None


class GuardedCall:
    """One call of a batch. `key` names it."""

    def __init__(self, batch: Batch, context: AgentContext, tool: ToolMessage) -> None:
        self._batch, self._tool, call = batch, tool, call_of(tool)
        author, written = batch.conversation.written
        # One agent's model often writes a call for another agent to handle.
        self._context = context.of(author) if call in written else context
        self.key = batch.key([call.id, call.tool, call.arguments])
        self._name = call.tool
        self.call = self._context.tool_call(replace(call, id=self.key))
        self._returned = Returned(None)

    @contextmanager
    def admitted(
        self, arguments: dict[str, Any], prepare: Callable[[ChatAgent, ToolMessage], ToolMessage]
    ) -> Iterator[ToolMessage]:
        """The tool with its checked arguments. Whatever its handler starts is a sub-agent's work."""
        tool = prepare(self._batch.agent, with_arguments(self._tool, arguments))
        with setting(BATCH, None), setting(RESPONDING, False), setting(ADMITTED, tool):
            yield tool

    def whole(self, result: Handled) -> Any:
        self._returned = Returned(result)
        return self._returned.whole

    def finish(self, outcome: Outcome) -> Handled:
        batch = self._batch
        result = self._returned.released(batch.agent, outcome)
        text = text_of(result)
        alias(self._context, text, outcome.text)
        batch.conversation.is_result[text] = True
        batch.stop.finished[self.key] = result
        return result

    def pause(self, waiting: ApprovalRequired) -> None:
        batch = self._batch
        batch.decision = batch.decision or waiting.decision
        if isinstance(waiting, Paused):  # in a sub-agent
            batch.requests += waiting.requests
            batch.stop.waiting += waiting.stop.waiting
        else:
            batch.requests.append(self.call.pause(waiting))
            batch.stop.waiting.append((self._context.agent, self.key, self._name))


_ONE_AT_A_TIME = ("ERROR: Use ONE tool at a time!", "ERROR: Please use ONE tool at a time!")


def framework_texts(agent: ChatAgent, batch: Batch, result: Any) -> list[str]:
    """What the agent answers a model with that no tool wrote: Langroid's complaints, and fixed reminders."""
    if isinstance(result, dict):
        texts = [*result.values()]
    else:
        texts = [text for _, text in batch.conversation.joined.get(text_of(result), [("", text_of(result))])]
    # A reminder that is a literal in the fallback's source holds nothing that the agent has read.
    code = getattr(agent.handle_message_fallback, "__code__", None)
    literals = code.co_consts if code else ()
    fixed = (*_ONE_AT_A_TIME, *batch.complaints, agent.config.handle_llm_no_tool, *literals)
    return [text for text in dict.fromkeys(texts) if text and text in fixed]


def note_complaint(words: str) -> str:
    if batch := BATCH.get():
        batch.complaints.append(words)
    return words


def record_framework_text(agent: ChatAgent, texts: list[str]) -> None:
    binding = binding_of(agent)
    context = binding.conversation.open(binding.name)
    for text in texts:
        context.framework_said(text)
        binding.conversation.is_result[text] = True
