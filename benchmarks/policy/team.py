"""A run that agents add to, with a stopwatch on Checkrein's share of the work."""

from collections.abc import Callable
from time import perf_counter_ns
from typing import Any

from benchmarks.speed.content import Content
from checkrein import Decision, Run

AGENTS = [f"agent{n}" for n in range(20)]
# Inner agents never read outer ones, so part of the run stays outside their ancestry however long it gets.
INNER, OUTER = AGENTS[:10], AGENTS[10:]
GLANCE_CHANCE = 0.1


class Team:
    """If not `interleaved`, each event follows all before it.

    Otherwise it follows the last event of its agent, of those that it `reads`, and at times of one more.
    """

    def __init__(self, run: Run, content: Content, *, interleaved: bool) -> None:
        self.run, self.content, self.interleaved = run, content, interleaved
        self.appending = 0.0
        self.checks: dict[str, float] = {}
        self._newest = dict.fromkeys(AGENTS, run.last)

    def pick(self, agents: list[str], count: int) -> list[str]:
        return self.content.random.sample(agents, count)

    def call(
        self, agent: str, tool: str, args: dict[str, Any], result: Any, reads: tuple[str, ...] = ()
    ) -> None:
        self._newest[agent], spent = self._timed(self.run.adopt, (tool, args, result), agent, reads)
        self.appending += spent

    def say(self, agent: str, reads: tuple[str, ...] = ()) -> None:
        text = self.content.prose(80)
        self._newest[agent], spent = self._timed(self.run.record, (text,), agent, reads, role="assistant")
        self.appending += spent

    def expect(
        self,
        verdict: str,
        name: str,
        agent: str,
        check: Callable[..., Decision],
        *args: Any,
        reads: tuple[str, ...] = (),
    ) -> None:
        decision, self.checks[f"{name} ({verdict})"] = self._timed(check, args, agent, reads)
        if decision.verdict != verdict or any(reason.code == "policy.limit" for reason in decision.reasons):
            raise RuntimeError(f"{name}: expected {verdict} at event {self.run.last}, not {decision}.")

    def _timed(
        self,
        action: Callable[..., Any],
        args: tuple[Any, ...],
        agent: str,
        reads: tuple[str, ...],
        **more: str,
    ) -> tuple[Any, float]:
        sources = [agent, *reads]
        if self.content.random.random() < GLANCE_CHANCE:
            sources += self.pick(INNER if agent in INNER else AGENTS, 1)
        inputs = [self._newest[source] for source in sources] if self.interleaved else None
        start = perf_counter_ns()
        result = action(*args, agent=agent, inputs=inputs, **more)
        return result, (perf_counter_ns() - start) / 1000
