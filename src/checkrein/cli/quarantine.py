"""`checkrein quarantine`: see the originals of flagged text, or erase them."""

import getpass
from typing import TYPE_CHECKING, Annotated, Any

import typer

from checkrein.cli import options
from checkrein.cli.output import moment, say, say_json, say_outcome

if TYPE_CHECKING:
    from checkrein.store.quarantine import QuarantinedItem

Id = Annotated[str, typer.Argument(metavar="ID", help="The item's id.")]

app = typer.Typer(no_args_is_help=True, help="See the originals of flagged text, or erase them.")


@app.command("list")
def list_items(
    state: options.State = None,
    run: Annotated[str | None, typer.Option(metavar="ID", help="Only this run's items.")] = None,
    tenant: Annotated[str | None, typer.Option(metavar="NAME", help="Only this tenant's items.")] = None,
    spec: options.UnusedSpec = None,
    as_json: options.Json = False,
) -> None:
    """List the items that have not expired, oldest first, without their content."""
    from checkrein.store import quarantine

    with options.open_store(state) as store:
        items = store.read(lambda session: quarantine.items(session, session.now()))
    found = [_summary(item) for item in items if run in (None, item.run) and tenant in (None, item.tenant)]
    if as_json:
        say_json(found)
    else:
        for line in [*map(_headline, found)] or ["Nothing in quarantine."]:
            say(line)


@app.command()
def show(
    id: Id, state: options.State = None, spec: options.UnusedSpec = None, as_json: options.Json = False
) -> None:
    """Print an item's content, with control and invisible characters spelt out. This is audited."""
    from checkrein.store import quarantine

    with options.open_store(state) as store:
        now = store.read(lambda session: session.now())
        item, content = quarantine.reveal(store, id, now=now, by=getpass.getuser())
    text = content.decode(errors="backslashreplace")
    if as_json:
        say_json(_summary(item) | {"content": text})
        return
    say(_headline(_summary(item)), bold=True)
    for line in text.split("\n"):
        say(f"| {line}")  # the margin keeps the content from passing as this command's own words


@app.command()
def delete(
    id: Id, state: options.State = None, spec: options.UnusedSpec = None, as_json: options.Json = False
) -> None:
    """Erase an item before it expires. This is audited."""
    from checkrein.store import quarantine

    with options.open_store(state) as store:
        quarantine.delete(store, id, by=getpass.getuser())
    say_outcome({"deleted": id}, f"Erased {id}.", as_json=as_json)


def _summary(item: "QuarantinedItem") -> dict[str, Any]:
    return item._asdict() | {"created": moment(item.created), "expires": moment(item.expires)}


def _headline(item: dict[str, Any]) -> str:
    details = [f"{key}={item[key]}" for key in ("run", "tenant", "tool", "expires") if item[key] is not None]
    return "  ".join([item["created"], item["id"], *details])
