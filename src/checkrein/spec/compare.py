"""What changed between two specs, and whether each change lets more through.

A setting's `Tighter` marker decides. `_JUDGES` holds the settings whose meaning depends on another one.
Whatever cannot be shown to tighten, loosens.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from types import UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

from pydantic import BaseModel

from checkrein.spec import content
from checkrein.spec.controls import Idempotency
from checkrein.spec.levels import tier_of
from checkrein.spec.models import Manifest, Risk, Settings
from checkrein.spec.nodes import KeyPath
from checkrein.spec.section import Tighter

Direction = Literal["loosens", "tightens", "neutral"]


@dataclass(frozen=True, slots=True)
class Change:
    """One setting that differs between two specs.

    `old` and `new` are JSON values. None is a setting that is unset, or an entry that is absent.
    """

    path: KeyPath
    old: Any
    new: Any
    direction: Direction


class _Side(NamedTuple):
    """A value, the section that holds it, and the whole spec."""

    value: Any
    section: Any
    settings: Settings


class _Place(NamedTuple):
    """A setting's path, and which way is stricter. `choices` are the values of a Literal, in order."""

    path: KeyPath
    tighter: Tighter
    choices: tuple[Any, ...]


def changes(old: Settings, new: Settings) -> list[Change]:
    """One change for each scalar, list, or added or removed entry that differs."""
    return list(_fields((), _Side(old, None, old), _Side(new, None, new)))


def overall(directions: Iterable[Direction]) -> Direction:
    found = set(directions)
    return "loosens" if "loosens" in found else "tightens" if "tightens" in found else "neutral"


def has_order(path: KeyPath) -> bool:
    """Whether one value of this setting can be tighter than another. If not, every change counts as loosening."""
    section: Any = Settings
    marks: list[Any] = []
    for step in path:
        if not (field := getattr(section, "model_fields", {}).get(step)):
            break
        section, marks = field.annotation, field.metadata
    return Tighter.NEITHER not in marks or _judge_of(path) is not None


def _fields(path: KeyPath, old: _Side, new: _Side) -> Iterator[Change]:
    for name, field in type(new.value).model_fields.items():
        tighter = next((mark for mark in field.metadata if isinstance(mark, Tighter)), Tighter.NEITHER)
        before, after = (_Side(getattr(side.value, name), side.value, side.settings) for side in (old, new))
        yield from _changes(
            _Place((*path, field.alias or name), tighter, _choices(field.annotation)), before, after
        )


def _changes(place: _Place, old: _Side, new: _Side) -> Iterator[Change]:
    before, after = _plain(old.value), _plain(new.value)
    judge = _judge_of(place.path)
    if judge is _agent_read_limit:
        before, after = _stated_limit(old), _stated_limit(new)
    if isinstance(old.value, BaseModel) and type(old.value) is type(new.value) and judge is not _limits:
        # Two equal agents can differ in which of their `files` they state.
        if place.path[0] == "agents" or not _same(before, after):
            yield from _fields(place.path, old, new)
    elif isinstance(old.value, dict) and isinstance(new.value, dict) and place.path[2:] != ("schema",):
        for key in old.value | new.value:
            entries = (side._replace(value=side.value.get(key)) for side in (old, new))
            yield from _entry(place._replace(path=(*place.path, key)), *entries)
    elif not _same(before, after):
        yield Change(place.path, before, after, (judge or _by_marker)(place, old, new))


def _entry(place: _Place, old: _Side, new: _Side) -> Iterator[Change]:
    if old.value is not None and new.value is not None:
        yield from _changes(place, old, new)
    else:
        judge = _judge_of(place.path) or _by_presence
        yield Change(place.path, _plain(old.value), _plain(new.value), judge(place, old, new))


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump(by_alias=True, exclude_defaults=True)
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list) else value


def _same(old: Any, new: Any) -> bool:
    """As JSON has it: `1` is not `true`."""
    if isinstance(old, dict) and isinstance(new, dict):
        return old.keys() == new.keys() and all(_same(item, new[key]) for key, item in old.items())
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(_same, old, new))
    return bool(old == new) and isinstance(old, bool) == isinstance(new, bool)


def _choices(annotation: Any) -> tuple[Any, ...]:
    origin, inner = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType, Annotated):
        return tuple(choice for member in inner for choice in _choices(member))
    return inner if origin is Literal else ()


def _tightens_if(condition: object) -> Direction:
    return "tightens" if condition else "loosens"


def _rising(old: float, new: float) -> Direction:
    return "neutral" if old == new else _tightens_if(new > old)


def _by_marker(place: _Place, old: _Side, new: _Side) -> Direction:
    """An unset cap or allow-list is no bound at all."""
    before, after, tighter = old.value, new.value, place.tighter
    if before == after and tighter is not Tighter.NEITHER:
        return "neutral"
    if tighter is Tighter.NEITHER or after is None:
        return "loosens"
    if before is None:
        return _tightens_if(tighter is not Tighter.MORE)
    if tighter in (Tighter.HIGHER, Tighter.LOWER):
        first, second = (_rank(value, place.choices) for value in (before, after))
        if first == second:
            return "loosens"
        return _rising(first, second) if tighter is Tighter.HIGHER else _rising(second, first)
    if not (isinstance(before, list) and isinstance(after, list)):
        return "loosens"
    fewer, more = (before, after) if tighter is Tighter.MORE else (after, before)
    if any(item not in more for item in fewer):
        return "loosens"
    return "tightens" if any(item not in fewer for item in more) else "neutral"


def _rank(value: Any, choices: tuple[Any, ...]) -> float:
    if value in choices:
        return choices.index(value)
    # A flag that depends on an argument lies between false and true.
    return value if isinstance(value, int | float) else 0.5


def _by_presence(place: _Place, old: _Side, new: _Side) -> Direction:
    return _tightens_if(place.tighter is (Tighter.MORE if old.value is None else Tighter.FEWER))


def _neutral(place: _Place, old: _Side, new: _Side) -> Direction:
    return "neutral"


def _unset_is_strictest(place: _Place, old: _Side, new: _Side) -> Direction:
    if old.value is None or new.value is None:
        return _tightens_if(new.value is None)
    return _by_marker(place, old, new)


def _covers(place: _Place, old: _Side, new: _Side) -> Direction:
    """The names that a check applies to. Unset is all."""
    return _unset_is_strictest(place._replace(tighter=Tighter.MORE), old, new)


def _optional(place: _Place, old: _Side, new: _Side) -> Direction:
    """A restriction that is there or not."""
    if isinstance(old.value, BaseModel) and isinstance(new.value, BaseModel):
        return overall(change.direction for change in _fields(place.path, old, new))
    return "neutral" if old.value == new.value else _tightens_if(old.value is None)


Judge = Callable[[_Place, _Side, _Side], Direction]


def _in_force(value_of: Callable[[Any, Settings], Any], judge: Judge) -> Judge:
    """Compares what applies, for a setting that falls back on another."""
    return lambda place, *sides: judge(
        place, *(side._replace(value=value_of(side.section, side.settings)) for side in sides)
    )


def _tool(place: _Place, old: _Side, new: _Side) -> Direction:
    if old.value is None:
        return _tightens_if(not new.value.enabled)
    # Without its entry, a decorated function still runs, free of what the entry imposed.
    gone: Manifest = old.value
    bare = Manifest(effect=gone.effect)
    lost = _fields(place.path, old, new._replace(value=bare))
    return _tightens_if(all(one.direction != "loosens" or one.path[2] == "description" for one in lost))


def _agent(place: _Place, old: _Side, new: _Side) -> Direction:
    """With no agents every caller may use every tool, and a lone agent also serves callers who name none."""
    if old.value is None:
        return _tightens_if(not (old.settings.agents or new.value.task or new.value.grants))
    return _tightens_if(len(new.settings.agents) > 1)


def _tier(place: _Place, old: _Side, new: _Side) -> Direction:
    return _rising(*(get_args(Risk).index(tier_of(side.settings, str(place.path[1]))) for side in (old, new)))


def _stated_limit(side: _Side) -> Any:
    return side.value if "max_read_bytes" in side.section.model_fields_set else None


def _agent_read_limit(place: _Place, old: _Side, new: _Side) -> Direction:
    """Unset, it is the spec's own limit and not the default."""
    return _rising(*(_stated_limit(side) or side.settings.files.max_read_bytes for side in (new, old)))


def _description(place: _Place, old: _Side, new: _Side) -> Direction:
    """It is part of what a digest pins, and a policy can read it."""
    policy = new.settings.policy
    return "loosens" if new.section.digest or policy.files or policy.rules else "neutral"


def _digest(place: _Place, old: _Side, new: _Side) -> Direction:
    """Where pins are required, an unpinned tool is refused."""
    if new.value is None:
        return _tightens_if(new.settings.require.digests)
    return _tightens_if(old.value is None and not old.settings.require.digests)


def _restores(place: _Place, old: _Side, new: _Side) -> Direction:
    """Unset, each target gets back values of its own kind."""
    targets = old.section.targets or {}
    given = {name: [kind] for name, kind in targets.items()}
    return _tightens_if(
        new.value is not None and all({*kinds} <= {*given.get(name, ())} for name, kinds in new.value.items())
    )


def _limits(place: _Place, old: _Side, new: _Side) -> Direction:
    def keeps(later: _Side, earlier: _Side) -> bool:
        return all(
            any(
                _optional(place, earlier._replace(value=limit), later._replace(value=other)) != "loosens"
                for other in later.section.each_limit
            )
            for limit in earlier.section.each_limit
        )

    return "loosens" if not keeps(new, old) else "neutral" if keeps(old, new) else "tightens"


def _every(place: _Place, old: _Side, new: _Side) -> Direction:
    """Without `per`, this also decides whose allowance it is."""
    return _unset_is_strictest(place, old, new) if old.section.holder == new.section.holder else "loosens"


def _shares_results(rule: Idempotency | None) -> bool:
    """Whether one user's call may be answered with another's result."""
    return rule is not None and (rule.duplicate, rule.scope) == ("replay", "tenant")


def _idempotency(place: _Place, old: _Side, new: _Side) -> Direction:
    return "loosens" if old.value is None and _shares_results(new.value) else _optional(place, old, new)


def _same_calls(place: _Place, old: _Side, new: _Side) -> Direction:
    """What makes two calls the same."""
    direction = _by_marker(place, old, new)
    return "loosens" if direction == "tightens" and _shares_results(new.section) else direction


def _roots(place: _Place, old: _Side, new: _Side) -> Direction:
    """Relative paths start in the first root."""
    direction = _by_marker(place, old, new)
    return "loosens" if direction == "neutral" and old.value[:1] != new.value[:1] else direction


def _hosts(place: _Place, old: _Side, new: _Side) -> Direction:
    """Under `require_allow`, no list means no host."""
    if old.value is None and old.settings.network.require_allow:
        return _tightens_if(old.settings.network.allow is not None or not new.value)
    return _by_marker(place, old, new)


def _servers(place: _Place, old: _Side, new: _Side) -> Direction:
    """Under `require_allow`, or once there is a list of the other sort, an unset list admits nothing."""
    is_closed = old.settings.mcp.require_allow or (old.section.urls, old.section.commands) != (None, None)
    if old.value is None and is_closed:
        return _tightens_if(not new.value)
    if new.value is None and (new.section.urls, new.section.commands) != (None, None):
        return "tightens" if old.value else "neutral"
    return _by_marker(place, old, new)


def _sensitivity(place: _Place, old: _Side, new: _Side) -> Direction:
    """Unset, it varies with each tool's category."""
    if old.value is None or new.value is None:
        return _tightens_if(new.value == place.choices[-1] or old.value == place.choices[0])
    return _by_marker(place, old, new)


def _treatments(place: _Place, old: _Side, new: _Side) -> Direction:
    """Compares what becomes of each kind, in each direction, that this exception covers."""
    section, path = str(place.path[1]), place.path[2:]
    directions = path[1:2] if path[0] == "directions" else get_args(content.Direction)
    rules = [getattr(side.settings.content, section) for side in (old, new)]
    kinds = path[-1:] if path[-2] == "kinds" else {kind for rule in rules for kind in rule.known_kinds}
    order = get_args(content.Treatment)
    return overall(
        _rising(*(order.index(rule.treatment(direction, kind)) for rule in rules))
        for direction in directions
        for kind in kinds
    )


def _quota(place: _Place, old: _Side, new: _Side) -> Direction:
    quotas = (
        side.settings.retention.quota_bytes if side.value is None else side.value for side in (old, new)
    )
    before, after = (side._replace(value=quota) for side, quota in zip((old, new), quotas, strict=True))
    return _by_marker(place._replace(tighter=Tighter.LOWER), before, after)


# `*` stands for any one step.
_JUDGES: dict[str, Judge] = {
    "tools.*": _tool,
    "tools.*.description": _description,
    "tools.*.digest": _digest,
    "tools.*.risk": _in_force(lambda tool, _: tool.effective_risk, _by_marker),
    "tools.*.approver_role": _in_force(
        lambda tool, spec: tool.approver_role or spec.approvals.role, _optional
    ),
    "tools.*.restores": _restores,
    "tools.*.limits": _limits,
    "tools.*.breaker": _in_force(lambda tool, spec: tool.breaker or spec.breaker, _optional),
    "tools.*.idempotency": _in_force(lambda tool, spec: spec.idempotency_of(tool), _idempotency),
    "tools.*.idempotency.key": _same_calls,
    "tools.*.idempotency.scope": _same_calls,
    "agents.*": _agent,
    "agents.*.risk": _tier,
    "agents.*.files": _optional,
    "agents.*.files.roots": _roots,
    "agents.*.files.max_read_bytes": _agent_read_limit,
    "files.roots": _roots,
    "network.allow": _hosts,
    "network.surfaces.*.allow": _hosts,
    "mcp.allow.urls": _servers,
    "mcp.allow.commands": _servers,
    "content.injection.sensitivity": _sensitivity,
    "content.injection.quarantine_seconds": _unset_is_strictest,
    "content.injection.replacement": _neutral,
    **{
        f"content.{section}.{exception}": _treatments
        for section in ("pii", "secrets")
        for exception in ("kinds.*", "directions.*", "directions.*.action", "directions.*.kinds.*")
    },
    "evals.*.agents": _covers,
    "plugins.evaluators.*.tools": _covers,
    "plugins.judges.*.tools": _covers,
    "answers.abstention": _neutral,
    "workflows.poll_seconds": _neutral,
    "approvals.role": _optional,
    "approvals.webhook.timeout_seconds": _neutral,
    "approvals.webhook.retry_seconds": _neutral,
    "approvals.notify.*.timeout_seconds": _neutral,
    "approvals.notify.*.retry_seconds": _neutral,
    "breaker": _optional,
    "limits.*.every": _every,
    "budgets.*.every": _every,
    "tools.*.limits.every": _every,
    "retention.label_days": _unset_is_strictest,
    "retention.audit_days": _unset_is_strictest,
    "retention.tenant_quota_bytes.*": _quota,
}
_PATTERNS = [(pattern.split("."), judge) for pattern, judge in _JUDGES.items()]


def _judge_of(path: KeyPath) -> Judge | None:
    for pattern, judge in _PATTERNS:
        if len(pattern) == len(path) and all(
            want in ("*", step) for want, step in zip(pattern, path, strict=True)
        ):
            return judge
    return None
