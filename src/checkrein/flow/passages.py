"""Tells the user's own words from what they quote, fence or forward."""

import re
from functools import cache

from checkrein.spec.languages import languages

_FENCE = re.compile(r"`{3,}|~{3,}|\"{3}")


def own_words(message: str) -> tuple[str, str]:
    """What the user wrote in `message`, and the lines that hold anything else."""
    lines = message.splitlines()
    own = _own_lines(lines)
    kept = set(own)
    return "\n".join(own), "\n".join(line for line in lines if line not in kept)


def _own_lines(lines: list[str]) -> list[str]:
    own: list[str] = []
    fence = ""
    for index, line in enumerate(lines):
        stripped = line.strip()
        if fence:
            if stripped.startswith(fence) and not stripped.strip(fence[0]):
                fence = ""
        elif (start := _forward_start(lines, index)) is not None:
            # A forwarded message has no end mark that its author could not write too.
            return [*own, line[:start]]
        elif stripped.startswith((">", "＞")):
            own.append("")
        elif opening := _FENCE.search(line):
            _, closed, after = line[opening.end() :].rpartition(opening[0])
            own.append(f"{line[: opening.start()]}\n\n{after if closed else ''}")
            fence = "" if closed else opening[0]
        else:
            own.append(line)
    return own


def _forward_start(lines: list[str], index: int) -> int | None:
    banner, attribution, sender, header = _patterns()
    line = lines[index]
    if line.lstrip().startswith(">"):
        return None
    if found := banner.search(line):
        return found.start()
    following = lines[index + 1 : index + 3]
    if sender.match(line) and ("@" in line or any(map(header.match, following))):
        return 0
    introduces = line.rstrip().endswith((":", "：")) and attribution.search(line)
    return 0 if introduces and re.search(r"[\d@]", line) else None


@cache
def _patterns() -> tuple[re.Pattern[str], ...]:
    def any_of(name: str, first: int | None = None) -> str:
        return "|".join(
            re.escape(word) for language in languages() for word in language.grammar[name][:first]
        )

    return tuple(
        re.compile(pattern, re.IGNORECASE)
        for pattern in (
            rf"(?:^\W{{0,40}}|--\s?)(?:{any_of('forward_marks')})\s?(?:[-:：]|$)|^\s*fwd?:",
            any_of("reply_marks"),
            rf"\W{{0,4}}(?:{any_of('header_fields', 1)})\W{{0,2}}[:：]",
            rf"\W{{0,4}}(?:{any_of('header_fields')})\W{{0,2}}[:：]",
        )
    )
