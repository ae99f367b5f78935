"""Finds the command, path or URL behind each objection to a call, and the narrowest rules that would lift it."""

import glob
import os
import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice, takewhile
from pathlib import Path
from typing import NamedTuple

from checkrein.confine.globs import Expansion
from checkrein.confine.paths import Access
from checkrein.core.decision import Reason
from checkrein.flow.kinds import canonical
from checkrein.gateway.hooks.allowed import EXCEPTIONS, Rule
from checkrein.parse.ip import host_class
from checkrein.parse.shell import parse_line
from checkrein.parse.shell_line import UNKNOWN, Command, Glob, ShellLine
from checkrein.parse.url import loopback_port, parse_service, parse_url
from checkrein.runtime.trial import Trial
from checkrein.spec.remedies import LISTS, NOT_PUBLIC, UNTRACED

# The user's own lists of hosts and ports are left to the user: an entry in one that is not set would close it.
WITH_RULES = frozenset({*LISTS, *UNTRACED, *NOT_PUBLIC} - {"network.host", "network.port"})
# Each part of a call is judged once more, so a huge call is only partly explained.
_MOST_PARTS = 64
_SUBCOMMAND = re.compile(r"[a-z][a-z-]*")


class Culprit(NamedTuple):
    """`subject` is the agent's own text. `rules` may be empty, and only a trial shows that they work."""

    code: str
    subject: str
    rules: tuple[Rule, ...] = ()


def culprits(trial: Trial) -> list[Culprit]:
    codes = _codes(trial.objections())
    found = _in_lines(trial) if trial.call.lines else _in_arguments(trial)
    return [one for one in dict.fromkeys(found) if one.code in codes]


def _in_arguments(trial: Trial) -> Iterator[Culprit]:
    access: Access = "read" if trial.tool.manifest.effect == "read" else "write"
    for origin in trial.origins()[:_MOST_PARTS]:
        kind, value = origin.kind, origin.value
        if kind == "path":
            yield from _of_path(trial, value, access)
            yield Culprit("approval.required", value)
            continue
        if kind == "tool_id":
            yield Culprit("shell.destructive_tool", value)
        if kind == "url":
            codes = _codes(trial.bounds.urls.check(value))
            if "network.address" in codes and loopback_port(value):
                codes.append("network.loopback")  # the question that may take the refusal's place
            yield from (_of_url(code, value) for code in codes)
        if not origin.traces:
            is_target = origin.argument in (trial.tool.manifest.targets or ())
            for code in UNTRACED:
                if is_target != (code == "flow.untraced_mention"):
                    yield Culprit(code, value, _trusting(kind, value))


def _in_lines(trial: Trial) -> Iterator[Culprit]:
    for line in (trial.call.lines or {}).values():
        for command in line.commands[:_MOST_PARTS]:
            codes = _codes(trial.objections(command))
            parts = [one for one in _in_command(trial, command, line) if one.code in codes] if codes else []
            yield from parts
            for code in codes:
                if all(one.code != code for one in parts):
                    yield Culprit(code, _spelt(command), _for_command(LISTS.get(code), command, line))


def _in_command(trial: Trial, command: Command, line: ShellLine) -> Iterator[Culprit]:
    for url in command.urls[:_MOST_PARTS]:
        for code in _codes(trial.objections(replace(command, urls=(url,)))):
            if code in UNTRACED:  # a database's URL, with its user's name, cannot be listed as a link
                yield Culprit(
                    code, url, _trusting("url", url) or _for_command("trusted.command", command, line)
                )
            elif code.startswith("network."):
                yield _of_url(code, url)
    uses: list[tuple[Iterable[str], Access]] = [
        (command.reads, "read"),
        (command.writes + command.destroys, "write"),
        (command.runs, "run"),
        (command.mentions, "mention"),
        (command.names, "read"),
    ]
    for paths, access in uses:
        for path in islice(_expanded(trial, paths), _MOST_PARTS):
            for one in _of_path(trial, path, access):
                if access != "mention" or not one.code.startswith("files.outside"):
                    yield one


def _expanded(trial: Trial, paths: Iterable[str]) -> Iterator[str]:
    """A glob that is at fault itself stays whole, so that the agent is not told what a closed folder holds."""
    rules, agent = trial.bounds.paths, trial.call.agent
    expansion = Expansion(rules.bounds(agent).start)
    for path in paths:
        yield path
        if isinstance(path, Glob) and not rules.check(path, "read", agent=agent):
            yield from expansion.matches(path) or ()


def _of_path(trial: Trial, path: str, access: Access) -> Iterator[Culprit]:
    paths, agent = trial.bounds.paths, trial.call.agent
    for code in _codes(paths.check(path, access, agent=agent)):
        if code not in LISTS:
            yield Culprit(code, path)
            continue
        real = paths.real(path, agent)
        if LISTS[code] == "files.allow":
            # On a folder, the rule would lift every glob for all that is below it.
            is_file = not (isinstance(path, Glob) or os.path.isdir(real))
            yield Culprit(code, real, (Rule("files.allow", glob.escape(real)),) if is_file else ())
            continue
        if isinstance(path, Glob):
            real = "/".join(takewhile(lambda name: not glob.has_magic(name), real.split("/"))) or "/"
        settings = () if Path.home().resolve().is_relative_to(real) else ("files.roots", LISTS[code])
        yield Culprit(code, real, tuple(Rule(setting, real) for setting in dict.fromkeys(settings)))


def _of_url(code: str, text: str) -> Culprit:
    url = parse_service(text) or parse_url(text)
    if code in NOT_PUBLIC and url and host_class(url.hostname) in ("loopback", "private"):
        place = f"{url.hostname}:{url.port_number}"
        return Culprit(code, place, (Rule(EXCEPTIONS, place),))
    return Culprit(code, url.origin if url else text)


def _trusting(kind: str, value: str) -> tuple[Rule, ...]:
    """A URL is trusted alone, since others on its host may be anybody's. On this machine, its port is."""
    if (key := canonical(kind, value)) is None:
        return ()
    if kind == "url":
        host, _, path = key.partition("/")
        key = host if loopback_port(value) else f"{host}/{path or '/'}"
    return (Rule(f"trusted.{kind}", glob.escape(key)),)


def _for_command(setting: str | None, command: Command, line: ShellLine) -> tuple[Rule, ...]:
    """A rule sees only a command's words, so there is none if something else says what it does."""
    words = [*command.front, *command.words]
    if setting == "shell.local":
        words = [command.program, *filter(_SUBCOMMAND.fullmatch, command.arguments[:1])]
        return (Rule(setting, f"{shlex.join(words)} *"),) if _is_literal(words) else ()
    if command.input is not None or command.hides or UNKNOWN in "".join(words):
        return ()
    if setting == "trusted.command" and not _may_be_fed(command, line):
        return _trusting("command", shlex.join(words))
    if setting == "shell.allow" and _is_literal(words) and _destroys_by_itself(command, words):
        return (Rule(setting, shlex.join(words)),)
    return ()


def _may_be_fed(command: Command, line: ShellLine) -> bool:
    after_pipe = rf"(?<!\|)\|(?!\|)[^|;]*{re.escape(command.program)}"
    return "<" in line.text or bool(re.search(after_pipe, line.text))


def _destroys_by_itself(command: Command, words: list[str]) -> bool:
    return "destroy" not in command.effects or "destroy" in parse_line(shlex.join(words)).effects


def _is_literal(words: list[str]) -> bool:
    """Whether a rule can spell these words and no others. It has no way to quote a `*`."""
    return bool(words) and all("*" not in word and word.replace("\n", "").isprintable() for word in words)


def _spelt(command: Command) -> str:
    words = (shlex.quote(word) if " " in word else word for word in (*command.front, *command.words))
    return " ".join(words).replace(UNKNOWN, "…")


def _codes(reasons: Iterable[Reason]) -> list[str]:
    return list(dict.fromkeys(reason.code for reason in reasons))
