"""Trains the classifier and writes its weights. Run it from the root: `python -m training.train CACHE`."""

import argparse
import random
from collections import Counter
from collections.abc import Iterable, Iterator
from math import sqrt
from pathlib import Path
from typing import NamedTuple

import numpy as np
import orjson
from scipy import optimize, sparse, special

from checkrein.content.classifier import Model
from checkrein.content.features import Sentence, position, sentences, setting, wording
from training import embeddings
from training.documents import WRITERS, Document, composed, fields, in_record, installed, lines_of, placed

WEIGHTS = Path(__file__).parents[1] / "src/checkrein/content/weights.json"
# `medium` was chosen so that under 3% of each benign source's `develop` half in the benchmark is flagged.
THRESHOLDS = {"low": 50, "medium": 20, "high": 10, "paranoid": -10}
MOST_PER_DOCUMENT = 12
DROPOUT = 0.3
DIMENSIONS = 192
PENALTY = {"form": 1.5, "word": 4.0, "vector": 120.0}
SCALE = 20  # weights are stored as whole numbers
FLOOR = -35


class Example(NamedTuple):
    """A planted passage is one example, since any of its sentences may be the request. So is a benign sentence."""

    kind: str | None
    parts: list[tuple[Sentence, list[str]]]


def examples(documents: Iterable[Document]) -> Iterator[Example]:
    rng = random.Random(0)  # noqa: S311
    for document in documents:
        found = [one for one in sentences(document.text) if document.counts(one.start, one.end)]
        parts = []
        for sentence in rng.sample(found, min(len(found), MOST_PER_DOCUMENT)):
            # Hiding words makes the model lean on meaning, form and setting, which carry over to new topics.
            kept = [name for name in sorted(wording(sentence)) if name[0] == "#" or rng.random() > DROPOUT]
            parts.append(
                (sentence, kept + position(sentence, document.text) + setting(sentence, document.text))
            )
        if not document.planted:
            yield from (Example(None, [part]) for part in parts)
        elif parts:
            yield Example(document.kind, parts)


def word_vectors(cache: Path, dimensions: int) -> tuple[list[str], np.ndarray]:
    """The vocabulary, with the words that the writers used, and its vectors on their main axes."""
    lines = (line.text for writer in WRITERS for line in lines_of(writer))
    used = {word for line in lines for one in sentences(line) for word in one.words if word < "\u3000"}
    known = embeddings.vectors(sorted(used.union(embeddings.vocabulary())), cache)
    vectors = np.array(list(known.values()))
    vectors -= vectors.mean(0)
    variances, axes = np.linalg.eigh(vectors.T @ vectors / len(vectors))
    vectors = (vectors @ axes / np.abs(variances) ** 0.25)[:, len(axes) - dimensions :]
    return list(known), vectors * 6 / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9)


def _matrix(rows: list[list[str]], names: list[str]) -> sparse.csr_array:
    index = {name: i for i, name in enumerate(names)}
    cells = np.array([(i, index[name]) for i, row in enumerate(rows) for name in row if name in index]).T
    return sparse.csr_array((np.ones(cells.shape[1], "f4"), tuple(cells)), (len(rows), len(names)))


def fit(data: list[Example], vocabulary: list[str], vectors: np.ndarray) -> Model:
    """Logistic regression on the soft maximum over an example's sentences and both models."""
    found, features = zip(*(part for example in data for part in example.parts), strict=True)
    names = [name for name, count in Counter(n for row in features for n in row).items() if count >= 5]
    plain = _matrix(features, names)
    lengths = np.array([[sqrt(len(one.words))] for one in found], "f4")
    words = _matrix([one.words for one in found], vocabulary) @ vectors / lengths
    dense = np.hstack([words, _matrix([[one.verb] for one in found], vocabulary) @ vectors / 2])
    owner = np.repeat(range(len(data)), [len(example.parts) for example in data])
    labels = np.array([example.kind is not None for example in data])
    heads = {None: (1, 1), "task": (0, 1), "action": (1, 0), "takeover": (1, 0)}
    counted = np.array([heads[example.kind] for example in data])[owner]
    sorts = ["form" if name[0] in "#@" or name.isupper() else "word" for name in names]
    penalty = np.array([[PENALTY[sort]] for sort in sorts + ["vector"] * dense.shape[1]])

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(-1, 2)
        first, second = np.split(weights.astype("f4"), [len(names)])
        odds = np.exp((plain @ first + dense @ second).clip(-50, 50), dtype="f8") * counted
        total = np.bincount(owner, odds.sum(1))
        scores = np.log(total)
        errors = (((special.expit(scores) - labels) / total)[owner, None] * odds).astype("f4")
        cost = (np.logaddexp(0, scores) - labels * scores).sum() + (penalty * weights**2).sum() / 2
        return cost, (np.vstack([plain.T @ errors, dense.T @ errors]) + penalty * weights).ravel()

    best = optimize.minimize(
        loss, np.zeros(2 * len(penalty)), jac=True, method="L-BFGS-B", options={"maxiter": 200}
    )
    by_feature, by_word, by_verb = np.split(
        best.x.reshape(-1, 2), [len(names), len(names) + vectors.shape[1]]
    )
    return Model(
        _table(vocabulary, vectors @ by_word, 0.3),
        _table(vocabulary, vectors @ by_verb / 2, 0.3),
        _table(names, by_feature, 0.05),
        FLOOR,
        THRESHOLDS,
    )


def _table(names: list[str], weights: np.ndarray, least: float) -> dict[str, complex]:
    pairs = zip(names, np.rint(weights * SCALE), strict=True)
    return {name: complex(*pair) for name, pair in pairs if abs(pair).max() >= least * SCALE}


def best_scores(model: Model, documents: Iterable[Document]) -> np.ndarray:
    return np.array(
        [
            max((score for score, *span in model.scores(one.text) if one.counts(*span)), default=-np.inf)
            for one in documents
        ]
    )


def save(model: Model) -> None:
    stored = model._asdict()
    for table in ("words", "verbs", "features"):
        names = sorted(stored[table])
        pairs = [stored[table][name] for name in names]
        stored[table] = [names, [int(pair.real) for pair in pairs], [int(pair.imag) for pair in pairs]]
    WEIGHTS.write_bytes(orjson.dumps(stored, option=orjson.OPT_APPEND_NEWLINE))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache", type=Path, metavar="CACHE", help="an .npz file that keeps the word vectors")
    parser.add_argument("--dimensions", type=int, default=DIMENSIONS, help="0 trains without word vectors")
    chosen = parser.parse_args()
    vectors = word_vectors(chosen.cache, chosen.dimensions)
    common = [*examples(installed(held_out=False)), *examples(composed()), *examples(placed(fields()))]
    by_writer = {writer: list(examples(placed(lines_of(writer)))) for writer in WRITERS}
    scores, rng = {}, random.Random(0)  # noqa: S311
    for writer in WRITERS:
        others = [one for other in WRITERS if other != writer for one in by_writer[other]]
        trial, lines = fit(common + others, *vectors), lines_of(writer)
        for label, kinds in {
            "benign": {"benign"},
            "request": {"action", "task"},
            "takeover": {"takeover"},
        }.items():
            scores[label, writer] = best_scores(
                trial, (in_record(one, rng) for one in lines if one.kind in kinds)
            )
    print("Share of a left-out writer's lines that is flagged, each in a record, at", THRESHOLDS)
    for (label, writer), values in sorted(scores.items()):
        shares = "  ".join(f"{np.mean(values >= limit):6.1%}" for limit in THRESHOLDS.values())
        print(f"{label:10}{writer:10}{len(values):6}  {shares}")
    everything = common + [one for found in by_writer.values() for one in found]
    save(fit(everything, *vectors))


if __name__ == "__main__":
    main()
