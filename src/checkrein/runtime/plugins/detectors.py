"""Detectors add findings to a scan. They never remove, rename or swallow one that is already there."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial

from checkrein.content.custom import beside
from checkrein.content.normalise import views
from checkrein.content.rewriting import Span
from checkrein.content.scanner import Scanner, merged
from checkrein.core.finding import Category, Finding, Sensitivity
from checkrein.runtime.hook import Unfit
from checkrein.runtime.plugins.bounded import Bounded
from checkrein.spec.content import Content


@dataclass(frozen=True, slots=True)
class Detector:
    """The spec gives the category and the kind, so nothing but positions comes from the plugin."""

    plugin: Bounded
    category: Category
    kind: str

    def find(self, text: str) -> list[Finding]:
        spans = self._spans(text)
        for view in views(text):
            spans += [view.span(*span) for span in self._spans(view.text)]
        return merged([Finding(self.category, self.kind, *span) for span in spans])

    def _spans(self, text: str) -> list[Span]:
        return self.plugin.ask(text, partial(_within, len(text)))


class ExtendedScanner(Scanner):
    """A plugin's finding may lie inside another. It then applies only if the other is let through."""

    def __init__(
        self, settings: Content, vault_values: Callable[[], Sequence[str]], detectors: Sequence[Detector]
    ) -> None:
        super().__init__(settings, vault_values)
        self._detectors = detectors

    def scan(
        self, text: str, only: Collection[str] | None = None, *, sensitivity: Sensitivity | None = None
    ) -> list[Finding]:
        found = super().scan(text, only, sensitivity=sensitivity)
        for detector in self._detectors:
            if text and (only is None or detector.category in only):
                found = beside(found, detector.find(text))
        return found

    def settled(self, text: str, only: Collection[str]) -> int:
        """Nothing is known of where a plugin's findings may begin."""
        return 0 if any(each.category in only for each in self._detectors) else super().settled(text, only)


def _within(length: int, answer: object) -> list[Span]:
    """A generator is refused, since it would do its work after the deadline."""
    if not isinstance(answer, list | tuple):
        raise Unfit("returned something other than a list of spans")
    for span in answer:
        if not (isinstance(span, list | tuple) and [*map(type, span)] == [int, int]):
            raise Unfit("returned a span that is not two whole numbers")
        if not 0 <= span[0] < span[1] <= length:
            raise Unfit("returned a span that is empty or lies outside the text")
    return [(start, end) for start, end in answer]
