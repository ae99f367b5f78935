"""For an agent that nobody watches, an ask is a refusal, and the operator learns afterwards what would allow it."""

import glob
import re
from dataclasses import asdict, dataclass, field
from typing import Any

import orjson

from checkrein.content.boundary import Processed
from checkrein.controls.required import requirements
from checkrein.core.action import Action
from checkrein.core.decision import Decision, Reason
from checkrein.engine.entry import Entry
from checkrein.engine.state import RunState
from checkrein.engine.tool import Tool
from checkrein.spec.remedies import UNTRACED

_FIELD_NAME = re.compile(r"[A-Za-z_]{1,30}")
_MOST_NAMED = 10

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


def withheld_entry(call: Action, done: Processed) -> Entry:
    """Says that the agent went on without the flagged fields of a result."""
    # A key is content too, so only one that reads as a field's name is repeated.
    names = sorted({key for key, _ in done.withheld if _FIELD_NAME.fullmatch(key)})[:_MOST_NAMED]
    where = f" (in {', '.join(f'`{name}`' for name in names)})" if names else ""
    step = (
        f"Text in the result{where} looked like a prompt injection, and the agent went on without it. "
        "If it is harmless, add its wording to `content.injection.allow_patterns`."
    )
    refusal = Refusal(call.tool, ["content.injection"], {}, [step])
    return Entry("refusal", call.tool, call.agent, content=asdict(refusal))


def refusal_entry(tool: Tool, call: Action, decision: Decision, state: RunState) -> Entry:
    settings = state.rules.spec.settings
    spec: dict[str, Any] = {}
    steps = []
    for reason in decision.objections:
        if reason.code in UNTRACED:
            for origin in tool.origins(call, state):
                destroys = reason.code == "flow.unnamed_destruction"
                lacking = origin.level not in ("user", "run") if destroys else not origin.traces
                if lacking and reason.argument in (origin.argument, None):
                    # A list replaces the earlier one, so the entry repeats what is trusted already.
                    trusted = spec.setdefault("trusted", {})
                    known = trusted.get(origin.kind, settings.trusted.get(origin.kind, []))
                    trusted[origin.kind] = list(dict.fromkeys([*known, glob.escape(origin.value)]))
        elif reason.code == "approval.required":
            for _, path, waiver in requirements(call.tool, tool.manifest, settings.approvals):
                if path[0] == "tools":
                    spec["tools"] = {call.tool: {"effect": tool.manifest.effect, path[-1]: waiver}}
                else:
                    spec.setdefault("approvals", {})[path[-1]] = waiver
        elif reason.code == "flow.no_intent":
            steps.append(f"Ask for it in the prompt, or in `agents.{call.agent}.task`. {reason.message}")
        else:
            steps.append(" ".join(filter(None, (reason.message, reason.suggestion, reason.location))))
    refusal = Refusal(call.tool, [reason.code for reason in decision.objections], spec, steps)
    return Entry("refusal", call.tool, call.agent, content=orjson.loads(orjson.dumps(refusal)))
