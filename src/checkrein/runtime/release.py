"""The pipeline's last step: learn from what a call returned, settle what it reserved, and record the outcome."""

from typing import TYPE_CHECKING, Literal

from checkrein.core.call import Call
from checkrein.core.errors import StoreError, ToolTimeout
from checkrein.core.values import snapshot
from checkrein.runtime.entry import Entry
from checkrein.runtime.history import History
from checkrein.runtime.pipeline import Admitted, Pipeline
from checkrein.runtime.reasons import withheld
from checkrein.runtime.recorder import Work
from checkrein.runtime.tool import Tool, result_labels

if TYPE_CHECKING:
    from checkrein.store.session import Session

# A withheld result has had its effect, and there is nothing to replay.
_SETTLED: dict[str, Literal["ok", "error"]] = {"ok": "ok", "error": "error"}


def release(
    pipeline: Pipeline, history: History, admitted: Admitted, result: object, error: BaseException | None
) -> None:
    """Raises Denied to withhold the result."""
    call, failed, recorded = admitted.call, error is not None, False
    entry, fault = ending(admitted.tool, call, admitted.id, error if failed else result, failed=failed)

    def outcome() -> str:
        if failed:
            return (
                "error"
                if isinstance(error, Exception) and not isinstance(error, ToolTimeout)
                else "uncertain"
            )
        return "withheld" if fault and pipeline.enforce else "replayed" if admitted.replay else "ok"

    def in_store(session: "Session", entries: list[Entry], changed: bool) -> None:
        if admitted.reservation is not None and (controls := admitted.tool.controls):
            controls.settle(
                session, admitted.reservation, _SETTLED.get(outcome(), "uncertain"), entry.content
            )
        pipeline.journal.outcome(history, call, admitted.id, outcome(), error, wait=True)
        entries.append(entry)

    with history.lock:
        try:
            if history.stored or admitted.reservation is not None:
                recorded = _commit(pipeline, history, entry, in_store)
            if not recorded:
                pipeline.recorder.add(history, entry)
        except Exception as problem:  # noqa: BLE001 - a result that cannot be learnt from, or kept, is withheld
            fault = problem
    if not recorded:
        pipeline.journal.outcome(history, call, admitted.id, outcome(), error, wait=False)
    # An error's text is content too: no other process would know that the model had read it.
    if outcome() == "withheld" or (outcome() == "error" and isinstance(fault, StoreError)):
        raise withheld(fault, failed=failed) from None


def _commit(pipeline: Pipeline, history: History, entry: Entry, work: "Work[None]") -> bool:
    """If the store fails, a reservation stays uncertain. A stored run must not go on without the entry."""
    try:
        pipeline.recorder.commit(history, work)
    except StoreError:
        if history.stored and pipeline.enforce:
            history.stored.unsaved.append(entry)
            raise
        history.stored = None
        return False
    return True


def ending(
    tool: Tool, call: Call, begun: int, result: object, *, failed: bool
) -> tuple[Entry, Exception | None]:
    """The entry that ends a call, and why its content is missing, if it is."""
    entry = Entry(
        "error" if failed else "result",
        call.tool,
        call.agent,
        result_labels(tool.manifest, call.args),
        call=begun,
    )
    try:
        entry.content = snapshot(result)
    except Exception as fault:  # noqa: BLE001 - a result that cannot be read is withheld
        return entry, fault
    return entry, None
