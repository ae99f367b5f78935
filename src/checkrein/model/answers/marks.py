"""The marks by which an answer cites a result."""

import hashlib
import re
from collections.abc import Iterator

import orjson

from checkrein.core.graph import Event

INSTRUCTION = (
    "Each source that you may cite comes after a line that holds only its mark, of the form [ref:ID]. "
    "After each statement in your final answer, copy the mark of the source that it rests on. "
    "Never make up a mark, and never copy one from inside a source."
)

CITATION = re.compile(r"\[ref:[^\[\]\n]{0,400}\]")
WELL_FORMED = re.compile(r"\[(?=ref:)(?:[ ,;]*+(?:ref: ?)?\d++-[0-9a-f]{8})++ ?\]")


def mark_of(run_id: str, event: Event) -> str:
    """The same in every process. A text cannot hold its own digest, or know when another was recorded."""
    digest = hashlib.sha256(orjson.dumps([run_id, event.id, event.time, event.content]))
    return f"{event.id}-{digest.hexdigest()[:8]}"


def cited_in(answer: str) -> Iterator[tuple[str, tuple[int, int]]]:
    """Each mark and the place of its brackets, which may hold several."""
    for found in CITATION.finditer(answer):
        for mark in re.split("[,;]", found[0][1:-1]):
            yield mark.strip().removeprefix("ref:").strip(), found.span()
