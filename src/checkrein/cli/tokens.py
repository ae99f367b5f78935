"""`checkrein tokens`: the bearer tokens of the HTTP entry points."""

import getpass
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from checkrein.cli import options
from checkrein.cli.output import moment, say, say_json, say_outcome
from checkrein.core.errors import UsageError

if TYPE_CHECKING:
    from checkrein.store.tokens import Token, Tokens

Id = Annotated[str, typer.Argument(metavar="ID", help="The token's id, as `tokens list` shows it.")]

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}

app = typer.Typer(no_args_is_help=True, help="Create, list and revoke bearer tokens.")


@contextmanager
def _tokens(state: str | None, *, create: bool = False) -> Iterator["Tokens"]:
    from checkrein.store.tokens import Tokens

    with options.open_store(state, create=create) as store:
        yield Tokens(store)


@app.command()
def create(
    role: Annotated[
        Literal["admin", "approver", "viewer", "agent"], typer.Option("--role", help="What the token may do.")
    ],
    tenant: options.Tenant = None,
    principal: options.Principal = None,
    agents: Annotated[
        list[str] | None, typer.Option("--agent", metavar="NAME", help="An agent it may act as. Repeatable.")
    ] = None,
    further_roles: Annotated[
        list[str] | None,
        typer.Option("--also-role", metavar="NAME", help="A role for policies and approvals. Repeatable."),
    ] = None,
    expires: Annotated[
        str, typer.Option("--expires", metavar="TIME", help="Such as 30m, 12h or 90d; or never.")
    ] = "90d",
    state: options.State = None,
    spec: options.UnusedSpec = None,
    as_json: options.Json = False,
) -> None:
    """Print a new token. It cannot be shown again."""
    seconds = _seconds(expires)
    with _tokens(state, create=True) as tokens:
        text, token = tokens.create(
            role,
            tenant=tenant,
            principal=principal,
            agents=agents or (),
            further_roles=further_roles or (),
            seconds=seconds,
            by=getpass.getuser(),
        )
    say_outcome({"token": text} | _summary(token, tokens), text, as_json=as_json)


@app.command("list")
def list_tokens(
    state: options.State = None, spec: options.UnusedSpec = None, as_json: options.Json = False
) -> None:
    """List the ids and what each grants."""
    with _tokens(state) as tokens:
        summaries = [_summary(token, tokens) for token in tokens.all()]
    if as_json:
        say_json(summaries)
        return
    for one in summaries:
        details = [f"{key}={one[key]}" for key in ("tenant", "principal", "expires", "run") if one[key]]
        details += [f"agent={agent}" for agent in one["agents"]]
        details += [f"also-role={role}" for role in one["further_roles"]]
        say("  ".join([one["id"], f"{one['status']:7}", f"{one['role']:8}", *details]))
    if not summaries:
        say("No tokens.")


@app.command()
def revoke(
    id: Id, state: options.State = None, spec: options.UnusedSpec = None, as_json: options.Json = False
) -> None:
    """Refuse a token from now on, and end its run."""
    with _tokens(state) as tokens:
        tokens.revoke(id, by=getpass.getuser())
    say_outcome({"revoked": id}, f"Revoked {id}.", as_json=as_json)


@app.command()
def reset(
    id: Id, state: options.State = None, spec: options.UnusedSpec = None, as_json: options.Json = False
) -> None:
    """Give a token a new run in the MCP gateway. Clear the agent's conversation first."""
    with _tokens(state) as tokens:
        tokens.reset(id, by=getpass.getuser())
    say_outcome({"reset": id}, f"{id} has a new run.", as_json=as_json)


def _seconds(text: str) -> int | None:
    if text == "never":
        return None
    if not (match := re.fullmatch(r"([0-9]{1,12})([smhd])", text)):
        raise UsageError("Give --expires a whole number and s, m, h or d, such as `90d`; or `never`.")
    return int(match[1]) * _UNITS[match[2]]


def _summary(token: "Token", tokens: "Tokens") -> dict[str, Any]:
    times = {key: getattr(token, key) for key in ("created", "expires", "revoked")}
    moments = {key: at and moment(at) for key, at in times.items()}
    role = "identity" if token.is_identity else token.role  # its claims give it a role anew each time
    return asdict(token) | moments | {"role": role, "status": tokens.status(token)}
