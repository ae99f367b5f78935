"""A spec names its secrets and never holds them."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from checkrein.core.errors import Problem
from checkrein.spec.nodes import Fault, KeyPath, Node, problem_at
from checkrein.spec.secret_formats import KEY_FORMATS, STANDARD_FORMATS

NAME_RULE = "Use up to 64 letters, digits, `_`, `.` and `-`, and start with a letter."
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_.-]{0,63}")
_MAYBE_KEY = re.compile(r"\S{16}|://|-----BEGIN")
_USE_THE_VAULT = "Remove it and revoke it. Store its replacement with `checkrein secrets set NAME`."


def key_kind(text: str) -> str | None:
    """The kind of the first credential in `text`."""
    first = min(_keys(text), key=lambda key: key[1].start(), default=None)
    return first[0] if first else None


def _keys(text: str) -> Iterator[tuple[str, re.Match[str]]]:
    """Each credential after its kind. A format is compiled only if its marker is there, which is rare."""
    if _MAYBE_KEY.search(text):
        shapes = [(key.kind, f"(?<![A-Za-z0-9]){key.regex()}") for key in KEY_FORMATS if key.marker in text]
        for kind, shape in (*shapes, *STANDARD_FORMATS.items()):
            yield from ((kind, found) for found in re.finditer(shape, text, re.ASCII))


def _hidden(text: str) -> str:
    for key in sorted((found[0] for _, found in _keys(text)), key=len, reverse=True):
        text = text.replace(key, "(hidden)")
    return text


def is_secret_name(text: str) -> bool:
    return _NAME.fullmatch(text) is not None and key_kind(text) is None


def _name(text: str) -> str:
    if not is_secret_name(text):
        raise ValueError("This is not the name of a secret.", NAME_RULE)
    return text


SecretName = Annotated[str, AfterValidator(_name)]


def without_keys(problem: Problem) -> Problem:
    """A problem may quote a file that could not be read far enough to be searched."""
    texts = {"key": problem.key, "message": problem.message, "suggestion": problem.suggestion}
    if not any(map(key_kind, texts.values())):
        return problem
    key, message, suggestion = map(_hidden, texts.values())
    return replace(problem, key=key, message=message, suggestion=suggestion)


def literal_keys(node: Node, path: KeyPath = ()) -> Iterator[Problem]:
    """A problem for each credential among the values and their keys."""
    if isinstance(node.value, str) and (kind := key_kind(node.value)):
        yield _problem(node.file, node.line, path, kind)
    for step, child in node.children().items():
        if isinstance(step, str) and (kind := key_kind(step)):
            yield _problem(child.file, child.line, path, kind)
        else:
            yield from literal_keys(child, (*path, step))


def commented_keys(layer: Node) -> Iterator[Problem]:
    file = Path(layer.file)
    if layer.line is not None and file.is_file():
        for number, line in enumerate(file.read_text("utf-8", "replace").split("\n"), 1):
            if kind := key_kind(line.partition("#")[2]):
                yield _problem(layer.file, number, (), kind)


def _problem(file: str, line: int | None, path: KeyPath, kind: str) -> Problem:
    message = f"A spec must not hold a credential, and this looks like one ({kind})."
    return problem_at(file, line, Fault(path, message, _USE_THE_VAULT))
