"""The guards of one reading of the spec: its own, and one for each set of bound policies."""

import os
import threading
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from typing import Any

from checkrein.gateway.hooks.workspaces import Roots, Workspaces
from checkrein.runtime.guard import Guard
from checkrein.runtime.mcp.operations import declare_operations
from checkrein.spec.load import DEFAULT_FILE, PolicySource, Spec, load_spec
from checkrein.store import Store
from checkrein.store.policies import Policies

Source = str | os.PathLike[str] | Mapping[str, Any] | None

_KEPT = 128


class Guards:
    """Its methods may block."""

    def __init__(self, source: Source, store: Store) -> None:
        if source is None and os.path.lexists(DEFAULT_FILE):
            source = DEFAULT_FILE  # so that a reload fails, and does not take the defaults, if it has gone
        self.source, self._store = source, store
        self.base = Guard(load_spec(source), store)
        self.workspaces = Workspaces(source, store, as_of=self._as_read())
        self.hook_roots: dict[str, Roots] = {}
        self._bound: OrderedDict[tuple[str | None, tuple[str, ...]], Guard] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, tenant: str | None, run: str | None) -> Guard:
        """The bindings are read each time, so what one replica binds holds on all of them at once."""
        policies = Policies(self._store, tenant)
        if not (digests := policies.in_force(run)):
            return self.base
        key = tenant, digests
        with self._lock:
            if guard := self._bound.get(key):
                self._bound.move_to_end(key)
                return guard
        # Outside the lock, so that one tenant's large policy holds up no other.
        guard = self._adding([(one.text, one.name, 1) for one in map(policies.find, digests)])
        with self._lock:
            if len(self._bound) >= _KEPT:
                self._bound.popitem(last=False)
            return self._bound.setdefault(key, guard)

    def try_out(self, added: Sequence[PolicySource] = ()) -> None:
        """Raise SpecError for whatever would fail the first run, with these policies added."""
        guard = self._adding(added) if added else self.base
        declare_operations(guard)
        guard.run()

    def close(self) -> None:
        with self._lock:
            guards = [*self._bound.values(), self.base]
        self.workspaces.close()
        for guard in guards:
            guard.close()

    def _adding(self, added: Sequence[PolicySource]) -> Guard:
        return Guard(self._as_read(added), self._store)

    def _as_read(self, added: Sequence[PolicySource] = ()) -> Spec:
        own = self.base.policy.program.sources if self.base.policy else ()
        return self.base.spec.with_policies(own, added)
