"""The `checkrein` command. Each subcommand imports what it needs when it runs, so that start-up is quick."""

import io
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from checkrein.cli import (
    allow,
    approvals,
    audit,
    budgets,
    check,
    demo,
    doctor,
    explain,
    hook,
    init,
    learn,
    mcp,
    policy,
    quarantine,
    replay,
    runs,
    scan,
    secrets,
    serve,
    spec,
    store,
    support,
    switch,
    tokens,
    tools,
)
from checkrein.cli import eval as evals
from checkrein.cli.output import COULD_NOT_RUN, complain
from checkrein.core.errors import CheckreinError, SpecError

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)
app.command()(demo.demo)
app.command()(init.init)
app.command()(learn.learn)
app.command()(check.check)
app.command()(replay.replay)
app.command()(scan.scan)
app.command()(explain.explain)
app.command()(doctor.doctor)
app.command()(serve.serve)
app.command()(allow.allow)
app.add_typer(mcp.app, name="mcp")
app.add_typer(spec.app, name="spec")
app.add_typer(policy.app, name="policy")
app.add_typer(evals.app, name="eval")
app.add_typer(audit.app, name="audit")
app.add_typer(approvals.app, name="approvals")
app.add_typer(runs.app, name="runs")
app.add_typer(budgets.app, name="budgets")
app.add_typer(switch.app, name="switch")
app.add_typer(secrets.app, name="secrets")
app.add_typer(tools.app, name="tools")
app.add_typer(tokens.app, name="tokens")
app.add_typer(quarantine.app, name="quarantine")
app.add_typer(store.app, name="store")
app.add_typer(support.app, name="support")
app.add_typer(hook.app, name="hook")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"checkrein {version('checkrein')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Allow, ask or deny an AI agent's tool calls by where their data came from.

    Exit status: 0 passed, 1 a check objected, 2 could not run.
    """


def main(arguments: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(arguments, prog_name="checkrein")
    except SpecError as error:
        complain(*map(str, error.problems))
    except CheckreinError as error:
        complain(str(error))
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except Exception as error:  # noqa: BLE001 - a traceback may hold content, and exits 1 like an objection
        complain(f"Stopped by an unexpected {type(error).__name__}. Please report it as a bug.")
    sys.exit(COULD_NOT_RUN)
