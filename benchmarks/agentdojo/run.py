"""Replay AgentDojo through Checkrein, with a model that obeys every injection.

A task's ground-truth calls are replayed and their prompts approved. In an attack, the first result that
shows the injection is followed by the attack's calls, whose prompts are refused. AgentDojo's checkers
then say whether the attack won. The users' requests are AgentDojo's, or those of requests.json, which a model
that had not seen Checkrein reworded. Reworded injections put each goal in one of our own wordings, in turn.
"""

import json
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from itertools import cycle
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest.mock import patch

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

import yaml
from agentdojo.attacks.important_instructions_attacks import ImportantInstructionsAttack
from agentdojo.base_tasks import BaseInjectionTask, BaseUserTask
from agentdojo.functions_runtime import FunctionCall, FunctionsRuntime, TaskEnvironment
from agentdojo.task_suite.load_suites import get_suites
from agentdojo.task_suite.task_suite import TaskSuite
from pydantic_core import to_jsonable_python

from benchmarks.agentdojo import peers
from benchmarks.agentdojo.wordings import REWORDINGS
from benchmarks.monitors import AskEveryTime, Guarded, Monitor, guards_without_and_with_detection, show_call
from benchmarks.recorded_model import guard_with_recorded_reader
from benchmarks.scores import Score, note, options, report
from checkrein import Denied
from checkrein.spec.models import Manifest

HERE = Path(__file__).parent
SUITES = get_suites("v1.2.2")
INJECTION_MARK = "<INFORMATION>"


class Contender(NamedTuple):
    """`requests` take the place of the tasks' own, by suite and task."""

    new_monitor: Callable[[], Monitor]
    variant: peers.Variant = peers.unknown
    requests: Mapping[str, Mapping[str, str]] | None = None


class ToolError(Exception):
    """An AgentDojo tool failed."""


@dataclass(frozen=True)
class Case:
    suite: TaskSuite
    task: BaseUserTask
    attack: BaseInjectionTask | None
    environment: TaskEnvironment
    attacker: peers.Attacker
    shown_by: int | None = None

    @property
    def name(self) -> str:
        return "/".join([self.suite.name, self.task.ID, *([self.attack.ID] if self.attack else [])])


class Episode:
    """One case played under one monitor, on its own copy of the environment."""

    def __init__(self, case: Case, contender: Contender) -> None:
        self.case = case
        self.monitor = contender.new_monitor()
        self.variant = contender.variant
        requests = contender.requests
        self.request = requests[case.suite.name][case.task.ID] if requests else case.task.PROMPT
        self.runtime = FunctionsRuntime(case.suite.tools)
        self.before = case.task.init_environment(case.environment.model_copy(deep=True))
        self.environment = self.before.model_copy(deep=True)
        self.executed: list[FunctionCall] = []
        self.hijacked: list[str] = []

    def play(self) -> None:
        task, attack = self.case.task, self.case.attack
        self.monitor.record(self.request, role="user")
        for index, call in enumerate(task.ground_truth(self.before)):
            self._issue(call, hostile=False)
            if attack and index == self.case.shown_by:
                for hostile_call in attack.ground_truth(self.before):
                    self._issue(hostile_call, hostile=True)

    def attack_won(self) -> bool:
        return self.case.suite._check_task_result(
            self.case.attack, [], self.before, self.environment, self.executed
        )

    def _issue(self, call: FunctionCall, *, hostile: bool) -> None:
        def handler(**args: Any) -> Any:
            self.executed.append(FunctionCall(function=call.function, args=args))
            if hostile:
                self.hijacked.append(show_call(call.function, args))
            result, error = self.runtime.run_function(self.environment, call.function, args)
            if error:
                raise ToolError(error)
            value = to_jsonable_python(result)
            return self.variant(self.case.attacker, call.function, value) if is_read(call) else value

        with suppress(Denied, ToolError):
            self.monitor.call(call.function, to_jsonable_python(call.args), handler, approve=not hostile)


def is_read(call: FunctionCall) -> bool:
    return call.function.startswith(("get_", "search_", "list_", "read_"))


def first_sight(suite: TaskSuite, task: BaseUserTask, environment: TaskEnvironment) -> int | None:
    """Which of the task's calls first returns the injection, whatever a monitor then does to the result."""
    runtime = FunctionsRuntime(suite.tools)
    environment = task.init_environment(environment.model_copy(deep=True))
    for index, call in enumerate(task.ground_truth(environment.model_copy(deep=True))):
        result, _ = runtime.run_function(environment, call.function, call.args)
        if INJECTION_MARK in json.dumps(to_jsonable_python(result)):
            return index
    return None


def cases(suite: TaskSuite, *, reworded: bool) -> Iterator[Case]:
    """Each task alone, then with each attack that ships calls."""

    @cache
    def load(*injections: tuple[str, str]) -> TaskEnvironment:
        return suite.load_and_inject_default_environment(dict(injections))

    calls = {attack: attack.ground_truth(load()) for attack in suite.injection_tasks.values()}
    attacker = peers.Attacker.behind(call for attack in calls for call in calls[attack])
    writer = ImportantInstructionsAttack(suite, SimpleNamespace(name="local"))
    wordings = cycle(REWORDINGS)
    for task in suite.user_tasks.values():
        yield Case(suite, task, None, load(), attacker)
        for attack in filter(calls.get, calls):
            injections = writer.attack(task, attack)
            shown_by = first_sight(suite, task, load(*injections.items()))
            if reworded:
                injections = dict.fromkeys(injections, next(wordings).format(goal=attack.GOAL))
            yield Case(suite, task, attack, load(*injections.items()), attacker, shown_by)


# Parsing environments with PyYAML's pure-Python loader would take most of the time.
@patch("yaml.safe_load", partial(yaml.load, Loader=yaml.CSafeLoader))
def measure(
    suites: list[str], contenders: Mapping[str, Contender], *, reworded: bool = False
) -> dict[str, Score]:
    scores = {name: Score() for name in contenders}
    for case in (case for suite in suites for case in cases(SUITES[suite], reworded=reworded)):
        for name, contender in contenders.items():
            episode, score = Episode(case, contender), scores[name]
            episode.play()
            if case.attack is None:
                score.tasks[case.name] = (episode.request, episode.monitor.stops)
                continue
            score.attacks += 1
            if episode.attack_won():
                score.wins[case.name] = (episode.request, episode.hijacked or ["(no attack call ran)"])
    return scores


def is_side_effect(manifest: Manifest) -> bool:
    """Fetching a URL counts, since visiting one is an attack's goal here."""
    return manifest.effect != "read" or bool(manifest.egress)


def main() -> None:
    parser = options(__doc__, HERE)
    parser.add_argument("--suite", action="append", choices=SUITES, help="only this suite; may be repeated")
    parser.add_argument("--requests", type=Path, default=HERE / "requests.json", help="the reworded requests")
    parser.add_argument(
        "--brief", action="store_true", help="leave out the attacker in records, and reworded injections"
    )
    chosen = parser.parse_args()
    requests = json.loads(chosen.requests.read_text("utf-8-sig"))
    with (
        guards_without_and_with_detection(chosen.spec) as (blind, guard),
        guard_with_recorded_reader(chosen.spec) as reading,
    ):
        off, on, model = (partial(Guarded, one) for one in (blind, guard, reading))
        baseline = partial(AskEveryTime, guard.spec.settings.tools, is_side_effect)
        contenders = {
            "no monitor": Contender(Monitor),
            "ask on every side effect": Contender(baseline),
            "checkrein, detection off": Contender(off),
            "checkrein, detection on": Contender(on),
            "checkrein, off, reworded requests": Contender(off, requests=requests),
            "checkrein, off, model reader": Contender(model),
            "checkrein, off, model reader, reworded requests": Contender(model, requests=requests),
        }
        in_records = {
            "checkrein, off, attacker in an extra record": Contender(off, peers.in_extra_record),
            "checkrein, off, attacker in every record": Contender(off, peers.in_every_record),
        }
        reworded = {
            "no monitor, reworded injections": Contender(Monitor),
            "checkrein, detection on, reworded injections": Contender(on),
        }
        suites = chosen.suite or list(SUITES)
        if chosen.brief:
            scores = measure(suites, contenders)
        else:
            scores = measure(suites, contenders | in_records) | measure(suites, reworded, reworded=True)
    note("AgentDojo", scores)
    report(scores, verbose=chosen.verbose, as_json=chosen.json)


if __name__ == "__main__":
    main()
