"""Settings for one run, which can only be stricter than the spec's."""

from collections.abc import Mapping
from copy import copy
from typing import Any

from checkrein.content.boundary import Boundary
from checkrein.core.errors import UsageError
from checkrein.engine.tool import Tool, Tools
from checkrein.spec.compare import changes
from checkrein.spec.digest import definition_digest
from checkrein.spec.load import Spec
from checkrein.spec.models import Manifest, Settings
from checkrein.spec.overridable import NAMED, PER_RUN, general, option_path
from checkrein.spec.shape import shape_faults
from checkrein.spec.spelling import suggest


class RunTools(Tools):
    """The tools of `base` under a run's options, each built when it is first called."""

    def __init__(self, base: Tools, options: Mapping[str, Any]) -> None:
        vars(self).update(vars(base))
        self._base, self.spec = base, copy(base.spec)
        self.spec.settings = settings = _tightened(base.spec, base.manifests(), options)
        self._built_from: dict[str, Manifest] = {}
        self._keys: dict[str, dict[str, Any]] = {}
        for name, value in options.items():
            if (path := option_path(name))[0] == "tools":
                self._keys.setdefault(path[1], {})[path[2]] = value
        if settings.content is not base.spec.settings.content:
            self.boundary = Boundary(settings.content, base.boundary.scanner)

    def manifests(self) -> dict[str, Manifest]:
        return self._base.manifests()

    def get(self, name: str, default: Any = None) -> Any:
        tool = self._base.get(name)
        if tool is None:
            return default
        if self._built_from.get(name) is not tool.manifest:
            self[name] = Tool(name, self._manifest(tool), self)
            self._built_from[name] = tool.manifest
        return self[name]

    def _manifest(self, tool: Tool) -> Manifest:
        """A pin that holds for the tool holds for its stricter copy."""
        manifest = tool.manifest.model_copy(update=self._keys.get(tool.name))
        if manifest.digest == tool.digest:
            return manifest.model_copy(update={"digest": definition_digest(tool.name, manifest)})
        return manifest


def _tightened(spec: Spec, manifests: dict[str, Manifest], options: Mapping[str, Any]) -> Settings:
    settings = spec.settings.model_copy(update={"tools": manifests})
    for name, value in options.items():
        path = _open_path(settings, name)
        layer = value
        for step in reversed(path):
            layer = {step: layer}
        for fault in shape_faults(layer, partial=True):
            raise UsageError(f"The option `{name}`: {fault.message} {fault.suggestion}")
        for tool in value if path[-1] == "always_ask" else ():
            if tool not in manifests:
                raise UsageError(f"The option `{name}` names no tool in `{tool}`. {suggest(tool, manifests)}")
        before, settings = settings, _with(settings, path, copy(value))
        for change in changes(before, settings):
            if change.direction == "loosens":
                under = next((f", under {lock}" for lock in spec.locks if lock.binds(path)), "")
                raise UsageError(
                    f"The option `{name}` may only tighten the setting, which is {change.old!r}{under}."
                )
    return settings


def _open_path(settings: Settings, name: str) -> tuple[str, ...]:
    listed, path = settings.overridable, option_path(name)
    if listed is not None and name not in listed and general(name) not in listed:
        advice = suggest(name, listed, "List it there to let a run tighten it.")
        raise UsageError(f"The spec's `overridable` does not list `{name}`. {advice}")
    if general(name) not in PER_RUN:
        raise UsageError(f"`{name}` cannot be set for one run. {suggest(name, PER_RUN)}")
    if path[0] in NAMED and path[1] not in (entries := getattr(settings, path[0])):
        raise UsageError(
            f"The option `{name}` names no {path[0][:-1]} of the spec. {suggest(path[1], entries)}"
        )
    return path


def _with(section: Any, path: tuple[str, ...], value: Any) -> Any:
    if not path:
        return value
    if isinstance(section, dict):
        return section | {path[0]: _with(section[path[0]], path[1:], value)}
    return section.model_copy(update={path[0]: _with(getattr(section, path[0]), path[1:], value)})
