"""Declares workflows, steps and inputs, and starts them."""

import inspect
import logging
import re
import secrets
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial, wraps
from typing import Any, Literal, Self

from dbos import DBOS
from dbos._error import DBOSWorkflowConflictIDError
from sqlalchemy.exc import SQLAlchemyError

from checkrein.core.errors import StoreError, UsageError
from checkrein.core.values import snapshot
from checkrein.runtime.guard import Guard
from checkrein.runtime.public import call_blocking
from checkrein.runtime.run import outside_runs
from checkrein.spec.retention import Validation
from checkrein.store.patience import patiently
from checkrein.workflows.contract import Contract, Shape, permitted
from checkrein.workflows.engine import UNKNOWN, Engine
from checkrein.workflows.errors import Outcome, Stopped
from checkrein.workflows.execution import EXECUTION, Execution, current
from checkrein.workflows.handle import Child, Handle
from checkrein.workflows.sealing import Parcel, pack, unpack

log = logging.getLogger("checkrein")

Function = Callable[..., Any]
_NAME = re.compile(r"[\w.:@-]{1,120}", re.ASCII)
_SWEEP_SECONDS = 3600


class Workflows:
    """One for each process. At `launch`, it takes up what the same `executor` and `version` left unfinished."""

    def __init__(self, guard: Guard, *, version: str = "1", executor: str = "local") -> None:
        self._engine = Engine(guard, version, executor)
        self._workflows: dict[str, Workflow] = {}
        self._inputs: dict[str, Shape] = {}
        self._sweeper: threading.Thread | None = None

    def __enter__(self) -> Self:
        self.launch()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def launch(self) -> None:
        self._engine.launch({name: each.body() for name, each in self._workflows.items()})
        self._sweeper = threading.Thread(target=self._sweep, name="checkrein-workflows", daemon=True)
        self._sweeper.start()

    def close(self) -> None:
        """Unfinished workflows go on after the next launch."""
        self._engine.closing.set()
        if self._sweeper:
            self._sweeper.join()
        self._engine.close()

    def workflow(
        self,
        function: Function | None = None,
        /,
        *,
        name: str | None = None,
        validation: Validation | None = None,
        trusted_input: bool = False,
    ) -> Any:
        """Declare a function of one input. Without `trusted_input`, the run counts that as untrusted content."""
        if function is None:
            return partial(self.workflow, name=name, validation=validation, trusted_input=trusted_input)
        name = _checked(name or function.__name__)
        if self._engine.bodies or name in self._workflows:
            raise UsageError("Declare each workflow once, before `launch()`.")
        contract = Contract(
            name, function, permitted(validation, self._engine.guard.spec), self._engine.settings
        )
        if len(contract.inputs) != 1 or inspect.iscoroutinefunction(function):
            raise UsageError("A workflow is a plain function of one parameter. Its steps may be async.")
        (shape,) = contract.inputs.values()
        self._workflows[name] = Workflow(
            name, function, shape, contract.output, trusted_input, self._engine, self.get
        )
        return self._workflows[name]

    def step(
        self,
        function: Function | None = None,
        /,
        *,
        name: str | None = None,
        validation: Validation | None = None,
    ) -> Any:
        """Declare a function whose outcome is kept. A step that another step calls is part of that one."""
        if function is None:
            return partial(self.step, name=name, validation=validation)
        name = _checked(name or function.__name__)
        contract = Contract(
            name, function, permitted(validation, self._engine.guard.spec), self._engine.settings
        )

        @wraps(function)
        def step(*args: Any, **kwargs: Any) -> Any:
            def attempt(_: object = None) -> Any:
                bound = contract.bind(args, kwargs)  # each attempt gets its own copies
                return contract.output.dump(call_blocking(partial(function, *bound.args, **bound.kwargs)))

            execution = current()
            return contract.output.load(
                attempt() if execution.in_step else execution.step(f"step:{name}", attempt)
            )

        return step

    def input(
        self,
        name: str,
        type: Any,
        *,
        validation: Validation | None = None,
        role: Literal["context", "user"] = "context",
    ) -> "Input":
        """Declare something that a person gives. With `role="user"`, a text counts as the user's words."""
        if _checked(name) in self._inputs or role not in ("context", "user"):
            raise UsageError("Declare each input once, with the role `context` or `user`.")
        self._inputs[name] = Shape(
            f"The input `{name}`", type, permitted(validation, self._engine.guard.spec), self._engine.settings
        )
        return Input(name, role, self._inputs[name])

    def emit(self, name: str, data: Any = None) -> None:
        """In a workflow's function, add to its `events`."""
        shape = Shape(f"The event `{_checked(name)}`", Any, None, self._engine.settings)
        current().checkpoint(f"event:{name}", partial(shape.dump, data))

    def get(self, id: str, *, tenant: str | None = None) -> Handle:
        """A workflow that any process on this store has started. Another tenant's looks like none at all."""
        status = self._engine.status(id)
        lineage = self._engine.given(status).get("lineage")
        if not lineage or lineage[0]["tenant"] != tenant:
            raise UsageError(UNKNOWN)
        if (workflow := self._workflows.get(status.name)) is None:
            raise UsageError("This process has not declared that workflow.")
        return Handle(id, self._engine, workflow.output, self._inputs)

    def _sweep(self) -> None:
        engine, due, last = self._engine, 0.0, False
        while True:
            try:
                if time.monotonic() >= due:
                    due = time.monotonic() + min(_SWEEP_SECONDS, engine.settings.keep_seconds)
                    engine.sweep()
                engine.purge_histories()
            except (SQLAlchemyError, StoreError) as error:
                log.warning("Old workflows could not be purged: %s.", type(error).__name__)
            if last:
                return
            last = engine.closing.wait(engine.settings.poll_seconds)


@dataclass(frozen=True, slots=True)
class Input:
    name: str
    role: str
    _shape: Shape = field(repr=False)

    def wait(self, timeout: float | None = None) -> Any:
        """In a workflow's function, wait for `Handle.resume`. Raises InputTimeout after `timeout` seconds."""
        return self._shape.load(current().await_input(self.name, self.role, timeout))


@dataclass(frozen=True, slots=True, repr=False)
class Workflow:
    name: str
    function: Function
    input: Shape
    output: Shape
    trusted_input: bool
    _engine: Engine
    _get: Callable[..., Handle]

    def start(
        self,
        input: Any,
        *,
        id: str | None = None,
        prompt: Any = None,
        context: Any = None,
        agent: str | None = None,
        tenant: str | None = None,
        principal: str | None = None,
        roles: Iterable[str] = (),
        trusted: Mapping[str, Any] | None = None,
        grants: Iterable[Mapping[str, Any]] = (),
        facts: Mapping[str, Any] | None = None,
    ) -> Handle:
        """Start it in the background. The options are `guard.run`'s. Repeating a start starts nothing new."""
        if EXECUTION.get():
            raise UsageError("Inside a workflow, use `child()`.")
        engine, value = self._engine, self.input.dump(input)
        granted = [*grants] if isinstance(grants, Iterator) else grants
        if engine.guard.run(agent=agent, grants=granted).is_child:
            raise UsageError("A tool cannot start a workflow, which would escape the calling run's budgets.")
        id = f"wf_{secrets.token_hex(12)}" if id is None else _checked(id)
        opening = snapshot({"prompt": prompt, "context": context, "trusted": trusted, "grants": granted})
        Shape("The prompt with its context, `trusted` and `grants`", Any, None, engine.settings).dump(opening)
        Shape("`trusted`", dict[str, Any] | None, "strict", engine.settings).load(opening["trusted"])
        exists = engine.find(id)
        run = engine.guard.run(
            id=id, agent=agent, tenant=tenant, principal=principal, roles=roles, facts=facts
        )
        if run.caller.tenant != tenant:
            raise UsageError("This id belongs to another tenant.")
        if run.closed and not exists:
            raise UsageError("A run with this id has ended.")
        caller = run.caller
        options = {"id": id, "agent": caller.agent, "tenant": caller.tenant, "principal": caller.principal}
        lineage = [options | {"roles": sorted(caller.roles), "facts": snapshot(facts)}]
        if not exists:
            engine.ask(engine.start, self.name, id, {"input": value, "lineage": lineage, "opening": opening})
        status = engine.status(id)
        if (status.name, engine.given(status)["input"]) != (self.name, value):
            raise UsageError("This id belongs to another workflow, or to another input.")
        return self._get(id, tenant=tenant)

    def child(self, input: Any, *, agent: str | None = None) -> Child:
        """In a workflow's function, start this one below it."""
        return Child(current().start_child(self.name, self.input.dump(input), agent), self.name, self.output)

    def body(self) -> Callable[[Parcel], Parcel]:
        """The function that DBOS runs."""

        def body(parcel: Parcel) -> Parcel:
            id, closing = str(DBOS.workflow_id), self._engine.closing
            try:
                outcome = self._perform(id, unpack(parcel, id))
            except DBOSWorkflowConflictIDError:  # DBOS would hold the thread until the new owner is done
                raise Stopped from None
            except Exception:
                if closing.is_set():  # DBOS would record the error for good
                    raise Stopped from None
                raise
            self._engine.note_end(id)
            return pack(outcome, f"{id}#outcome")

        return body

    def _perform(self, id: str, start: dict[str, Any]) -> Outcome:
        patience = self._engine.patience(id)
        with patiently(patience), outside_runs():  # a child's thread starts with its parent's context
            execution = Execution(self._engine, id, start, patience)
            token = EXECUTION.set(execution)
            try:
                return execution.perform(
                    lambda: self.output.dump(self.function(self.input.load(start["input"]))),
                    trusted_input=self.trusted_input,
                )
            finally:
                EXECUTION.reset(token)


def _checked(name: object) -> str:
    if not (isinstance(name, str) and _NAME.fullmatch(name)):
        raise UsageError("A name or an id is 1 to 120 ASCII letters, digits or any of `_ . : @ -`.")
    return name
