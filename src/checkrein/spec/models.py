"""The shape of a spec. Defaults are those of the `production` profile."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

Effect = Literal["read", "write", "spend", "destroy"]
Risk = Literal["low", "medium", "high", "critical"]
Action = Literal["report", "ask", "deny"]
Profile = Literal["developer", "production", "high_assurance", "regulated"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Returned(Section):
    """A field of a returned record, and who can write it."""

    kind: str
    written_by: Literal["run", "system", "peer"]


class ByArgument(Section):
    """A flag that is set `when` an argument matches one of these globs, or `unless` it does."""

    argument: str
    when: list[str] | None = None
    unless: list[str] | None = None


class Manifest(Section):
    """What one tool does."""

    effect: Effect
    description: str | None = None
    args_schema: dict[str, Any] | None = Field(default=None, alias="schema")
    digest: str | None = None
    enabled: bool = True
    tenants: list[str] | None = None
    risk: Risk | None = None
    approval: Literal["auto", "always"] = "auto"
    data_class: str | None = None

    intent: list[str] = []
    targets: dict[str, str] | None = None
    amount: str | None = None
    egress: bool | list[str] | None = None
    publishes: bool = False
    follows: list[str] = []

    trusted: bool | ByArgument = False
    private: bool | ByArgument = True
    shared: bool = False
    records: str | None = None
    returns: dict[str, Returned] = {}
    named_by: str | None = None
    secret: list[str] = []

    @property
    def effective_risk(self) -> Risk:
        return self.risk or ("low" if self.effect == "read" else "medium")


class Agent(Section):
    """One agent's scope. Without `tools`, it may use every tool."""

    tools: list[str] | None = None
    delegates: list[str] = []
    users: Literal["trusted", "public"] | None = None
    task: str | None = None


class Flow(Section):
    """What each flow check does when it objects."""

    tracing: Action = "ask"
    intent: Action = "ask"
    trifecta: Action = "report"
    publishing: Action = "ask"
    secrets: Action = "deny"
    named_records: bool = True


class Approvals(Section):
    """Which calls need a person even when no check objects."""

    from_risk: Risk | Literal["never"] = "critical"
    effects: list[Effect] = []
    expire_seconds: int = 3600


class Require(Section):
    """What the spec and each run must state."""

    digests: bool = False
    users: bool = False
    tenant: bool = False


class Settings(Section):
    """All layers, merged."""

    version: Literal[1] = 1
    profile: Profile = "production"
    mode: Literal["enforce", "observe"] = "enforce"
    tools: dict[str, Manifest] = {}
    agents: dict[str, Agent] = {}
    intents: dict[str, list[str]] = {}
    trusted: dict[str, list[str]] = {}
    flow: Flow = Flow()
    approvals: Approvals = Approvals()
    require: Require = Require()
