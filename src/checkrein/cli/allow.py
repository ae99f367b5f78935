"""`checkrein allow`: quiet one of the hook's questions for good, and list or undo what has been."""

import getpass
from typing import TYPE_CHECKING, Annotated

import typer

from checkrein.cli import options
from checkrein.cli.output import say, say_json
from checkrein.core.errors import UsageError

if TYPE_CHECKING:
    from checkrein.gateway.hooks.allowed import Allowance


def allow(
    id: Annotated[str | None, typer.Argument(metavar="[ID]", help="The id in the hook's question.")] = None,
    always: Annotated[
        bool, typer.Option("--always", help="In every project, not only the question's.")
    ] = False,
    as_list: Annotated[bool, typer.Option("--list", help="Show what has been allowed.")] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Remove the rules of this id.")] = False,
    state: options.State = None,
    spec: options.UnusedSpec = None,
    as_json: options.Json = False,
) -> None:
    """Write the narrowest rule that quiets a question of the coding-agent hook."""
    from checkrein.gateway.hooks import questions
    from checkrein.gateway.hooks.allowed import AllowedFile

    if as_list == bool(id) or as_list + undo + always > 1:
        raise UsageError("Give one of `ID [--always]`, `--undo ID` and `--list`.")
    with options.open_store(state) as store:
        if not id:
            heading, found = "Allowed", AllowedFile(store).read()
        elif undo:
            heading, found = "No longer allowed", [AllowedFile(store).remove(id)]
        else:
            heading, found = "Allowed", [questions.allow(store, id, always=always, by=getpass.getuser())]
    if as_json:
        documents = [_document(one) for one in found]
        return say_json(documents if as_list else documents[0])
    for one in found:
        say(f"{one.id}  {heading} in {one.project or 'every project'}", bold=True)
        for rule in one.rules:
            say(f"  {rule}")
    return None if found else say("Nothing has been allowed.")


def _document(one: "Allowance") -> dict[str, object]:
    return {"id": one.id, "project": one.project, "rules": [rule._asdict() for rule in one.rules]}
