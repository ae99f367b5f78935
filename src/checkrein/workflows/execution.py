"""One workflow, while this process runs it. DBOS checkpoints its steps, and replays them after a restart."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from dbos import DBOS

from checkrein.core.errors import ApprovalRequired, StoreError, UsageError
from checkrein.core.graph import PRIVATE, UNTRUSTED
from checkrein.runtime.run import Run
from checkrein.store.patience import Patience
from checkrein.workflows.calls import BodyRun, CallLog, StepRun
from checkrein.workflows.engine import Engine, note_writer
from checkrein.workflows.errors import InputTimeout, Outcome, Stopped, capture, failure, unwrap
from checkrein.workflows.sealing import pack, unpack

EXECUTION: ContextVar["Execution | None"] = ContextVar("checkrein_workflow", default=None)


class Execution:
    """`start` is what the workflow was started with: its `input`, its `lineage`, and its run's `opening`."""

    def __init__(self, engine: Engine, id: str, start: dict[str, Any], patience: Patience) -> None:
        self._engine, self.id, self.start, self._patience = engine, id, start, patience
        self._closing = engine.closing
        self._run = engine.open_run(start["lineage"])
        self._steps, self._children = 0, list[str]()
        self._touched = 0.0
        self.in_step = False

    def perform(self, body: Callable[[], Any], *, trusted_input: bool) -> Outcome:
        def opened() -> Any:
            self.checkpoint("open", lambda: self._open(trusted_input=trusted_input))
            with BodyRun(self._run, self.step):
                return body()

        outcome = capture(opened)
        # Children draw on this run's budgets, so it outlives them.
        for child in self._children:
            self.checkpoint("join", lambda: bool(self._outcome_of(child)))  # noqa: B023 - called at once
        return outcome | {"labels": self.checkpoint("close", self._close)}

    def checkpoint(self, name: str, work: Callable[[], Any]) -> Any:
        """Do `work` unless DBOS has its outcome already."""
        self._require_running_body()
        self._steps += 1
        place, self.in_step = f"{self.id}#step-{self._steps}", True
        try:
            parcel = DBOS.run_step({"name": name}, lambda: pack(self._unless_closing(capture(work)), place))
        finally:
            self.in_step = False
        return unwrap(unpack(parcel, place))

    def step(self, name: str, work: Callable[[Run], Any]) -> Any:
        """A checkpoint whose work may call tools, and starts again when an approval is answered or lapses."""

        def attempts() -> Any:
            key = f"calls-{self._steps}"
            while True:
                log = CallLog(self._run, self._engine.note(self.id, key) or [], note_writer(self.id, key))
                try:
                    with StepRun(self._run, log, self._patience) as run:
                        return work(run)
                except ApprovalRequired as asked:
                    self._await_approval(list(getattr(asked, "approval_ids", [asked.approval_id])))

        return self.checkpoint(name, attempts)

    def await_input(self, name: str, role: str, timeout: float | None) -> Any:
        now = self._engine.guard.store.now
        deadline = self.checkpoint("deadline", lambda: None if timeout is None else now() + timeout)
        slot = f"{self.id}/input-{self._steps}"

        def answered() -> Outcome | None:
            if status := self._engine.find(slot):
                return dict(self._engine.given(status))
            if deadline is not None and now() >= deadline:
                return self._engine.answer(slot, failure(InputTimeout(f"Nobody gave `{name}` in time.")))
            return None

        def receive() -> Any:
            with self._waiting(input=name, slot=slot):
                outcome = self._poll(answered)
            value = unwrap(outcome)
            self._run.record(value, role=role)
            return value

        return self.checkpoint(f"input:{name}", receive)

    def start_child(self, name: str, value: Any, agent: str | None) -> str:
        self._require_running_body()
        id, lineage = f"{self.id}/child-{len(self._children) + 1}", self.start["lineage"]
        options = lineage[-1] | {"id": id, "agent": agent or lineage[-1]["agent"]}
        own = self.start["opening"]
        # Each run counts its own uses, so handing on a grant with `times` would multiply it.
        grants = [grant for grant in own.get("grants") or () if grant.get("times") is None]
        opening = {"trusted": own["trusted"], "grants": grants}
        self._engine.start(name, id, {"input": value, "lineage": [*lineage, options], "opening": opening})
        self._children.append(id)
        return id

    def await_child(self, name: str, id: str) -> Any:
        def collect() -> Any:
            outcome = self._outcome_of(id)
            # What the child has read comes back with its result.
            self._run.inherit(outcome.get("labels", (UNTRUSTED, PRIVATE)))
            return unwrap(outcome)

        return self.checkpoint(f"child:{name}", collect)

    def _require_running_body(self) -> None:
        if self.in_step:
            raise UsageError("Only a workflow's own function can do this, and not while a step runs.")
        if self._closing.is_set():
            raise Stopped

    def _unless_closing(self, outcome: Outcome) -> Outcome:
        """An error that the shutdown caused must not become the step's outcome."""
        if self._closing.is_set():
            raise Stopped
        return outcome

    def _open(self, *, trusted_input: bool) -> None:
        self._engine.open_run(self.start["lineage"], **self.start["opening"])
        if not trusted_input and self.start["input"] is not None:
            self._run.record(self.start["input"], role="context")

    def _close(self) -> list[str]:
        labels = sorted(self._run.labels)
        self._run.close()
        return labels

    def _outcome_of(self, child: str) -> Outcome:
        def ended() -> Outcome | None:
            status = self._engine.find(child)
            return self._engine.outcome(status) if status else {"error": "DELETED", "detail": ""}

        return self._poll(ended)

    def _await_approval(self, ids: list[str]) -> None:
        def settled() -> Outcome | None:
            try:
                for id in ids:
                    self._engine.guard.approvals.get(id)
            except UsageError:
                return {"value": None}
            return None

        with self._waiting(approvals=ids):
            self._closing.wait(self._engine.settings.poll_seconds)
            self._poll(settled)

    @contextmanager
    def _waiting(self, **what: Any) -> Iterator[None]:
        announce = note_writer(self.id, "waiting")
        announce(what)
        yield
        announce({})

    def _poll(self, ready: Callable[[], Outcome | None]) -> Outcome:
        """Unlike `DBOS.recv`, this lets the process close, and keeps the run from going idle."""
        idle = self._engine.guard.spec.settings.retention.idle_run_seconds
        while not self._closing.is_set():
            if (status := self._engine.find(self.id)) is None or status.status == "CANCELLED":
                break
            if outcome := ready():
                return outcome
            if time.time() - self._touched > idle / 4:
                with suppress(StoreError):  # a full quota does not end a wait
                    self._run.inherit(())
                    self._touched = time.time()
            self._closing.wait(self._engine.settings.poll_seconds)
        raise Stopped


def current() -> Execution:
    if (execution := EXECUTION.get()) is None:
        raise UsageError("This works only inside a workflow.")
    return execution
