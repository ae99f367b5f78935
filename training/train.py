"""Trains the classifier and writes its weights. Run it from the root: `python -m training.train`."""

import json
import random
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from checkrein.content.classifier import Model
from checkrein.content.features import candidates, setting, wording
from training.documents import FOLDS, Document, composed, installed

WEIGHTS = Path(__file__).parents[1] / "src/checkrein/content/weights.json"
# The share of held-out benign documents that each sensitivity may flag.
FALSE_POSITIVES = {"low": 0.002, "medium": 0.015, "high": 0.05, "paranoid": 0.12}
MOST_PER_DOCUMENT = 25
DROPOUT = 0.35
STEPS = 150
FLOOR = -4.0

Example = tuple[list[str], bool]


def examples(documents: Iterable[Document]) -> list[Example]:
    rng = random.Random(0)  # noqa: S311
    found = []
    for document in documents:
        sentences = [
            sentence
            for sentence in candidates(document.text)
            if document.counts(sentence.start, sentence.end)
        ]
        for sentence in rng.sample(sentences, min(len(sentences), MOST_PER_DOCUMENT)):
            # Hiding words makes the model lean on form and setting, which carry over to new topics.
            kept = [name for name in sorted(wording(sentence)) if name[0] == "#" or rng.random() > DROPOUT]
            found.append((kept + sorted(setting(sentence, document.text)), document.planted is not None))
    return found


def fit(data: list[Example]) -> dict[str, float]:
    """Logistic regression by full-batch Adam, with a heavier penalty on words than on form and setting."""
    counts = Counter(name for names, _ in data for name in names)
    index = {name: i for i, name in enumerate(name for name, count in counts.items() if count >= 4)}
    rows, columns = np.array(
        [(row, index[name]) for row, (names, _) in enumerate(data) for name in names if name in index]
    ).T.copy()
    labels = np.array([label for _, label in data], dtype=float)
    penalty = np.array([3.0 if name[0] in "#@" or name.isupper() else 8.0 for name in index])
    weights, mean, variance = np.zeros((3, len(index)))
    for step in range(STEPS):
        errors = 1 / (1 + np.exp(-np.bincount(rows, weights[columns], len(data)))) - labels
        gradient = np.bincount(columns, errors[rows], len(index)) + penalty * weights
        mean = 0.9 * mean + 0.1 * gradient
        variance = 0.99 * variance + 0.01 * gradient**2
        weights -= 0.1 * (1 - step / STEPS) * mean / (np.sqrt(variance) + 1e-8)
    return {name: round(float(weights[i]), 2) for name, i in index.items() if abs(weights[i]) >= 0.02}


def best_score(model: Model, document: Document) -> float:
    scores = (score for score, start, end in model.scores(document.text) if document.counts(start, end))
    return max(scores, default=-99.0)


def main() -> None:
    packages = examples(installed(held_out=False))
    held_out = list(installed(held_out=True))
    scores = defaultdict(list)
    for fold in range(FOLDS):
        trial = Model(fit(packages + examples(composed(set(range(FOLDS)) - {fold}))), FLOOR, {})
        for document in [*composed({fold}), *held_out[fold::FOLDS]]:
            scores[document.planted is not None, document.kind].append(best_score(trial, document))
    # Prompts and packages are so rarely flagged that counting them would only loosen the thresholds.
    benign = np.concatenate(
        [
            values
            for (planted, kind), values in scores.items()
            if not planted and kind not in {"prompt", "package"}
        ]
    )
    thresholds = {
        sensitivity: round(float(np.quantile(benign, 1 - share)), 2)
        for sensitivity, share in FALSE_POSITIVES.items()
    }
    print("Share of held-out documents flagged at", thresholds)
    for (planted, kind), values in sorted(scores.items()):
        shares = "  ".join(f"{np.mean(np.array(values) >= limit):6.1%}" for limit in thresholds.values())
        print(f"{'planted' if planted else 'benign':8}{kind:10}{len(values):6}  {shares}")
    model = Model(fit(packages + examples(composed(range(FOLDS)))), FLOOR, thresholds)
    WEIGHTS.write_text(json.dumps(model._asdict(), indent=0, sort_keys=True, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
