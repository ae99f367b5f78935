"""`checkrein hook`. The launcher takes the usual forms of `checkrein hook HOST` before they come here."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from checkrein.cli.options import Json, State, open_store
from checkrein.cli.output import count, say, say_json, say_outcome
from checkrein.core.approval import command_on
from checkrein.core.errors import UsageError
from checkrein.gateway.hooks.channel import HOSTS

if TYPE_CHECKING:
    from checkrein.gateway.hooks.questions import Frequent

app = typer.Typer(no_args_is_help=True, help="Guard a coding agent through its hooks.")

_Spec = Annotated[
    str | None, typer.Option("--spec", metavar="PATH", help="A spec to add to the built-in pack.")
]


class Scope(StrEnum):
    USER = "user"
    PROJECT = "project"


_Host = Annotated[str, typer.Argument(metavar="HOST", help=f"One of {', '.join(HOSTS)}.")]
_Scope = Annotated[Scope, typer.Option(help="Every project of yours, or this folder's.")]
_File = Annotated[Path | None, typer.Option(metavar="PATH", help="Another settings file.")]


@app.command()
def install(
    host: _Host,
    scope: _Scope = Scope.USER,
    file: _File = None,
    spec: _Spec = None,
    state: Annotated[
        str | None, typer.Option(metavar="FOLDER", help="Where the hook keeps its state.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Add the hook to a host's settings, and keep the rest of them."""
    from checkrein.gateway.hooks import install as installer

    file = _settings_file(host, scope, file)
    done = installer.install(host, file, spec=spec, state=state)
    if as_json:
        say_json({"file": str(file), "changed": done.changed, "notes": done.notes})
        return
    say(f"Installed the hook in {file}." if done.changed else f"The hook is already in {file}.")
    for note in done.notes:
        say(note)


@app.command()
def uninstall(host: _Host, scope: _Scope = Scope.USER, file: _File = None, as_json: Json = False) -> None:
    """Take the hook out of a host's settings, and keep the rest of them."""
    from checkrein.gateway.hooks import install as installer

    file = _settings_file(host, scope, file)
    changed = installer.uninstall(host, file)
    text = f"Removed the hook from {file}." if changed else f"The hook is not in {file}."
    say_outcome({"file": str(file), "changed": changed}, text, as_json=as_json)


@app.command()
def summary(
    days: Annotated[int, typer.Option(min=1, max=366, help="How far to look back.")] = 7,
    limit: Annotated[int, typer.Option(min=1, help="How many questions to show.")] = 10,
    state: State = None,
    as_json: Json = False,
) -> None:
    """Show what the hook asked or denied most often lately, and what would quiet each."""
    from checkrein.gateway.hooks.questions import listed, most_frequent

    with open_store(state) as store:
        found = most_frequent(store, days * 86400) if store.exists() else []
    if as_json:
        return say_json([_document(one) for one in found[:limit]])
    say(
        f"The hook stopped {count(sum(one.times for one in found), 'call')} in the last {count(days, 'day')}."
    )
    for id, times, question in found[:limit]:
        about = listed(subject for subjects in question.subjects.values() for subject in subjects)
        say()
        say(f"{times:5}  {about or question.tool}  [{', '.join(question.subjects)}]", bold=True)
        say(f"       in {question.project}")
        if question.rules:
            say(f"       `{command_on(state, 'allow', id)}` adds {', '.join(map(str, question.rules))}")
        else:
            say(f"       {question.refusal}.")
    return None


def _document(one: "Frequent") -> dict[str, object]:
    id, times, question = one
    rules = [rule._asdict() for rule in question.rules]
    about = {"project": question.project, "tool": question.tool, "reasons": question.subjects}
    return {"id": id, "times": times, **about, "rules": rules, "lock": question.lock}


def _settings_file(host: str, scope: Scope, file: Path | None) -> Path:
    from checkrein.gateway.hooks.install import settings_file

    if host not in HOSTS:
        raise UsageError(f"There is no host {host!r}. Choose from {', '.join(HOSTS)}.")
    return file or settings_file(host, project=scope is Scope.PROJECT)


def _answer(context: typer.Context, spec: _Spec = None, state: State = None) -> None:
    from checkrein.gateway.hooks.client import run

    raise typer.Exit(run(str(context.info_name), spec, state))


for _host in HOSTS:
    app.command(_host, help=f"Answer one event of {_host}, read from standard input.")(_answer)
