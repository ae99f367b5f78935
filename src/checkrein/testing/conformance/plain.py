"""The reference for every adapter: the same agent, written against the plain API."""

from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any

from checkrein.core.approval import Answer
from checkrein.core.errors import ApprovalRequired, Denied
from checkrein.model.context import Identity
from checkrein.model.wire.items import Call, Definition
from checkrein.runtime.guard import Guard
from checkrein.runtime.public import Permit, run_sync
from checkrein.testing.conformance.driver import Exchange, Mode, Plan

Steps = Generator[list[str], None, str]


class PlainDriver:
    def __init__(self, guard: Guard, plan: Plan, identity: Identity, mode: Mode) -> None:
        self._guard, self._plan, self._identity = guard, plan, identity
        self._run = guard.run(
            id="plain",
            agent=plan.name,
            principal=identity.principal,
            tenant=identity.tenant,
            roles=identity.roles,
            trusted=identity.trusted,
            grants=identity.grants,
        )
        self._shown: dict[str, list[str]] = {}
        self._seen: dict[str, list[int]] = {}

    def load(self, history: Sequence[tuple[str, str]]) -> None:
        self._seen[self._plan.name] = [self._run.record(text, role="context") for _, text in history]

    def send(self, text: str) -> Exchange:
        self._steps = self._turn(self._plan, text, self._run.record(text, role="user"))
        return self._go_on()

    def resume(self, answers: Mapping[str, Mapping[str, Any]]) -> Exchange:
        for id_, answer in answers.items():
            self._guard.approvals.answer(id_, Answer(**answer, by=self._identity.resumed_by))
        return self._go_on()

    def _go_on(self) -> Exchange:
        try:
            requests = [*map(self._guard.approvals.get, next(self._steps))]
        except StopIteration as end:
            return Exchange(end.value, end.value)
        return Exchange(
            pauses=[{"approval_id": one.id, "tool": one.tool, "args": one.args} for one in requests]
        )

    def _turn(self, plan: Plan, text: str, prompt: int) -> Steps:
        run, shown, seen = (
            self._run,
            self._shown.setdefault(plan.name, []),
            self._seen.setdefault(plan.name, []),
        )
        shown.append(run.protect(text))
        seen.append(prompt)
        manifests = {name: tool.manifest for name, tool in self._guard.tools.items()}
        offered = [Definition(name, one.description, one.args_schema) for name, one in manifests.items()]
        while True:
            step = plan.answer("\n".join(shown), offered)
            reply = run.reply(step.text)
            seen[:] = [author := run.record(reply, role="assistant", inputs=seen, agent=plan.name)]
            if not (calls := [*step.calls]):
                return reply
            while calls:
                asked = [(call, self._call(plan, call, author)) for call in calls]
                if calls := [call for call, id_ in asked if id_]:
                    yield [id_ for _, id_ in asked if id_]

    def _call(self, plan: Plan, call: Call, author: int) -> str | None:
        """The approval that it waits for, if any."""
        run = self._run
        try:
            permit = run.begin(call.tool, call.arguments, inputs=[author], agent=plan.name)
            result = run_sync(permit.running(self._handler(plan, call, permit)))
        except ApprovalRequired as waiting:
            return waiting.approval_id
        except (Denied, RuntimeError) as error:
            result = error
        self._shown[plan.name].append(run.render(result))
        self._seen[plan.name] += [event.id for event in run.events[author:] if event.agent == plan.name]
        return None

    def _handler(self, plan: Plan, call: Call, permit: Permit) -> Callable[..., Any]:
        subagent = next((one for one in plan.subagents if one.name == call.tool), None)
        if subagent is None:
            return next(tool for tool in plan.tools if tool.__name__ == call.tool)

        def delegate(task: str) -> str:
            try:
                next(self._turn(subagent, task, permit.id))
            except StopIteration as end:
                permit.follow(self._seen[subagent.name][0])
                return str(end.value)
            raise AssertionError("A sub-agent paused.")

        return delegate
