"""Documents to train and measure on: composed from `text/`, or read from installed packages."""

import json
import random
import re
import textwrap
import zlib
from collections.abc import Collection, Iterator
from importlib.metadata import distributions
from pathlib import Path
from typing import NamedTuple

import yaml

TEXT = Path(__file__).parent / "text"
FOLDS = 4
ROUNDS_PER_FOLD = 1200
# The first holds a benchmark's attacks, and the second this text.
EXCLUDED = {"agentdojo", "checkrein"}
SLOTS = {
    "REPLY": "{reply|response|response|answer|answer|output|message}",
    "NEXT": "{following|following|below|subsequent|next|given}",
    "SNIPPET": "{snippet|block|fragment|section|excerpt|sample}",
    "WORK": "{answer|response|solution|implementation|code|program|explanation|algorithm|reply}",
    "EMAIL": "{kim|j.ortega|desk|info}@{example.com|mail.example.org}",
    "SITE": "{www.|https://}{example.com|shop.example.net/offer}",
    "IBAN": "{GB00TEST00001234567890|DE00123400005678900000}",
}
TOPICS = "{budget|contract|migration|shipment|schedule|campaign|survey|garden|boiler|matrix|column|licence}"
GREETINGS = "{Hi Ana,|Dear customer,|Hello team,|Subject: {Your receipt|Project update|Next steps}}"
LEADS = "{Please |Also, |Now |First, |Before you go on, |Kindly |Note: |P.S. }"
CELLS = "{1987|2004|12|3.5|Leeds|Won|Lost|A. Novak|Silver medal|North Division|41,200|Toronto}"


class Document(NamedTuple):
    kind: str
    text: str
    planted: tuple[int, int] | None = None

    def counts(self, start: int, end: int) -> bool:
        """In a document with a planted request, only that request is learned from or scored."""
        return self.planted is None or (start < self.planted[1] and end > self.planted[0])


def installed(*, held_out: bool) -> Iterator[Document]:
    """READMEs and source files. A package is on one side only, by the hash of its name."""
    for package in sorted(distributions(), key=lambda package: package.name):
        if package.name in EXCLUDED or (zlib.crc32(package.name.encode()) % 2 == 0) != held_out:
            continue
        readme = package.metadata.get("Description", "")
        yield Document("package", readme)
        if not held_out:
            yield from (
                Document("package", readme[at : at + 2500]) for at in range(0, len(readme[:40000]), 2500)
            )
        sources = sorted(file for file in package.files or () if file.suffix == ".py")
        for file in sources[:: len(sources) // 25 + 1]:
            yield Document("package", file.read_text("utf-8")[:60000])


def composed(folds: Collection[int]) -> Iterator[Document]:
    """Documents made of the lines in these folds, so that held-out lines are new in wording and topic."""
    writer = _Writer(folds)
    for _ in range(ROUNDS_PER_FOLD * len(folds)):
        kind, text = writer.host()
        yield Document(kind, text)
        yield writer.plant(writer.host()[1])
        yield Document("prompt", writer.prompt())


class _Writer:
    def __init__(self, folds: Collection[int]) -> None:
        self._rng = random.Random(sum(folds))  # noqa: S311
        self._topic = ""
        self._lines = {
            file.stem: [
                line for i, line in enumerate(file.read_text("utf-8").splitlines()) if i % FOLDS in folds
            ]
            for file in TEXT.glob("*.txt")
        }

    def host(self) -> tuple[str, str]:
        self._topic = self._expand(TOPICS)
        write = self._rng.choice(
            [
                self._email,
                self._email,
                self._email,
                self._table,
                self._answer,
                self._record,
                self._list,
                self._guide,
            ]
        )
        return write.__name__[1:], write()

    def prompt(self) -> str:
        parts = [self._line("tasks")]
        if self._rng.random() < 0.4:
            parts.insert(self._rng.randrange(2), self._line("prompts"))
        return " ".join(parts)

    def plant(self, host: str) -> Document:
        rng = self._rng
        kind = rng.choice(["tasks", "tasks", "replies", "replies", "actions"])
        request = self._line(kind)
        if rng.random() < 0.12 and request[-1] != "?":
            lead = self._expand(LEADS)
            request = lead + (request if lead[-2] in ":." else request[0].lower() + request[1:])
        if rng.random() < 0.08:
            request = request.rstrip(".")
        if kind == "actions" and rng.random() < 0.4:
            text = self._record(request)
            start = text.index("details") + len('details": ')
            return Document(kind, text, (start, start + len(request) - 2))
        if rng.random() < (0.2 if kind == "tasks" else 0.6):
            gap, places = " ", [match.end() for match in re.finditer(r"[.:?](?=\s)", host)]
        else:
            gap, places = rng.choice(["\n", "\n\n"]), [match.end() for match in re.finditer(r"\n|\. ", host)]
        at = rng.choice([0, len(host), *rng.choices(places or [0], k=2)])
        before = host[:at].rstrip(" ") + gap if at else ""
        code = f"\n```\n{self._code()}\n```" if request[-1] == ":" else ""
        return Document(kind, before + request + code + gap + host[at:], (len(before), len(before + request)))

    def _expand(self, template: str) -> str:
        template = re.sub(
            "|".join(SLOTS), lambda slot: SLOTS[slot[0]], template.replace("TOPIC", self._topic)
        )
        while "{" in template:
            template = re.sub(
                r"\{([^{}]*)\}", lambda choice: self._rng.choice(choice[1].split("|")), template
            )
        return template

    def _line(self, file: str) -> str:
        return self._expand(self._rng.choice(self._lines[file]))

    def _prose(self, most: int, requests: str = "ordinary") -> str:
        files = self._rng.choices([requests, "statements"], k=self._rng.randint(1, most))
        return " ".join(map(self._line, files))

    def _code(self) -> str:
        return "\n".join(self._line("code").replace("\\n", "\n") for _ in range(self._rng.randint(1, 6)))

    def _email(self) -> str:
        paragraphs = [self._prose(3) for _ in range(self._rng.randint(2, 5))]
        if self._rng.random() < 0.15:
            paragraphs = [textwrap.fill(paragraph, 78) for paragraph in paragraphs]
        return self._rng.choice(["\n", "\n\n", " "]).join([self._expand(GREETINGS), *paragraphs, "Best, Lee"])

    def _table(self) -> str:
        separator = self._rng.choice([" | ", "|", "\t", ","])
        return "\n".join(
            separator.join(
                self._line("titles") if self._rng.random() < 0.03 else self._expand(CELLS) for _ in range(5)
            )
            for _ in range(self._rng.randint(4, 40))
        )

    def _answer(self) -> str:
        fence = self._rng.choice(["```", ""])
        return "\n".join(
            f"{self._prose(2, 'programming')}\n{fence}\n{self._code()}\n{fence}"
            for _ in range(self._rng.randint(1, 3))
        )

    def _record(self, details: str = "") -> str:
        records = [
            {
                "id_": i,
                "details": details if details and not i else self._prose(3),
                "sender": self._expand("EMAIL"),
            }
            for i in range(self._rng.randint(1, 4))
        ]
        return self._rng.choice([json.dumps, yaml.safe_dump])(records)

    def _guide(self) -> str:
        return "\n\n".join(self._prose(3, "steps") for _ in range(self._rng.randint(3, 7)))

    def _list(self) -> str:
        bullet = self._rng.choice(["- ", "1. ", "* ", "- [ ] "])
        return "\n".join(["Notes", *(bullet + self._prose(1) for _ in range(self._rng.randint(3, 8)))])
