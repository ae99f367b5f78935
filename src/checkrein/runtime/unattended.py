"""For an agent that nobody watches, an ask is a refusal, and the operator learns afterwards what would allow it."""

import glob
from dataclasses import dataclass, field
from typing import Any

import orjson

from checkrein.core.approval import Origin
from checkrein.core.call import Call
from checkrein.core.decision import Decision, Reason
from checkrein.runtime.entry import Entry

UNATTENDED = Reason.deny(
    "approval.unattended",
    "This call needs approval, and nobody is there to give it. Go on without it.",
    suggestion="`run.close()` returns what would allow it.",
)


@dataclass(frozen=True, slots=True)
class Refusal:
    """`spec` would allow the call, where a setting can; it may hold the call's values. `steps` say the rest."""

    tool: str
    codes: list[str]
    spec: dict[str, Any] = field(repr=False)
    steps: list[str]


def refusal_entry(call: Call, decision: Decision, origins: tuple[Origin, ...]) -> Entry:
    spec: dict[str, Any] = {}
    steps = []
    for reason in decision.objections:
        if reason.code in ("flow.untraced_target", "flow.untraced_mention", "flow.unnamed_destruction"):
            for origin in origins:
                if reason.argument in (origin.argument, None) and origin.level not in ("user", "run"):
                    spec.setdefault("trusted", {}).setdefault(origin.kind, []).append(
                        glob.escape(origin.value)
                    )
        elif reason.code == "flow.no_intent":
            steps.append(f"Ask for it in the prompt, or in `agents.{call.agent}.task`. {reason.message}")
        else:
            steps.append(" ".join(filter(None, (reason.message, reason.suggestion, reason.location))))
    refusal = Refusal(call.tool, [reason.code for reason in decision.objections], spec, steps)
    return Entry("refusal", call.tool, call.agent, content=orjson.loads(orjson.dumps(refusal)))
