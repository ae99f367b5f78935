"""`checkrein explain`: what is in force, what a reason code means, or why a decision was made."""

import re
from dataclasses import asdict
from typing import Annotated, Any

import typer

from checkrein.cli import options
from checkrein.cli.output import say, say_json, say_verdict
from checkrein.core.errors import UsageError

_DECISION = re.compile(r"(?:dec|apr)_\w+|[1-9][0-9]*", re.ASCII)
_CONTEXT = ("time", "run", "agent", "tenant", "principal", "approval", "approver", "spec", "policy")


def explain(
    subject: Annotated[
        str | None,
        typer.Argument(
            metavar="[CODE|ID]",
            help="A reason code, a family such as `flow`, or `codes` for all. "
            "Or a decision's id, approval id or record number.",
        ),
    ] = None,
    spec: options.Spec = None,
    state: options.State = None,
    as_json: options.Json = False,
) -> None:
    """Show every setting in force and its origin, or the cause and narrowest fix of a refusal."""
    if subject is None:
        from checkrein.runtime.posture import posture_of
        from checkrein.spec.load import load_spec

        posture = posture_of(load_spec(spec))
        if as_json:
            say_json(posture)
        else:
            typer.echo(str(posture))
    elif _DECISION.fullmatch(subject):
        _explain_decision(subject, state, as_json=as_json)
    else:
        _explain_codes(subject, as_json=as_json)


def _explain_codes(subject: str, *, as_json: bool) -> None:
    from checkrein.core.codes import catalogue
    from checkrein.spec.spelling import suggest

    codes = catalogue()
    found = [entry for code, entry in codes.items() if subject in (code, code.partition(".")[0], "codes")]
    if not found:
        advice = suggest(subject, codes, "`checkrein explain codes` lists them all.")
        raise UsageError(f"`{subject[:80]}` is neither a reason code nor a decision's id. {advice}")
    if as_json:
        say_json(codes.get(subject, found))
        return
    for entry in found:
        say(entry.code, bold=True)
        for line in entry.lines():
            say(f"  {line}")


def _explain_decision(name: str, state: str | None, *, as_json: bool) -> None:
    from checkrein.core.codes import catalogue

    with options.open_store(state) as store:
        record = store.audit.decision(name)
    if record is None:
        raise UsageError(
            f"The store has no decision `{name[:80]}`. It may be pruned, or under another --state."
        )
    known = [(reason, catalogue().get(str(reason.get("code")))) for reason in _reasons(record)]
    if as_json:
        say_json(record | {"reasons": [reason | (asdict(entry) if entry else {}) for reason, entry in known]})
        return
    unenforced = " (not enforced: the call ran)" if record.get("enforced") is False else ""
    say_verdict(str(record.get("verdict")), f"{record.get('tool')}{unenforced}")
    for key in ("id", "seq", *_CONTEXT):
        if key in record:
            say(f"  {key}: {record[key]}")
    for reason, entry in known:
        tags = filter(None, (reason.get("code"), reason.get("location"), _weight(reason)))
        say(f"- {reason.get('message')} [{', '.join(map(str, tags))}]")
        for line in filter(None, (reason.get("suggestion"), *(entry.lines() if entry else ()))):
            say(f"  {line}")
    if not known:
        say("No check objected.")


def _reasons(record: dict[str, Any]) -> list[dict[str, Any]]:
    """The record is not verified, so nothing is assumed of its shape."""
    reasons = record.get("reasons")
    return [reason for reason in reasons if isinstance(reason, dict)] if isinstance(reasons, list) else []


def _weight(reason: dict[str, Any]) -> str | None:
    if "would" in reason:
        return f"in shadow, would {reason['would']}"
    return "report only" if reason.get("verdict") == "allow" else None
