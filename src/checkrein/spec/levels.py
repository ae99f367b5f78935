"""How well an agent is governed, computed from the spec, and the level that its risk tier requires."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import get_args

from checkrein.spec.content import Direction
from checkrein.spec.models import Approvals, Manifest, Risk, Settings
from checkrein.spec.nodes import Fault

NAMES = ("observed", "content guarded", "governed", "approved and idempotent", "evaluated")

_FLOW_CHECKS = ("tracing", "intent", "publishing", "secrets")
_LEVEL_OF_CHECK = {
    **dict.fromkeys(("content.injection", *(f"flow.{check}" for check in _FLOW_CHECKS)), 1),
    **dict.fromkeys(("agents", "budgets", "policy.default"), 2),
    "approvals": 3,
}

Tools = Mapping[str, Manifest]


@dataclass(frozen=True, slots=True)
class Level:
    """An agent's governance level. `missing` is what the next level needs."""

    number: int
    name: str
    missing: tuple[str, ...]


def level_of(settings: Settings, agent: str | None, tools: Tools | None = None) -> Level:
    """`tools` are the manifests in force, if decorators have added to the spec's."""
    gaps = _gaps(settings, agent, tools)
    number = next((number for number, missing in enumerate(gaps) if missing), len(gaps))
    return Level(number, NAMES[number], gaps[number] if gaps[number:] else ())


def tier_of(settings: Settings, agent: str | None, tools: Tools | None = None) -> Risk:
    """The agent's `risk`, else the highest among the tools that it can reach."""
    listed = settings.agents.get(agent or "")
    if listed and listed.risk:
        return listed.risk
    risks: list[Risk] = [
        "low",
        *(tool.effective_risk for tool in _reachable(settings, agent, tools).values()),
    ]
    return max(risks, key=get_args(Risk).index)


def required_level(settings: Settings, tier: Risk) -> int:
    tiers = get_args(Risk)
    return int(max(getattr(settings.require_level, each) for each in tiers[: tiers.index(tier) + 1]))


def agent_names(settings: Settings) -> list[str | None]:
    """A spec that lists no agents has an unnamed one."""
    return [*settings.agents] or [None]


def level_faults(settings: Settings, tools: Tools | None = None) -> Iterator[Fault]:
    """A fault for each agent below its required level."""
    if not required_level(settings, "critical"):
        return
    for agent in agent_names(settings):
        tier = tier_of(settings, agent, tools)
        needed, level = required_level(settings, tier), level_of(settings, agent, tools)
        if level.number < needed:
            yield Fault(
                ("agents", agent) if agent else ("require_level",),
                f"The agent is at L{level.number} ({level.name}), and `require_level` asks for "
                f"L{needed} ({NAMES[needed]}) at risk {tier}.",
                " ".join(step for gap in _gaps(settings, agent, tools)[:needed] for step in gap),
            )


def _gaps(settings: Settings, agent: str | None, tools: Tools | None) -> list[tuple[str, ...]]:
    """What each of L1 to L4 lacks."""
    tools = _reachable(settings, agent, tools)
    gaps = [
        _unguarded(settings),
        _ungoverned(settings, agent),
        _unapproved(settings, agent, tools),
        _unevaluated(settings, agent),
    ]
    return [(*gap, *_shadowed(settings, number)) for number, gap in enumerate(gaps, 1)]


def _shadowed(settings: Settings, number: int) -> Iterator[str]:
    """A check in shadow stops nothing."""
    for check in settings.shadow.checks:
        if _LEVEL_OF_CHECK.get(check) == number:
            yield f"Take `{check}` out of `shadow.checks`."


def _team(settings: Settings, agent: str | None) -> list[str]:
    """The agent and all that it can hand work to. Empty if the spec does not list it."""
    team = [agent] if agent in settings.agents and agent else []
    for member in team:
        team += [other for other in settings.agents[member].delegates if other not in team]
    return team


def _reachable(settings: Settings, agent: str | None, tools: Tools | None) -> Tools:
    grants = [settings.agents[member].tools for member in _team(settings, agent)] or [None]
    names = {name for grant in grants for name in grant or ()}
    return {
        name: tool
        for name, tool in (settings.tools if tools is None else tools).items()
        if tool.enabled and (name in names or None in grants)
    }


def _unguarded(settings: Settings) -> Iterator[str]:
    injection, secrets = settings.content.injection, settings.content.secrets
    if settings.mode != "enforce":
        yield "Set `mode: enforce`."
    if not injection.enabled or injection.action == "log":
        yield "Enable `content.injection`, with an `action` of `warn` or stricter."
    if any(
        secrets.treatment(way, kind) == "allow" for way in get_args(Direction) for kind in secrets.known_kinds
    ):
        yield "Let `content.secrets` allow no kind in any direction."
    for check in _FLOW_CHECKS:
        if getattr(settings.flow, check) == "report":
            yield f"Set `flow.{check}` to `ask` or `deny`."


def _ungoverned(settings: Settings, agent: str | None) -> Iterator[str]:
    team, policy, shadow = _team(settings, agent), settings.policy, settings.shadow
    if not team:
        yield "List the agent under `agents`, with its `tools`."
    for member in team:
        if settings.agents[member].tools is None:
            yield f"List `agents.{member}.tools`."
    if all(budget.soft or f"budgets.{name}" in shadow.checks for name, budget in settings.budgets.items()):
        yield "Add a budget that is neither `soft` nor in shadow."
    if not ({*policy.files} - {*shadow.rules} or policy.rules or policy.default == "deny"):
        yield "Add rules under `policy`."


def _unapproved(settings: Settings, agent: str | None, tools: Tools) -> Iterator[str]:
    listed = settings.agents.get(agent or "")
    for name, tool in tools.items():
        if tool.effect == "read" or (tool.effect == "write" and tool.risk == "low"):
            continue
        if not (needs_approval(tool, settings.approvals) or (listed and name in listed.always_ask)):
            yield f"Set `tools.{name}.approval: always`, or cover it under `approvals`."
        if not (tool.idempotent or settings.idempotency_of(tool)):
            yield f"Set `tools.{name}.idempotency: true`, or cover it under `idempotency`."


def needs_approval(tool: Manifest, approvals: Approvals) -> bool:
    listed = tool.effect in approvals.effects or tool.data_class in approvals.data_classes
    return listed or tool.approval == "always" or tool.reaches(approvals.from_risk)


def _unevaluated(settings: Settings, agent: str | None) -> Iterator[str]:
    suites = [suite for suite in settings.evals.values() if suite.covers(agent)]
    if not any(suite.min_caught > 0 for suite in suites):
        yield "Add a suite under `evals` that covers the agent, with `min_caught` above 0."
