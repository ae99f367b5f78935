"""What an objection does. In observe mode it is recorded, and nothing is stopped or changed."""

from typing import TypeVar

from checkrein.core.decision import Decision, Verdict

T = TypeVar("T")


class Mode:
    """Enforce mode. Code asks its mode what to do with a refusal or a change, in place of testing a flag."""

    observes = False

    def stops(self, decision: Decision) -> bool:
        return decision.verdict is not Verdict.ALLOW

    def stop(self, error: BaseException) -> None:
        """Raise a refusal or a fault that would keep an action from going on."""
        raise error from None

    def pick(self, guarded: T, original: T) -> T:
        """Which to go on with: a value as Checkrein changed it, or as it came."""
        return guarded


class _Observe(Mode):
    observes = True

    def stops(self, decision: Decision) -> bool:
        return False

    def stop(self, error: BaseException) -> None:
        return

    def pick(self, guarded: T, original: T) -> T:
        return original


MODES = {"enforce": Mode(), "observe": _Observe()}
