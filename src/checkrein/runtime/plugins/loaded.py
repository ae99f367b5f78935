"""The plugins of one guard, each in the form in which the runtime uses it."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Any

from checkrein.content.scanner import Scanner
from checkrein.core.approval import Approver
from checkrein.core.errors import Problem, SpecError, UsageError
from checkrein.engine.tool import Check
from checkrein.runtime.hook import Hook, globs
from checkrein.runtime.plugins.bounded import Bounded
from checkrein.runtime.plugins.detectors import Detector, ExtendedScanner
from checkrein.runtime.plugins.discovery import Unusable, find, make
from checkrein.runtime.plugins.evaluators import Evaluator
from checkrein.runtime.plugins.sandboxes import Confiner
from checkrein.spec.load import Spec
from checkrein.spec.models import Manifest
from checkrein.spec.nodes import KeyPath
from checkrein.spec.plugins import DetectorPlugin, EvaluatorPlugin, JudgePlugin, Kind, Plugin, SandboxPlugin
from checkrein.spec.spelling import suggest


class LoadedPlugins:
    """Raises SpecError with every plugin that cannot be used."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self.detectors: list[Detector] = []
        self.judges: list[Hook] = []
        self.evaluators: list[Evaluator] = []
        self.approver: Approver | None = None
        self.sandbox: Confiner | None = None
        settings, problems = spec.settings.plugins, []
        for kind, name, entry, path in settings.named():
            try:
                self._add(kind, name, entry, path, make(kind, find(kind, name, settings.allow), entry))
            except Unusable as fault:
                problems.append(spec.problem(path, *fault.args))
        if problems:
            raise SpecError(problems)

    def scanner(self, vault_values: Callable[[], Sequence[str]]) -> Scanner:
        return ExtendedScanner(self._spec.settings.content, vault_values, self.detectors)

    def checks_of(self, tool: str, manifest: Manifest) -> list[Check]:
        return [partial(one.check, manifest) for one in self.evaluators if one.covers(tool)]

    def require_tools(self, known: Collection[str]) -> None:
        """A misspelt name would switch an evaluator off. An MCP server's tools may not be known yet."""
        if problems := list(self._unknown_tools(known)):
            raise SpecError(problems)

    def _unknown_tools(self, known: Collection[str]) -> Iterator[Problem]:
        for name, entry in self._spec.settings.plugins.evaluators.items():
            for index, tool in enumerate(entry.tools or ()):
                if tool not in known and "__" not in tool and {*"*?["}.isdisjoint(tool):
                    path = ("plugins", "evaluators", name, "tools", index)
                    yield self._spec.problem(path, f"Unknown tool `{tool}`.", suggest(tool, known))

    def _add(self, kind: Kind, name: str, entry: Plugin, path: KeyPath, made: Callable[..., Any]) -> None:
        def bounded(seconds: float) -> Bounded:
            return Bounded(f"The {kind} `{name}`", made, seconds, self._spec.locate(*path))

        match entry:
            case DetectorPlugin():
                self.detectors.append(Detector(bounded(entry.seconds), entry.category, name))
            case JudgePlugin():
                self.judges.append(_judge(name, entry, made))
            case EvaluatorPlugin():
                self.evaluators.append(Evaluator(bounded(entry.seconds), entry.tools))
            case SandboxPlugin():
                self.sandbox = Confiner(bounded(entry.seconds), self._spec.settings.sandbox)
            case _:
                self.approver = made


def _judge(name: str, entry: JudgePlugin, made: Callable[..., Any]) -> Hook:
    try:
        return Hook("judge", made, entry.point, globs(entry.tools), entry.seconds, entry.action, name)
    except UsageError as error:
        raise Unusable(str(error), "Change that, or the judge's `point`.") from None
