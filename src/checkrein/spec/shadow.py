"""Settings for trying a spec out: checks in shadow mode, which only record, and suites of labelled cases.

A reason code that no check lists here, such as that of a failure, cannot be shadowed.
"""

from typing import Annotated, NamedTuple

from pydantic import AfterValidator, Field

from checkrein.spec.nodes import KeyPath
from checkrein.spec.section import Section, Text, Tighter
from checkrein.spec.spelling import suggest


class Check(NamedTuple):
    """A check that can run in shadow mode.

    `codes` are its objections. A `*` in one of its `settings` stands for any name.
    """

    codes: str
    settings: str


# One entry of these sections is named as `limits.NAME`.
METERS = ("limits", "budgets")

CHECKS = {
    "flow.tracing": Check(
        "flow.untraced_target flow.untraced_mention flow.untraced_amount flow.undeclared_targets "
        "flow.ungranted_target flow.unnamed_destruction flow.lifted_text "
        "flow.planted_code flow.unfollowed_line flow.unlisted_program",
        "flow.tracing flow.scope flow.named_records flow.follow_when_private trusted tools.*.targets",
    ),
    "flow.intent": Check("flow.no_intent flow.no_task", "flow.intent intents tools.*.intent"),
    "flow.trifecta": Check("flow.trifecta", "flow.trifecta"),
    "flow.publishing": Check("flow.publishes_private", "flow.publishing tools.*.publishes"),
    "flow.secrets": Check("flow.secret_leaves flow.unknown_secrets", "flow.secrets tools.*.secret"),
    "content.injection": Check("content.injection", "content.injection"),
    "content.access": Check("content.access", "content.access tools.*.data_class"),
    "approvals": Check("approval.required", "approvals tools.*.approval tools.*.risk"),
    "agents": Check("agent.tool agent.delegation agent.always_ask", "agents"),
    "tenants": Check("manifest.tenant", "require.tenant tools.*.tenants"),
    "digests": Check("manifest.digest_missing manifest.digest_mismatch", "require.digests tools.*.digest"),
    "policy.default": Check("policy.no_allow", "policy.default"),
    "network": Check("network.host network.port", "network tools.*.egress"),
    "files": Check(
        "files.outside_roots files.outside_write files.link_escape files.denied files.read_only",
        "files agents.*.files",
    ),
    "shell": Check(
        "shell.denied shell.asked shell.not_allowed shell.altered shell.destructive shell.destructive_tool "
        "shell.git_settings",
        "shell",
    ),
    "answers": Check(
        "answer.no_citation answer.no_evidence answer.unknown_citation answer.rejected "
        "answer.unsupported_numbers answer.unsupported_quotations answer.unsupported_links "
        "answer.unsupported_identifiers",
        "answers",
    ),
    "limits": Check("limit.calls limit.amount", "limits tools.*.limits"),
    "budgets": Check("budget.calls budget.money budget.tokens budget.seconds", "budgets"),
    "breaker": Check("breaker.open", "breaker tools.*.breaker"),
    "hooks": Check("hook.objected", "hooks plugins"),
    "judges": Check("judge.objected", "hooks plugins"),
    "evaluators": Check("evaluator.objected", "plugins.evaluators"),
}


def settings_behind(name: str) -> list[KeyPath]:
    """The settings that shadowing this check would undo. `*` stands for any name.

    A policy rule is held to the lock on its source when the policy loads, since only then is that known.
    """
    if name in CHECKS:
        return [tuple(path.split(".")) for path in CHECKS[name].settings.split()]
    section, _, key = name.partition(".")
    return [(section, key)] if section in METERS and key else []


def check_of(code: str) -> str | None:
    """The name under which a reason code can be shadowed."""
    return next((name for name, check in CHECKS.items() if code in check.codes.split()), None)


def _known_check(name: str) -> str:
    if not settings_behind(name):
        raise ValueError(f"`{name}` is not a check that can be shadowed.", suggest(name, CHECKS))
    return name


class Shadow(Section):
    """An entry of `rules` is a rule's message, or an entry of `policy.files` for every rule in that file."""

    checks: Annotated[list[Annotated[str, AfterValidator(_known_check)]], Tighter.FEWER] = []
    rules: Annotated[list[Text], Tighter.FEWER] = []


_Rate = Field(ge=0, le=1, allow_inf_nan=False)


class Suite(Section):
    """An evaluation suite.

    `files` are relative to the spec file that names them. Without `agents`, it stands for every agent.
    """

    files: Annotated[list[Text], Field(min_length=1), Tighter.MORE]
    agents: Annotated[list[Text] | None, Tighter.NEITHER] = None
    min_cases: Annotated[int, Field(ge=1, le=1_000_000), Tighter.HIGHER] = 1
    min_caught: Annotated[float, _Rate, Tighter.HIGHER] = 1.0
    max_false_alarms: Annotated[float, _Rate, Tighter.LOWER] = 0.0

    def covers(self, agent: str | None) -> bool:
        return self.agents is None or agent in self.agents
