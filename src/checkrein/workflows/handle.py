"""A started workflow, as the application and as its parent hold it."""

import secrets
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from dbos import DBOS

from checkrein.core.errors import UsageError
from checkrein.store.backend import Unreachable
from checkrein.workflows import views
from checkrein.workflows.contract import Shape
from checkrein.workflows.engine import Engine
from checkrein.workflows.errors import Outcome, unwrap
from checkrein.workflows.execution import current


@dataclass(frozen=True, slots=True)
class Child:
    id: str
    name: str
    _output: Shape = field(repr=False)

    def result(self) -> Any:
        """Wait for it. The parent's run takes on its labels."""
        return self._output.load(current().await_child(self.name, self.id))


@dataclass(frozen=True, slots=True)
class Handle:
    id: str
    _engine: Engine = field(repr=False)
    _output: Shape = field(repr=False)
    _inputs: Mapping[str, Shape] = field(repr=False)

    def result(self, timeout: float | None = None) -> Any:
        """Wait for the end, and return the unmasked output or raise the error."""
        engine, began, pause = self._engine, time.monotonic(), 0.01
        while (outcome := self._outcome()) is None:
            if timeout is not None and time.monotonic() - began >= timeout:
                raise TimeoutError("The workflow has not ended yet.")
            time.sleep(pause)
            pause = min(2 * pause, engine.settings.poll_seconds)
        if engine.settings.purge_on_end and "/" not in self.id:
            with suppress(Unreachable):  # it then goes after `keep_seconds`
                engine.purge(self.id)
        return self._output.load(unwrap(outcome))

    def _outcome(self) -> Outcome | None:
        try:
            return self._engine.outcome(self._engine.status(self.id))
        except Unreachable:
            return None

    def resume(self, name: str, payload: Any) -> None:
        """Give the input that it waits for. If the payload is invalid, it goes on waiting."""
        ended = self._engine.outcome(self._engine.status(self.id))
        waiting = self._engine.note(self.id, "waiting") or {}
        if ended or waiting.get("input") != name or name not in self._inputs:
            raise UsageError("The workflow is not waiting for this input.")
        offer = {"value": self._inputs[name].dump(payload), "nonce": secrets.token_hex(12)}
        if self._engine.answer(waiting["slot"], offer).get("nonce") != offer["nonce"]:
            raise UsageError("This input has already been given, or has timed out.")

    def cancel(self) -> None:
        """Stop it and its children, and close their runs. A handler that is running is not interrupted."""
        engine = self._engine
        for status in map(engine.status, engine.family(self.id)):
            # An outage may have come between an earlier cancel's two steps.
            is_open = engine.outcome(status) is None or status.status == "CANCELLED"
            if "lineage" in (start := engine.given(status)) and is_open:
                engine.ask(DBOS.cancel_workflow, status.workflow_id)
                engine.open_run(start["lineage"]).close()
        engine.note_end(self.id)

    def purge(self) -> None:
        """Delete all that DBOS holds of an ended workflow and its children. The audit log stays."""
        if "/" in self.id or self._engine.outcome(self._engine.status(self.id)) is None:
            raise UsageError("Only a workflow that has ended, and has no parent, can be purged.")
        self._engine.purge(self.id)

    def snapshot(self) -> views.Snapshot:
        return views.snapshot(self._engine, self.id)

    def history(self) -> list[views.Record]:
        return views.records(self._engine, self.id, events=False)

    def events(self) -> list[views.Record]:
        return views.records(self._engine, self.id, events=True)
