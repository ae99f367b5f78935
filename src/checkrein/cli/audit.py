"""`checkrein audit`: read the audit log, and check its chain."""

from collections.abc import Iterable
from contextlib import closing
from typing import TYPE_CHECKING, Annotated, Any

import typer

from checkrein.cli import options
from checkrein.cli.output import OBJECTED, complain, count, say, say_json, say_verdict
from checkrein.core.values import select

if TYPE_CHECKING:
    from checkrein.store import Store

State = Annotated[
    str | None,
    typer.Option(metavar="FOLDER", help="The state folder. Default: CHECKREIN_STATE, else the user's."),
]
UnusedSpec = Annotated[str | None, typer.Option("--spec", hidden=True)]  # so that scripts can always pass it

app = typer.Typer(no_args_is_help=True, help="Read or verify the audit log.")


@app.command("list")
def list_records(
    state: State = None,
    run: Annotated[str | None, typer.Option(metavar="ID", help="Only this run's records.")] = None,
    limit: Annotated[int | None, typer.Option(min=0, metavar="N", help="Only the newest N.")] = None,
    spec: UnusedSpec = None,
    as_json: options.Json = False,
) -> None:
    """Print the records, oldest first."""
    from checkrein.store import BrokenChain, Store

    with closing(Store(state)) as store:
        records = store.audit.records(run=run, limit=limit)
        try:
            if as_json:
                say_json(list(records))
            else:
                _say_records(records)
        except BrokenChain as broken:
            complain(str(broken))
            raise typer.Exit(OBJECTED) from None


@app.command()
def verify(state: State = None, spec: UnusedSpec = None, as_json: options.Json = False) -> None:
    """Check that no record was edited, moved or taken from the middle."""
    from checkrein.store import Store

    with closing(Store(state)) as store:
        chain = check_chain(store)
    if as_json:
        say_json(chain)
    else:
        say(chain["message"])
    if not chain["intact"]:
        raise typer.Exit(OBJECTED)


def check_chain(store: "Store") -> dict[str, Any]:
    from checkrein.store import BrokenChain

    try:
        length = store.audit.verify()
    except BrokenChain as broken:
        return {"intact": False, "broken_at": broken.seq, "message": str(broken)}
    return {
        "intact": True,
        "records": length,
        "message": f"The chain of {count(length, 'record')} is intact.",
    }


def say_record(record: dict[str, Any], *, brief: bool = False) -> None:
    """One line. Records are listed unverified, so no field is assumed to be there."""
    finding = str(record.get("verdict") or record.get("answer") or record.get("outcome") or "")
    details = [record.get("tool"), *_codes(record)]
    details += [f"{key}={record[key]}" for key in ("error", "approver", "agent") if key in record]
    if record.get("enforced") is False:
        details.append("(not enforced)")
    place = "" if brief else f"{str(record.get('time'))[:19]}Z  {record.get('run')}  "
    before = f"{record['seq']!s:>{3 if brief else 6}}  {place}{record.get('type')!s:10}"
    say_verdict(finding, "  ".join(map(str, filter(None, details))), before=before)


def _codes(record: dict[str, Any]) -> list[str]:
    reasons = zip(select(record, "reasons.code"), select(record, "reasons.verdict"), strict=False)
    return [f"(noted: {code})" if verdict == "allow" else code for code, verdict in reasons]


def _say_records(records: Iterable[dict[str, Any]]) -> None:
    record = None
    for record in records:
        say_record(record)
    if record is None:
        say("No records.")
