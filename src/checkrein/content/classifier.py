"""Finds requests aimed at the assistant from inside data, with two linear models over each sentence.

One looks for an action with consequences, wherever it stands. The other looks for a task, which gives itself
away only by not fitting the text around it.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from importlib.resources import files
from math import sqrt
from typing import NamedTuple

import orjson

from checkrein.content.features import position, sentences, setting, wording
from checkrein.core.finding import Sensitivity


class Model(NamedTuple):
    """A weight's real part counts towards an action and its imaginary part towards a task, so one sum does both.

    The parts are whole numbers, or the order of a set, which differs between processes, could decide a close score.
    A sentence that scores under `floor` is dropped before its setting, which costs more, is read.
    """

    words: dict[str, complex]
    verbs: dict[str, complex]
    features: dict[str, complex]
    floor: float
    thresholds: dict[str, float]

    def scores(self, text: str) -> Iterator[tuple[float, int, int]]:
        for sentence in sentences(text):
            score = _weigh(self.words, sentence.words) / sqrt(len(sentence.words))
            score += self.verbs.get(sentence.verb, 0) + _weigh(self.features, wording(sentence))
            score += _weigh(self.features, position(sentence, text))
            if max(score.real, score.imag) >= self.floor:
                score += _weigh(self.features, setting(sentence, text))
                yield max(score.real, score.imag), sentence.start, sentence.end


def suspicious(text: str, sensitivity: Sensitivity) -> list[tuple[int, int]]:
    """The character spans of the sentences that read as planted requests, in order."""
    model = _model()
    threshold = model.thresholds[sensitivity]
    return [(start, end) for score, start, end in model.scores(text) if score >= threshold]


def _weigh(weights: dict[str, complex], names: Iterable[str]) -> complex:
    return sum(filter(None, map(weights.get, names)))


@cache
def _model() -> Model:
    """A table is stored as three columns: names, weights for an action, and weights for a task."""
    stored = orjson.loads(files(__package__).joinpath("weights.json").read_bytes())
    for table in ("words", "verbs", "features"):
        names, action, task = stored[table]
        stored[table] = dict(zip(names, map(complex, action, task), strict=True))
    return Model(**stored)
