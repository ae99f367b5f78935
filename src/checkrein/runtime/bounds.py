"""The pipeline's confine step: holds a call's URLs, paths and commands to the spec's bounds."""

import shlex
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from checkrein.confine.commands import ShellRules
from checkrein.confine.connect import Resolver
from checkrein.confine.paths import Access, PathRules
from checkrein.confine.urls import UrlRules
from checkrein.core.call import Call
from checkrein.core.decision import Reason, Verdict
from checkrein.core.shell import parse_line
from checkrein.core.shell_line import ShellLine
from checkrein.core.values import leaves, select, strings
from checkrein.flow.targets import declared_targets
from checkrein.runtime.history import History
from checkrein.spec.load import Spec
from checkrein.spec.models import Manifest
from checkrein.store import Store

_CONFINED = frozenset(("url", "path", "command"))


class Bounds:
    """One guard's rules, which its steps and its guarded primitives share."""

    def __init__(self, spec: Spec, store: Store, resolver: Resolver) -> None:
        self.spec, self.store, self.resolver = spec, store, resolver
        folder: Path | None = getattr(store.backend, "folder", None)
        self.paths = PathRules(spec, lambda: [folder] if folder else [])
        self.urls = UrlRules(spec)

    @cached_property
    def shell(self) -> ShellRules:
        return ShellRules(self.spec, self.paths, self.urls)

    def forbidden(self, line: ShellLine, agent: str | None) -> list[Reason]:
        """What the shell rules deny outright, wherever the line runs."""
        reasons = self.shell.check(line, agent=agent)
        return [one for one in reasons if one.verdict is Verdict.DENY and one.code.startswith("shell.")]


class ConfineStep:
    def __init__(self, manifest: Manifest, bounds: Bounds) -> None:
        self._manifest, self._bounds = manifest, bounds
        self.hosts = manifest.egress if isinstance(manifest.egress, list) else None
        self._declares = not _CONFINED.isdisjoint((manifest.targets or {}).values())
        self._commands = [name for name, kind in (manifest.targets or {}).items() if kind == "command"]
        self._access: Access = "read" if manifest.effect == "read" else "write"
        self._may_fetch = manifest.effect == "read" and manifest.egress is not False
        self.applies = self._declares or self._may_fetch

    def check(self, call: Call, history: History) -> Sequence[Reason]:
        """It also leaves each parsed shell line on the call, for the flow checks."""
        bounds, reasons = self._bounds, list[Reason]()
        for _, kind, text, _ in declared_targets(self._manifest, call.args) if self._declares else ():
            if kind == "url":
                reasons += bounds.urls.check(text, hosts=self.hosts)
            elif kind == "path":
                reasons += bounds.paths.check(text, self._access, agent=call.agent)
            elif kind == "command":
                call.lines = {**(call.lines or {}), text: (line := parse_line(text))}
                reasons += bounds.shell.check(line, agent=call.agent, hosts=self.hosts)
        for argument in self._commands:
            # A list may be several lines, as judged above, or the words of one command.
            if len(words := [str(word) for word in leaves(select(call.args, argument))]) > 1:
                reasons += bounds.forbidden(parse_line(shlex.join(words)), call.agent)
        if self._may_fetch and b"://" in call.encoded:
            for text in map(str.strip, strings(call.args)):
                if text[:8].lower().startswith(("http://", "https://")) and " " not in text:
                    reasons += bounds.urls.check(text, hosts=self.hosts)
        return list(dict.fromkeys(reasons)) if reasons else reasons
