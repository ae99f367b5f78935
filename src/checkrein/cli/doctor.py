"""`checkrein doctor`: what is weak or broken, and a dry run of a sample text."""

import os
import pkgutil
import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from checkrein.cli import options
from checkrein.cli.output import OBJECTED, count, say, say_json
from checkrein.core.errors import UsageError

if TYPE_CHECKING:
    from checkrein.review.checkup.sample import DryRun
    from checkrein.review.doctor import DoctorFinding
    from checkrein.runtime.guard import Guard


def doctor(
    models: Annotated[
        list[str] | None, typer.Option("--model", metavar="NAME", help="A model that you use. Repeatable.")
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 1 on a warning too.")] = False,
    sample: Annotated[
        str | None, typer.Option("--sample", metavar="TEXT", help="Show what would become of this text.")
    ] = None,
    source: Annotated[
        Literal["result", "prompt"], typer.Option("--as", help="How the sample reaches the agent.")
    ] = "result",
    agent: options.Agent = None,
    application: Annotated[
        str | None,
        typer.Option("--guard", metavar="MODULE:NAME", help="Import a guard, with its decorated tools."),
    ] = None,
    spec: options.Spec = None,
    state: options.State = None,
    as_json: options.Json = False,
) -> None:
    """Look for weak settings, and check the files, the sandbox, the store and its audit chain."""
    from checkrein.review.checkup.sample import dry_run
    from checkrein.review.doctor import examine, is_ready, protection

    if sample is None and (agent or source != "result"):
        raise UsageError("--agent and --as describe a sample. Give one with --sample.")
    with closing(_imported(application) if application else _loaded(spec, state)) as guard:
        findings = examine(guard, models=models or [])
        tried = None if sample is None else dry_run(guard, sample, agent=agent, source=source)
    ready, enforced = is_ready(findings), protection(findings)
    if as_json:
        say_json({"ready": ready, "protection": enforced, "findings": findings, "sample": tried})
    else:
        _show(findings, enforced, ready=ready)
        if tried:
            _show_sample(tried)
    if any(one.counts_from("warning" if strict else "error") for one in findings) or (
        tried and tried.objects
    ):
        raise typer.Exit(OBJECTED)


def _loaded(spec: Path | None, state: str | None) -> "Guard":
    from checkrein.runtime.guard import Guard
    from checkrein.spec.load import load_spec
    from checkrein.store import Store

    return Guard(load_spec(spec), Store(state, create=False))


def _imported(name: str) -> "Guard":
    from checkrein.runtime.guard import Guard

    sys.path.insert(0, os.getcwd())
    try:
        guard = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UsageError(f"`{name}` cannot be imported: {error}.") from None
    if not isinstance(guard, Guard):
        raise UsageError(f"`{name}` is not a guard. Write the module and the variable, as in `app:guard`.")
    return guard


def _show(findings: list["DoctorFinding"], protection: str, *, ready: bool) -> None:
    labels = ["accepted" if one.acknowledged else one.severity for one in findings]
    for label, one in zip(labels, findings, strict=True):
        tags = ", ".join(filter(None, (f"{one.code}: {one.subject}", one.location)))
        say(f"{label:9}{one.message} [{tags}]", bold=label == "error")
        say(f"{'':9}{one.acknowledged or one.suggestion}")
    totals = ", ".join(count(labels.count(label), label) for label in ("error", "warning", "note"))
    say(f"Protection: {protection}.")
    say(f"{'Ready' if ready else 'Not ready'}: {totals}, {labels.count('accepted')} accepted.")


def _show_sample(tried: "DryRun") -> None:
    say()
    say(f"The sample, as a {tried.source}" + (f" for {tried.agent}:" if tried.agent else ":"), bold=True)
    for match in tried.matches:
        say(f"  {match.category} ({match.kind}) at {match.start} to {match.end}: {match.action}")
    say("  It is blocked." if tried.seen is None else f"  The model gets: {tried.seen}")
    if tried.held:
        say(f"  These then need approval: {', '.join(tried.held)}")
