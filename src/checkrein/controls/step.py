"""The pipeline's step that reserves: limits, budgets and idempotency keys, and the kill switch before it."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from checkrein.controls.budgets import Budgets
from checkrein.controls.plan import plan_for
from checkrein.controls.switches import Switches
from checkrein.spec.load import Spec
from checkrein.spec.models import Manifest
from checkrein.store import Store

if TYPE_CHECKING:
    from checkrein.controls.tool import Reservation, ToolControls

__all__ = ["Controls", "Reservation", "ToolControls"]


class Controls:
    def __init__(self, spec: Spec, store: Store, clock: Callable[[], float]) -> None:
        self._spec, self._clock = spec, clock
        self.switches = Switches(store, clock)
        self.budgets = Budgets(spec, store, clock, self.switches)
        self.stopped = self.switches.stopped

    def for_tool(self, name: str, manifest: Manifest) -> "ToolControls | None":
        """None if the tool needs no transaction."""
        if plan := plan_for(self._spec.settings, name, manifest):
            from checkrein.controls.tool import ToolControls

            return ToolControls(self._spec, plan, self._clock)
        return None
