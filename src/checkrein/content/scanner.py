"""Scans text, and its decoded forms, for PII, secrets and prompt injection."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, get_args

from checkrein.content.custom import CustomKinds, beside
from checkrein.content.injection import InjectionDetector
from checkrein.content.normalise import views
from checkrein.content.sensitive import before_any_secret, find_sensitive
from checkrein.core.errors import UsageError
from checkrein.core.finding import Category, Finding, Sensitivity
from checkrein.spec.content import Content

if TYPE_CHECKING:
    from checkrein.content.names import NameFinder

_CATEGORIES: frozenset[Category] = frozenset(get_args(Category))
_SENSITIVITIES = get_args(Sensitivity)
_COLLECTIONS = (set, frozenset, list, tuple)
# A label such as `SSN:` can be what is disguised. Further off, a view adds only the errors of its cut edges.
_LABEL_REACH = 60
# A shorter vault value turns up inside other text by chance, so it must stand as a word.
_SHORT = 6


class Scanner:
    def __init__(self, settings: Content, vault_values: Callable[[], Sequence[str]]) -> None:
        self._settings = settings
        self._vault_values = vault_values
        self.custom = CustomKinds(settings)

    def scan(
        self, text: str, only: Collection[str] | None = None, *, sensitivity: Sensitivity | None = None
    ) -> list[Finding]:
        """Findings in order of position. Of personal data and secrets, only a custom kind overlaps another."""
        if not isinstance(text, str):
            raise UsageError(f"Only text can be scanned, not {type(text).__name__}.")
        wanted = _categories(only)
        level = sensitivity or self._settings.injection.sensitivity or "medium"
        if level not in _SENSITIVITIES:
            raise UsageError(f"`sensitivity` is one of {', '.join(_SENSITIVITIES)}.")
        if not wanted:
            return []
        vault = self._vault_values() if "secret" in wanted else ()
        found = self._find(text, wanted, level, vault)
        for view in views(text):
            for category, kind, *span in self._find(view.text, wanted, level, vault):
                start, end = view.span(*span)
                reach = 0 if category == "injection" else _LABEL_REACH
                if start <= view.odd[1] + reach and end >= view.odd[0] - reach:
                    found.append(Finding(category, kind, start, end))
        found = merged(found) if found else found
        return beside(found, self.custom.in_text(text, wanted)) if self.custom.categories & wanted else found

    def settled(self, text: str, only: Collection[str]) -> int:
        """How much of the start of `text` has its findings already, whatever follows. Known only for secrets.

        Personal data can begin with any word, and so can a vault value that has several.
        """
        if "secret" in self.custom.categories:
            return 0
        if {*only} != {"secret"} or any(len(value.split()) > 1 for value in self._vault_values()):
            return 0
        return before_any_secret(text)

    def _find(
        self, text: str, wanted: frozenset[Category], level: Sensitivity, vault: Sequence[str]
    ) -> list[Finding]:
        found = list(_vault_findings(text, vault)) if vault else []
        if "pii" in wanted or "secret" in wanted:
            found += find_sensitive(text, wanted)
        if "pii" in wanted and self._names:
            found += self._names.find(text)
        if "injection" in wanted:
            found += self._injections.find(text, level)
        return found

    @cached_property
    def _injections(self) -> InjectionDetector:
        return InjectionDetector(self._settings.injection)

    @cached_property
    def _names(self) -> "NameFinder | None":
        if self._settings.pii.names_model is None:
            return None
        from checkrein.content.names import NameFinder

        return NameFinder(self._settings.pii.names_model)


def _categories(only: Collection[str] | None) -> frozenset[Category]:
    if only is None:
        return _CATEGORIES
    if not isinstance(only, _COLLECTIONS) or not _CATEGORIES.issuperset(only):
        raise UsageError("`only` is a set of the categories `pii`, `secret` and `injection`.")
    return _CATEGORIES.intersection(only)


def _vault_findings(text: str, values: Iterable[str]) -> Iterator[Finding]:
    for value in filter(None, map(str.strip, values)):
        start = text.find(value)
        while start >= 0:
            end = start + len(value)
            if len(value) >= _SHORT or not (
                text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()
            ):
                yield Finding("secret", "vault", start, end)
            start = text.find(value, end)


def merged(findings: list[Finding]) -> list[Finding]:
    """Merge overlapping findings. A merged value is a secret if either was; injections merge within a kind."""
    kept: list[Finding] = []
    latest: dict[str, int] = {}
    for finding in sorted(findings, key=lambda finding: (finding.start, -finding.end)):
        group = finding.kind if finding.category == "injection" else ""
        index = latest.get(group)
        if index is None or kept[index].end <= finding.start:
            latest[group] = len(kept)
            kept.append(finding)
        else:
            earlier = kept[index]
            named = finding if (earlier.category, finding.category) == ("pii", "secret") else earlier
            kept[index] = Finding(named.category, named.kind, earlier.start, max(earlier.end, finding.end))
    return kept
