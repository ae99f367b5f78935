"""A value that was found by the words around it is not found again when a tool or the user repeats it bare."""

import re
from typing import TYPE_CHECKING

from checkrein.content.placeholders import PLACEHOLDER
from checkrein.core.finding import Finding

if TYPE_CHECKING:
    from checkrein.runtime.run import Run
    from checkrein.spec.content import Direction

# Anything shorter turns up by chance.
_SHORTEST = 6


def hidden_again(run: "Run", text: str, direction: "Direction") -> str:
    """`text` with its placeholder for each value that the run has hidden, unless this direction allows it."""
    if not run.pipeline.enforce:
        return text
    with run.history.lock:
        known = [*run.history.placeholders.by_name.values()]
    boundary, names = run.pipeline.boundary, dict[str, str]()
    for hidden in known:
        if len(value := str(hidden.value)) >= _SHORTEST and value in text:
            finding = Finding(category=hidden.category, kind=hidden.kind, start=0, end=len(value))  # type: ignore[arg-type]
            if boundary.treatment(finding, boundary.plan(direction)) != "allow":
                names[value] = hidden.name
    if not names:
        return text
    values = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    # In JSON text, the letter of an escape such as `\n` can come just before a value.
    pattern = rf"{PLACEHOLDER.pattern}|(?:(?<![0-9A-Za-z])|(?<=\\[nrt]))(?:{values})(?![0-9A-Za-z])"
    return re.sub(pattern, lambda found: names.get(found[0], found[0]), text)
