"""The one way in which a history changes: in the store first, if the run is stored, and then in memory."""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from checkrein.core.errors import StoreError
from checkrein.runtime.entry import Entry
from checkrein.runtime.history import History
from checkrein.spec.retention import Retention
from checkrein.store import Store

if TYPE_CHECKING:
    from checkrein.store.session import Session

T = TypeVar("T")
Work = Callable[["Session", list[Entry], bool], T]


class Recorder:
    """The caller holds the history's lock. In observe mode, a run whose store fails goes on in memory."""

    def __init__(
        self, store: Store, retention: Retention, clock: Callable[[], float], *, enforce: bool
    ) -> None:
        self._store, self._retention, self.clock, self._enforce = store, retention, clock, enforce

    def sync(self, history: History) -> None:
        """Catch up with what other processes have added."""
        if stored := history.stored:
            try:
                if stored.unsaved:
                    self.add(history)
                else:
                    self._store.read(stored.refresh)
            except StoreError:
                if self._enforce:
                    raise
                self._detach(history)

    def add(self, history: History, *entries: Entry) -> None:
        if history.stored:
            try:
                # Whatever waits for the store goes first, so that the order holds.
                waiting = history.stored.unsaved
                self.commit(history, lambda session, staged, changed: staged.extend([*waiting, *entries]))
                waiting.clear()
                return
            except StoreError:
                if self._enforce:
                    raise
                self._detach(history)
        for entry in entries:
            entry.time = self.clock()
            history.apply(entry)

    def commit(self, history: History, work: Work[T]) -> T:
        """Do `work` in one transaction with the entries that it stages.

        It is told whether other processes have changed the history since the last `sync`.
        """
        stored, entries = history.stored, list[Entry]()
        length = stored.length if stored else 0

        def whole(session: "Session") -> T:
            entries.clear()
            changed = stored is not None and (stored.refresh(session) or stored.length != length)
            result = work(session, entries, changed)
            if stored and history.closed:
                entries.clear()  # nothing is kept of a run that has ended
            now = self.clock()
            for entry in entries:
                entry.time = now
            if stored:
                stored.save(session, entries)
            return result

        result = self._store.write(whole)
        for entry in entries:
            if stored:
                stored.length += 1
            history.apply(entry)
        return result

    def end(self, history: History) -> list[Entry]:
        """Close the run, keep of it only what the spec says to, and return its refusals."""

        def work(session: "Session") -> list[Entry]:
            from checkrein.store import retention

            if history.stored:
                history.stored.refresh(session)
                history.stored.save(session, ())
            retention.finish_run(session, self._retention, history.id, self.clock())
            return history.refusals

        history.closed = True
        try:
            return self._store.write(work) if history.stored or history.asked else history.refusals
        except StoreError:
            if self._enforce:
                raise
            return history.refusals

    def _detach(self, history: History) -> None:
        if stored := history.stored:
            history.stored = None
            self.add(history, *stored.unsaved)
