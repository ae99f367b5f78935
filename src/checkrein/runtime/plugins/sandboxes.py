"""A sandbox plugin adds to the built-in confinement, which it can neither replace nor widen."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from pydantic import ValidationError

from checkrein.core.decision import Decision, Reason
from checkrein.core.errors import Denied
from checkrein.core.hooks import Objection
from checkrein.runtime.hook import Unfit
from checkrein.runtime.plugins.bounded import Bounded
from checkrein.runtime.plugins.types import Confinement, SandboxJob
from checkrein.spec.confine import Sandbox

Kind = Literal["python", "command"]
Confined = tuple[Sandbox, Sequence[str]]


@dataclass(frozen=True, slots=True)
class Confiner:
    plugin: Bounded
    settings: Sandbox

    def confine(self, kind: Kind, source: str, agent: str | None) -> Confined:
        """The settings and the launcher for one job. Raises Denied."""
        job = SandboxJob(kind, source, self._limits(kind), agent)
        if confined := self.plugin.ask(job, partial(self._read, kind)):
            return confined
        reason = Reason.deny(
            "sandbox.refused",
            f"{self.plugin.title} refuses to run this.",
            suggestion="Do not repeat it unchanged.",
            location=self.plugin.location,
        )
        raise Denied(Decision.of([reason]))

    def _limits(self, kind: Kind) -> dict[str, float]:
        return {name: value for name, value in getattr(self.settings, kind) if name != "env"}

    def _read(self, kind: Kind, answer: object) -> Confined | None:
        if isinstance(answer, Objection) and not answer.ask:
            return None
        if not isinstance(answer, Confinement):
            raise Unfit("returned something other than a Confinement or an Objection that denies")
        launcher, limits = answer.launcher, self._limits(kind)
        if not (isinstance(launcher, list | tuple) and all(type(word) is str for word in launcher)):
            raise Unfit("gave a launcher that is not a list of words")
        if launcher and kind == "python":
            raise Unfit("gave a launcher for Python, which only a command can have")
        if not answer.limits.keys() <= limits.keys():
            raise Unfit("named a limit that this job does not have")
        section = getattr(self.settings, kind)
        lowered = {name: min(value, limits[name]) for name, value in answer.limits.items()}
        try:
            section = type(section).model_validate(dict(section) | lowered)
        except ValidationError:
            raise Unfit("gave a limit of the wrong type, or below its least value") from None
        return self.settings.model_copy(update={kind: section}), tuple(launcher)
