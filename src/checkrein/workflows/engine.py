"""Sets DBOS up beside the guard's store, and reads and writes what it keeps.

Below a workflow `w`, its children have the ids `w/child-N`, and the inputs that it is given `w/input-N`.
"""

import os
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from contextvars import Context, copy_context
from functools import partial
from typing import Any, TypeVar

import dbos._dbos
from dbos import DBOS, DBOSConfig, SetWorkflowID, WorkflowStatus
from dbos._context import current_owner_xid

from checkrein.core.errors import UsageError
from checkrein.runtime.guard import Guard
from checkrein.runtime.run import Run
from checkrein.store.backend import Unreachable, unusable
from checkrein.store.database import DEADLINE_SECONDS
from checkrein.store.patience import patience_with
from checkrein.store.workflows import ENDED
from checkrein.workflows.database import claim
from checkrein.workflows.errors import Outcome, Stopped
from checkrein.workflows.outages import Outages, WorkflowPatience
from checkrein.workflows.sealing import Parcel, Sealer, forbid_pickle, pack, unpack

T = TypeVar("T")
Body = Callable[[Parcel], Parcel]

UNKNOWN = "No workflow has this id and tenant. It may have been purged."
_ANSWER = "checkrein.input"


class Engine:
    def __init__(self, guard: Guard, version: str, executor: str) -> None:
        self.guard, self.settings = guard, guard.spec.settings.workflows
        self._version, self._executor = version, executor
        self._outages = Outages()
        self._askers = ThreadPoolExecutor()
        self.bodies: dict[str, Body] = {}  # filled while it is launched
        self.ending: set[str] = set()  # whose history goes once DBOS has recorded their end
        self._held = ExitStack()

    @property
    def closing(self) -> threading.Event:
        return self._outages.closing

    def launch(self, bodies: Mapping[str, Body]) -> None:
        if dbos._dbos._dbos_global_instance is not None:
            raise UsageError("DBOS is already set up in this process, and would ignore our settings.")
        if os.environ.get("DBOS__CLOUD") == "true":
            raise UsageError("Unset DBOS__CLOUD: it redirects the database and turns telemetry on.")
        forbid_pickle()
        sealer = Sealer(self.guard.store.read(lambda session: session.keys))
        self._outages, self._askers = Outages(), ThreadPoolExecutor(thread_name_prefix="checkrein-workflows")
        launch = partial(self._launch_dbos, bodies, sealer)
        self._held = claim(self.guard.store.backend, self._version, self._executor, self._outages, launch)

    def _launch_dbos(self, bodies: Mapping[str, Body], sealer: Sealer, database: DBOSConfig) -> None:
        DBOS(
            config={
                "name": "checkrein",
                "application_version": self._version,
                "executor_id": self._executor,
                "serializer": sealer,
                "enable_otlp": False,
                "use_listen_notify": False,
                "log_level": "WARNING",
                **database,
            }
        )
        named = {**bodies, _ANSWER: _answer}
        self.bodies = {name: DBOS.workflow(name=name)(body) for name, body in named.items()}
        try:
            DBOS.launch()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        if self.bodies:
            self.closing.set()
            self._askers.shutdown(wait=False)
            DBOS.destroy(destroy_registry=True)
            self.bodies = {}
        self._held.close()

    def patience(self, id: str) -> WorkflowPatience:
        """For the execution that DBOS has begun in this thread."""
        return WorkflowPatience(self.guard.store.backend, self._outages, id, current_owner_xid(id))

    def ask(self, work: Callable[..., T], /, *args: Any, **options: Any) -> T:
        """Use DBOS, outside any step. It waits out an outage, but the application is answered by the deadline.

        What has begun by then goes on, so that a workflow whose start was committed does run.
        """
        if not self.bodies:
            raise UsageError("Call `launch()` first, or use `with workflows:`.")
        backend, asking = self.guard.store.backend, partial(Context().run, work, *args, **options)
        if not backend.shared or patience_with(backend) or self.closing.is_set():
            return asking()
        answer = self._askers.submit(asking)
        if not wait([answer], DEADLINE_SECONDS).done:
            answer.cancel()
            raise unusable(backend, "the server does not answer", passing=True)
        return answer.result()

    def start(self, name: str, id: str, value: Any) -> None:
        """If the id is taken, nothing new starts. In a workflow's function, it starts a child."""
        with SetWorkflowID(id):
            DBOS.start_workflow(self.bodies[name], pack(value, id))

    def answer(self, slot: str, outcome: Outcome) -> Outcome:
        """Offer an input. A workflow id is taken once, so the first offer stands, and is returned."""
        self.ask(self.start, _ANSWER, slot, outcome)
        first: Outcome = self.given(self.status(slot))
        return first

    def find(self, id: str) -> WorkflowStatus | None:
        return self.ask(DBOS.get_workflow_status, id)

    def status(self, id: str) -> WorkflowStatus:
        if (status := self.find(id)) is None:
            raise UsageError(UNKNOWN)
        return status

    def given(self, status: WorkflowStatus) -> Any:
        """What a workflow was started with."""
        return unpack(status.input["args"][0] if isinstance(status.input, dict) else None, status.workflow_id)

    def outcome(self, status: WorkflowStatus) -> Outcome | None:
        """None until it ends."""
        if status.status == "SUCCESS":
            outcome: Outcome = unpack(status.output, f"{status.workflow_id}#outcome")
            return outcome
        return {"error": status.status, "detail": str(status.error or "")} if status.status in ENDED else None

    def open_run(self, lineage: list[dict[str, Any]], **more: Any) -> Run:
        """`lineage` has the options of each run, from the outermost workflow's to this one's."""
        parent = self.open_run(lineage[:-1]) if lineage[1:] else None
        return self.guard.run(**lineage[-1], **more, parent=parent)

    def note(self, id: str, key: str) -> Any:
        parcel = self.ask(DBOS.get_event, id, key, 0)
        return None if parcel is None else unpack(parcel, f"{id}#{key}")

    def family(self, id: str) -> list[str]:
        """The ids of a workflow and of all below it."""
        below = self.ask(
            DBOS.list_workflows, workflow_id_prefix=f"{id}/", load_input=False, load_output=False
        )
        # SQLite's LIKE ignores case.
        return [id, *(each.workflow_id for each in below if each.workflow_id.startswith(f"{id}/"))]

    def purge(self, id: str) -> None:
        self.ask(DBOS.delete_workflows, self.family(id))

    def sweep(self) -> None:
        """Purge the workflows that ended more than `keep_seconds` ago."""
        before = (self.guard.store.now() - self.settings.keep_seconds) * 1000
        for each in DBOS.list_workflows(status=ENDED, load_input=False, load_output=False):
            if "/" not in each.workflow_id and (each.completed_at or each.updated_at or 0) < before:
                self.purge(each.workflow_id)
            else:
                self.note_end(each.workflow_id)

    def note_end(self, id: str) -> None:
        if self.settings.purge_on_end and "/" not in id:
            self.ending.add(id)

    def purge_histories(self) -> None:
        """Leave only the input and the outcome. Any sooner, and a crash would run the steps again."""
        database = dbos._dbos._get_dbos_instance()._sys_db  # no public call deletes only a workflow's steps
        tables = database.tables
        for id in list(self.ending):
            if (status := self.find(id)) is None or status.status in ENDED:
                DBOS.delete_workflows(self.family(id)[1:])
                with database.engine.begin() as connection:
                    for table in (
                        tables.operation_outputs,
                        tables.workflow_events,
                        tables.workflow_events_history,
                    ):
                        connection.execute(table.delete().where(table.c.workflow_uuid == id))
                self.ending.discard(id)


def note_writer(id: str, key: str) -> Callable[[Any], None]:
    """Made inside a step, it commits a note at once, from any thread or event loop."""
    context = copy_context()

    def write(value: Any) -> None:
        try:
            with ThreadPoolExecutor(1) as pool:
                pool.submit(context.copy().run, DBOS.set_event, key, pack(value, f"{id}#{key}")).result()
        except Unreachable:  # the process is closing, which must not become a call's outcome
            raise Stopped from None

    return write


def _answer(parcel: Parcel) -> Parcel:
    """Its stored input is all that matters."""
    return pack(None, parcel.place)
