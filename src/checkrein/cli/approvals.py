"""`checkrein approvals`: see and answer the calls that wait for a person."""

import getpass
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from checkrein.cli import options
from checkrein.cli.output import say, say_json, say_outcome
from checkrein.runtime.terminal import describe_request

if TYPE_CHECKING:
    from checkrein.runtime.public import Approvals

Id = Annotated[str, typer.Argument(metavar="ID", help="The approval's id.")]
By = Annotated[str | None, typer.Option(metavar="NAME", help="Who answers. Default: your login name.")]

app = typer.Typer(no_args_is_help=True, help="See and answer the calls that wait for approval.")


@contextmanager
def _approvals(state: str | None) -> Iterator["Approvals"]:
    from checkrein.runtime.public import Approvals

    with options.open_store(state) as store:
        yield Approvals(store, store.now)


@app.command("list")
def list_requests(
    state: options.State = None,
    tenant: options.Tenant = None,
    spec: options.UnusedSpec = None,
    as_json: options.Json = False,
) -> None:
    """List the waiting calls, without their arguments."""
    with _approvals(state) as approvals:
        rows = [
            {"id": one.id, "tool": one.tool, "run": one.run_id, "tenant": one.tenant, "expires": one.expires}
            | {"reasons": [reason.code for reason in one.reasons]}
            for one in approvals.pending()
            if tenant in (None, one.tenant)
        ]
    if as_json:
        return say_json(rows)
    for row in rows:
        say(f"{row['id']}  {row['tool']}  run {row['run']}  {' '.join(row['reasons'])}")  # type: ignore[arg-type]
    return None if rows else say("Nothing is waiting.")


@app.command()
def show(
    id: Id, state: options.State = None, spec: options.UnusedSpec = None, as_json: options.Json = False
) -> None:
    """Show one call in full: what the user asked, its arguments, why it stopped, and each value's origin."""
    with _approvals(state) as approvals:
        request = approvals.get(id)
    if as_json:
        return say_json(request)
    for line in describe_request(request):
        say(line)
    return None


@app.command()
def approve(
    id: Id,
    by: By = None,
    roles: Annotated[
        list[str] | None, typer.Option("--role", metavar="NAME", help="A role of yours. Repeatable.")
    ] = None,
    remember: Annotated[
        bool, typer.Option("--remember", help="Trust its targets for the rest of the run.")
    ] = False,
    args: Annotated[
        str | None, typer.Option(metavar="JSON", help="Check these arguments in its place.")
    ] = None,
    state: options.State = None,
    spec: options.UnusedSpec = None,
    as_json: options.Json = False,
) -> None:
    """Let the call run once."""
    with _approvals(state) as approvals:
        approvals.approve(id, by=by or getpass.getuser(), roles=roles or (), remember=remember, args=args)  # type: ignore[arg-type]
    _confirm(id, "approved" if args is None else "edited", as_json)


@app.command()
def reject(
    id: Id,
    by: By = None,
    note: Annotated[str, typer.Option(metavar="TEXT", help="What the model is told.")] = "",
    state: options.State = None,
    spec: options.UnusedSpec = None,
    as_json: options.Json = False,
) -> None:
    """Refuse the call."""
    with _approvals(state) as approvals:
        approvals.reject(id, by=by or getpass.getuser(), note=note)
    _confirm(id, "rejected", as_json)


def _confirm(id: str, answer: str, as_json: bool) -> None:
    say_outcome({"id": id, "answer": answer}, f"{id} is {answer}.", as_json=as_json)
