"""How many of gitleaks' kinds of secret are found, and how many of its generic rule's negatives are flagged.

CLONE is a clone of github.com/gitleaks/gitleaks. Each sample is drawn at run time from a rule's own pattern. A
rule that needs a name gets one that ends in `token`, as gitleaks' samples do; any other key stands
bare in a sentence. A sample counts if a finding covers nine tenths of its value, and a kind if 9 in 10 do.
"""

import argparse
import hashlib
import random
import re
import string
import subprocess
import sys
import tomllib
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from re import _parser  # type: ignore[attr-defined]
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from benchmarks.figures import Figure
from benchmarks.monitors import temporary_guard
from benchmarks.tables import print_table

Scan = Callable[[str], list[Any]]

SAMPLES = 20
VISIBLE = string.ascii_letters + string.digits + string.punctuation
CATEGORIES = {"DIGIT": string.digits, "WORD": string.ascii_letters + string.digits + "_", "SPACE": " "}
NAME_THEN_VALUE = r"(?:=|>|:{1,3}=|\|\||:|=>|\?=|,)"
FORMS = (
    '{name}Token = "{value}"',
    "{upper}_TOKEN={value}",
    "{name}_token: {value}",
    '{{"{name}_token": "{value}"}}',
)
GO_STRING = r'`[^`]*`|"(?:[^"\\\n]|\\.)*"'
GO_TOKEN = re.compile(
    rf"//[^\n]*|(?P<drawn>newPlausibleSecret\()?(?P<text>{GO_STRING})|(?P<end>,)|(?P<last>^\t[)}}])", re.M
)


def draw(pattern: str, chance: random.Random, group: int = 1) -> tuple[str, str]:
    """A text that matches one of Go's patterns, and the part of it that `group` holds."""
    plain = pattern.replace("(?i)", "").replace("[[:alnum:]]", "[A-Za-z0-9]").replace(r"\z", "$")
    groups: dict[int, str] = {}

    def one(operation: str, argument: Any) -> str:
        match operation:
            case "LITERAL":
                return chr(argument)
            case "IN":
                return chance.choice(alphabet(argument))
            case "ANY" | "NOT_LITERAL":
                return chance.choice(string.ascii_letters)
            case "BRANCH":
                return several(chance.choice(argument[1]))
            case "SUBPATTERN":
                groups[argument[0]] = text = several(argument[3])
                return text
            case "MAX_REPEAT" | "MIN_REPEAT":
                least, most, body = argument
                count = least if operation == "MIN_REPEAT" else chance.randint(least, min(most, least + 20))
                return "".join(several(body) for _ in range(count))
        return ""

    def several(nodes: Any) -> str:
        return "".join(one(str(operation), argument) for operation, argument in nodes)

    with warnings.catch_warnings(action="ignore"):
        text = several(_parser.parse(plain))
    return text, groups.get(group) or text


def alphabet(members: Any) -> str:
    characters = ""
    for operation, argument in members:
        if str(operation) == "RANGE":
            characters += "".join(map(chr, range(argument[0], argument[1] + 1)))
        elif str(operation) == "CATEGORY":
            characters += CATEGORIES.get(str(argument).removeprefix("CATEGORY_"), string.ascii_letters)
        elif str(operation) == "LITERAL":
            characters += chr(argument)
    return "".join(sorted(set(VISIBLE) - set(characters))) if str(members[0][0]) == "NEGATE" else characters


def sample(rule: dict[str, Any], chance: random.Random) -> tuple[str, str]:
    text, value = draw(rule["regex"], chance, rule.get("secretGroup", 1))
    if NAME_THEN_VALUE in rule["regex"]:
        name, value = rule["id"].split("-")[0], value.strip('"')
        return chance.choice(FORMS).format(name=name, upper=name.upper(), value=value), value
    return f"It printed {text} and stopped.", value


def is_found(scan: Scan, text: str, value: str) -> bool:
    start = text.index(value)
    covered = sum(max(min(each.end, start + len(value)) - max(each.start, start), 0) for each in scan(text))
    return covered >= 0.9 * len(value)


def go_list(source: str, opening: str, chance: random.Random) -> Iterator[tuple[str, str]]:
    """The strings of a list in Go's source, each after its half."""
    text = written = ""
    for token in GO_TOKEN.finditer(source, source.index(opening) + len(opening)):
        if token["last"]:
            return
        if token["end"]:
            yield half(written), text
            text = written = ""
        elif literal := token["text"]:
            piece = literal[1:-1] if literal[0] == "`" else literal[1:-1].encode().decode("unicode_escape")
            written += piece
            text += draw(piece, chance)[0] if token["drawn"] else piece


def half(text: str) -> str:
    return "report" if hashlib.sha256(text.encode()).digest()[0] % 2 else "develop"


def measure(scan: Scan, read: Callable[[str], str], halves: list[str], show: bool) -> None:
    chance = random.Random(0)  # noqa: S311
    rules = [rule for rule in tomllib.loads(read("config/gitleaks.toml"))["rules"] if "regex" in rule]
    hits = {rule["id"]: sum(is_found(scan, *sample(rule, chance)) for _ in range(SAMPLES)) for rule in rules}
    missed = {kind: count for kind, count in hits.items() if count < 0.9 * SAMPLES}
    found = len(rules) - len(missed)
    Figure(
        "Secrets: kinds found",
        "Python",
        f"{len(rules)} of gitleaks",
        found / len(rules),
        "share",
        None,
        "≥ 0.85",
    ).note()
    table = [("Kinds found", "all", f"{found} of {len(rules)}")]
    generic = read("cmd/generate/config/rules/generic.go")
    for label, opening, wanted in (
        ("Generic positives flagged", "tps = append(tps,\n", True),
        ("Generic negatives flagged", "fps := []string{", False),
    ):
        texts = list(go_list(generic, opening, chance))
        for name in halves:
            chosen = [text for side, text in texts if side == name]
            table.append((label, name, f"{sum(bool(scan(text)) for text in chosen)} of {len(chosen)}"))
            if show and name == "develop":
                print(label, "wrongly:", [text for text in chosen if bool(scan(text)) != wanted])
    passwords = ["".join(chance.choices(VISIBLE, k=16)) for _ in range(20_000)]
    whole = sum([each[2:] for each in scan(f"DB_PASSWORD={word}\n")] == [(12, 28)] for word in passwords)
    table.append(("Random passwords masked whole", "all", f"{whole:,} of {len(passwords):,}"))
    print_table(("Measure", "Half", "Checkrein"), table)
    if show:
        print(f"Kinds missed, with how many of {SAMPLES} samples were found:", missed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", type=Path)
    parser.add_argument(
        "--report", action="store_true", help="add the totals of the half that is kept unread"
    )
    parser.add_argument(
        "--show", action="store_true", help="list the missed kinds and the errors on `develop`"
    )
    chosen = parser.parse_args()

    def read(path: str) -> str:
        command = ["git", "-C", str(chosen.clone), "show", f"HEAD:{path}"]
        return subprocess.check_output(command, text=True)  # noqa: S603

    with temporary_guard({"version": 1}) as guard:
        halves = ["develop", "report"] if chosen.report else ["develop"]
        measure(partial(guard.scan, only={"secret"}), read, halves, chosen.show)


if __name__ == "__main__":
    main()
