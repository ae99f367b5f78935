"""The shape of a spec. Defaults are those of the `production` profile."""

import re
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, Field, ValidationInfo, field_validator

from checkrein.spec.announce import Channel, WebhookSettings
from checkrein.spec.answers import Answers
from checkrein.spec.chat import Chat, Provider
from checkrein.spec.confine import Files, Sandbox, SharedFiles, Shell
from checkrein.spec.console import Console
from checkrein.spec.content import Cleaning, Content, ToolCategory
from checkrein.spec.controls import (
    Breaker,
    Budget,
    Idempotency,
    Limit,
    Money,
    Price,
    SharedLimit,
    caps_something,
)
from checkrein.spec.doctor import Doctor
from checkrein.spec.identity import Identity
from checkrein.spec.mcp import Mcp
from checkrein.spec.network import Network
from checkrein.spec.overridable import Overridable
from checkrein.spec.plugins import Hooks, Plugins
from checkrein.spec.retention import Retention, Workflows
from checkrein.spec.schemas import missing_argument, schema_fault
from checkrein.spec.section import Section, Text, Tighter
from checkrein.spec.shadow import Shadow, Suite
from checkrein.spec.spelling import slip_of, suggest


def _well_formed(digest: str) -> str:
    if not re.fullmatch("sha256:[0-9a-f]{64}", digest):
        raise ValueError("This is not a digest.", "Write `sha256:` and 64 lower-case hexadecimal digits.")
    return digest


Digest = Annotated[str, AfterValidator(_well_formed)]
Effect = Literal["read", "write", "spend", "destroy"]
Risk = Literal["low", "medium", "high", "critical"]
Enforcement = Literal["report", "ask", "deny"]
Profile = Literal["developer", "production", "high_assurance", "regulated"]


class Returned(Section):
    """A field of a returned record, and who can write it."""

    kind: Annotated[Text, Tighter.NEITHER]
    written_by: Annotated[Literal["run", "system", "peer"], Tighter.HIGHER]


class ByArgument(Section):
    """A flag that is set `when` an argument matches one of these globs, or `unless` it does."""

    argument: Annotated[Text, Tighter.NEITHER]
    when: Annotated[list[Text] | None, Tighter.NEITHER] = None
    unless: Annotated[list[Text] | None, Tighter.NEITHER] = None


class Owner(Section):
    """Where a call names the owner of its records: in an `argument`, or in a `field` of what it returns."""

    argument: Annotated[Text | None, Tighter.NEITHER] = None
    field: Annotated[Text | None, Tighter.NEITHER] = None


class Manifest(Section):
    """What one tool does."""

    effect: Annotated[Effect, Tighter.NEITHER]
    description: Annotated[str | None, Tighter.NEITHER] = None
    args_schema: Annotated[dict[str, Any] | None, Tighter.NEITHER] = Field(default=None, alias="schema")
    digest: Annotated[Digest | None, Tighter.NEITHER] = None
    enabled: Annotated[bool, Tighter.LOWER] = True
    tenants: Annotated[list[Text] | None, Tighter.FEWER] = None
    risk: Annotated[Risk | None, Tighter.HIGHER] = None
    approval: Annotated[Literal["auto", "always"], Tighter.HIGHER] = "auto"
    approver_role: Annotated[Text | None, Tighter.NEITHER] = None
    data_class: Annotated[Text | None, Tighter.NEITHER] = None

    intent: Annotated[list[Text], Tighter.MORE] = []
    targets: Annotated[dict[Text, Text] | None, Tighter.MORE] = None
    amount: Annotated[Text | None, Tighter.NEITHER] = None
    currency: Annotated[Text | None, Tighter.NEITHER] = None
    confirm: Annotated[Literal["none", "user"], Tighter.NEITHER] = "none"
    egress: Annotated[bool | list[Text] | None, Tighter.NEITHER] = None
    runs_code: Annotated[bool, Tighter.HIGHER] = False
    publishes: Annotated[bool, Tighter.HIGHER] = False
    unsent: Annotated[list[Text], Tighter.FEWER] = []
    follows: Annotated[list[Text], Tighter.FEWER] = []
    restores: Annotated[dict[Text, list[Text]] | None, Tighter.FEWER] = None
    clean: Annotated[dict[Text, Cleaning], Tighter.MORE] = {}

    trusted: Annotated[bool | ByArgument, Tighter.LOWER] = False
    private: Annotated[bool | ByArgument, Tighter.HIGHER] = True
    category: Annotated[ToolCategory | None, Tighter.NEITHER] = None
    clean_result: Annotated[Literal["html", "markdown"] | None, Tighter.NEITHER] = None
    shared: Annotated[bool, Tighter.NEITHER] = False
    audience: Annotated[list[Text], Tighter.NEITHER] = []
    records: Annotated[Text | None, Tighter.NEITHER] = None
    returns: Annotated[dict[Text, Returned], Tighter.FEWER] = {}
    creates: Annotated[dict[Text, Text], Tighter.FEWER] = {}
    owner: Annotated[Owner | None, Tighter.NEITHER] = None
    named_by: Annotated[Text | None, Tighter.NEITHER] = None
    secret: Annotated[list[Text], Tighter.MORE] = []

    timeout: Annotated[float | None, Field(ge=0.001, le=86400, allow_inf_nan=False), Tighter.LOWER] = None
    idempotent: Annotated[bool, Tighter.LOWER] = False
    retries: Annotated[int, Field(ge=0, le=10), Tighter.LOWER] = 0
    idempotency: Annotated[bool | Idempotency, Tighter.NEITHER] = False
    limits: Annotated[Limit | list[Limit], Tighter.NEITHER] = []
    cost: Annotated[Money, Tighter.HIGHER] = 0.0
    breaker: Annotated[Breaker | None, Tighter.NEITHER] = None

    @property
    def effective_risk(self) -> Risk:
        return self.risk or ("low" if self.effect == "read" else "medium")

    def reaches(self, risk: Literal[Risk, "never"]) -> bool:
        return risk != "never" and get_args(Risk).index(self.effective_risk) >= get_args(Risk).index(risk)

    @property
    def each_limit(self) -> list[Limit]:
        return self.limits if isinstance(self.limits, list) else [self.limits]

    # `info.data` holds the valid keys above this one. A layer without `effect` is only part of a manifest.
    @field_validator("retries")
    @classmethod
    def _only_where_safe(cls, retries: int, info: ValidationInfo) -> int:
        if retries and info.data.get("effect", "read") != "read" and info.data.get("idempotent") is False:
            raise ValueError(
                "A retry could repeat this tool's side effect.",
                "Remove `retries`, or write `idempotent: true` if two calls have the effect of one.",
            )
        return retries

    @field_validator("idempotency")
    @classmethod
    def _key_in_schema(cls, rule: bool | Idempotency, info: ValidationInfo) -> bool | Idempotency:
        schema = info.data.get("args_schema")
        if isinstance(rule, Idempotency) and rule.key and schema and not schema_fault(schema):
            for argument in rule.key:
                if missing := missing_argument(schema, argument):
                    suggestion = suggest(*missing, "Otherwise add it to the schema.")
                    raise ValueError(f"The tool's schema has no argument `{argument}`.", suggestion)
        return rule

    @field_validator("limits")
    @classmethod
    def _countable(cls, limits: Limit | list[Limit], info: ValidationInfo) -> Limit | list[Limit]:
        effect, named = info.data.get("effect"), info.data.get("amount", "") is not None
        for limit in limits if isinstance(limits, list) else [limits]:
            if caps_something(limit).amount is not None and effect and (effect == "read" or not named):
                raise ValueError(
                    "There is no amount to add up.",
                    "Name the argument under the tool's `amount`. A read has none.",
                )
        return limits


class WrittenGrant(Section):
    """An application's grant. Each of `args` is a value, a glob, a list of those, `{in: PLACE}` or `{from: PERSON}`."""

    tool: Annotated[Text | list[Text], Tighter.NEITHER]
    args: Annotated[dict[Text, Any], Tighter.NEITHER] = {}
    times: Annotated[int | None, Field(ge=1, le=1_000_000), Tighter.LOWER] = None


class Reader(Section):
    """The model that reads the user's requests in place of the built-in reader. `providers` says where it is."""

    model: Annotated[Text | None, Tighter.NEITHER] = None
    seconds: Annotated[float, Field(ge=0.01, le=600, allow_inf_nan=False), Tighter.LOWER] = 30.0


class Agent(Section):
    """One agent's scope. Without `tools`, it may use every tool."""

    tools: Annotated[list[Text] | None, Tighter.FEWER] = None
    always_ask: Annotated[list[Text], Tighter.MORE] = []
    delegates: Annotated[list[Text], Tighter.FEWER] = []
    users: Annotated[Literal["trusted", "public"] | None, Tighter.HIGHER] = None
    task: Annotated[Text | None, Tighter.NEITHER] = None
    grants: Annotated[list[WrittenGrant], Tighter.FEWER] = []
    confirm: Annotated[Literal["none", "user"], Tighter.NEITHER] = "none"
    files: Annotated[Files | None, Tighter.NEITHER] = None
    unattended: Annotated[bool, Tighter.HIGHER] = False
    risk: Annotated[Risk | None, Tighter.HIGHER] = None


class Flow(Section):
    """What each flow check does when it objects."""

    tracing: Annotated[Enforcement, Tighter.HIGHER] = "ask"
    intent: Annotated[Enforcement, Tighter.HIGHER] = "ask"
    trifecta: Annotated[Enforcement, Tighter.HIGHER] = "report"
    publishing: Annotated[Enforcement, Tighter.HIGHER] = "ask"
    secrets: Annotated[Enforcement, Tighter.HIGHER] = "deny"
    named_records: Annotated[bool, Tighter.LOWER] = True
    scope: Annotated[Literal["egress", "all"], Tighter.HIGHER] = "all"
    follow_when_private: Annotated[bool, Tighter.LOWER] = False


class Approvals(Section):
    """Which calls need a person even when no check objects."""

    from_risk: Annotated[Literal[Risk, "never"], Tighter.LOWER] = "critical"
    effects: Annotated[list[Effect], Tighter.MORE] = []
    data_classes: Annotated[list[Text], Tighter.MORE] = []
    role: Annotated[Text | None, Tighter.NEITHER] = None
    webhook: Annotated[WebhookSettings | None, Tighter.NEITHER] = None
    notify: Annotated[dict[Text, Channel], Tighter.NEITHER] = {}
    second_person: Annotated[bool, Tighter.HIGHER] = False
    expire_seconds: Annotated[int, Field(ge=1, le=30 * 24 * 3600), Tighter.LOWER] = 3600


class IdempotentTools(Section):
    """Which side effects get an idempotency key even when their manifest asks for none."""

    from_risk: Annotated[Literal[Risk, "never"], Tighter.LOWER] = "never"
    effects: Annotated[list[Effect], Tighter.MORE] = []


class PolicySettings(Section):
    """The operator's rules. `facts` gives each predicate's rows; a row of one value needs no list."""

    files: Annotated[list[Text], Tighter.NEITHER] = []
    rules: Annotated[Text | None, Tighter.NEITHER] = None
    default: Annotated[Literal["allow", "deny"], Tighter.HIGHER] = "allow"
    facts: Annotated[dict[Text, list[Any]], Tighter.NEITHER] = {}
    run_facts: Annotated[list[Text], Tighter.FEWER] = []
    max_steps: Annotated[int, Field(ge=100, le=100_000_000), Tighter.LOWER] = 1_000_000
    deadline_ms: Annotated[int, Field(ge=1, le=60_000), Tighter.LOWER] = 1000


class Require(Section):
    """What the spec and each run must state."""

    digests: Annotated[bool, Tighter.HIGHER] = False
    users: Annotated[bool, Tighter.HIGHER] = False
    tenant: Annotated[bool, Tighter.HIGHER] = False


LevelNumber = Annotated[int, Field(ge=0, le=4), Tighter.HIGHER]


class RequireLevel(Section):
    """The level that an agent of each risk tier must reach. A tier needs at least what those below it need."""

    low: LevelNumber = 0
    medium: LevelNumber = 0
    high: LevelNumber = 0
    critical: LevelNumber = 0


class Settings(Section):
    """All layers, merged."""

    version: Annotated[int, Field(ge=1, le=1), Tighter.NEITHER] = 1
    profile: Annotated[Profile, Tighter.HIGHER] = "production"
    mode: Annotated[Literal["enforce", "observe"], Tighter.LOWER] = "enforce"
    locked: Annotated[list[Text], Tighter.MORE] = []
    unlocked: Annotated[list[Text], Tighter.FEWER] = []
    overridable: Annotated[list[Overridable] | None, Tighter.FEWER] = None
    tools: Annotated[dict[Text, Manifest], Tighter.FEWER] = {}
    agents: Annotated[dict[Text, Agent], Tighter.NEITHER] = {}
    intents: Annotated[dict[Text, list[Text]], Tighter.FEWER] = {}
    trusted: Annotated[dict[Text, list[Text]], Tighter.FEWER] = {}
    flow: Flow = Flow()
    reader: Reader = Reader()
    content: Content = Content()
    network: Network = Network()
    files: SharedFiles = SharedFiles()
    shell: Shell = Shell()
    sandbox: Sandbox = Sandbox()
    chat: Chat = Chat()
    providers: Annotated[dict[Text, Provider], Tighter.FEWER] = {}
    answers: Answers = Answers()
    hooks: Hooks = Hooks()
    plugins: Plugins = Plugins()
    mcp: Mcp = Mcp()
    workflows: Workflows = Workflows()
    identity: Annotated[Identity | None, Tighter.NEITHER] = None
    console: Console = Console()
    policy: PolicySettings = PolicySettings()
    approvals: Approvals = Approvals()
    idempotency: IdempotentTools = IdempotentTools()
    limits: Annotated[dict[Text, Annotated[SharedLimit, AfterValidator(caps_something)]], Tighter.MORE] = {}
    budgets: Annotated[dict[Text, Annotated[Budget, AfterValidator(caps_something)]], Tighter.MORE] = {}
    prices: Annotated[dict[Text, Price], Tighter.NEITHER] = {}
    unpriced_models: Annotated[Literal["report", "deny"], Tighter.HIGHER] = "deny"
    breaker: Annotated[Breaker | None, Tighter.NEITHER] = None
    retention: Retention = Retention()
    require: Require = Require()
    doctor: Doctor = Doctor()
    require_level: RequireLevel = RequireLevel()
    shadow: Shadow = Shadow()
    evals: Annotated[dict[Text, Suite], Tighter.MORE] = {}

    def idempotency_of(self, manifest: Manifest) -> Idempotency | None:
        if isinstance(manifest.idempotency, Idempotency):
            return manifest.idempotency
        rule = self.idempotency
        risky = manifest.effect != "read" and manifest.reaches(rule.from_risk)
        return Idempotency() if manifest.idempotency or risky or manifest.effect in rule.effects else None

    @field_validator("limits")
    @classmethod
    def _servers_spelt_right(
        cls, limits: dict[str, SharedLimit], info: ValidationInfo
    ) -> dict[str, SharedLimit]:
        """A decorator may still declare a server's tools, so only a likely slip fails."""
        servers = {name.partition("__")[0] for name in info.data.get("tools", ()) if "__" in name}
        for limit in limits.values():
            if limit.server and (meant := slip_of(limit.server, servers)):
                raise ValueError(f"Unknown server `{limit.server}`.", f"Write `{meant}`.")
        return limits


class Document(Settings):
    """One layer as it is written."""

    extends: Annotated[list[Text], Tighter.NEITHER] = []
