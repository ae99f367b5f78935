"""Redacts later occurrences of known secrets, which a scan would miss without the words around them."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import orjson

from checkrein.content.boundary import Boundary
from checkrein.content.placeholders import PLACEHOLDER, Hidden, Minter
from checkrein.content.shapes import changed, scalars
from checkrein.content.terminal import COLOUR_CODE
from checkrein.core.finding import Finding
from checkrein.core.values import private_data, snapshot
from checkrein.spec.content import Direction

# Anything shorter turns up by chance.
_SHORTEST = 6
# Past this many values times characters, listing the text's words costs less than a search for each value.
_MOST_SEARCHED = 10**7
_WORD = re.compile(r"[0-9A-Za-z]+")
_AFTER_ESCAPE = re.compile(rf"(?:\\[nrt]|{COLOUR_CODE.pattern})(?=([0-9A-Za-z]+))")


def redact_known_values(
    boundary: Boundary,
    known: Sequence[Hidden],
    value: Any,
    direction: Direction,
    minter: Minter | None = None,
) -> Any:
    """`value` with its placeholder for each `known` value, unless this direction allows it. JSON text stays JSON.

    With the `minter` of a read, a value may go back into that file.
    """
    if not known:
        return value
    content = snapshot(value, boundary.settings.max_result_bytes * 16)  # masks may have lengthened it
    private = private_data(value)
    if private and redact_known_values(boundary, known, private, direction) is not private:
        value = content
    if "\\" in (whole := content if type(content) is str else orjson.dumps(content).decode()):
        whole = "\n".join(str(item) for _, item in scalars(content))
    if not (repeated := _repeated(boundary, known, whole, direction)):
        return value

    def name(hidden: Hidden) -> str:
        if minter is None:
            return hidden.name
        return minter.name(hidden.category, hidden.kind, hidden.value, tokenized=hidden.tokenized)

    if minter and minter.sources and {*scalars(content)} != {*scalars(content, opened=False)}:
        minter.sources = [source | {"json": True} for source in minter.sources]
    replace = _replacer(repeated, name)
    return changed(value, content, lambda _, item: item if (new := replace(str(item))) == str(item) else new)


def _repeated(
    boundary: Boundary, known: Sequence[Hidden], text: str, direction: Direction
) -> dict[str, Hidden]:
    if len(known) * len(text) > _MOST_SEARCHED:
        words = {*_WORD.findall(text), *_AFTER_ESCAPE.findall(text)}
        known = [hidden for hidden in known if words.issuperset(_WORD.findall(str(hidden.value)))]
    found = dict[str, Hidden]()
    for hidden in known:
        if len(value := str(hidden.value)) >= _SHORTEST and value in text:
            kind = "" if hidden.declared else hidden.kind
            finding = Finding(category=hidden.category, kind=kind, start=0, end=len(value))  # type: ignore[arg-type]
            if boundary.treatment(finding, boundary.plan(direction)) != "allow":
                found[value] = hidden
    return found


def _replacer(repeated: Mapping[str, Hidden], name: Callable[[Hidden], str]) -> Callable[[str], str]:
    values = "|".join(map(re.escape, sorted(repeated, key=len, reverse=True)))
    # The letter that ends a colour code, or an escape such as `\n` in JSON text, can come just before a value.
    start = rf"(?P<code>{COLOUR_CODE.pattern})|(?<![0-9A-Za-z])|(?<=\\[nrt])"
    pattern = rf"{PLACEHOLDER.pattern}|(?:{start})(?P<value>{values})(?![0-9A-Za-z])"

    def replace(found: re.Match[str]) -> str:
        return (found["code"] or "") + name(repeated[found["value"]]) if found["value"] else found[0]

    return partial(re.compile(pattern).sub, replace)
