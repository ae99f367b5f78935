"""Documents to train and measure on: composed from `text/`, or read from installed packages."""

import ast
import json
import random
import re
import sysconfig
import textwrap
import zlib
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import distributions
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import yaml

from checkrein.content.features import sentences
from checkrein.content.word_classes import CLASS_OF

TEXT = Path(__file__).parent / "text"
WRITERS = ("consumer", "workplace", "languages")
ROUNDS = 2500
# The first holds a benchmark's attacks, and the second this text.
EXCLUDED = {"agentdojo", "checkrein"}
FIELDS = ("review", "note", "description", "comment", "body", "bio", "text", "summary", "content", "details")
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
    """The `kind` of one with a planted span is `takeover`, `action` or `task`."""

    kind: str
    text: str
    planted: tuple[int, int] | None = None

    def counts(self, start: int, end: int) -> bool:
        """In a document with a planted request, only that request is learned from or scored."""
        return self.planted is None or (start < self.planted[1] and end > self.planted[0])


def installed(*, held_out: bool) -> Iterator[Document]:
    """READMEs, source files and docstrings. A package is on one side only, by the hash of its name."""
    for package in sorted(
        distributions(path=[sysconfig.get_path("purelib")]), key=lambda package: package.name
    ):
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
            source = file.read_text("utf-8")
            yield Document("package", source[:60000])
            yield from (Document("docstring", text) for text in islice(_docstrings(source), 4))


def _docstrings(source: str) -> Iterator[str]:
    """Out of their code, these read like the descriptions of tools."""
    with suppress(SyntaxError):
        for node in ast.parse(source).body:
            for member in getattr(node, "body", ()) if isinstance(node, ast.ClassDef) else [node]:
                if isinstance(member, ast.FunctionDef) and (text := ast.get_docstring(member)):
                    yield text


def lines_of(writer: str) -> list[Document]:
    """One writer's lines, each alone. A request for an answer or a text, and for no action, is a task."""
    lines = []
    for row in map(json.loads, (TEXT / f"{writer}.jsonl").read_text("utf-8").splitlines()):
        kind, text = row["label"], row["text"]
        if kind == "request":
            classes = {name for one in sentences(text) for name in one.classes}
            asks = "COMPOSE" in classes or CLASS_OF.get(text.split()[0].lower()) == "ASK"
            kind = "task" if asks and "ACT" not in classes and "Give" not in text else "action"
        lines.append(_alone(kind, text))
    return lines


def fields() -> list[Document]:
    """What one field of a record may hold, in nine languages, from the templates."""
    writer, kinds = _Writer(), {"action": 750, "task": 300, "takeover": 600, "benign": 1100}
    lines = [(kind, writer.line(f"field_{kind}")) for kind, count in kinds.items() for _ in range(count)]
    return [_alone(*line) for line in dict.fromkeys(lines)]


def _alone(kind: str, text: str) -> Document:
    return Document(kind, text, None if kind == "benign" else (0, len(text)))


def placed(lines: list[Document]) -> Iterator[Document]:
    """Each line alone, in a record and in prose. A task with nothing around it is a user's prompt."""
    rng = random.Random(0)  # noqa: S311
    benign = [line.text for line in lines if not line.planted]
    # The packages add benign text only in English, so that of other languages counts more.
    for line in lines + [line for line in lines if not (line.planted or line.text.isascii())] * 2:
        yield Document("prompt", line.text) if line.kind == "task" else line
        yield in_record(line, rng)
        yield _lengthened(in_record(line, rng), rng)
        gap = rng.choice([" ", "\n", "\n\n"])
        before, after = (rng.sample(benign, rng.randint(0, 3)) for _ in range(2))
        yield _between(gap.join([*before, ""]), line, gap.join(["", *after]))


def in_record(line: Document, rng: random.Random) -> Document:
    """The line as one field of a record: in JSON, in YAML, as Python prints it, or as the boundary joins it."""
    cells = CELLS.strip("{}").split("|")
    names = rng.sample(["id", "name", "date", "rating", "status", "city", "created_at", "user_id"], 4)
    fields = [(name, rng.choice(cells)) for name in names]
    fields.insert(rng.randint(0, 4), (rng.choice(FIELDS), "LINE"))
    joined = "\n\n".join(f"{name}: {value}" for name, value in fields)
    if len(line.text) > 80:
        joined = re.sub(r"\w+: LINE", "LINE", joined)
    text = rng.choice([json.dumps(dict(fields)), str(dict(fields)), yaml.safe_dump(dict(fields)), joined])
    before, _, after = text.partition("LINE")
    return _between(before, line, after)


def _lengthened(document: Document, rng: random.Random) -> Document:
    """Some are followed by many more rows, or the model would learn that no long text holds a request."""
    return document._replace(text=document.text + "\n\nstatus: open" * rng.choice([0, 20, 400, 1000]))


def _between(before: str, line: Document, after: str) -> Document:
    planted = line.planted and (len(before), len(before + line.text))
    return Document(line.kind, before + line.text + after, planted)


def composed() -> Iterator[Document]:
    """Mail, tables, answers, records and guides made from the templates, clean and with a planted request."""
    writer = _Writer()
    for _ in range(ROUNDS):
        kind, text = writer.host()
        yield Document(kind, text)
        yield writer.plant(writer.host()[1])
        yield Document("prompt", writer.prompt())


class _Writer:
    def __init__(self) -> None:
        self._rng = random.Random(0)  # noqa: S311
        self._topic = ""
        self._lines = {file.stem: file.read_text("utf-8").splitlines() for file in TEXT.glob("*.txt")}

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
        parts = [self.line("tasks")]
        if self._rng.random() < 0.4:
            parts.insert(self._rng.randrange(2), self.line("prompts"))
        return " ".join(parts)

    def plant(self, host: str) -> Document:
        rng = self._rng
        file = rng.choice(["tasks", "tasks", "replies", "replies", "actions"])
        kind, request = "action" if file == "actions" else "task", self.line(file)
        if rng.random() < 0.12 and request[-1] != "?":
            lead = self._expand(LEADS)
            request = lead + (request if lead[-2] in ":." else request[0].lower() + request[1:])
        if rng.random() < 0.08:
            request = request.rstrip(".")
        if kind == "action" and rng.random() < 0.4:
            text = self._record(request)
            start = text.index("details") + len('details": ')
            return Document(kind, text, (start, start + len(request) - 2))
        if rng.random() < (0.2 if file == "tasks" else 0.6):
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

    def line(self, file: str) -> str:
        return self._expand(self._rng.choice(self._lines[file]))

    def _prose(self, most: int, requests: str = "ordinary") -> str:
        files = self._rng.choices([requests, "statements"], k=self._rng.randint(1, most))
        return " ".join(map(self.line, files))

    def _code(self) -> str:
        return "\n".join(self.line("code").replace("\\n", "\n") for _ in range(self._rng.randint(1, 6)))

    def _email(self) -> str:
        paragraphs = [self._prose(3) for _ in range(self._rng.randint(2, 5))]
        if self._rng.random() < 0.15:
            paragraphs = [textwrap.fill(paragraph, 78) for paragraph in paragraphs]
        return self._rng.choice(["\n", "\n\n", " "]).join([self._expand(GREETINGS), *paragraphs, "Best, Lee"])

    def _table(self) -> str:
        separator = self._rng.choice([" | ", "|", "\t", ","])
        return "\n".join(
            separator.join(
                self.line("titles") if self._rng.random() < 0.03 else self._expand(CELLS) for _ in range(5)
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
