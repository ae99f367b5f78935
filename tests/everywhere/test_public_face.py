"""Entry points translate. import-linter keeps the engine's modules from them, and this a run's insides."""

import ast
from pathlib import Path

import pytest

import checkrein

ENTRY_POINTS = ("cli", "gateway", "integrations", "review", "server", "testing", "workflows")


def reaches(source):
    """The lines that take `_context` from another object, or `state` or `lock` from a run.

    The OpenAI Agents SDK's `state` has a `_context` of its own.
    """
    found = []
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Attribute(value=holder, attr=name):
                pass
            case ast.Call(func=ast.Name("getattr"), args=[holder, ast.Constant(name), *_]):
                pass
            case ast.ClassDef(bases=bases) if "Run" in map(ast.unparse, bases):
                inside = [one for one in ast.walk(node) if isinstance(one, ast.Attribute)]
                found += [one.lineno for one in inside if one.attr in ("_context", "state", "lock")]
                continue
            case _:
                continue
        holder = ast.unparse(holder).partition("(")[0]
        if (name == "_context" and holder not in ("self", "state")) or (
            name in ("state", "lock") and holder.endswith("run")
        ):
            found.append(node.lineno)
    return found


@pytest.mark.parametrize(
    ("source", "lines"),
    [
        ("talk.run._context.add(entry)", [1]),
        ("getattr(guard, '_context')", [1]),
        ("with self._run.lock: pass", [1]),
        ("guard.run(id='a').state", [1]),
        ("class View(Run):\n def f(self): return self._context", [2]),
        ("run.events, app.state, self._context", []),
    ],
)
def test_what_counts(source, lines):
    assert reaches(source) == lines


@pytest.mark.parametrize("package", ENTRY_POINTS)
def test_no_entry_point_reaches_into_a_run(package):
    files = [*Path(checkrein.__file__).with_name(package).rglob("*.py")]
    assert files
    assert [f"{file}:{line}" for file in files for line in reaches(file.read_text())] == []
