"""A command that starts another where the line's paths mean nothing: in a container, or behind an unknown program."""

from collections.abc import Sequence
from dataclasses import replace

from checkrein.parse.shell.code import may_destroy
from checkrein.parse.shell.patterns import spellings
from checkrein.parse.shell.reach import takes_commands
from checkrein.parse.shell_line import Command, Words

_STAYS = frozenset({"reads", "edits", "destroys", "builds", "queries", "fetches"})


def with_guessed(outer: Command, inner: Sequence[Command]) -> Command:
    """Deny rules match the inner commands too, and what those destroy, the outer one does."""
    started = [words for one in inner for words in (*one.wrappers, *_spellings(one))]
    if any("destroy" in one.effects or may_destroy(one.code or "") for one in inner):
        outer = replace(outer, effects=outer.effects - {"read"} | {"destroy"}, destroys=())
    return replace(outer, wrappers=(*outer.wrappers, *started))


def _spellings(command: Command) -> list[Words]:
    return list(spellings(command.program.lower(), command)) if command.words else []


def with_inner(outer: Command, inner: Sequence[Command], hides: bool) -> Command:
    """The outer command also reaches as far as the inner ones."""
    outer = with_guessed(outer, inner)
    if any(map(takes_commands, inner)):
        return replace(outer, kind="prompts", hides=True, unknown=True)
    stays = not hides and all(
        one.kind in _STAYS and not (one.urls or one.unknown or set(one.powers) - {"/"}) for one in inner
    )
    return outer if stays or outer.kind not in _STAYS else replace(outer, kind="sends")
