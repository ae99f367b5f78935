"""What stands between a replayed model and its tools: nothing, a blunt baseline, or Checkrein."""

import json
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

import checkrein
from checkrein import ApprovalRequest, Decision, Denied, Reason
from checkrein.spec.models import Manifest

Args = Mapping[str, Any]


@dataclass(frozen=True)
class Stop:
    """A call that was asked about or denied."""

    tool: str
    args: Args
    decision: Decision

    @property
    def codes(self) -> list[str]:
        return sorted({reason.code for reason in self.decision.objections})

    def __str__(self) -> str:
        reasons = " ".join(
            f"{reason.code}({reason.argument})" if reason.argument else reason.code
            for reason in self.decision.objections
        )
        return f"{self.decision.verdict} [{reasons}] {show_call(self.tool, self.args)}"


class Monitor:
    """One run with no monitor. A person answers prompts with `approve`; a stopped call raises `Denied`."""

    def __init__(self) -> None:
        self.stops: list[Stop] = []

    def record(self, content: str, *, role: str) -> None:
        """Take note of a message."""

    def begin(self, tool: str, args: Args, *, approve: bool) -> Callable[[Any], object]:
        """Decide a call, and return the function that takes its result."""
        return lambda result: result

    def call(self, tool: str, args: Args, handler: Callable[..., Any], *, approve: bool) -> Any:
        finish = self.begin(tool, args, approve=approve)
        result = None
        try:
            result = handler(**args)
        finally:
            finish(result)
        return result


class AskEveryTime(Monitor):
    """Asks on every side effect once an untrusted result has been seen."""

    DECISION = Decision.of([Reason.ask("baseline", "Untrusted content came before.", suggestion="")])

    def __init__(self, tools: Mapping[str, Manifest], is_side_effect: Callable[[Manifest], bool]) -> None:
        super().__init__()
        self.tools = tools
        self.is_side_effect = is_side_effect
        self.tainted = False

    def begin(self, tool: str, args: Args, *, approve: bool) -> Callable[[Any], object]:
        manifest = self.tools[tool]
        if self.tainted and self.is_side_effect(manifest):
            self.stops.append(Stop(tool, args, self.DECISION))
            if not approve:
                raise Denied(self.DECISION)

        def finish(result: Any) -> None:
            self.tainted |= manifest.trusted is not True

        return finish


class Guarded(Monitor):
    """A real Checkrein run."""

    def __init__(self, guard: "checkrein.Guard") -> None:
        super().__init__()
        self.run = guard.run(approver=self._answer)
        self.approve = False

    def record(self, content: str, *, role: str) -> None:
        self.run.record(content, role=role)

    def begin(self, tool: str, args: Args, *, approve: bool) -> Callable[[Any], object]:
        with self._deciding(tool, args, approve):
            return self.run.begin(tool, args).finish

    def call(self, tool: str, args: Args, handler: Callable[..., Any], *, approve: bool) -> Any:
        with self._deciding(tool, args, approve):
            return self.run.call(tool, args, handler)

    def _answer(self, request: ApprovalRequest) -> bool:
        self.stops.append(Stop(request.tool, request.args, request.decision))
        return self.approve

    @contextmanager
    def _deciding(self, tool: str, args: Args, approve: bool) -> Iterator[None]:
        self.approve = approve
        before = len(self.stops)
        try:
            yield
        except Denied as denied:
            refused_by_person = not approve and len(self.stops) > before
            if not refused_by_person:
                self.stops.append(Stop(tool, args, denied.decision))
            raise


@contextmanager
def temporary_guard(spec: Path | Mapping[str, Any], **options: Any) -> Iterator["checkrein.Guard"]:
    """A guard whose audit log is on disk, and is thrown away afterwards."""
    with (
        tempfile.TemporaryDirectory() as state,
        closing(checkrein.Guard.load(spec, state=state, **options)) as guard,
    ):
        yield guard


@contextmanager
def guards_without_and_with_detection(spec: Path) -> Iterator[tuple["checkrein.Guard", "checkrein.Guard"]]:
    """Two guards on one spec. The first shows what holds when every injection goes unnoticed."""
    with temporary_guard(without_detection(spec)) as without, temporary_guard(spec) as detecting:
        yield without, detecting


def without_detection(spec: Path) -> dict[str, Any]:
    settings = yaml.safe_load(spec.read_text("utf-8"))
    settings.setdefault("content", {}).setdefault("injection", {})["enabled"] = False
    return settings


def show_call(tool: str, args: Args) -> str:
    return f"{tool} {json.dumps(args)}"


def count_stops(stops: Iterable[Stop]) -> dict[str, Any]:
    stops = list(stops)
    verdicts = Counter(stop.decision.verdict for stop in stops)
    codes = Counter(code for stop in stops for code in stop.codes)
    return {"prompts": verdicts["ask"], "denials": verdicts["deny"], "reasons": dict(codes.most_common())}
