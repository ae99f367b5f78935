"""`checkrein runs`: see the stored runs, and erase what one holds."""

import getpass
import json
from heapq import nlargest
from typing import TYPE_CHECKING, Annotated, Any

import typer

from checkrein.cli import options
from checkrein.cli.output import count, moment, say, say_json, say_outcome
from checkrein.core.errors import UsageError

if TYPE_CHECKING:
    from checkrein.store.runs import RunRow
    from checkrein.store.session import Session

Id = Annotated[str, typer.Argument(metavar="ID", help="The run's id.")]

# Any other field of an entry may hold content.
_OUTLINE = ("type", "name", "agent", "labels", "time")

app = typer.Typer(no_args_is_help=True, help="See stored runs, or erase their content.")


@app.command("list")
def list_runs(
    state: options.State = None,
    tenant: Annotated[str | None, typer.Option(metavar="NAME", help="Only this tenant's runs.")] = None,
    limit: Annotated[int | None, typer.Option(min=0, metavar="N", help="Only the N used last.")] = None,
    spec: options.UnusedSpec = None,
    as_json: options.Json = False,
) -> None:
    """List the stored runs, with the one used last at the end."""
    from checkrein.store.runs import run_pages

    with options.open_store(state) as store:
        rows = (row for page in run_pages(store) for row in page if tenant in (None, row.tenant))
        newest = nlargest(2**62 if limit is None else limit, rows, key=lambda row: row.touched)
    found = [_summary(row) for row in reversed(newest)]
    if as_json:
        say_json(found)
    else:
        for line in [*map(_headline, found)] or ["No stored runs."]:
            say(line)


@app.command()
def show(
    id: Id,
    content: Annotated[
        bool, typer.Option("--content", help="Print prompts, arguments and results too. This is audited.")
    ] = False,
    state: options.State = None,
    spec: options.UnusedSpec = None,
    as_json: options.Json = False,
) -> None:
    """Show a run's entries: their kinds, tools and labels."""
    from checkrein.store import runs

    def read(session: "Session") -> "tuple[RunRow, list[bytes]]":
        row = runs.find(session, id)
        if row is None:
            raise UsageError("There is no stored run with this id. `checkrein runs list` shows the ids.")
        if content:
            by = getpass.getuser()
            store.audit.append({"type": "run", "outcome": "read", "run": id, "tenant": row.tenant, "by": by})
        return row, runs.read(session, id, row.start, row.length)

    with options.open_store(state) as store:
        row, stored = store.read(read)
    entries = [
        {"seq": seq} | {key: value for key, value in json.loads(entry).items() if content or key in _OUTLINE}
        for seq, entry in enumerate(stored, row.start)
    ]
    if as_json:
        say_json(_summary(row) | {"entries": entries})
        return
    say(_headline(_summary(row)), bold=True)
    if row.start:
        say("Earlier entries were erased.")
    for entry in entries:
        _say_entry(entry)


@app.command()
def delete(
    id: Id, state: options.State = None, spec: options.UnusedSpec = None, as_json: options.Json = False
) -> None:
    """Erase a run's entries, approvals and stored results. Its owner, labels and audit records stay."""
    from checkrein.store.retention import delete_run

    with options.open_store(state) as store:
        delete_run(store, id, by=getpass.getuser())
    say_outcome({"deleted": id}, f"Erased the content of {id}.", as_json=as_json)


def _summary(row: "RunRow") -> dict[str, Any]:
    return {
        "id": row.id,
        "tenant": row.tenant,
        "principal": row.principal,
        "labels": json.loads(row.labels),
        "kept": row.length - row.start,
        "bytes": row.size,
        "created": moment(row.created),
        "touched": moment(row.touched),
        "ended": None if row.ended is None else moment(row.ended),
    }


def _headline(run: dict[str, Any]) -> str:
    parts = [run["touched"], f"{'ended' if run['ended'] else 'open':5}", run["id"]]
    parts += [f"{key}={run[key]}" for key in ("tenant", "principal") if run[key] is not None]
    return "  ".join([*parts, f"entries={run['kept']}", count(run["bytes"], "byte"), *run["labels"]])


def _say_entry(entry: dict[str, Any]) -> None:
    agent = entry.get("agent") and f"agent={entry['agent']}"
    details = filter(None, (entry.get("name"), agent, *entry.get("labels", ())))
    say(f"{entry['seq']:>6}  {entry['type']:10}{'  '.join(details)}".rstrip())
    for key in ("args", "content"):
        if entry.get(key) is not None:
            say(f"{'':8}{key}: {json.dumps(entry[key], ensure_ascii=False)}")
