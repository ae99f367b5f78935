"""Holds a call's URLs, paths and commands to the spec's bounds."""

import os
import re
import shlex
from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from checkrein.confine.commands import ShellRules
from checkrein.confine.connect import Resolver
from checkrein.confine.globs import Expansion
from checkrein.confine.paths import INVALID, Access, PathRules, paths_of_uri
from checkrein.confine.places import absolute, within
from checkrein.confine.repository import repository_of
from checkrein.confine.urls import UrlRules
from checkrein.core.action import Action, Target
from checkrein.core.decision import Reason, Verdict
from checkrein.core.values import leaves, select, strings
from checkrein.parse.shell import parse_line
from checkrein.parse.shell_line import Command, Glob, ShellLine, Words
from checkrein.parse.tool_calls import effect_of_call
from checkrein.parse.url import loopback_port
from checkrein.spec.load import Spec
from checkrein.spec.models import Manifest

_CONFINED = frozenset(("url", "path", "command"))
_CREDENTIALS = re.compile(r"\w+:/++[^/?#@]*+@")  # the host then comes after the `@`, spaces or not
_NEW_PORT = Reason.ask(
    "network.loopback",
    "The call reaches a port on this machine that has not been approved in this run.",
    suggestion="Approve it, or list the host and port under `network.exceptions`.",
)
_DESTRUCTIVE_TOOL = Reason.ask(
    "shell.destructive_tool",
    "Going by its name or its SQL, the tool destroys something.",
    suggestion="Approve it, or give the tool a manifest of its own.",
)


class Bounds:
    """One guard's rules, which its steps and its guarded primitives share."""

    def __init__(self, spec: Spec, state_folder: Path | None, resolver: Resolver) -> None:
        self.spec, self.resolver = spec, resolver
        self.paths = PathRules(spec, lambda: [state_folder] if state_folder else [])
        self.urls = UrlRules(spec)

    @cached_property
    def shell(self) -> ShellRules:
        return ShellRules(self.spec, self.paths, self.urls)

    def forbidden(self, line: ShellLine, agent: str | None) -> list[Reason]:
        """What the shell rules deny outright, wherever the line runs."""
        reasons = self.shell.check(line, agent=agent)
        return [one for one in reasons if one.verdict is Verdict.DENY and one.code.startswith("shell.")]


class ConfineCheck:
    def __init__(self, manifest: Manifest, bounds: Bounds) -> None:
        self._manifest, self._bounds = manifest, bounds
        self.hosts = manifest.egress if isinstance(manifest.egress, list) else None
        kinds = {*(manifest.targets or {}).values()}
        self._relays = "tool_id" in kinds and bounds.spec.settings.shell.asks == "dangerous"
        self.has_targets = self._relays or not _CONFINED.isdisjoint(kinds)
        self._commands = [name for name, kind in (manifest.targets or {}).items() if kind == "command"]
        self.has_commands = bool(self._commands)
        self._access: Access = "read" if manifest.effect == "read" else "write"
        self._may_fetch = manifest.effect == "read" and manifest.egress is not False
        self.applies = self.has_targets or self._may_fetch
        asks = bounds.spec.settings.network.loopback == "ask"
        self._loopback = bounds.urls.not_public("loopback") if asks else None

    def check(
        self,
        call: Action,
        targets: Iterable[Target],
        ports: set[int],
        opened: Collection[str],
        notes: Container[str],
    ) -> Sequence[Reason]:
        """A person has approved the loopback `ports`, and reads of `opened`. `notes` say which files the run made."""
        bounds, reasons, lines = self._bounds, list[Reason](), call.lines
        urls, reads = [], []
        for _, kind, text, _ in targets:
            if kind == "url":
                urls.append(text)
                reasons += bounds.urls.check(text, hosts=self.hosts)
            elif kind == "path":
                reads.append(text)
                reasons += bounds.paths.check(text, self._access, agent=call.agent)
            elif kind == "tool_id" and self._relays and effect_of_call(text, call.args) == "destroy":
                reasons.append(_DESTRUCTIVE_TOOL)
            elif kind == "command" and lines:
                urls += [url for command in lines[text].commands for url in command.urls]
                reads += [path for command in lines[text].commands for path in command.reads + command.names]
                reasons += bounds.shell.check(
                    lines[text],
                    agent=call.agent,
                    hosts=self.hosts,
                    created=lambda real: created(real) in notes,
                )
        reasons += self._as_words(call)
        if self._may_fetch and b"://" in call.encoded:
            for url in filter(None, map(_leading_url, strings(call.args))):
                urls.append(url)
                reasons += bounds.urls.check(url, hosts=self.hosts)
        if opened and any(map(_asks_to_read, reasons)) and self._stays_within(opened, call, reads):
            reasons = [one for one in reasons if not _asks_to_read(one)]
        return self._by_port(list(dict.fromkeys(reasons)), urls, ports) if reasons else reasons

    def check_resource(self, call: Action) -> Sequence[Reason]:
        """An MCP resource with a `file:` URI is held to the file rules, even if its server lists it."""
        paths = [path for uri in strings(call.args.get("uri")) for path in paths_of_uri(uri)]
        rules = self._bounds.paths
        return list(
            dict.fromkeys(one for path in paths for one in rules.check(path, "read", agent=call.agent))
        )

    def _as_words(self, call: Action) -> Iterator[Reason]:
        """A list may be several lines, each judged by itself, or the words of one command."""
        for argument in self._commands:
            if len(words := [str(word) for word in leaves(select(call.args, argument))]) > 1:
                line = parse_line(shlex.join(words))
                yield from self._bounds.forbidden(line, call.agent)
                reasons = self._bounds.shell.check(line, agent=call.agent)
                yield from (one for one in reasons if one.code == "shell.asked")

    def _stays_within(self, opened: Collection[str], call: Action, reads: list[str]) -> bool:
        """Whether the call only reads, and outside the roots only those paths and the repositories that hold them."""
        lines = (call.lines or {}).values()
        if any(line.hides or line.effects - {"read"} for line in lines) or not (
            lines or self._access == "read"
        ):
            return False
        rules, agent = self._bounds.paths, call.agent
        start = rules.bounds(agent).start
        # As they were spelt to the person: a link may have changed since.
        outside = [path for path in opened if any(map(_asks_to_read, rules.check(path, "read", agent=agent)))]
        approved = {os.path.normpath(absolute(path, start)) for path in outside}
        repositories = {repository_of(path) for path in approved if not within(path, (f"{start}/",))}
        expansion = Expansion(start)
        for path in reads:
            for match in [path, *(expansion.matches(path) or ())] if isinstance(path, Glob) else [path]:
                if INVALID in (objections := rules.check(match, "read", agent=agent)):
                    return False
                spellings = (match, os.path.normpath(match)) if objections else ()
                for real in (rules.real(spelling, agent) for spelling in spellings):
                    if real not in approved and repositories.isdisjoint((Path(real), *Path(real).parents)):
                        return False
        return True

    def _by_port(self, reasons: list[Reason], urls: list[str], ports: set[int]) -> list[Reason]:
        """Under `network.loopback: ask`, a question for each new port takes the place of the refusal."""
        if self._loopback not in reasons:
            return reasons
        check = self._bounds.urls.check_for_client
        refused = {loopback_port(url) for url in urls if self._loopback in check(url, None)}
        others = [reason for reason in reasons if reason != self._loopback]
        return [*others, _NEW_PORT] if refused - ports else others

    def new_files(self, call: Action, targets: Iterable[Target]) -> list[str]:
        """The real paths that a call is about to write, and that do not exist yet."""
        if self._manifest.effect != "write":
            return []
        paths = [one.text for one in targets if one.kind == "path"]
        paths += [
            path for line in (call.lines or {}).values() for one in line.commands for path in _made(one)
        ]
        rules = self._bounds.paths
        valid = [path for path in paths if INVALID not in rules.check(path, "read", agent=call.agent)]
        return [real for path in valid if not os.path.lexists(real := rules.real(path, call.agent))]


def created(real: str) -> str:
    """The name of the note which says that the run made this file."""
    return f"created {real}"


def _asks_to_read(reason: Reason) -> bool:
    return reason.code == "files.outside_roots" and reason.verdict is Verdict.ASK


def _leading_url(text: str) -> str | None:
    """The URL that a text starts with. A space does not make it prose, since clients encode one and go on."""
    text = text.strip()
    if not text[:8].lower().startswith(("http://", "https://")):
        return None
    first, space, _ = text.partition(" ")
    if not space or _CREDENTIALS.match(text):
        return text
    return None if first.endswith("://") else first.rstrip(",;:!)")


def _made(command: Command) -> Words:
    """A file that was moved is not new."""
    return () if command.destroys else command.writes
