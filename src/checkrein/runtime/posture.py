"""What is in force and where it came from, as data that also prints as text."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from importlib.resources import files
from itertools import groupby
from pathlib import Path
from typing import Any, get_args
from urllib.parse import urlsplit

from checkrein.parse.text import visible
from checkrein.runtime.hook import Hook
from checkrein.spec.digest import definition_digest
from checkrein.spec.levels import level_of, required_level, tier_of
from checkrein.spec.load import Spec
from checkrein.spec.models import Manifest, Profile
from checkrein.spec.reader import read_file

Key = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class InForce:
    """One setting. `location` and `lock` are the `file:line` of its value and of the lock that covers it."""

    path: Key
    value: Any
    layer: str
    location: str | None
    lock: str | None

    def __str__(self) -> str:
        origin = filter(None, (self.layer, self.location, self.lock and f"locked at {self.lock}"))
        return f"{_stated(self.path, self.value)}  ({', '.join(origin)})"


@dataclass(frozen=True, slots=True)
class Offer:
    """A profile, and what it `sets` over the one that it `extends`, or else over the defaults."""

    name: str
    extends: str | None
    sets: dict[str, Any]

    def __str__(self) -> str:
        changes = "; ".join(_stated((key,), value) for key, value in self.sets.items())
        return f"{self.name}: {self.extends or 'the defaults'}, with {changes}"


@dataclass(frozen=True, slots=True)
class Standing:
    """An agent's level, and what the next one is `missing`. A spec that lists none has one unnamed agent."""

    name: str | None
    risk: str
    level: int
    level_name: str
    required_level: int
    missing: tuple[str, ...]

    def __str__(self) -> str:
        required = f", L{self.required_level} required" if self.required_level else ""
        onward = f". For L{self.level + 1}: {' '.join(self.missing)}" if self.missing else ""
        return f"{self.name or '(any)'}: L{self.level} {self.level_name}, risk {self.risk}{required}{onward}"


@dataclass(frozen=True, slots=True)
class Guarded:
    name: str
    effect: str
    risk: str
    digest: str

    def __str__(self) -> str:
        return f"{self.name}: {self.effect}, risk {self.risk}, {self.digest}"


@dataclass(frozen=True, slots=True)
class Hooked:
    """A hook or a judge. Without `tools`, it covers every tool."""

    title: str
    tools: tuple[str, ...] | None
    seconds: float

    def __str__(self) -> str:
        return f"{self.title}: {', '.join(self.tools or ['everything'])}, within {self.seconds:g} s"


@dataclass(frozen=True, slots=True)
class Posture:
    """`dataclasses.asdict` gives JSON values, and `str` the text."""

    profile: str
    mode: str
    digest: str
    profiles: tuple[Offer, ...]
    agents: tuple[Standing, ...]
    tools: tuple[Guarded, ...]
    hooks: tuple[Hooked, ...]
    settings: tuple[InForce, ...]

    def __str__(self) -> str:
        observing = ": every call runs, and its verdict is only recorded" if self.mode == "observe" else ""
        lines = [f"Profile {self.profile}, mode {self.mode}{observing}", f"Spec {self.digest}"]
        parts: list[tuple[str, Iterable[object]]] = [
            ("Profiles on offer", self.profiles),
            ("Agents", self.agents),
            ("Tools", self.tools),
            ("Hooks and judges", self.hooks),
            *((f"Settings: {name}", [*rows]) for name, rows in groupby(self.settings, _section)),
        ]
        for heading, rows in parts:
            lines += ["", heading, *(f"  {row}" for row in rows)] if rows else []
        return "\n".join(map(visible, lines))


def posture_of(
    spec: Spec, tools: Mapping[str, Manifest] | None = None, hooks: Iterable[Hook] = ()
) -> Posture:
    """`tools` are the manifests in force, if decorators have added to the spec's."""
    settings = spec.settings
    tools = settings.tools if tools is None else tools
    names: list[str | None] = [*settings.agents]
    return Posture(
        settings.profile,
        settings.mode,
        spec.digest,
        tuple(map(_offer, get_args(Profile))),
        tuple(_standing(spec, name, tools) for name in names or [None]),
        tuple(
            Guarded(name, tool.effect, tool.effective_risk, definition_digest(name, tool))
            for name, tool in tools.items()
        ),
        tuple(Hooked(hook.title, hook.tools, hook.seconds) for hook in hooks),
        tuple(sorted(_in_force(spec, tools), key=lambda setting: len(setting.path) > 1)),
    )


def _in_force(spec: Spec, tools: Mapping[str, Manifest]) -> Iterator[InForce]:
    values = [*_leaves(spec.settings.model_dump(mode="json", by_alias=True, exclude={"tools"}))]
    for name, tool in tools.items():
        stated = tool.model_dump(mode="json", by_alias=True, exclude_unset=True)
        values += [(("tools", name, key), value) for key, value in stated.items()]
    for path, value in values:
        layer = spec.layer_of(*path)
        location = None if layer == "default" else spec.locate(*path)
        yield InForce(path, shown(path, value), layer, location, spec.lock_on(*path))


def shown(path: Key, value: Any) -> Any:
    """Some values can hold a credential that no detector knows, or the application's data."""
    match path:
        case ("mcp", "servers", _, "env", _):
            return "(hidden)"
        case ("plugins", "approver" | "sandbox", "options", _, *_) | ("plugins", _, _, "options", _, *_):
            return "(hidden)"
        case ("mcp", "servers", _, "command") if value and value[1:]:
            return [value[0], "(arguments hidden)"]
        case ("mcp", "servers", _, "url") | ("approvals", "webhook", "url") if value:
            url = urlsplit(value)
            return f"{url.scheme}://{url.netloc}/(path hidden)"
        case ("policy", "facts", _):
            return f"(rows: {len(value)})"
    return value


def _standing(spec: Spec, name: str | None, tools: Mapping[str, Manifest]) -> Standing:
    tier, level = tier_of(spec.settings, name, tools), level_of(spec.settings, name, tools)
    return Standing(name, tier, level.number, level.name, required_level(spec.settings, tier), level.missing)


def _offer(name: str) -> Offer:
    written = read_file(str(files("checkrein.spec") / "profiles" / f"{name}.yaml"), []).plain()
    base = next((Path(file).stem for file in written.pop("extends", ())), None)
    return Offer(name, base, {".".join(path): value for path, value in _leaves(written)})


def _leaves(mapping: Mapping[str, Any], path: Key = ()) -> Iterator[tuple[Key, Any]]:
    for key, value in mapping.items():
        if isinstance(value, dict) and value:
            yield from _leaves(value, (*path, key))
        else:
            yield (*path, key), value


def _section(setting: InForce) -> str:
    return setting.path[0] if setting.path[1:] else "general"


def _stated(path: Key, value: Any) -> str:
    text = (
        "unset"
        if value is None
        else value
        if isinstance(value, str)
        else json.dumps(value, ensure_ascii=False)
    )
    return f"{'.'.join(path)}: {text}"
