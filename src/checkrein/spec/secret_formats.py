"""What credentials look like, by kind. The providers' keys are listed in secret_formats.toml."""

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

# A repetition that something must follow is bounded, which keeps matching linear.
STANDARD_FORMATS = {
    "jwt": r"eyJ[A-Za-z0-9_-]{8,512}\.eyJ[A-Za-z0-9_-]{8,}(?:\.[A-Za-z0-9_-]*)?",
    # The first line alone is no key: policies and descriptions mention it.
    "private_key": (
        r"-----BEGIN [A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)?-----"
        r"(?:\s|\\[rn]){0,64}(?:Proc-Type:|Version:|Comment:|[A-Za-z0-9+/]{32,})"
    ),
    # A password that starts like <password>, {password}, $PASSWORD or *** is a placeholder.
    "url_password": r"://[^\s/?#:\"]{0,128}:[^\s/?#@<{$*\"][^\s/?#@\"]{0,256}@",
}

_DATA = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
_CHOICE = re.compile(r"\((.*?)\)")
_STRETCH = re.compile(r"\{(\w+) (\d+)(?:-(\d+)|(\+))?\}")


class Stretch(NamedTuple):
    """Characters of one class, such as `[0-9]`. `most` is None where there is no limit."""

    characters: str
    least: int
    most: int | None


class KeyFormat(NamedTuple):
    """One provider's key. `marker` is the longest fixed text in it, such as its prefix."""

    kind: str
    template: str
    marker: str

    def stretches(self) -> tuple[list[Stretch], list[Stretch]]:
        """What comes before the marker, and what comes after it."""
        lead, _, rest = self.template.partition(self.marker)
        return list(_stretches(lead)), list(_stretches(rest))

    def regex(self) -> str:
        lead, rest = self.stretches()
        ending = f"(?!(?=[A-Za-z0-9]){rest[-1].characters})" if rest else ""
        return as_regex(lead) + re.escape(self.marker) + as_regex(rest) + ending


def as_regex(stretches: list[Stretch]) -> str:
    return "".join(f"{characters}{{{least},{most or ''}}}" for characters, least, most in stretches)


def _stretches(template: str) -> Iterator[Stretch]:
    while template:
        if found := _STRETCH.match(template):
            alphabet, least, most, unlimited = found.groups()
            characters = f"[{_DATA['alphabets'][alphabet]}]"
            yield Stretch(characters, int(least), None if unlimited else int(most or least))
        else:
            yield Stretch(re.escape(template[0]), 1, 1)
        template = template[found.end() if found else 1 :]


def _spelled_out(template: str) -> list[str]:
    if not (choice := _CHOICE.search(template)):
        return [template]
    start, rests = template[: choice.start()], _spelled_out(template[choice.end() :])
    return [start + option + rest for option in choice[1].split("|") for rest in rests]


KEY_FORMATS = [
    KeyFormat(kind, template, max(_STRETCH.sub(" ", template).split(), key=len))
    for kind, templates in _DATA["formats"].items()
    for choices in templates
    for template in _spelled_out(choices)
]
FORMAT_KINDS = (*_DATA["formats"], *STANDARD_FORMATS)
