"""Runs suites of labelled cases: actions in YAML, and texts for the detectors in JSON Lines."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import get_args

from checkrein.content.scanner import Scanner
from checkrein.core.decision import Shadowed
from checkrein.core.errors import SpecError, UsageError
from checkrein.core.finding import Category
from checkrein.review.evals.scores import CaseResult, SuiteScore, all_promoted, check_name, promoted, score
from checkrein.review.json_file import JsonValue, read_values
from checkrein.review.policy.cases import read_cases
from checkrein.review.policy.trial import mismatch, run_cases
from checkrein.spec.load import Spec
from checkrein.spec.shadow import Suite
from checkrein.spec.spelling import suggest

_CATEGORIES = get_args(Category)


def run_suites(spec: Spec, names: Sequence[str] = ()) -> list[SuiteScore]:
    """The spec's suites, or only the named ones."""
    suites, scores = spec.settings.evals, []
    for name in dict.fromkeys(names or suites):
        if name not in suites:
            raise UsageError(f"The spec has no suite `{name}`. {suggest(name, suites)}")
        for index, agent in enumerate(suites[name].agents or ()):
            if agent not in (agents := spec.settings.agents):
                path = ("evals", name, "agents", index)
                raise SpecError([spec.problem(path, f"Unknown agent `{agent}`.", suggest(agent, agents))])
        files = [
            os.path.join(spec.folder_of("evals", name, "files", index), file)
            for index, file in enumerate(suites[name].files)
        ]
        scores.append(score(name, suites[name], _cases(spec, files)))
    return scores


def run_files(spec: Spec, files: list[str]) -> SuiteScore:
    """Files that belong to no suite. Every case must be met."""
    return score("(files)", Suite(files=files), _cases(spec, files))


def _cases(spec: Spec, files: list[str]) -> list[CaseResult]:
    """A file that is named twice counts once."""
    files = list({os.path.realpath(file): file for file in files}.values())
    texts = [file for file in files if file.lower().endswith(".jsonl")]
    return [*_actions(spec, [file for file in files if file not in texts]), *_texts(spec, texts)]


def _actions(spec: Spec, files: list[str]) -> Iterator[CaseResult]:
    if not files:
        return
    cases = [case for file in files for case in read_cases(file, spec.settings.tools).content.cases]
    for case, outcome in zip(cases, run_cases(spec, files).outcomes, strict=True):
        fired = {
            (check_name(reason), isinstance(reason, Shadowed))
            for reason in outcome.decision.reasons
            if promoted(reason).verdict != "allow"
        }
        yield CaseResult(
            case.name,
            outcome.location,
            case.expect != "allow",
            not outcome.failure,
            not mismatch(case, all_promoted(outcome.decision)),
            tuple(sorted(fired)),
        )


def _texts(spec: Spec, files: list[str]) -> Iterator[CaseResult]:
    scanner = Scanner(spec.settings.content, lambda: ())
    for file in files:
        line, seen = 1, 0
        if not (nodes := list(read_values(Path(file)))):
            raise UsageError(f"{file}: The file holds no cases.")
        for node in nodes:
            line, seen = line + node.text.count("\n", seen, node.start), node.start
            text, wanted = _text_case(node)
            found = {finding.category for finding in scanner.scan(text, None)}
            met = wanted <= found if wanted else not found
            fired = tuple((f"detector {name}", False) for name in sorted(found & wanted if wanted else found))
            yield CaseResult(
                ", ".join(sorted(wanted)) or "clean", f"{file}:{line}", bool(wanted), met, met, fired
            )


def _text_case(node: JsonValue) -> tuple[str, set[str]]:
    case = node.value
    if not (type(case) is dict and type(case.get("text")) is str and type(case.get("finds")) is list):
        raise node.error('A case has a `text` and a list, as in {"text": "Hello", "finds": []}.')
    for label in node.child("finds").children():
        if label.value not in _CATEGORIES:
            raise label.error(f"Expected one of {', '.join(_CATEGORIES)}.")
    return case["text"], set(case["finds"])
