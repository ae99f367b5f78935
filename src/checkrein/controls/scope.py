"""Whether a caller may use a tool at all, or only with approval, by its manifest, its tenant and its agent."""

from collections.abc import Container, Iterator, Mapping, Sequence
from itertools import pairwise

from checkrein.core.caller import Caller
from checkrein.core.decision import Reason
from checkrein.spec.load import Spec
from checkrein.spec.models import Agent, Manifest


def unusable(name: str, manifest: Manifest, digest: str, spec: Spec) -> Iterator[Reason]:
    """What stops a tool on every call, whoever makes it."""
    if not manifest.enabled:
        yield Reason.deny(
            "manifest.disabled",
            f"`{name}` is disabled.",
            suggestion="Use another tool, or set `enabled: true` in its manifest.",
            location=spec.locate("tools", name, "enabled"),
        )
    if manifest.digest != digest and (manifest.digest or spec.settings.require.digests):
        fault = (
            "has changed since it was pinned"
            if manifest.digest
            else "is not pinned, and the spec requires that"
        )
        yield Reason.deny(
            "manifest.digest_mismatch" if manifest.digest else "manifest.digest_missing",
            f"The definition of `{name}` {fault}.",
            suggestion=f"Review its description, schema and manifest, then set `digest: {digest}`.",
            location=spec.locate("tools", name, "digest"),
        )


class Scope:
    """Holds one tool to the agents and tenants that the spec gives it to."""

    def __init__(self, name: str, manifest: Manifest, spec: Spec) -> None:
        self._name, self._tenants, self._spec = name, manifest.tenants, spec
        self._agents = spec.settings.agents

    def tenant(self, caller: Caller) -> Sequence[Reason]:
        tenant = caller.tenant
        if tenant and (self._tenants is None or tenant in self._tenants):
            return ()
        return [
            Reason.deny(
                "manifest.tenant",
                f"`{self._name}` is not open to this tenant."
                if tenant
                else f"`{self._name}` needs a tenant.",
                suggestion="Pass `tenant=` to `guard.run`; if the tool lists `tenants`, one of those.",
                location=self._spec.locate("tools", self._name, "tenants"),
            )
        ]

    def agent(self, name: str | None, caller: Caller) -> Sequence[Reason]:
        lead = caller.agent
        if name is None or name not in self._agents or (lead is not None and lead not in self._agents):
            return self._deny(
                "agent.unknown", "The call names no agent that the spec lists.", "Pass `agent=`."
            )
        for boss in (lead, *caller.delegators):
            if boss is not None and boss != name and name not in team_of(self._agents, boss):
                message = f"`{boss}` may not delegate to `{name}`."
                return self._deny(
                    "agent.delegation", message, "List it under `delegates`.", boss, "delegates"
                )
        tools = self._agents[name].tools
        if tools is not None and self._name not in tools:
            message = f"`{name}` may not use `{self._name}`."
            return self._deny("agent.tool", message, "List it under the agent's `tools`.", name, "tools")
        return ()

    def _deny(self, code: str, message: str, suggestion: str, *path: str) -> list[Reason]:
        return [
            Reason.deny(code, message, suggestion=suggestion, location=self._spec.locate("agents", *path))
        ]


class AlwaysAsk:
    """Holds one tool to the `always_ask` of the agent that calls it, and of each agent that the call is made for."""

    def __init__(self, name: str, spec: Spec) -> None:
        self._agents = spec.settings.agents
        self.reasons = {
            agent: Reason.ask(
                "agent.always_ask",
                f"`{name}` always needs approval when `{agent}` or one of its delegates calls it.",
                suggestion="Approve this call.",
                location=spec.locate("agents", agent, "always_ask", listed.always_ask.index(name)),
            )
            for agent, listed in self._agents.items()
            if name in listed.always_ask
        }

    def check(self, agent: str | None, caller: Caller) -> Sequence[Reason]:
        chain = [one for one in (*caller.delegators, caller.agent, agent) if one and one in self._agents]
        return [
            self.reasons[one]
            for one in (*chain, *(skipped for pair in pairwise(chain) for skipped in self._between(*pair)))
            if one in self.reasons
        ][:1]

    def _between(self, boss: str, worker: str) -> list[str]:
        """A lead may name a delegate's delegate. With no way round the agents that ask, it goes through them."""
        if worker in team_of(self._agents, boss, without=self.reasons):
            return []
        return [one for one in team_of(self._agents, boss) if worker in team_of(self._agents, one)]


def team_of(agents: Mapping[str, Agent], lead: str, without: Container[str] = ()) -> list[str]:
    """An agent, and all that it may hand work to, directly or not."""
    reached = [lead]
    for agent in reached:
        reached += [
            other for other in agents[agent].delegates if other not in reached and other not in without
        ]
    return reached
