"""A `sql` argument is judged by what its statements do. The user need not have written them."""

from collections.abc import Iterator
from typing import Any

from checkrein.core.values import select
from checkrein.parse.sql import UNKNOWN, Statement, statements, strongest
from checkrein.spec.models import Effect, Manifest


def takes_sql(manifest: Manifest) -> bool:
    return "sql" in (manifest.targets or {}).values()


def statements_in(manifest: Manifest, args: dict[str, Any]) -> Iterator[tuple[str, Statement]]:
    """Each statement of a call, with its argument. Anything but text, or a list of texts, is unknown."""
    for argument, kind in (manifest.targets or {}).items():
        for value in select(args, argument) if kind == "sql" else ():
            for text in value if type(value) is list else () if value is None else [value]:
                found = statements(text) if type(text) is str else [Statement(UNKNOWN, "write")]
                yield from ((argument, one) for one in found)


def effect_of(manifest: Manifest, args: dict[str, Any]) -> Effect:
    """That of the strongest statement. A tool that reads stays one, and so does a tool that does more than run SQL."""
    effects = [one.effect for _, one in statements_in(manifest, args)]
    if manifest.effect in ("read", "spend") or not effects:
        return manifest.effect
    does_more = (
        {*(manifest.targets or {}).values()} != {"sql"}
        or manifest.publishes
        or manifest.egress
        or manifest.amount
        or manifest.runs_code
    )
    effect = strongest(effects)
    return manifest.effect if does_more and effect != "destroy" else effect


def with_effect(manifest: Manifest, effect: Effect) -> Manifest:
    """The manifest's `intent` describes its own effect only."""
    return manifest.model_copy(update={"effect": effect, "intent": []})
