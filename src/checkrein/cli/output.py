"""Everything that a command prints goes through here, so that an agent's text stays text."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

import typer

from checkrein.core.approval import Origin
from checkrein.core.decision import Decision, Reason, Shadowed
from checkrein.parse.text import visible
from checkrein.runtime.terminal import describe_origin

OBJECTED = 1
COULD_NOT_RUN = 2

_COLOURS = {"allow": "green", "ask": "yellow", "deny": "red"}


def say(text: str = "", *, bold: bool = False) -> None:
    typer.secho(visible(text), bold=bold or None)


def say_verdict(verdict: str, text: str, *, before: str = "") -> None:
    label = typer.style(f"{visible(verdict):5}", fg=_COLOURS.get(verdict), bold=True)
    typer.echo(f"{visible(before)}{label}  {visible(text)}")


def say_reason(reason: Reason, *, indent: int) -> None:
    note = f"in shadow, would {reason.would}" if isinstance(reason, Shadowed) else "report only"
    tags = filter(None, (reason.code, reason.location, note if reason.verdict == "allow" else None))
    say(f"{'':{indent}}{reason.message} [{', '.join(tags)}]")


def say_origins(origins: Iterable[Origin], *, indent: int) -> None:
    for origin in origins:
        say(f"{'':{indent}}{describe_origin(origin)}")


def say_json(document: object) -> None:
    typer.echo(json.dumps(document, indent=2, default=asdict))


def say_outcome(document: object, text: str, *, as_json: bool) -> None:
    if as_json:
        say_json(document)
    else:
        say(text)


def complain(*lines: str) -> None:
    for line in lines:
        typer.echo(f"checkrein: {visible(line)}", err=True)


def judgement(tool: str, decision: Decision, origins: Iterable[Origin]) -> dict[str, Any]:
    """The JSON form of one checked call."""
    return {"tool": tool, "verdict": decision.verdict, "reasons": decision.reasons, "origins": list(origins)}


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"
