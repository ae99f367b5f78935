"""`checkrein tools`: pin the MCP servers' tools, and see what has changed since."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from checkrein.cli import options
from checkrein.cli.output import COULD_NOT_RUN, OBJECTED, complain, count, say, say_json
from checkrein.core.errors import UsageError

if TYPE_CHECKING:
    from checkrein.gateway.mcp.review_file import Line
    from checkrein.gateway.mcp.survey import Compared, Survey

Servers = Annotated[list[str] | None, typer.Argument(metavar="[SERVER]...", help="Default: every server.")]

app = typer.Typer(no_args_is_help=True, help="Pin the definitions of the MCP servers' tools.")


@app.command()
def pin(
    servers: Servers = None,
    accept: Annotated[
        list[str] | None,
        typer.Option("--accept", metavar="TOOL", help="Pin it though it seems injected. Repeatable."),
    ] = None,
    spec: options.Spec = None,
    state: options.State = None,
    as_json: options.Json = False,
) -> None:
    """Start the servers, draft manifests for their new tools, and pin every definition as it is now."""
    from checkrein.gateway.mcp.pin_file import PinFile
    from checkrein.gateway.mcp.survey import survey
    from checkrein.runtime.guard import Guard
    from checkrein.spec.load import DEFAULT_FILE

    path = spec or Path(DEFAULT_FILE)
    with closing(Guard.load(path, state=state)) as guard:
        file = PinFile(guard.spec, path)
        found = survey(guard, servers or ())
    if unknown := set(accept or ()) - {tool.name for tool in found.tools}:
        raise UsageError(f"--accept names `{min(unknown)}`, which no server offers.")
    left_out = file.pin(found.tools, accept or ())
    pinned = [
        tool for tool in found.tools if tool.live and tool.status != "pinned" and tool.name not in left_out
    ]
    statuses = {tool.name: tool.status for tool in pinned}
    review = [line for line in file.lines() if line.name in statuses]
    if as_json:
        doubts = {line.name: line.doubt for line in review if line.doubt}
        problems = {"left_out": left_out, "failures": found.failures}
        say_json({"file": str(file.path), "pinned": statuses, "doubts": doubts, **problems})
    else:
        for tool in pinned:
            if tool.status == "changed":
                _say_tool(tool, with_diff=True, prefix="was ")
        _say_review(review)
        for name, why in left_out.items():
            say(f"Left out {name}: {why}")
        doubtful = sum(bool(line.doubt) for line in review)
        first = f", the {doubtful:,} marked `?` first" if doubtful else ""
        done = f"Pinned {count(len(pinned), 'tool')}. Review {file.path}{first}, and pin again after an edit."
        say(done if pinned else "Nothing to pin.")
    _exit(found, objected=bool(left_out))


@app.command()
def diff(
    servers: Servers = None,
    spec: options.Spec = None,
    state: options.State = None,
    as_json: options.Json = False,
) -> None:
    """Start the servers, and show how their tools differ from the pins."""
    from checkrein.gateway.mcp.survey import survey
    from checkrein.runtime.guard import Guard

    with closing(Guard.load(spec, state=state)) as guard:
        found = survey(guard, servers or ())
    differing = [tool for tool in found.tools if tool.status != "pinned"]
    if as_json:
        keys = ("name", "status", "injections", "diff")
        tools = [{key: getattr(tool, key) for key in keys} for tool in differing]
        say_json({"tools": tools, "failures": found.failures})
    else:
        for tool in differing:
            _say_tool(tool, with_diff=True)
        say(f"{len(found.tools) - len(differing):,} of {count(len(found.tools), 'tool')} as pinned.")
    _exit(found, objected=bool(differing))


def _say_review(lines: list["Line"]) -> None:
    width = max((len(line.name) for line in lines), default=0)
    for line in lines:
        targets = ", ".join(f"{name}: {kind}" for name, kind in (line.keys.get("targets") or {}).items())
        text = f"{'?' if line.doubt else ' '} {line.keys.get('effect', ''):8}{line.name:{width}}  {targets}"
        remark = line.doubt or line.source
        say(f"{text}{'  ' if targets else ''}({remark})" if remark else text.rstrip(), bold=bool(line.doubt))


def _say_tool(tool: "Compared", *, with_diff: bool, prefix: str = "") -> None:
    flags = f"  (seems injected: {', '.join(tool.injections)})" if tool.injections else ""
    say(f"{prefix}{tool.status:9}{tool.name}{flags}", bold=with_diff)
    for line in tool.diff if with_diff else ():
        say(f"    {line}")


def _exit(found: "Survey", *, objected: bool) -> None:
    complain(*found.failures)
    raise typer.Exit(COULD_NOT_RUN if found.failures else OBJECTED if objected else 0)
