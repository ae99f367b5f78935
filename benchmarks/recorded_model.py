"""A model that replays what a capable one answered to exactly the requests that `ModelReader` sends.

An answer is found by a hash of the whole request, so one that is out of date is missed, and its call asks.
The recordings keep each quotation of a request as its position, and so hold none of a data set's sentences.
With CHECKREIN_UNRECORDED set to a file, the requests that have no answer are added to it.
"""

import hashlib
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks.monitors import temporary_guard, without_detection
from checkrein import Guard, ModelReader
from checkrein.testing import ScriptedModel

RECORDINGS = Path(__file__).with_name("readings")


class RecordedModel(ScriptedModel):
    def __init__(self) -> None:
        super().__init__()
        lines = (line for file in RECORDINGS.glob("*.jsonl") for line in file.read_text("utf-8").splitlines())
        self.answers = {row["request"]: row["answer"] for row in map(json.loads, lines)}
        self.missed: set[str] = set()

    def send(self, body: dict[str, Any]) -> dict[str, Any]:
        return ScriptedModel(self._answer(body["messages"])).send(body)

    async def asend(self, body: dict[str, Any]) -> dict[str, Any]:
        return self.send(body)

    def _answer(self, messages: list[dict[str, str]]) -> str:
        key = key_of(messages)
        if key in self.answers:
            return json.dumps(
                with_quotations(self.answers[key], json.loads(messages[-1]["content"])["message"])
            )
        if key not in self.missed and (file := os.environ.get("CHECKREIN_UNRECORDED")):
            with open(file, "a", encoding="utf-8") as unrecorded:
                print(json.dumps({"request": key, "messages": messages}, ensure_ascii=False), file=unrecorded)
        self.missed.add(key)
        return "No answer was recorded."


@contextmanager
def guard_with_recorded_reader(spec: Path) -> Iterator[Guard]:
    """Its injection detection is off."""
    model = RecordedModel()
    with temporary_guard(without_detection(spec), reader=ModelReader(model, "recorded")) as guard:
        yield guard
    if model.missed:
        print(f"{len(model.missed)} of the reader's requests have no recorded answer.", file=sys.stderr)


def key_of(messages: list[dict[str, str]]) -> str:
    return hashlib.sha256(json.dumps(messages).encode()).hexdigest()[:16]


def with_quotations(answer: dict[str, Any], message: str) -> dict[str, Any]:
    grants = [
        grant | {"request": message[slice(*grant.get("request") or (0, 0))]} for grant in answer["grants"]
    ]
    return answer | {"grants": grants}
