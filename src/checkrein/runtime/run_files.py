"""`run.files`: a handle that is kept must stop working when its run does."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from checkrein.confine.files import Files
from checkrein.confine.paths import PathRules
from checkrein.core.decision import Reason


class RunFiles(Files):
    def __init__(
        self,
        rules: PathRules,
        agent: str | None,
        refuse: Callable[[str, Reason], Exception],
        approved: Callable[[str], bool],
        admit: Callable[[str], None],
    ) -> None:
        super().__init__(rules, agent, refuse, approved)
        self._admit = admit

    def _reporting(self, operation: str) -> AbstractContextManager[None]:  # type: ignore[override]
        self._admit(operation)
        return super()._reporting(operation)
