"""Who may see which data: the labels that `content.access` restricts, and the check of a model or a tenant.

Data left in the clear has its category as a label. Where the spec restricts a kind of that category, it also has one
for its kind, such as `pii:ssn`.
"""

from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase

from checkrein.core.decision import Reason
from checkrein.core.finding import Finding
from checkrein.spec.content import Content
from checkrein.spec.load import Spec

_CATEGORIES = frozenset(("pii", "secret"))
ANY_KIND = frozenset(f"{category}:*" for category in _CATEGORIES)


def exposure_labels(settings: Content, finding: Finding) -> set[str]:
    if settings.access and finding.category in settings.restricted_kinds.values():
        return {finding.category, f"{finding.category}:{finding.kind}"}
    return {finding.category}


def sensitive_labels(labels: Collection[str]) -> set[str]:
    """Those that stand for personal data or secrets."""
    return {label for label in labels if label.partition(":")[0] in _CATEGORIES}


def unknown_kinds(settings: Content, labels: Collection[str]) -> set[str]:
    """A category without its kinds may hold any: it is a data class, or was stored before one was restricted."""
    if not settings.access or _CATEGORIES.isdisjoint(labels):
        return set()
    return {
        f"{category}:*"
        for category in settings.restricted_kinds.values()
        if category in labels and not any(label.startswith(f"{category}:") for label in labels)
    }


def barred(spec: Spec, labels: Collection[str], audience: str, name: str | None) -> Iterator[Reason]:
    """Object where `content.access` keeps one of these labels from this model or tenant."""
    settings = spec.settings.content
    if not settings.access:
        return
    held = {*labels, *unknown_kinds(settings, labels)}
    for kind, category in settings.restricted_kinds.items():
        if f"{category}:{kind}" in held or f"{category}:*" in held:
            held.add(kind)
    for label, access in settings.access.items():
        globs = getattr(access, f"{audience}s") if label in held else None
        if globs is not None and not (name and any(fnmatchcase(name, glob) for glob in globs)):
            yield Reason.deny(
                "content.access",
                f"This {audience} may not see `{label}`.",
                suggestion=f"Hide that data, or list the {audience} under `content.access.{label}.{audience}s`.",
                location=spec.locate("content", "access", label),
            )
