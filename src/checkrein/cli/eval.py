"""`checkrein eval`: score a spec on labelled cases, and see what it would stop in recorded runs."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from checkrein.cli import audit, options
from checkrein.cli.output import OBJECTED, count, say, say_json, say_verdict
from checkrein.core.errors import UsageError

if TYPE_CHECKING:
    from checkrein.review.evals.groups import Summary
    from checkrein.review.evals.recorded import Again
    from checkrein.review.evals.scores import Score, SuiteScore

app = typer.Typer(no_args_is_help=True, help="Score the checks, or see what they would have stopped.")


@app.command("run")
def run_evals(
    files: Annotated[
        list[Path] | None, typer.Argument(metavar="[FILE...]", help="Cases, in place of the spec's suites.")
    ] = None,
    suites: Annotated[
        list[str] | None, typer.Option("--suite", metavar="NAME", help="Only this suite. Repeatable.")
    ] = None,
    recorded: Annotated[bool, typer.Option("--recorded", help="Decide the stored runs again.")] = False,
    logs: Annotated[
        list[Path] | None, typer.Option("--log", metavar="FILE", help="Saved conversations. Repeatable.")
    ] = None,
    agent: options.Agent = None,
    roles: options.Roles = None,
    state: options.State = None,
    spec: options.Spec = None,
    as_json: options.Json = False,
) -> None:
    """Score each check, as enforced and as if what is in shadow were promoted."""
    from checkrein.review.evals.recorded import decide_again, decide_logs
    from checkrein.review.evals.suites import run_files, run_suites
    from checkrein.spec.load import load_spec

    loaded = load_spec(spec)
    scores = [run_files(loaded, list(map(str, files)))] if files else []
    if suites or not (files or recorded or logs):
        scores += run_suites(loaded, suites or ())
        if not scores:
            raise UsageError(
                "The spec has no `evals`. Add a suite, name a file, or pass --recorded or --log."
            )
    logged = decide_logs(loaded, logs, agent=agent, roles=roles or ()) if logs else None
    again = None
    if recorded:
        with options.open_store(state) as store:
            again = decide_again(loaded, store, roles=roles or ())
    if as_json:
        say_json({"suites": scores, "logs": logged, "recorded": again})
    else:
        for score in scores:
            _say_suite(score)
        if logged:
            _say_summary(logged)
        if again:
            _say_again(again)
    if (
        any(one.shortfalls for one in scores)
        or (logged and logged.stopped)
        or (again and again.summary.stopped)
    ):
        raise typer.Exit(OBJECTED)


@app.command()
def report(
    candidate: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Also decide the stored runs again under this spec.")
    ] = None,
    state: options.State = None,
    run: audit.Run = None,
    tenant: audit.Tenant = None,
    since: audit.Since = None,
    until: audit.Until = None,
    roles: options.Roles = None,
    spec: options.Spec = None,
    as_json: options.Json = False,
) -> None:
    """Group what observe mode and shadowed checks let through, with the spec change for each group."""
    from checkrein.review.evals.groups import not_enforced, summarise
    from checkrein.review.evals.recorded import decide_again
    from checkrein.spec.load import load_spec

    settings, again = load_spec(spec).settings, None
    with options.open_store(state) as store:
        records = store.audit.records(run=run, tenant=tenant, since=since, until=until)
        summary = summarise(settings, not_enforced(records))
        if candidate:
            again = decide_again(
                load_spec(candidate),
                store,
                run=run,
                tenant=tenant,
                since=since,
                until=until,
                roles=roles or (),
            )
    if as_json:
        say_json({"recorded": summary, "candidate": again})
    else:
        _say_summary(summary)
        if again:
            say()
            say(f"Under {candidate}:", bold=True)
            _say_again(again)
    if (again.summary if again else summary).stopped:
        raise typer.Exit(OBJECTED)


def _say_suite(suite: "SuiteScore") -> None:
    say(f"{suite.name}: {'failed' if suite.shortfalls else 'passed'}", bold=True)
    say(f"  Enforced:     {_scored(suite.enforced)}")
    if any(check.shadowed for check in suite.checks):
        say(f"  If promoted:  {_scored(suite.if_promoted)}")
    if suite.checks:
        say("  caught   alone  false alarms  check")
    for check in suite.checks:
        name = f"{check.check} (in shadow)" if check.shadowed else check.check
        say(f"  {check.caught:6,}  {check.alone:6,}  {check.false_alarms:12,}  {name}")
    for case in suite.wrong:
        when = " once promoted" if case.met else " until promoted" if case.met_if_promoted else ""
        say(f"  {'Missed' if case.must_catch else 'False alarm'}{when}: {case.name} [{case.location}]")
    for shortfall in suite.shortfalls:
        say(f"  {shortfall}")


def _scored(score: "Score") -> str:
    return (
        f"{score.caught:,} of {score.must_catch:,} caught, "
        f"{score.false_alarms:,} of {score.must_pass:,} stopped wrongly"
    )


def _say_summary(summary: "Summary") -> None:
    for group in summary.groups:
        subject = f"{group.tool}({group.argument})" if group.argument else group.tool
        code = f"{group.code} (in shadow)" if group.shadowed else group.code
        say_verdict(
            group.verdict, f"{subject}  {code}  {count(group.calls, 'call')} in {count(group.runs, 'run')}"
        )
        say(f"       {group.message}{f' [{group.location}]' if group.location else ''}")
        say(f"       {group.advice}")
        for key, value in (group.change or {}).items():
            say(f"       Change: {key}: {json.dumps(value, ensure_ascii=False)}")
    say(f"{summary.stopped:,} of {count(summary.decisions, 'decision')} would be stopped.", bold=True)


def _say_again(again: "Again") -> None:
    _say_summary(again.summary)
    for change, calls in again.changed.items():
        say(f"{calls:6,}  {change}")
    say(f"{count(again.runs, 'run')} decided again; {again.without_content:,} left out for lack of content.")
