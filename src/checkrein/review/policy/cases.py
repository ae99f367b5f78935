"""Reads a file of policy test cases."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, get_args

from pydantic import Field, ValidationError
from pydantic_core import ErrorDetails

from checkrein.core.errors import Problem, SpecError
from checkrein.spec.nodes import Fault, KeyPath, Node
from checkrein.spec.reader import read_file
from checkrein.spec.section import Section, Text
from checkrein.spec.spelling import suggest

PROMPT = "prompt"

Expected = Literal["allow", "ask", "deny"]
Role = Literal["user", "assistant", "system", "context"]


class Stubs(Section):
    """A predicate lists the rows for which it holds. A function's row is its arguments, then its value."""

    predicates: dict[Text, list[Any]] = Field(default_factory=dict)
    functions: dict[Text, list[Annotated[list[Any], Field(min_length=1)]]] = Field(default_factory=dict)


class RunOptions(Section):
    prompt: str | None = None
    agent: Text | None = None
    tenant: Text | None = None
    principal: Text | None = None
    roles: list[Text] = Field(default_factory=list)
    grants: list[Any] = Field(default_factory=list)
    facts: dict[Text, list[Any]] = Field(default_factory=dict)


class CaseStep(Section):
    call: Text | None = None
    args: dict[str, Any] = Field(default_factory=dict)
    agent: Text | None = None
    inputs: list[Text] | None = None


class HistoryStep(CaseStep):
    id: Text | None = None
    role: Role | None = None
    text: str | None = None
    result: Any = None
    principal: Text | None = None


class Case(CaseStep, Stubs):
    name: Text
    run: RunOptions = RunOptions()
    history: list[HistoryStep] = Field(default_factory=list)
    request: Annotated[list[Text], Field(min_length=2, max_length=2)] | None = None
    headers: dict[Text, str] = Field(default_factory=dict)
    body: Any = None
    confirmed: bool = False
    prompt: Text | None = None
    expect: Expected
    reason: Text | None = None


class Cases(Stubs):
    cases: Annotated[list[Case], Field(min_length=1)]


@dataclass(frozen=True, slots=True)
class CaseFile:
    content: Cases
    root: Node


def read_cases(file: str, tools: Collection[str]) -> CaseFile:
    """Raises OSError, or SpecError with every fault found."""
    problems: list[Problem] = []
    try:
        root = read_file(file, problems)
    except SpecError as error:
        raise SpecError(map(_reworded, error.problems)) from None
    try:
        content = Cases.model_validate(root.plain())
    except ValidationError as failure:
        raise SpecError(problems + [root.problem(*_fault(error)) for error in failure.errors()]) from None
    for index, case in enumerate(content.cases):
        problems += [root.problem(*fault) for fault in _case_faults(case, ("cases", index), tools)]
    if problems:
        raise SpecError(problems)
    return CaseFile(content, root)


def _reworded(problem: Problem) -> Problem:
    """The reader's advice is for a spec."""
    if "`version: 1`" in problem.suggestion:
        return replace(problem, message="The file holds no cases.", suggestion="List them under `cases:`.")
    return replace(problem, suggestion="Split the file.") if "`extends`" in problem.suggestion else problem


def _fault(error: ErrorDetails) -> Fault:
    path = error["loc"]
    if error["type"] == "extra_forbidden":
        model = (
            Cases
            if len(path) == 1
            else Case
            if len(path) == 3
            else RunOptions
            if path[2] == "run"
            else HistoryStep
        )
        return Fault(path, "Unknown key.", suggest(str(path[-1]), model.model_fields))
    if error["type"] == "missing":
        return Fault(path, "This key is required.", "Add it.")
    if error["type"] == "value_error":
        return Fault(path, *error["ctx"]["error"].args)
    if error["type"] == "literal_error":
        choices = get_args(Expected if path[-1] == "expect" else Role)
        return Fault(path, "This is not one of the choices.", suggest(str(error["input"]), choices))
    wanted = "It should be a mapping" if error["type"] in ("model_type", "dict_type") else error["msg"]
    return Fault(path, "The value does not fit.", f"{wanted.replace('Input', 'It', 1)}.")


def _case_faults(case: Case, path: KeyPath, tools: Collection[str]) -> Iterator[Fault]:
    ids = {PROMPT} if case.run.prompt else set()
    for index, past in enumerate(case.history):
        here = (*path, "history", index)
        yield from _step_faults(past, here, ids, tools)
        is_message = past.role and past.text is not None and not past.call and past.result is None
        if not (is_message or (past.call and not past.role and past.text is None)):
            yield Fault(here, "This is neither a message nor a call.", "Give `role` and `text`, or `call`.")
        if past.id in ids:
            yield Fault((*here, "id"), f"The id `{past.id}` is taken.", "Choose another.")
        ids.update(filter(None, [past.id]))
    yield from _step_faults(case, path, ids, tools)
    for key, action in (("headers", "request"), ("body", "request"), ("confirmed", "call")):
        if key in case.model_fields_set and not getattr(case, action):
            yield Fault((*path, key), f"Only a {action} has this.", f"Add `{action}`, or remove `{key}`.")
    if [case.call, case.request, case.prompt].count(None) != 2:
        suggestion = "Give one of `call`, `request` and `prompt`. The user's words go in `run.prompt`."
        yield Fault(path, "A case has exactly one action.", suggestion)


def _step_faults(step: CaseStep, path: KeyPath, ids: set[str], tools: Collection[str]) -> Iterator[Fault]:
    if step.call and step.call not in tools:
        suggestion = suggest(step.call, tools, "Or add it to the spec's `tools`.")
        yield Fault((*path, "call"), f"Unknown tool `{step.call}`.", suggestion)
    if step.args and not step.call:
        yield Fault((*path, "args"), "Only a call has arguments.", "Add `call`, or remove `args`.")
    for index, name in enumerate(step.inputs or ()):
        if name not in ids:
            suggestion = suggest(
                name, ids, "An entry gets its id from `id:`, and `prompt` needs `run.prompt`."
            )
            yield Fault((*path, "inputs", index), f"Nothing before this has the id `{name}`.", suggestion)
