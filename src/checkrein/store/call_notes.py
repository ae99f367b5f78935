"""Says which conversation is about to make a call. A note is single-use, and is stored as an idempotency key."""

from collections.abc import Iterable
from typing import NamedTuple

import orjson

from checkrein.store import Store, idempotency
from checkrein.store.keys import Tampered
from checkrein.store.session import Session

_MOST_NOTES = 256


class CallNote(NamedTuple):
    """The call is that of one of these `runs`. The user has approved it despite the reasons in `approved`."""

    runs: list[str]
    approved: list[str]
    expires: float


def leave(store: Store, fingerprint: str, run: str, approved: Iterable[str], seconds: float) -> None:
    def work(session: Session) -> None:
        key = _key(session, fingerprint)
        notes = [*_remove(session, key), CallNote([run], [*approved], session.now() + seconds)]
        _create(session, key, notes if len(notes) <= _MOST_NOTES else [_shared(notes[-1], notes)])

    store.write(work)


def take(store: Store, fingerprint: str) -> CallNote | None:
    """Remove the newest note, so that one for a call that was never sent expires."""

    def work(session: Session) -> CallNote | None:
        key = _key(session, fingerprint)
        notes = _remove(session, key)
        shared = [_shared(note, notes) for note in notes]
        _create(session, key, shared[:-1])
        return shared[-1] if shared else None

    found = store.read(lambda session: idempotency.find(session, _key(session, fingerprint)))
    return store.write(work) if found else None


def _shared(note: CallNote, notes: list[CallNote]) -> CallNote:
    """Equal calls may arrive in any order, so each may be that of any of the notes."""
    runs = sorted({run for other in notes for run in other.runs})
    approved = set(note.approved).intersection(*(other.approved for other in notes))
    return CallNote(runs, sorted(approved), note.expires)


def _key(session: Session, fingerprint: str) -> str:
    return session.keys.hash(f"call note {fingerprint}".encode())


def _remove(session: Session, key: str) -> list[CallNote]:
    if (row := idempotency.find(session, key)) is None:
        return []
    idempotency.remove(session, row)
    try:
        stored = orjson.loads(session.keys.unseal(row.result or b"", f"call note/{key}"))
    except Tampered:
        return []
    return [note for note in map(CallNote._make, stored) if note.expires > session.now()]


def _create(session: Session, key: str, notes: list[CallNote]) -> None:
    if notes:
        sealed = session.keys.seal(orjson.dumps(notes, default=list), f"call note/{key}")
        idempotency.create(session, idempotency.KeyRow(key, "done", "", "", notes[-1].expires, "", sealed))
