"""The catalogue holds exactly the reason codes that the source can give."""

import ast
import re
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import get_args

import pytest
from pydantic import BaseModel

import checkrein
from checkrein.controls.idempotency import _FINDINGS
from checkrein.core.codes import catalogue
from checkrein.spec.answers import ClaimKind
from checkrein.spec.controls import UNITS, Budget, Limit
from checkrein.spec.models import Settings

SOURCE = Path(checkrein.__file__).parent
CODE = re.compile(r"[a-z]+\.[a-z_]+")
# What takes a code, and at which position.
MAKERS = {"Reason": 1, "Shadowed": 1, "Reason.ask": 0, "Reason.deny": 0, "Denied.because": 0, "Objection": 0}


@cache
def trees():
    return {path.relative_to(SOURCE).as_posix(): ast.parse(path.read_text()) for path in SOURCE.rglob("*.py")}


def calls(tree):
    return [(ast.unparse(node.func), node) for node in ast.walk(tree) if isinstance(node, ast.Call)]


def first_arguments(place, *functions):
    return {
        call.args[0].value
        for file, tree in trees().items()
        if file.startswith(place)
        for name, call in calls(tree)
        if name.endswith(functions) and call.args and isinstance(call.args[0], ast.Constant)
    }


def computed():
    """For each place where a code is not a literal, the codes that it can be."""
    network = first_arguments("confine/", "rules.deny", "self.deny", ".past_limit") | {"port"}
    return {
        ("confine/urls.py", "f'network.{code}'"): {f"network.{name}" for name in network},
        ("controls/idempotency.py", "f'idempotency.{finding}'"): {
            f"idempotency.{name}" for name in _FINDINGS
        },
        ("controls/meters.py", "f'{kind}.{unit}'"): {
            f"{model.__name__.lower()}.{unit}"
            for model in (Budget, Limit)
            for unit in UNITS
            if unit in model.model_fields
        },
        ("policy/engine.py", "f'policy.{verdict}'"): {"policy.ask", "policy.deny"},
        ("model/answers/checks.py", "f'answer.unsupported_{kind}'"): {
            f"answer.unsupported_{kind}" for kind in get_args(ClaimKind)
        },
        ("runtime/binding.py", "f'network.binding_{code}'"): {
            f"network.binding_{name}" for name in first_arguments("runtime/binding.py", "_refusal")
        },
        ("runtime/hook.py", "code"): {"hook.objected", "judge.objected"},
        ("runtime/hook.py", "f'{self.kind}.{code}'"): {
            f"{kind}.{name}" for kind in ("hook", "judge") for name in ("failed", "timeout")
        },
        ("controls/scope.py", "code"): first_arguments("controls/scope.py", "._deny"),
        # These pass on a code that was made elsewhere.
        ("core/decision.py", "self.code"): set(),
        ("core/errors.py", "code"): set(),
        ("engine/reasons.py", "HISTORY_LOST.code"): set(),
        ("flow/step.py", "code"): set(),
        ("gateway/mcp/gateway.py", "first.code"): set(),
        ("policy/engine.py", "_NO_ALLOW.code"): set(),
    }


def spellings(node, constants):
    if isinstance(node, ast.IfExp):
        return [*spellings(node.body, constants), *spellings(node.orelse, constants)]
    return [constants.get(node.id, node) if isinstance(node, ast.Name) else node]


def sweep(files):
    """The literal codes, and the places where one is computed."""
    literal, places = set(), set()
    for file, tree in files.items():
        constants = {
            ast.unparse(node.targets[0]): node.value for node in tree.body if isinstance(node, ast.Assign)
        }
        for name, call in calls(tree):
            # Outside the flow checks, an Objection is a hook's answer and has no code.
            if name not in MAKERS or (name == "Objection" and not file.startswith("flow/")):
                continue
            given = call.args[MAKERS[name] :][:1] + [key.value for key in call.keywords if key.arg == "code"]
            for node in (each for argument in given for each in spellings(argument, constants)):
                if isinstance(node, ast.Constant):
                    literal.add(node.value)
                else:
                    places.add((file, ast.unparse(node)))
    return literal, places


def test_the_catalogue_has_every_code_and_no_other():
    literal, places = sweep(trees())
    built = computed()
    assert places == built.keys(), "Say in `computed` which codes each such place can give."
    assert literal.union(*built.values()) == catalogue().keys(), "Bring core/codes.toml up to date."


@pytest.mark.parametrize(
    ("source", "literal", "places"),
    [
        ("Reason.deny('a.b', 'No.')", {"a.b"}, set()),
        ("Reason(verdict, code='a.b')", {"a.b"}, set()),
        ("NAME = 'a.b'\nDenied.because(NAME if x else 'a.c')", {"a.b", "a.c"}, set()),
        ("Reason.ask(f'a.{x}')", set(), {("new.py", "f'a.{x}'")}),
        ("open('a.txt')", set(), set()),
    ],
)
def test_the_sweep_sees_each_way_to_write_a_code(source, literal, places):
    assert sweep({"new.py": ast.parse(source)}) == (literal, places)


def models_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [model for inner in get_args(annotation) for model in models_in(inner)]


def is_setting(path):
    models = [Settings]
    for step in (step for step in path.split(".") if step != "NAME"):
        fields = [item for model in models for item in model.model_fields.items()]
        if step == "surfaces":
            fields = [
                (step, field) for _, field in models_in(dict(fields)[step].annotation)[0].model_fields.items()
            ]
        if not (found := [field for name, field in fields if (field.alias or name) == step]):
            return False
        models = [model for field in found for model in models_in(field.annotation)]
    return True


def test_each_entry_is_complete_and_names_a_real_setting():
    assert not is_setting("flow.absent")
    for code, entry in catalogue().items():
        assert CODE.fullmatch(code)
        assert (entry.cause[-1], entry.fix[-1]) == (".", "."), code
        assert entry.setting is None or is_setting(entry.setting), code


def test_explaining_loads_nothing_beyond_the_core():
    program = """
import sys, checkrein
assert [name for name in sys.modules if name.startswith("checkrein")] == ["checkrein"]
error = checkrein.Denied.because("run.closed", "Ended.", suggestion="")
assert "checkrein.core.codes" not in sys.modules
assert "Fix: Start a new run." in checkrein.explain(error)
print({name.split(".")[1] for name in sys.modules if name.startswith("checkrein.")}, "pydantic" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert done.stdout == "{'core'} False\n"
