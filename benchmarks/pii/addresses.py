"""Street addresses in sentences whose templates were left out of development.

Each line of FILE holds `text` and `spans` (`start`, `end`, `kind`).
A row's template is its text with every span blanked.
"""

import argparse
import hashlib
import json
import re
import sys
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from benchmarks.figures import Figure
from benchmarks.monitors import temporary_guard


def part_of(name: str) -> str:
    return "report" if hashlib.sha256(name.encode()).digest()[0] % 2 else "develop"


def template(row: dict[str, Any]) -> str:
    """The first words only, and without capitals or figures: later ones may be values that have no span."""
    text = row["text"]
    for span in sorted(row["spans"], key=lambda span: -span["start"]):
        text = f"{text[: span['start']]} {text[span['end'] :]}"
    return " ".join(re.findall(r"\b[a-z]+\b", text)[:4])


def overlap(spans: list[tuple[int, int]], others: list[tuple[int, int]]) -> int:
    return sum(any(first < end and start < last for first, last in others) for start, end in spans)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--part", choices=("develop", "report"), default="report")
    chosen = parser.parse_args()
    rows = [json.loads(line) for line in chosen.file.read_text("utf-8-sig").split("\n") if line.strip()]
    rows = [row for row in rows if part_of(template(row)) == chosen.part]
    found = right = labelled = recalled = 0
    with temporary_guard({"version": 1}) as guard:
        for row in rows:
            truth = [(span["start"], span["end"]) for span in row["spans"] if span["kind"] == "address"]
            guess = [each[2:] for each in guard.scan(row["text"], {"pii"}) if each.kind == "address"]
            found, right = found + len(guess), right + overlap(guess, truth)
            labelled, recalled = labelled + len(truth), recalled + overlap(truth, guess)
            if chosen.part == "develop" and overlap(truth, guess) + overlap(guess, truth) < len(
                truth + guess
            ):
                print(
                    repr(row["text"]),
                    *([row["text"][slice(*one)] for one in each] for each in (truth, guess)),
                )
    precision, recall = right / (found or 1), recalled / (labelled or 1)
    score = 2 * precision * recall / (precision + recall or 1)
    setting = f"{labelled} addresses, {len({*map(template, rows)})} templates"
    Figure("Personal data: address, left-out templates", "Python", setting, score, "F1", None, "≥ 0.7").note()
    print(f"{setting}: precision {precision:.3f}, recall {recall:.3f}, F1 {score:.3f}")


if __name__ == "__main__":
    main()
