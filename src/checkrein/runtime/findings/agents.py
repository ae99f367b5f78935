"""Findings about what each agent can reach, itself or through those that it delegates to."""

import re
from collections.abc import Iterator

from checkrein.controls.required import requirements
from checkrein.controls.scope import team_of
from checkrein.engine.tool import Tool, Tools
from checkrein.flow.kinds import canonical
from checkrein.flow.mentions import links_and_addresses
from checkrein.runtime.findings.finding import DoctorFinding, listed
from checkrein.runtime.findings.public_users import public_findings
from checkrein.spec.models import Agent, Manifest, Settings

DEFAULT_AGENT = "default"
_DESTINATIONS = ("email", "url", "iban", "phone")
_ACCOUNT_OR_PHONE = re.compile(r"[A-Z]{2}\d\d(?: ?[A-Z\d]{1,4}\b|[A-Z\d]{4})+|\+?\(?\d[\d ().-]{5,}\d")


def agent_findings(tools: Tools) -> Iterator[DoctorFinding]:
    settings = tools.spec.settings
    if not settings.agents:
        yield from _trifecta(DEFAULT_AGENT, Agent(), within_reach(tools, None), settings)
    for name, agent in settings.agents.items():
        reach = within_reach(tools, name)
        yield from _trifecta(name, agent, reach, settings)
        if agent.users is None:
            yield DoctorFinding(
                "users_unstated",
                "warning",
                name,
                f"`{name}` does not say who its users are, so whoever writes its prompt is trusted.",
                "Write `users: trusted`, or `users: public` if anyone can write to it.",
                ("agents", name),
            )
        if agent.users == "public":
            yield from public_findings(name, reach, settings)
        if agent.unattended:
            yield from _needs_approval(name, reach, settings)
            yield from _no_destination(name, agent, reach, settings)


def within_reach(tools: Tools, agent: str | None) -> list[Tool]:
    agents = tools.spec.settings.agents
    grants = [agents[name].tools for name in team_of(agents, agent)] if agent in agents else [None]
    granted = {name for grant in grants for name in (tools if grant is None else grant)}
    return [tool for name, tool in tools.items() if name in granted and tool.manifest.enabled]


def _trifecta(name: str, agent: Agent, reach: list[Tool], settings: Settings) -> Iterator[DoctorFinding]:
    private = [tool.name for tool in reach if tool.manifest.private is not False]
    untrusted = [tool.name for tool in reach if tool.manifest.trusted is not True]
    egress = [tool.name for tool in reach if _sends(tool.manifest)]
    public = agent.users == "public"
    if settings.flow.trifecta != "report" or not (private and egress and (untrusted or public)):
        return
    traced = settings.flow.tracing != "report"
    yield DoctorFinding(
        "trifecta",
        "note" if traced else "warning",
        name,
        f"`{name}` combines private data ({listed(private)}), untrusted input "
        f"({'its users' if public else listed(untrusted)}) and egress ({listed(egress)}). "
        + ("Only the tracing of targets holds it back." if traced else "No flow check holds it back."),
        "Set `flow.trifecta: ask`, split the tools between agents, or correct `private`, `trusted` or `egress`.",
        ("agents", name) if settings.agents else ("flow", "trifecta"),
    )


def _sends(manifest: Manifest) -> bool:
    if manifest.egress is None and not manifest.publishes:
        return manifest.effect != "read" or "url" in (manifest.targets or {}).values()
    return bool(manifest.egress) or manifest.publishes


def _needs_approval(name: str, reach: list[Tool], settings: Settings) -> Iterator[DoctorFinding]:
    if asking := [
        tool.name
        for tool in reach
        if tool.name in settings.agents[name].always_ask
        or any(requirements(tool.name, tool.manifest, settings.approvals))
    ]:
        yield DoctorFinding(
            "unattended_approval",
            "warning",
            name,
            f"`{name}` is unattended, so it is always refused {listed(asking)}, for want of approval.",
            "Take those tools away, or give them to an agent that a person watches.",
            ("agents", name, "unattended"),
        )


def _no_destination(
    name: str, agent: Agent, reach: list[Tool], settings: Settings
) -> Iterator[DoctorFinding]:
    if settings.flow.tracing == "report":
        return
    known = {kind for kind, globs in settings.trusted.items() if globs}
    known |= {
        one.kind for tool in reach for one in tool.manifest.returns.values() if one.written_by != "peer"
    }
    if agent.task and agent.users != "public":
        known |= _kinds_in(agent.task)
    stranded = {
        tool.name: kinds
        for tool in reach
        if tool.manifest.effect != "read" and tool.flow.applies and not (tool.rules and tool.rules.trusting)
        if (kinds := [kind for kind in (tool.manifest.targets or {}).values() if kind in _DESTINATIONS])
        if known.isdisjoint(kinds)
    }
    if stranded:
        keys = dict.fromkeys(f"trusted.{kind}" for kinds in stranded.values() for kind in kinds)
        yield DoctorFinding(
            "unattended_destination",
            "warning",
            name,
            f"`{name}` is unattended, and the spec names no destination for {listed(stranded)}.",
            f"Name one in its `task`, or under {listed(keys)}. Otherwise each run's prompt must.",
            ("agents", name, "task"),
        )


def _kinds_in(task: str) -> set[str]:
    numbers = _ACCOUNT_OR_PHONE.findall(task)
    kinds = {kind for kind in ("iban", "phone") for text in numbers if canonical(kind, text)}
    return kinds | {kind for kind, _ in links_and_addresses(task)}
