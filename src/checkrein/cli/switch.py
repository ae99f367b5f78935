"""`checkrein switch`: stop a tool, an agent, a tenant or everything, on every replica."""

import getpass
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from checkrein.cli import options
from checkrein.cli.output import OBJECTED, complain, say, say_json
from checkrein.core.errors import CheckreinError

if TYPE_CHECKING:
    from checkrein.controls.switches import Switches

Name = Annotated[str | None, typer.Option(metavar="NAME")]
Everything = Annotated[bool, typer.Option("--all", help="Every call.")]
By = Annotated[str | None, typer.Option(metavar="NAME", help="Who is recorded. Default: your login name.")]

app = typer.Typer(no_args_is_help=True, help="Stop or resume calls, on every replica.")


@app.command()
def stop(
    tool: Name = None,
    agent: Name = None,
    tenant: Name = None,
    everything: Everything = False,
    by: By = None,
    state: options.State = None,
    spec: options.Spec = None,
    as_json: options.Json = False,
) -> None:
    """Deny the calls of one tool, agent or tenant, or all calls."""
    with _switches(state) as switches:
        changed = switches.stop(tool=tool, agent=agent, tenant=tenant, everything=everything, by=_who(by))
        _report(switches, changed, "Stopped." if changed else "It was stopped already.", as_json)
    for kind, name in {"tool": tool, "agent": agent, "tenant": tenant}.items():
        if name is not None:
            _warn_if_unknown(kind, name, spec, state)


@app.command()
def resume(
    tool: Name = None,
    agent: Name = None,
    tenant: Name = None,
    everything: Everything = False,
    by: By = None,
    state: options.State = None,
    spec: options.UnusedSpec = None,
    as_json: options.Json = False,
) -> None:
    """Lift one switch. The others stay set."""
    with _switches(state) as switches:
        changed = switches.resume(tool=tool, agent=agent, tenant=tenant, everything=everything, by=_who(by))
        _report(switches, changed, "Resumed." if changed else "That switch is not set.", as_json)
    if not changed:
        raise typer.Exit(OBJECTED)


@app.command("list")
def list_switches(
    state: options.State = None, spec: options.UnusedSpec = None, as_json: options.Json = False
) -> None:
    """Print what is stopped."""
    with _switches(state) as switches:
        if as_json:
            say_json(switches.list())
        else:
            _say_stopped(switches)


@contextmanager
def _switches(state: str | None) -> "Iterator[Switches]":
    from checkrein.controls.switches import Switches

    # A switch in a new store, at a mistyped path, would stop nothing.
    with options.open_store(state) as store:
        yield Switches(store)


def _warn_if_unknown(kind: str, name: str, spec: Path | None, state: str | None) -> None:
    """The switch is set by now, so a spec that does not load cannot hold it up."""
    from checkrein.controls.switch_names import doubt_about, known_names
    from checkrein.spec.load import load_spec

    try:
        settings = load_spec(spec).settings
        with options.open_store(state) as store:
            if doubt := doubt_about(kind, name, known_names(store, settings, settings.tools), store):
                complain(doubt.message)
    except CheckreinError as error:
        complain("The switch is set, but its name could not be checked.", *str(error).splitlines())


def _who(by: str | None) -> str:
    return getpass.getuser() if by is None else by


def _report(switches: "Switches", changed: bool, headline: str, as_json: bool) -> None:
    if as_json:
        say_json({"changed": changed, "stopped": switches.list()})
    else:
        say(headline, bold=True)
        _say_stopped(switches)


def _say_stopped(switches: "Switches") -> None:
    stopped = switches.list()
    for switch in stopped:
        target, since = f"{switch.kind} {switch.name}".strip(), datetime.fromtimestamp(switch.since, UTC)
        say(f"{target}: stopped by {switch.by} at {since:%Y-%m-%dT%H:%M:%SZ}")
    if not stopped:
        say("Nothing is stopped.")
