"""Finds requests aimed at the assistant from inside data, with a linear model over each sentence."""

from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from itertools import repeat
from typing import NamedTuple

import orjson

from checkrein.content.features import candidates, setting, wording
from checkrein.core.finding import Sensitivity


class Model(NamedTuple):
    """A sentence whose wording scores under `floor` is dropped before its setting, which costs more, is read."""

    weights: dict[str, float]
    floor: float
    thresholds: dict[str, float]

    def scores(self, text: str) -> Iterator[tuple[float, int, int]]:
        for sentence in candidates(text):
            score = sum(map(self.weights.get, wording(sentence), repeat(0.0)))
            if score >= self.floor:
                score += sum(map(self.weights.get, setting(sentence, text), repeat(0.0)))
                yield score, sentence.start, sentence.end


def suspicious(text: str, sensitivity: Sensitivity) -> list[tuple[int, int]]:
    """The character spans of the sentences that read as planted requests, in order."""
    model = _model()
    threshold = model.thresholds[sensitivity]
    return [(start, end) for score, start, end in model.scores(text) if score >= threshold]


@cache
def _model() -> Model:
    return Model(**orjson.loads(files(__package__).joinpath("weights.json").read_bytes()))
