"""`confirm: user`, and `confirmed` in a policy: Checkrein words the exact call, and the user's yes counts once."""

import json

from checkrein.content.known_values import redact_known_values
from checkrein.core.action import Action
from checkrein.core.decision import Decision, Reason, Verdict
from checkrein.engine.context import RunContext
from checkrein.engine.entry import Entry
from checkrein.engine.reasons import UNCONFIRMED
from checkrein.parse.text import visible

# Intent, destruction and amount. Whose record it is takes an approver, and so does every other objection.
_SETTLED = frozenset(
    (
        UNCONFIRMED.code,
        "flow.no_intent",
        "flow.ungranted_target",
        "flow.unnamed_destruction",
        "flow.untraced_amount",
        "flow.lifted_text",
    )
)
_BY_RULES = ("policy.deny", "policy.ask", "policy.no_allow")
_LONGEST_ARGUMENTS = 2000


def question_for(run: RunContext, call: Action, decision: Decision) -> Entry | None:
    """The question, if it can reach the user, and their yes would settle all that stands against the call.

    A rule that denies until they agree takes their yes even where an approver is needed as well.
    """
    if not decision.objections or run.state.partial or run.is_unattended(call.agent):
        return None
    left = _once_confirmed(run, call, decision)
    lifted = [reason for reason in decision.objections if reason not in left]
    by_manifest = any(reason.code == UNCONFIRMED.code for reason in left)
    if not (lifted or by_manifest) or any(reason.verdict is Verdict.DENY for reason in left):
        return None
    settles_all = {reason.code for reason in left} <= (_SETTLED if by_manifest else set())
    if not (settles_all or decision.verdict is Verdict.DENY) or not (text := _worded(run, call)):
        return None
    metadata = None if by_manifest else {"for": "policy"}
    return Entry("question", call.tool, call.agent, content=text, args=call.args, metadata=metadata)


def may_await_user(run: RunContext, call: Action, decision: Decision) -> bool:
    """Whether only the policy denies the call, if anything does, and one of its rules reads `confirmed`."""
    rules = run.tools.describe(call.tool).rules
    return bool(rules and rules.reads_confirmation) and all(
        reason.code in _BY_RULES for reason in decision.reasons if reason.verdict is Verdict.DENY
    )


def _once_confirmed(run: RunContext, call: Action, decision: Decision) -> list[Reason]:
    """The objections, with the policy's as they would be after the user's yes."""
    rules = run.tools.describe(call.tool).rules
    if not (rules and may_await_user(run, call, decision)):
        return [*decision.objections]
    after = Decision.of(run.guard.shadow.apply(rules.check(call, run.state.memory, as_if_confirmed=True)))
    return [*(reason for reason in decision.objections if reason.code not in _BY_RULES), *after.objections]


def _worded(run: RunContext, call: Action) -> str | None:
    boundary, hidden = run.boundary, [*run.state.placeholders.by_name.values()]
    args = boundary.process(call.args, boundary.plan("reply"), None).value
    args = redact_known_values(boundary, [one for one in hidden if one.category == "secret"], args, "reply")
    # As code, so that nothing in an argument is drawn as a link, an image or more of the question.
    # Not as one JSON object, which some frameworks would read as a call or as the reply's addressee.
    pairs = (f"{name if name.isidentifier() else _json(name)}={_json(value)}" for name, value in args.items())
    shown = visible(", ".join(pairs)).replace("`", "\\u0060")
    if len(shown) > _LONGEST_ARGUMENTS:
        return None
    return f"Please confirm: run `{call.tool}({shown})`? Reply yes to go ahead."


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
