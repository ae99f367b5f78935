"""Maps a conversation's fingerprint to its run. A bookmark is single-use, and is stored as an idempotency key."""

import orjson

from checkrein.store import Store, idempotency
from checkrein.store.session import Session

# Conversations that are word for word the same so far share a key.
_MOST_TWINS = 256


def leave(store: Store, fingerprint: str, run: str, seconds: float, *, last_resort: bool = False) -> None:
    """Bookmark `run`. A `last_resort` is taken only after all other runs with the same fingerprint."""

    def work(session: Session) -> None:
        key = _key(session, fingerprint)
        twins = [twin for twin in _remove(session, key)[0] if twin != run]
        runs = [run, *twins] if last_resort else [*twins, run]
        _create(session, key, runs[-_MOST_TWINS:], session.now() + seconds)

    store.write(work)


def take(store: Store, fingerprint: str) -> str | None:
    """Remove and return the run that was bookmarked last. No other process gets the same bookmark."""

    def work(session: Session) -> str | None:
        key = _key(session, fingerprint)
        runs, until = _remove(session, key)
        if runs[:-1]:
            _create(session, key, runs[:-1], until)
        return runs[-1] if runs else None

    found = store.read(lambda session: idempotency.find(session, _key(session, fingerprint)))
    return store.write(work) if found else None


def _key(session: Session, fingerprint: str) -> str:
    return session.keys.hash(f"bookmark {fingerprint}".encode())


def _remove(session: Session, key: str) -> tuple[list[str], float]:
    if (row := idempotency.find(session, key)) is None:
        return [], 0.0
    idempotency.remove(session, row)
    return orjson.loads(row.result or b"[]"), row.until


def _create(session: Session, key: str, runs: list[str], until: float) -> None:
    idempotency.create(session, idempotency.KeyRow(key, "done", "", "", until, "", orjson.dumps(runs)))
