"""What would become of a text that an agent is given. No run starts, and nothing is recorded."""

from dataclasses import dataclass, field
from typing import Literal

from checkrein.content.boundary import Boundary
from checkrein.content.screening import labels_for, result_plan
from checkrein.core.errors import UsageError
from checkrein.core.finding import Finding
from checkrein.core.graph import INJECTION
from checkrein.flow.passages import own_words
from checkrein.review.scratch import scratch_guard
from checkrein.runtime.findings.agents import within_reach
from checkrein.runtime.guard import Guard
from checkrein.runtime.public import after_detection
from checkrein.spec.models import Agent, Manifest
from checkrein.spec.spelling import suggest

Source = Literal["prompt", "result"]


@dataclass(frozen=True, slots=True)
class Match:
    category: str
    kind: str
    start: int
    end: int
    action: str


@dataclass(frozen=True, slots=True)
class DryRun:
    """What the content checks would do to a text.

    `seen` is the text as the model would get it, or None if it is blocked. `held` tools then need approval.
    """

    agent: str | None
    source: Source
    matches: list[Match]
    seen: str | None = field(repr=False)
    held: list[str]

    @property
    def objects(self) -> bool:
        return bool(self.held) or any(match.action not in ("allow", "log") for match in self.matches)


def dry_run(guard: Guard, text: str, *, agent: str | None = None, source: Source = "result") -> DryRun:
    """Treat `text` as an untrusted tool's result or as the user's prompt, as under `mode: enforce`."""
    with scratch_guard(guard.spec, guard.policy.program.customs if guard.policy else None) as scratch:
        return _dry_run(guard, scratch.boundary, text, agent, source)


def _dry_run(guard: Guard, boundary: Boundary, text: str, agent: str | None, source: Source) -> DryRun:
    name, profile = _agent(guard, agent)
    if source == "result":
        plan = result_plan(boundary, Manifest(effect="read"), untrusted=True, unattended=profile.unattended)
    else:
        plan = boundary.plan("prompt")
    done = boundary.process(text, plan, None)
    matches = [
        Match(
            *one,
            _action(one, plan.injection) if one.category == "injection" else boundary.treatment(one, plan),
        )
        for one in done.findings
    ]
    labels = labels_for(done, plan, released=True)
    if source == "prompt":
        # A prompt is never withheld for an injection, and a trusted user's own words are not searched for one.
        plan = boundary.plan("prompt", untrusted=True)
        foreign = boundary.process(text if profile.users == "public" else own_words(text)[1], plan, None)
        labels = labels_for(foreign, plan, released=False)
        if foreign.injected:
            action = "warn" if INJECTION in labels else "log"
            matches += [
                Match(*one, _action(one, action)) for one in boundary.scanner.scan(text, {"injection"})
            ]
    reach = within_reach(guard.tools, name) if INJECTION in labels and not done.blocked else []
    held = [tool.name for tool in reach if after_detection in tool.checks]
    return DryRun(name, source, matches, None if done.blocked else done.value, held)


def _action(injection: Finding, action: str | None) -> str:
    """A plain request is only marked."""
    return str(action) if injection.is_takeover or action == "log" else "warn"


def _agent(guard: Guard, name: str | None) -> tuple[str | None, Agent]:
    agents = guard.spec.settings.agents
    if not agents:
        return name, Agent()
    if name is None and len(agents) == 1:
        (name,) = agents
    if name is None:
        raise UsageError(f"Name the agent: {', '.join(agents)}.")
    if name not in agents:
        raise UsageError(f"The spec lists no agent `{name}`. {suggest(name, agents)}")
    return name, agents[name]
