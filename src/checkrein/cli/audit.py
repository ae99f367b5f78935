"""`checkrein audit`: read the audit log, check its chain and sign its head."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from checkrein.cli import options
from checkrein.cli.output import OBJECTED, complain, count, say, say_json, say_outcome, say_verdict
from checkrein.core.values import select

if TYPE_CHECKING:
    from checkrein.store import Store

MAX_CHECKPOINT_BYTES = 64 * 1024
_FILTERS = ("run", "tenant", "principal", "agent", "tool", "type", "verdict", "since", "until")


def _seconds(text: str) -> float:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter("Use a form such as 2026-03-01 or 2026-03-01T09:30+01:00.") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


Run = Annotated[str | None, typer.Option("--run", metavar="ID", help="Only this run's records.")]
Tenant = Annotated[str | None, typer.Option("--tenant", metavar="NAME", help="Only this tenant's records.")]
Principal = Annotated[
    str | None, typer.Option("--principal", metavar="NAME", help="Only this principal's records.")
]
Agent = Annotated[str | None, typer.Option("--agent", metavar="NAME", help="Only this agent's records.")]
Tool = Annotated[str | None, typer.Option("--tool", metavar="NAME", help="Only this tool's records.")]
Type = Annotated[
    str | None, typer.Option("--type", metavar="TYPE", help="Only one type, such as approval or switch.")
]
Verdict = Annotated[
    Literal["allow", "ask", "deny"] | None, typer.Option("--verdict", help="Only records with this verdict.")
]
Since = Annotated[
    float | None,
    typer.Option(parser=_seconds, metavar="TIME", help="From this time on. ISO 8601; UTC by default."),
]
Until = Annotated[float | None, typer.Option(parser=_seconds, metavar="TIME", help="Before this time.")]

app = typer.Typer(no_args_is_help=True, help="Read, verify or export the audit log.")


@app.command("list")
def list_records(
    context: typer.Context,
    state: options.State = None,
    run: Run = None,
    tenant: Tenant = None,
    principal: Principal = None,
    agent: Agent = None,
    tool: Tool = None,
    type: Type = None,
    verdict: Verdict = None,
    since: Since = None,
    until: Until = None,
    limit: Annotated[int | None, typer.Option(min=0, metavar="N", help="Only the newest N.")] = None,
    spec: options.UnusedSpec = None,
    as_json: options.Json = False,
) -> None:
    """Print the records, oldest first."""
    with _opened(state) as store:
        records = store.audit.records(**_filters(context), limit=limit)
        if as_json:
            say_json(list(records))
        else:
            _say_records(records)


@app.command()
def export(
    context: typer.Context,
    state: options.State = None,
    run: Run = None,
    tenant: Tenant = None,
    principal: Principal = None,
    agent: Agent = None,
    tool: Tool = None,
    type: Type = None,
    verdict: Verdict = None,
    since: Since = None,
    until: Until = None,
    spec: options.UnusedSpec = None,
) -> None:
    """Print the records as JSON Lines, then verify the chain."""
    with _opened(state) as store:
        for record in store.audit.records(**_filters(context), use_index=False):
            print(json.dumps(record, separators=(",", ":")))
        store.audit.verify()


@app.command()
def checkpoint(state: options.State = None, spec: options.UnusedSpec = None) -> None:
    """Verify the chain and print a signed statement of where it ends. Keep that somewhere else."""
    with _opened(state) as store:
        say(store.audit.checkpoint())


@app.command()
def verify(
    context: typer.Context,
    state: options.State = None,
    checkpoint: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also show whether the log was cut since this one.")
    ] = None,
    run: Run = None,
    tenant: Tenant = None,
    principal: Principal = None,
    agent: Agent = None,
    tool: Tool = None,
    type: Type = None,
    verdict: Verdict = None,
    since: Since = None,
    until: Until = None,
    spec: options.UnusedSpec = None,
    as_json: options.Json = False,
) -> None:
    """Check that no record was edited, moved or removed. All are checked; filters count those that match."""
    with _opened(state) as store:
        chain = check_chain(store, checkpoint)
        if chain["intact"] and _filters(context):
            matching = sum(1 for _ in store.audit.records(**_filters(context), use_index=False))
            chain["matching"] = matching
            chain["message"] += f" The filters match {count(matching, 'record')}."
    say_outcome(chain, chain["message"], as_json=as_json)
    if not chain["intact"]:
        raise typer.Exit(OBJECTED)


def check_chain(store: "Store", checkpoint: Path | None = None) -> dict[str, Any]:
    from checkrein.store import BrokenChain

    mark = None
    if checkpoint:
        with checkpoint.open("rb") as file:
            mark = store.audit.read_checkpoint(file.read(MAX_CHECKPOINT_BYTES))
    try:
        verified = store.audit.examine(mark)
    except BrokenChain as broken:
        return {"intact": False, "broken_at": broken.seq, "message": str(broken)}
    chain: dict[str, Any] = {"intact": True, "records": verified.records}
    message = f"The chain of {count(verified.records, 'record')} is intact."
    if verified.pruned:
        chain["pruned"] = verified.pruned
        message += f" It follows {count(verified.pruned, 'pruned record')}."
    if mark and mark.seq < verified.pruned:
        chain["checkpoint"] = "pruned"
        message += " The checkpoint's record was pruned, so it says nothing about these. Use a newer one."
    elif mark:
        chain["checkpoint"] = "matches"
        message += f" It matches the checkpoint at record {mark.seq}."
    return chain | {"message": message}


def _filters(context: typer.Context) -> dict[str, Any]:
    return {name: context.params[name] for name in _FILTERS if context.params[name] is not None}


@contextmanager
def _opened(state: str | None) -> Iterator["Store"]:
    from checkrein.store import BrokenChain

    with options.open_store(state) as store:
        try:
            yield store
        except BrokenChain as broken:
            complain(str(broken))
            raise typer.Exit(OBJECTED) from None


def say_record(record: dict[str, Any], *, brief: bool = False) -> None:
    """One line. Records are listed unverified, so no field is assumed to be there."""
    from checkrein.store.record import switch_target

    finding = str(record.get("verdict") or record.get("answer") or record.get("outcome") or "")
    target = switch_target(record)
    keys = ("by",) if target else ("error", "approver", "by", "agent", "id")
    details = [target or record.get("tool"), *_codes(record)]
    details += [f"{key}={record[key]}" for key in keys if key in record]
    if record.get("enforced") is False:
        details.append("(not enforced)")
    place = "" if brief else f"{str(record.get('time'))[:19]}Z  {record.get('run', '-')}  "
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
