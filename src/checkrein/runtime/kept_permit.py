"""A permit that is kept in its stored run, so that any process can finish the call, and only one does."""

import secrets
from dataclasses import asdict, replace
from typing import Any

from checkrein.controls.idempotency import Taken
from checkrein.controls.meters import Charge
from checkrein.controls.tool import Reservation
from checkrein.core.claim import Claim
from checkrein.core.decision import ALLOWED
from checkrein.core.values import snapshot
from checkrein.flow.lines import lines_in
from checkrein.model.chat import notes
from checkrein.runtime.entry import Entry
from checkrein.runtime.permit import Permit
from checkrein.runtime.pipeline import Admitted
from checkrein.runtime.run import Run
from checkrein.store.counters import Counter
from checkrein.store.idempotency import KeyRow
from checkrein.store.session import Session

_PREFIX = "pmt_"


def keep_permit(run: Run, permit: Permit) -> str:
    """Returns its name. That is not its event's id, since those start again if a history is lost."""
    name, reservation = _PREFIX + secrets.token_hex(12), permit.admitted.reservation
    kept = {"call": permit.id, "reservation": reservation and _encode(reservation)}
    notes.keep(run, {name: snapshot(kept)})
    return name


def take_permit(run: Run, name: str, agent: str | None = None) -> Permit | None:
    """None if it is unknown, is another agent's or was taken before, or if the run has ended."""
    history, agent = run.history, agent or run.history.caller.agent

    def take(session: Session, entries: list[Entry], changed: bool) -> Admitted | None:
        kept = history.notes.get(name) if name.startswith(_PREFIX) else None
        call = history.running.get(kept["call"]) if kept else None
        if not kept or call is None or call.agent != agent or history.closed:
            return None
        entries.append(Entry("note", content={name: None}))
        reservation = kept["reservation"] and _decode(**kept["reservation"])
        tool = run.pipeline.tools.describe(call.tool)
        call.lines = lines_in(tool.manifest, call)  # a command that reaches the network taints its result
        return Admitted(call, tool, ALLOWED, kept["call"], reservation)

    with history.lock:
        admitted = run.pipeline.recorder.commit(history, take)
    return Permit(run.pipeline, history, admitted, admitted.call.args) if admitted else None


def _encode(reservation: Reservation) -> dict[str, Any]:
    charge, key = reservation.charge, reservation.key
    return {
        "claim": asdict(reservation.claim),
        "taken": [[unit, *counter] for unit, counter in charge.taken],
        "usage": {unit: str(parts) for unit, parts in charge.usage.items()},  # may pass 64 bits
        "began": charge.began,
        "key": key and [key.was_uncertain, *key.row],
    }


def _decode(
    claim: dict[str, Any], taken: list[list[Any]], usage: dict[str, str], began: float, key: list[Any] | None
) -> Reservation:
    counters = [(unit, Counter(*counter)) for unit, *counter in taken]
    return Reservation(
        replace(Claim(**claim), runs=tuple(claim["runs"])),
        Charge(counters, {unit: int(parts) for unit, parts in usage.items()}, began),
        Taken(KeyRow(*key[1:]), key[0]) if key else None,
    )
