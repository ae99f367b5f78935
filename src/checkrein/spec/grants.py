"""Checks an application's grants. One that names nothing would leave a call asking for no visible reason."""

from collections.abc import Iterable, Iterator, Mapping
from fnmatch import filter as matching
from typing import Any

from pydantic import ValidationError

from checkrein.core.errors import UsageError
from checkrein.core.values import Unreadable, copy_arguments
from checkrein.spec.models import Manifest, WrittenGrant
from checkrein.spec.schemas import missing_argument
from checkrein.spec.spelling import suggest

MOST_GRANTS = 1000
_SHAPE = 'A grant is a mapping such as {"tool": "close_issue", "args": {"number": 7}, "times": 1}.'
_POINTER = 'A pointer is {"in": "a file or URL"} or {"from": "a name"}.'


def checked_grants(
    grants: Iterable[Mapping[str, Any]], tools: Mapping[str, Manifest]
) -> list[dict[str, Any]]:
    """Private copies of a run's grants. Raises UsageError."""
    if isinstance(grants, Mapping | str | bytes) or not isinstance(grants, Iterable):
        raise UsageError(f"`grants` is a list. {_SHAPE}")
    try:
        written = [WrittenGrant.model_validate(copy_arguments(grant)[0]) for grant in grants]
    except (Unreadable, ValidationError):
        raise UsageError(_SHAPE) from None
    if len(written) > MOST_GRANTS:
        raise UsageError(f"A run takes at most {MOST_GRANTS:,} grants at once.")
    for grant in written:
        for message, suggestion in grant_faults(grant, tools):
            raise UsageError(f"{message} {suggestion}".strip())
    return [grant.model_dump() for grant in written]


def grant_faults(grant: WrittenGrant, tools: Mapping[str, Manifest]) -> Iterator[tuple[str, str]]:
    """An MCP server's tools may not be known yet."""
    globs = [grant.tool] if isinstance(grant.tool, str) else grant.tool
    if not globs:
        yield "A grant names no tool.", "List at least one."
    for argument, allowed in grant.args.items():
        if allowed == []:
            yield f"A grant allows no value for `{argument}`.", "List at least one, or write null."
    for glob in globs:
        if not (names := matching(tools, glob)) and "__" not in glob:
            yield f"A grant names the unknown tool `{glob}`.", suggest(glob, tools)
        schemas = [tools[name].args_schema for name in names]
        targets = {argument for name in names for argument in tools[name].targets or ()}
        for argument, allowed in grant.args.items():
            if argument in targets and not all(
                map(_is_choice, allowed if type(allowed) is list else [allowed])
            ):
                yield f"A grant's `{argument}` is neither a value nor a pointer.", _POINTER
            missing = [schema and missing_argument(schema, argument) for schema in schemas]
            if missing and all(missing) and (first := missing[0]):
                yield f"A grant names `{argument}`, which `{glob}` does not take.", suggest(*first)


def _is_choice(choice: object) -> bool:
    if type(choice) is dict:
        return [*choice] in (["in"], ["from"]) and all(type(one) is str and one for one in choice.values())
    return type(choice) is not list
