"""The kill switch: stops a tool, an agent, a tenant or everything, on every replica."""

import logging
import math
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from checkrein.controls.switch_names import Doubt, Names, doubt_about
from checkrein.core.decision import Reason
from checkrein.core.errors import StoreError, UsageError
from checkrein.core.values import well_formed
from checkrein.parse.text import visible
from checkrein.store import Store

if TYPE_CHECKING:
    from checkrein.store.session import Session

log = logging.getLogger("checkrein")

REFRESH_SECONDS = 0.5
_EVERYTHING = ("everything", "")


@dataclass(frozen=True, slots=True)
class Switch:
    """`kind` is `tool`, `agent`, `tenant`, or `everything` with an empty `name`."""

    kind: str
    name: str
    by: str
    since: float

    def set_by_tenant(self, tenant: str) -> bool:
        """Whether this tenant stopped itself, and so may resume."""
        return (self.kind, self.name) == ("tenant", tenant) and self.by.endswith(tenant_mark(tenant))


def tenant_mark(tenant: str) -> str:
    """What `by` ends with when one of the tenant's own admins acts."""
    return f" (admin of {tenant})"


class Stops(frozenset[tuple[str, str]]):
    """The switches that are set, each as its kind and name."""

    def reason(self, tenant: str | None, agents: Iterable[str | None], tools: Iterable[str]) -> Reason | None:
        names = [("tenant", tenant), *(("agent", one) for one in agents), *(("tool", one) for one in tools)]
        for kind, name in (_EVERYTHING, *names):
            if (kind, name) in self:
                return Reason.deny(
                    "switch.stopped",
                    f"An operator has stopped {f'this {kind}' if name else 'all calls'}.",
                    suggestion="Do not try again. `checkrein switch resume` lifts it.",
                )
        return None


class Switches:
    def __init__(
        self, store: Store, clock: Callable[[], float] | None = None, names: Callable[[], Names] | None = None
    ) -> None:
        """With `names`, a stop of something that is not among them logs a warning."""
        self._store, self._clock, self._names = store, clock or store.now, names
        # When it was read, and what is stopped: one value, so that threads replace both together.
        self._known = -math.inf, Stops()
        self._flipped = -math.inf

    def stop(
        self,
        *,
        tool: str | None = None,
        agent: str | None = None,
        tenant: str | None = None,
        everything: bool = False,
        by: str,
    ) -> bool:
        """Deny its calls from now on. False if it was stopped already. A tenant's own stop is taken over."""
        target = _target(tool, agent, tenant, everything)
        changed = self._flip("stop", target, by)
        with suppress(StoreError):  # the switch is set, which the caller must not be made to doubt
            for doubt in self.doubts([target]).values():
                log.warning("%s", visible(doubt.message))
        return changed

    def resume(
        self,
        *,
        tool: str | None = None,
        agent: str | None = None,
        tenant: str | None = None,
        everything: bool = False,
        by: str,
    ) -> bool:
        """Lift that one switch. False if it was not set."""
        return self._flip("resume", _target(tool, agent, tenant, everything), by)

    def list(self) -> list[Switch]:
        from checkrein.store import switches

        return [Switch(*row) for row in self._store.read(switches.every)]

    def doubts(self, targets: Iterable[tuple[str, str]]) -> dict[tuple[str, str], Doubt]:
        """Why each of these kinds and names may stop nothing, if it may."""
        named = [target for target in targets if target != _EVERYTHING]
        if not (named and self._names):
            return {}
        known = self._names()
        return {one: doubt for one in named if (doubt := doubt_about(*one, known, self._store))}

    def in_force(self) -> Stops:
        """Raises StoreError rather than answer from what is stale."""
        read_at, stops = self._known
        # Real time, whatever `clock` says: other replicas are promised a second.
        now = time.monotonic()
        if read_at <= self._flipped or now >= read_at + REFRESH_SECONDS:
            # A dry run creates no store.
            stops = Stops((one.kind, one.name) for one in self.list()) if self._store.exists() else Stops()
            self._known = now, stops
        return stops

    def _flip(self, action: str, target: tuple[str, str], by: str) -> bool:
        from checkrein.store import switches

        kind, name = target
        _check_name("by", by)

        def flip(session: "Session") -> bool:
            if action == "stop":
                own = any(Switch(*row).set_by_tenant(name) for row in switches.every(session))
                if own and kind == "tenant" and not by.endswith(tenant_mark(name)):
                    switches.remove(session, kind, name)
                changed = switches.add(session, kind, name, by, self._clock())
            else:
                changed = switches.remove(session, kind, name)
            if changed:
                self._store.audit.append({"type": "switch", "outcome": action, kind: name or True, "by": by})
            session.after_commit(self._forget)
            return changed

        return self._store.write(flip, lock="switches")

    def _forget(self) -> None:
        self._flipped = time.monotonic()


def _target(tool: str | None, agent: str | None, tenant: str | None, everything: bool) -> tuple[str, str]:
    given = {"tool": tool, "agent": agent, "tenant": tenant}
    named = [(kind, _check_name(kind, name)) for kind, name in given.items() if name is not None]
    if len(named) + bool(everything) != 1:
        raise UsageError("Name exactly one of a tool, an agent, a tenant and everything.")
    return named[0] if named else _EVERYTHING


def _check_name(what: str, name: object) -> str:
    if not isinstance(name, str) or not name.strip() or "\0" in name or name != well_formed(name):
        raise UsageError(f"`{what}` is a name: text that is not blank.")
    return name
