"""Scans and redacts content on its way to a model, a user, memory or a log."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import orjson

from checkrein.content.access import exposure_labels
from checkrein.content.document import Place, findings_in
from checkrein.content.normalise import released
from checkrein.content.placeholders import PLACEHOLDER, Minter, facts_about
from checkrein.content.scanner import Scanner
from checkrein.content.shapes import map_scalars, scalars, within_json
from checkrein.core.errors import Denied
from checkrein.core.finding import Category, Finding, Sensitivity
from checkrein.core.values import as_data, private_data, snapshot
from checkrein.spec.content import Content, Direction, Sensitive, Treatment


@dataclass(frozen=True, slots=True)
class Plan:
    """What to scan for in one kind of traffic. With `hide_all`, even what the spec allows is redacted.

    `injection` is an action of the spec's, `record` to withhold only the flagged records, or None not to look.
    """

    direction: Direction
    categories: tuple[Category, ...]
    injection: str | None = None
    sensitivity: Sensitivity | None = None
    hide_all: bool = False
    rewrite: tuple[Callable[[str], str], ...] = ()


@dataclass(slots=True)
class Processed:
    """A redacted value. `exposed` labels what is left in the clear, and `blocked` is the finding that blocks it."""

    value: Any = field(repr=False)
    findings: list[Finding] = field(default_factory=list)
    injected: bool = False
    exposed: set[str] = field(default_factory=set)
    blocked: Finding | None = None

    def unless_blocked(self) -> Any:
        if finding := self.blocked:
            raise Denied.because(
                "content.blocked",
                f"The content is withheld: it holds `{finding.kind}` at characters {finding.start} to {finding.end}.",
                suggestion="Do not repeat a side effect. The setting is under `content` in the spec.",
            )
        return self.value


class Boundary:
    """Applies the spec's `content` settings to a value: each finding is allowed, masked, dropped or blocked."""

    def __init__(self, settings: Content, scanner: Scanner) -> None:
        self.settings, self.scanner = settings, scanner
        self.plan = cache(self._plan)

    def _plan(self, direction: Direction, *, untrusted: bool = False, hide_all: bool = False) -> Plan:
        settings, pii = self.settings, self.settings.pii
        injection = settings.injection.action if untrusted and settings.injection.enabled else None
        parts = [pii, pii.directions.get(direction), direction == "result" and pii.directions.get("source")]
        chosen = [one for part in parts if part for one in (part.action, *part.kinds.values())]
        wants_pii = (
            hide_all or direction == "log" or settings.restricts("pii") or not {*chosen} <= {"allow", None}
        )
        wanted = (True, wants_pii, bool(injection))
        categories = tuple(
            name for name, want in zip(("secret", "pii", "injection"), wanted, strict=True) if want
        )
        rewrite = (
            (released,) if settings.normalise and direction in ("prompt", "result") and not hide_all else ()
        )
        return Plan(direction, categories, injection, None, hide_all, rewrite)  # type: ignore[arg-type]

    def treatment(self, finding: Finding, plan: Plan) -> Treatment:
        section: Sensitive = self.settings.pii if finding.category == "pii" else self.settings.secrets
        return section.treatment(plan.direction, finding.kind, hide_all=plan.hide_all)

    def process(self, value: Any, plan: Plan, minter: Minter | None, content: Any = None) -> Processed:
        """Scan and redact `value`.

        `content` is its snapshot, if that is at hand. Without a `minter`, a mask names only the kind.
        """
        content = snapshot(value) if content is None else content
        if value is not content and (private := private_data(value)) and self._objects_to(private, plan):
            value = content  # private data cannot be masked in place, and plain JSON has none
        for rewrite in plan.rewrite:
            rewritten = changed(value, content, lambda _, item: _rewritten(item, rewrite))  # noqa: B023
            if rewritten is not value:
                value, content = rewritten, snapshot(rewritten)
                if minter:
                    minter.spoil()
        by_place = findings_in(self.scanner, content, plan.categories, plan.sensitivity)
        done = Processed(value)
        if not by_place:
            return done
        if minter and minter.sources and not by_place.keys() <= {*scalars(content, opened=False)}:
            minter.sources = [source | {"json": True} for source in minter.sources]
        flagged = {place for place, found in by_place.items() if any(f.is_takeover for f in found)}
        edits = {place: self.edit(place[1], found, plan, minter, done) for place, found in by_place.items()}
        done.injected = bool(flagged)
        replacement = self.settings.injection.replacement
        if flagged and plan.injection in ("block", "record"):
            data = as_data(content)
            kept = _without(data, flagged, replacement) if plan.injection == "record" else None
            value = content = (
                replacement if kept is None else kept if data is content else orjson.dumps(kept).decode()
            )
        if minter and flagged and plan.injection not in ("log", "warn"):
            minter.spoil()
        done.value = changed(value, content, lambda key, item: _edited(edits, key, item))
        # Bytes that are not UTF-8 have been released as text, without those that could not be read.
        if minter and isinstance(value, bytes | bytearray) and type(done.value) is str:
            minter.spoil()
        return done

    def _objects_to(self, data: Any, plan: Plan) -> bool:
        done = self.process(data, plan, None, data)
        return done.value != data or done.injected or done.blocked is not None

    def edit(
        self, scalar: Any, findings: list[Finding], plan: Plan, minter: Minter | None, done: Processed
    ) -> Any:
        """Redact the findings in one scalar. Where they overlap, all that any of them covers is replaced."""
        text, parts, position = str(scalar), list[str](), 0
        for finding in sorted(findings, key=lambda finding: (finding.start, -finding.end)):
            found = text[finding.start : finding.end]
            if PLACEHOLDER.fullmatch(found) or PLACEHOLDER.fullmatch(
                text, max(finding.start - 1, 0), finding.end + 1
            ):
                continue
            done.findings.append(finding)
            new = self._replacement(finding, scalar if found == text else found, plan, minter, done)
            if new is not None and finding.end > position:
                parts += (text[position : finding.start], new)
                if minter and finding.start < position:
                    minter.spoil()
                position = finding.end
        return "".join(parts) + text[position:] if parts else scalar

    def _replacement(
        self, finding: Finding, found: Any, plan: Plan, minter: Minter | None, done: Processed
    ) -> str | None:
        if finding.category == "injection":
            redacts = plan.injection == "redact" and finding.is_takeover
            return self.settings.injection.replacement if redacts else None
        treatment = self.treatment(finding, plan)
        if treatment == "allow":
            done.exposed |= exposure_labels(self.settings, finding)
            return None
        if treatment == "block":
            done.blocked = done.blocked or finding
        elif minter and treatment in ("mask", "tokenize"):
            return minter.name(finding.category, finding.kind, found, tokenized=treatment == "tokenize")
        if minter:
            minter.spoil()
        if treatment == "facts":
            return facts_about(finding.kind, str(found))
        return "" if treatment == "drop" else f"[{finding.kind.upper()}]"


def _rewritten(item: Any, rewrite: Callable[[str], str]) -> Any:
    return new if isinstance(item, str) and (new := rewrite(item)) != item else item


def _edited(edits: dict[Place, Any], key: str, item: Any) -> Any:
    return item if (new := edits.get((key, item), item)) == item else new


def changed(value: Any, content: Any, change: Callable[[str, Any], Any]) -> Any:
    """`value` with its scalars changed: in its own shape if that reaches them all, else as plain JSON."""
    change = partial(within_json, change)
    wanted = map_scalars(content, change)
    if wanted is content:
        return value
    shaped = map_scalars(value, change)
    return shaped if snapshot(shaped) == wanted else wanted


def _without(data: Any, flagged: Collection[Place], replacement: str, key: str = "") -> Any:
    """`data` with each flagged item of its outermost lists replaced; None if a flag lies outside them."""

    def is_flagged(item: Any, key: str) -> bool:
        return any(place in flagged for place in scalars({key: item}))

    if type(data) is list:
        return [
            ({"withheld": replacement} if type(item) is dict else replacement)
            if is_flagged(item, key)
            else item
            for item in data
        ]
    if type(data) is not dict or any(("", name) in flagged for name in data):
        return None
    kept = {
        name: _without(item, flagged, replacement, name)
        for name, item in data.items()
        if is_flagged(item, name)
    }
    return None if None in kept.values() else data | kept
