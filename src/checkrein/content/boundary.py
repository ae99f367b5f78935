"""Scans and redacts content on its way to a model, a user, memory or a log."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

from checkrein.content.access import exposure_labels
from checkrein.content.document import Place, findings_in
from checkrein.content.normalise import released
from checkrein.content.placeholders import PLACEHOLDER, Minter, facts_about
from checkrein.content.scanner import Scanner
from checkrein.content.shapes import changed, scalars
from checkrein.core.errors import Denied
from checkrein.core.finding import Category, Finding, Sensitivity
from checkrein.core.values import private_data, snapshot
from checkrein.spec.content import Content, Direction, Sensitive, Treatment

WITHHELD = "(This message is withheld.)"


@dataclass(frozen=True, slots=True)
class Plan:
    """What to scan for in one kind of traffic. With `hide_all`, even what the spec allows is redacted.

    `injection` is an action of the spec's, `record` to withhold only the flagged fields, or None not to look.
    """

    direction: Direction
    categories: tuple[Category, ...]
    injection: str | None = None
    sensitivity: Sensitivity | None = None
    hide_all: bool = False
    rewrite: tuple[Callable[[str], str], ...] = ()


@dataclass(slots=True)
class Processed:
    """A redacted value. `exposed` labels what is left in the clear, and `blocked` is the finding that blocks it.

    `withheld` has the scalars that were replaced whole because of an injection.
    """

    value: Any = field(repr=False)
    findings: list[Finding] = field(default_factory=list)
    injected: bool = False
    exposed: set[str] = field(default_factory=set)
    blocked: Finding | None = None
    withheld: Collection[Place] = field(default=(), repr=False)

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
        if plan.injection == "record":
            done.withheld = flagged
            edits |= dict.fromkeys(flagged, replacement)
        elif flagged and plan.injection == "block":
            value = content = replacement
        if minter and flagged and plan.injection not in ("log", "warn"):
            minter.spoil()
        done.value = changed(value, content, partial(_edited, edits))
        return done

    def for_history(self, content: Any, done: Processed, plan: Plan) -> Any:
        """What a run keeps of a result: all but the text that no model will be shown."""
        replacement = self.settings.injection.replacement
        if done.blocked:
            return WITHHELD
        if done.injected and plan.injection == "block":
            return replacement
        edits = dict.fromkeys(done.withheld, replacement)
        return changed(content, content, partial(_edited, edits)) if edits else content

    def without_secrets(self, text: str) -> str:
        """For text that is kept to be shown to a person."""
        return str(self.process(text, replace(self.plan("log"), categories=("secret",)), None).value)

    def without_blocked(self, content: Any) -> Any:
        """A message with its kind in place of each value that keeps it out of a prompt."""
        settings, plan = self.settings, self.plan("prompt")
        sections = (settings.pii, settings.secrets)
        if not any(
            one.treatment("prompt", kind) == "block" for one in sections for kind in ("", *_named_kinds(one))
        ):
            return content
        edits = {}
        for place, found in findings_in(self.scanner, content, plan.categories, None).items():
            blocked = [finding for finding in found if self.treatment(finding, plan) == "block"]
            edits[place] = self.edit(place[1], blocked, plan, None, Processed(None))
        return changed(content, content, partial(_edited, edits))

    def refuses_prompt(self, content: Any) -> bool:
        """Whether the spec keeps this message of a user's from every model, for an injection in it."""
        settings = self.settings.injection
        if not (settings.enabled and settings.refuse_prompts):
            return False
        return self.process(content, Plan("prompt", ("injection",), "log"), None).injected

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


def _named_kinds(section: Sensitive) -> list[str]:
    return [kind for part in (section, *section.directions.values()) for kind in part.kinds]


def _rewritten(item: Any, rewrite: Callable[[str], str]) -> Any:
    return new if isinstance(item, str) and (new := rewrite(item)) != item else item


def _edited(edits: dict[Place, Any], key: str, item: Any) -> Any:
    return item if (new := edits.get((key, item), item)) == item else new
