"""Findings about each setting that lets more through than the profile does. `spec diff`'s comparison finds them."""

import json
from collections.abc import Iterator
from functools import cache, reduce
from typing import Any

from checkrein.runtime.findings.finding import DoctorFinding, Severity, listed
from checkrein.runtime.posture import shown
from checkrein.spec.compare import Change, changes, has_order
from checkrein.spec.load import Spec, trial_settings
from checkrein.spec.models import Settings
from checkrein.spec.nodes import KeyPath, joined, split
from checkrein.spec.shadow import settings_behind

# These describe the application, of which a profile says nothing, or have findings of their own.
_NOT_COMPARED = [
    split(path)
    for path in (
        *("profile", "mode", "shadow", "doctor.acknowledged", "tools", "agents", "providers", "plugins"),
        *("mcp.servers", "mcp.allow", "network.allow", "network.surfaces.*.allow", "network.credentials"),
        "policy.run_facts",
    )
]
# The checks between an attacker and an action, the most important first.
_DEFENCES = ("flow", "content", "approvals", "require", "network", "files", "shell")
_OFF = ("report", "log", "allow", "never", "none", False)


def weakenings(spec: Spec) -> Iterator[DoctorFinding]:
    settings = spec.settings
    if settings.mode == "observe":
        message, fix = "Every call runs, whatever its verdict.", "Set `mode: enforce` when the trial is over."
        yield DoctorFinding("observe_mode", "error", "mode", message, fix, ("mode",))
    # `developer` is itself a weakening of the defaults.
    profile = _profile("production" if settings.profile == "developer" else settings.profile)
    looser = [change for change in changes(profile, settings) if _weakens(change)]
    inherited = [change for change in looser if spec.layer_of(*change.path) == "profile"]
    if inherited:
        yield DoctorFinding(
            "weakened",
            "error" if any(_severity(change) == "error" for change in inherited) else "warning",
            "profile",
            f"The profile `{settings.profile}` loosens {listed(joined(one.path) for one in inherited)}.",
            f"Set `profile: {profile.profile}` before the agent meets real data.",
            ("profile",),
        )
    for change in sorted(looser, key=_importance):
        if change not in inherited:
            yield _weakened(change, profile.profile)
    yield from _shadowed(settings, profile)


@cache
def _profile(name: str) -> Settings:
    return trial_settings({"profile": name})


def _weakens(change: Change) -> bool:
    """A setting whose values have no order, such as a model's name, is a choice, unless it is switched off."""
    is_left_out = any(
        len(start) <= len(change.path)
        and all(want in ("*", step) for want, step in zip(start, change.path, strict=False))
        for start in _NOT_COMPARED
    )
    return change.direction == "loosens" and not is_left_out and (has_order(change.path) or _ends(change))


def _is_off(value: Any) -> bool:
    return isinstance(value, str | bool) and value in _OFF


def _ends(change: Change) -> bool:
    """Whether a defence is switched off, as a whole or for some kinds."""
    return change.path[0] in _DEFENCES and _is_off(change.new)


def _severity(change: Change) -> Severity:
    """A looser check is a warning. More room, as in a longer limit or allow-list, is a note."""
    if _ends(change):
        return "warning" if {"kinds", "directions"} & {*change.path} else "error"
    lost_items = isinstance(change.old, list) and any(item not in (change.new or ()) for item in change.old)
    is_choice = isinstance(change.new, str | bool)
    hides_text = change.path[0] == "content" and isinstance(change.new, list | dict)
    lost_bound = change.new is None
    return "warning" if is_choice or lost_items or hides_text or lost_bound else "note"


def _importance(change: Change) -> int:
    return _DEFENCES.index(change.path[0]) if change.path[0] in _DEFENCES else len(_DEFENCES)


def _weakened(change: Change, profile: str) -> DoctorFinding:
    key, severity = joined(change.path), _severity(change)
    old, new = (_written(change.path, value) for value in (change.old, change.new))
    effect = "which switches that protection off" if severity == "error" else "which lets more through"
    was, fix = f"has `{old}`", f"Set `{key}: {old}`"
    if change.old is None or change.old == []:
        was, fix = "has none", f"Remove `{key}`"
    return DoctorFinding(
        "weakened",
        severity,
        key,
        f"`{key}` is `{new}`, {effect}. The profile `{profile}` {was}.",
        f"{fix}, or give the reason under `doctor.acknowledged.weakened`.",
        change.path,
    )


def _written(path: KeyPath, value: Any) -> str:
    value = shown(tuple(map(str, path)), value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _shadowed(settings: Settings, profile: Settings) -> Iterator[DoctorFinding]:
    for key, names in (("checks", settings.shadow.checks), ("rules", settings.shadow.rules)):
        for index, name in enumerate(names):
            yield DoctorFinding(
                "shadowed",
                "error" if key == "checks" and _is_a_defence(name, profile) else "warning",
                name,
                f"`{name}` is in shadow, so it is only recorded and stops nothing.",
                f"Take it out of `shadow.{key}` when the trial is over.",
                ("shadow", key, index),
            )


def _is_a_defence(check: str, profile: Settings) -> bool:
    """Whether the profile itself enforces this check, rather than the spec trying out a further one."""
    path = settings_behind(check)[0]
    if path[0] not in _DEFENCES:
        return False
    value: Any = reduce(getattr, map(str, path), profile)
    return bool(value) and not _is_off(value)
