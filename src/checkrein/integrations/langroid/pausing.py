"""Langroid has no pause, so a task stops with an exception, and `resume` continues it from that step."""

import json
from collections.abc import Mapping
from typing import Any

from langroid import ChatAgent, ChatDocument, Entity, Task
from langroid.language_models.base import Role

from checkrein import Answer, ApprovalRequired, Decision, UsageError
from checkrein.integrations.adapter import Call
from checkrein.integrations.langroid.conversation import PausePoint, binding_of, mark_seen
from checkrein.integrations.langroid.results import text_of
from checkrein.integrations.langroid.tools import agents_of, call_of, tasks_of

Answers = Mapping[str, Answer | bool | Mapping[str, Any]]


class Paused(ApprovalRequired):
    """Each of `requests` waits for a person. The message's other calls have run, and will not run again.

    `state` lets another process resume. It holds the history in the clear, and is None in a sub-task.
    """

    def __init__(self, decision: Decision, requests: list[dict[str, Any]], stop: PausePoint) -> None:
        super().__init__(decision, requests[0]["approval_id"])
        self.requests, self.stop, self.state = requests, stop, _saved(stop)


def resume(target: Task | ChatAgent, answers: Answers, *, state: str | None = None, **options: Any) -> Any:
    """Answer requests by approval id, and go on as `task.run(**options)` or `agent.agent_response` would."""
    stop = _prepare(target, answers, state)
    if isinstance(target, Task):
        return target.run(allow_restart=False, **options)
    return target.agent_response(stop.message)


async def aresume(
    target: Task | ChatAgent, answers: Answers, *, state: str | None = None, **options: Any
) -> Any:
    stop = await binding_of(agents_of(target)[0]).conversation.adapter.wait(_prepare, target, answers, state)
    if isinstance(target, Task):
        return await target.run_async(allow_restart=False, **options)
    return await target.agent_response_async(stop.message)


def _prepare(target: Task | ChatAgent, answers: Answers, state: str | None) -> PausePoint:
    agents = agents_of(target)
    binding = binding_of(agents[0])
    conversation = binding.conversation
    if state is not None:
        _restore(target, agents[0], state)
    if not ((stop := conversation.stop) and stop.agent in agents):
        raise UsageError("Nothing is paused here. In another process, pass the pause's `state`.")
    conversation.context = None  # so that `identify` says who has resumed
    context = conversation.open(binding.name)
    for agent, id_, tool in stop.waiting:
        call = context.of(agent).tool_call(Call(id_, tool, {}))
        if (pauses := call.pauses) and pauses[-1]["approval_id"] in answers:
            call.resume(answers[pauses[-1]["approval_id"]])
    for task in tasks_of(target) if isinstance(target, Task) else ():
        if stop.agent in agents_of(task):
            _keep_step(task)
    return stop


def _keep_step(task: Task) -> None:
    """Have the next `run`, which may be its caller's, start from the pending message and forget nothing."""

    def init(_: object = None) -> ChatDocument | None:
        del vars(task)["init"], vars(task)["reset_all_sub_tasks"]
        task.init_loggers()
        return task.pending_message

    vars(task).update(init=init, reset_all_sub_tasks=lambda: None)
    task.human_tried = True


def _saved(stop: PausePoint) -> str | None:
    agent = stop.agent
    conversation = binding_of(agent).conversation
    if conversation.root is not agent:
        return None
    calls = map(call_of, agent.try_get_tool_messages(stop.message))
    saved = {
        "thread": conversation.thread,
        "history": agent.export_history() if agent.message_history else None,
        "calls": [(call.id, call.tool, call.arguments) for call in calls],
        "waiting": stop.waiting,
        "finished": {key: text_of(result) for key, result in stop.finished.items()},
    }
    return json.dumps(saved)


def _restore(target: Task | ChatAgent, agent: ChatAgent, state: str) -> None:
    """Nothing in it is believed: what the run has not recorded is untrusted, and each call is checked."""
    conversation = binding_of(agent).conversation
    try:
        saved = json.loads(state)
        thread, history, finished = str(saved["thread"]), saved["history"], dict(saved["finished"])
        waiting = [(name, id_, tool) for name, id_, tool in saved["waiting"]]
        tools = [
            agent.llm_tools_map[tool].model_validate({"id": id_ or "", **arguments})
            for id_, tool, arguments in saved["calls"]
        ]
        if conversation.given_thread not in (None, thread):
            raise UsageError("This state is of another thread.")
        if history:
            agent.import_history(history)
    except (ValueError, KeyError, TypeError):
        raise UsageError("This is not the state of a pause of this agent.") from None
    conversation.restart()
    last = agent.message_history[-1] if history else None
    if last and last.role == Role.ASSISTANT:
        message = ChatDocument.from_LLMMessage(last)
    else:
        message = agent.create_user_response()
    mark_seen(message)
    message.tool_messages = tools
    conversation.thread, conversation.stop = thread, PausePoint(agent, message, waiting, finished)
    if isinstance(target, Task):
        target.pending_message, target.pending_sender = message, Entity(message.metadata.sender)
