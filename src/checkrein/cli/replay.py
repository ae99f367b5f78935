"""`checkrein replay`: a dry run of saved conversations."""

from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from checkrein.cli import options
from checkrein.cli.output import (
    OBJECTED,
    complain,
    count,
    judgement,
    say,
    say_json,
    say_origins,
    say_reason,
    say_verdict,
)
from checkrein.core.decision import Verdict

if TYPE_CHECKING:
    from checkrein.review.conversations import Conversation
    from checkrein.review.replay import Replay


def replay(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE", help="Messages, requests with their responses, or traces, as JSON or JSON Lines."
        ),
    ],
    agent: options.Agent = None,
    tenant: options.Tenant = None,
    principal: Annotated[
        str | None,
        typer.Option(
            metavar="PATH|NAME",
            help="The field that holds each conversation's user, such as `metadata.customer`, or one user for all.",
        ),
    ] = None,
    roles: options.Roles = None,
    spec: options.Spec = None,
    as_json: options.Json = False,
) -> None:
    """Show what would have been allowed, asked or denied in a log."""
    from checkrein.review.replay import replay
    from checkrein.review.scratch import scratch_guard
    from checkrein.spec.load import load_spec

    with scratch_guard(load_spec(spec)) as guard:
        start_run = partial(guard.run, agent=agent, tenant=tenant, roles=roles or [])
        replays = [replay(conversation, start_run) for conversation in _read(file, principal)]
        has_manifests = bool(guard.tools)
    summary = _summarise(replays)
    if as_json:
        say_json({"calls": _as_json(replays), "summary": summary})
    else:
        _say_calls(replays)
        _say_summary(summary)
        if not has_manifests:
            say(f"The spec has no tools. Draft them with: checkrein init --from {file}")
    if summary["ask"] or summary["deny"]:
        raise typer.Exit(OBJECTED)


def _read(file: Path, principal: str | None) -> "list[Conversation]":
    from checkrein.review.conversations import NoSuchField, read_conversations

    try:
        return read_conversations(file, principal=principal)
    except NoSuchField:
        complain(f"The log has no field `{principal}`, so that is taken as the name of every run's user.")
        return [replace(one, principal=principal) for one in read_conversations(file)]


def _summarise(replays: "list[Replay]") -> dict[str, Any]:
    decisions = [judged.decision for one in replays for judged in one.calls]
    verdicts = Counter(decision.verdict for decision in decisions)
    codes = Counter(
        code for decision in decisions for code in sorted({reason.code for reason in decision.objections})
    )
    return {
        "conversations": len(replays),
        "without_objection": sum(not any(j.decision.objections for j in one.calls) for one in replays),
        "calls": len(decisions),
        **{verdict.value: verdicts[verdict] for verdict in Verdict},
        "reasons": dict(codes.most_common()),
        "unchecked": dict(sum((one.unchecked for one in replays), Counter[str]())),
    }


def _as_json(replays: "list[Replay]") -> list[dict[str, Any]]:
    return [
        {"conversation": number, "call": position, "id": judged.call.id}
        | judgement(judged.call.tool, judged.decision, judged.origins)
        for number, one in enumerate(replays, 1)
        for position, judged in enumerate(one.calls, 1)
    ]


def _say_calls(replays: "list[Replay]") -> None:
    for number, one in enumerate(replays, 1):
        say(f"Conversation {number}{'' if one.calls else ': no calls'}", bold=True)
        for position, judged in enumerate(one.calls, 1):
            say_verdict(judged.decision.verdict, judged.call.tool, before=f"{position:4}  ")
            for reason in judged.decision.objections or judged.decision.reasons:
                say_reason(reason, indent=13)
            if judged.decision.reasons:
                say_origins((origin for origin in judged.origins if not origin.traces), indent=13)
        say()


def _say_summary(summary: dict[str, Any]) -> None:
    say(
        f"{count(summary['calls'], 'call')}: "
        f"{summary['allow']:,} allowed, {summary['ask']:,} asked, {summary['deny']:,} denied.",
        bold=True,
    )
    for code, calls in summary["reasons"].items():
        say(f"{calls:6,}  {code}")
    conversations = count(summary["conversations"], "conversation")
    say(f"{summary['without_objection']:,} of {conversations} met no objection.")
    if summary["unchecked"]:
        kinds = ", ".join(f"{kind} ({number:,})" for kind, number in summary["unchecked"].items())
        say(f"Read as untrusted context, and not checked as calls: {kinds}.")
