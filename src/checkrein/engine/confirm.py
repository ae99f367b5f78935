"""`confirm: user`: Checkrein words the exact call, and the user's yes admits it once."""

import json

from checkrein.content.known_values import redact_known_values
from checkrein.core.action import Action
from checkrein.core.decision import Decision
from checkrein.engine.context import RunContext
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
_LONGEST_ARGUMENTS = 2000


def question_for(run: RunContext, call: Action, decision: Decision) -> str | None:
    """The question, if the user's yes would settle all that stands against the call, and can reach this run."""
    codes = {reason.code for reason in decision.objections}
    if UNCONFIRMED.code not in codes or not codes <= _SETTLED or run.state.partial:
        return None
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
