"""Settings for one run, which can only be stricter than the spec's."""

from collections.abc import Mapping
from copy import copy
from typing import Any

from checkrein.core.errors import UsageError
from checkrein.engine.tool import Tool, Tools
from checkrein.spec.compare import changes
from checkrein.spec.load import Spec
from checkrein.spec.models import Manifest, Settings
from checkrein.spec.overridable import general, option_path
from checkrein.spec.shape import shape_faults
from checkrein.spec.spelling import suggest


class RunTools(Tools):
    """The tools of `base` under a run's options, each built when it is first called."""

    def __init__(self, base: Tools, options: Mapping[str, Any]) -> None:
        vars(self).update(vars(base))
        self._base, self.spec = base, copy(base.spec)
        self.spec.settings = _tightened(base.spec, options)

    def manifests(self) -> dict[str, Manifest]:
        return self._base.manifests()

    def get(self, name: str, default: Any = None) -> Any:
        tool = self._base.get(name)
        if tool is None:
            return default
        if name not in self or self[name].manifest is not tool.manifest:
            self[name] = Tool(name, tool.manifest, self)
        return self[name]


def _tightened(spec: Spec, options: Mapping[str, Any]) -> Settings:
    settings = spec.settings
    for name, value in options.items():
        path = _open_path(spec, name)
        layer = value
        for step in reversed(path):
            layer = {step: layer}
        for fault in shape_faults(layer, partial=True):
            raise UsageError(f"The option `{name}`: {fault.message} {fault.suggestion}")
        before, settings = settings, _with(settings, path, copy(value))
        for change in changes(before, settings):
            if lock := next((lock for lock in spec.locks if lock.fixes(path)), None):
                raise UsageError(f"The option `{name}` changes what is under {lock}.")
            if change.direction == "loosens":
                raise UsageError(
                    f"The option `{name}` may only tighten the setting, which is {change.old!r}."
                )
    return settings


def _open_path(spec: Spec, name: str) -> tuple[str, ...]:
    listed, agents = spec.settings.overridable, spec.settings.agents
    if name not in listed and general(name) not in listed:
        advice = suggest(name, listed, "List it there to let a run tighten it.")
        raise UsageError(f"The spec's `overridable` does not list `{name}`. {advice}")
    path = option_path(name)
    if path[0] == "agents" and path[1] not in agents:
        raise UsageError(f"The option `{name}` names no agent of the spec. {suggest(path[1], agents)}")
    return path


def _with(section: Any, path: tuple[str, ...], value: Any) -> Any:
    if not path:
        return value
    if isinstance(section, dict):
        return section | {path[0]: _with(section[path[0]], path[1:], value)}
    return section.model_copy(update={path[0]: _with(getattr(section, path[0]), path[1:], value)})
