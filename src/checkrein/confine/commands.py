"""Checks each command of a shell line, and the paths and URLs that it names, against the spec."""

import os
import re
from collections.abc import Callable, Iterator, Sequence

from checkrein.confine.globs import Expansion
from checkrein.confine.paths import INVALID, Access, PathRules
from checkrein.confine.repository import is_committed
from checkrein.confine.urls import UrlRules
from checkrein.core.decision import Reason
from checkrein.parse.shell.git import changes_settings
from checkrein.parse.shell.patterns import Allowed, DenyRule
from checkrein.parse.shell_line import MAX_DEPTH, MAX_LENGTH, MAX_WORDS, Command, Glob, ShellLine
from checkrein.spec.load import Spec

_TOO_LARGE = Reason.deny(
    "shell.too_large",
    f"The line is too intricate, or over {MAX_LENGTH:,} characters, {MAX_WORDS:,} words or {MAX_DEPTH} levels.",
    suggestion="Split it into shorter lines.",
)
_ADMINISTERS = Reason.deny(
    "shell.administrative",
    "The line runs one of Checkrein's administrative commands.",
    suggestion="Only a person may run these, in their own terminal.",
)
_UNKNOWN = Reason.ask(
    "shell.unknown",
    "What the line does cannot be known without running it.",
    suggestion="Approve it, or write it without variables, substitutions and inline programs.",
)
_INTERACTIVE = Reason.ask(
    "shell.unknown",
    "A program in the line runs whatever is typed into it, and that is not checked.",
    suggestion="Approve it, or give the program its statements as arguments.",
)
_DESTRUCTIVE = Reason.ask(
    "shell.destructive",
    "A command in the line destroys something that is not known to be disposable.",
    suggestion="Approve it, or add a rule under `shell.allow`.",
)
_NAMES_PROTECTED = Reason.ask(
    "shell.names_protected",
    "The line cannot be followed in full, and it names a file that is denied or read-only.",
    suggestion="Check what it does with that file.",
)
_GIT_SETTINGS = Reason.ask(
    "shell.git_settings",
    "The line changes git's settings, which can make git run a program.",
    suggestion="Approve it, or add a rule under `shell.allow`.",
)
_ELEVATES = frozenset({"sudo", "doas", "pkexec", "su"})
_HOME = re.compile(r"\$HOME\b|\$\{HOME\}")
_PATH_LIKE = re.compile(r"(?<![\w~./)\]-])[\w~-]*+[./][\w~./-]*")
_MOST_NAMES = 1000
_BRACES = re.compile(r"([^{]{0,200})\{([^{}]{1,200})\}(.{0,200})")
# A word that may not be a path at all is held only to these.
_ALWAYS = frozenset({"files.denied", "files.protected", "files.read_only"})


class ShellRules:
    def __init__(self, spec: Spec, paths: PathRules, urls: UrlRules) -> None:
        self._paths, self._urls = paths, urls
        shell = spec.settings.shell
        self._allowed = Allowed(shell.allow)
        self._only_dangerous = shell.asks == "dangerous"
        self._stopped = [
            (DenyRule(rule), reason(spec.locate("shell", key, index)))
            for key, rules, reason in (("deny", shell.deny, _denied), ("ask", shell.ask, _asked))
            for index, rule in enumerate(rules)
        ]
        location = spec.locate("shell", "allow")
        self._unlisted = Reason.ask(
            "shell.not_allowed",
            "A command in the line matches no allow rule.",
            suggestion="Approve it, or add a rule under `shell.allow`.",
            location=location,
        )
        self._altered = Reason.ask(
            "shell.altered",
            "A command runs as another user, by its path, or with a variable or option that changes what runs.",
            suggestion="Approve it, or spell that part out in a rule under `shell.allow`.",
            location=location,
        )

    def check(
        self,
        line: ShellLine,
        *,
        agent: str | None = None,
        hosts: Sequence[str] | None = None,
        created: Callable[[str], bool] = lambda real: False,
    ) -> Sequence[Reason]:
        """The objections to a line. `created` says whether the run itself made the file at a real path."""
        if line.too_large:
            return (_TOO_LARGE,)
        reasons = [_ADMINISTERS] if line.administers else []
        if line.unknown:
            reasons += self._by_text(line, agent) if self._only_dangerous else [_UNKNOWN]
        expansion = Expansion(self._paths.bounds(agent).start)
        for command in line.commands:
            ruled, by_paths = self._by_rules(command), [*self._by_paths(command, agent, expansion)]
            if (
                _DESTRUCTIVE in ruled
                and not by_paths
                and self._loses_nothing(command, line, agent, expansion, created)
            ):
                ruled = ()
            reasons += (*ruled, *by_paths)
            for url in command.urls:
                reasons += self._by_url(command, url, hosts)
        return list(dict.fromkeys(reasons)) if reasons else reasons

    def _by_url(self, command: Command, url: str, hosts: Sequence[str] | None) -> Sequence[Reason]:
        """Only under `asks: dangerous` may a line use other protocols than the web's."""
        if self._only_dangerous and command.program not in ("curl", "wget"):
            return self._urls.check_for_client(url, hosts)
        return self._urls.check(url, hosts=hosts)

    def _by_rules(self, command: Command) -> Sequence[Reason]:
        for rule, reason in self._stopped:
            if rule.matches(command):
                return (reason,)
        only_opens_input = not command.words and not command.powers and not command.effects
        if only_opens_input or self._allowed.cover(command):
            return ()
        if not self._only_dangerous:
            return (self._altered if command.powers else self._unlisted,)
        if any(wrapper[0] in _ELEVATES for wrapper in command.wrappers):
            return (self._altered,)
        if changes_settings(command):
            return (_GIT_SETTINGS,)
        return (_DESTRUCTIVE,) if "destroy" in command.effects else ()

    def _by_text(self, line: ShellLine, agent: str | None) -> Iterator[Reason]:
        """Check the raw text of a line that cannot be analysed in full."""
        # These load the program tables, which a spec with no shell tool never needs.
        from checkrein.parse.shell.code import may_destroy
        from checkrein.parse.shell.reach import runs_unseen

        names = set(_PATH_LIKE.findall(" ".join(_brace_expanded(_HOME.sub("~", line.text)))))
        if runs_unseen(line) or len(names) > _MOST_NAMES:
            yield _INTERACTIVE if any(one.kind == "prompts" for one in line.commands) else _UNKNOWN
            return
        if any(may_destroy(one.code or (" ".join(one.words) if one.hides else "")) for one in line.commands):
            yield _DESTRUCTIVE
        for name in names:
            if any(reason.code in _ALWAYS for reason in self._paths.check(name, "mention", agent=agent)):
                yield _NAMES_PROTECTED

    def _loses_nothing(
        self,
        command: Command,
        line: ShellLine,
        agent: str | None,
        expansion: Expansion,
        created: Callable[[str], bool],
    ) -> bool:
        """Whether all that it destroys is disposable, was made by the run, or can be restored by git."""
        if command.unknown or not command.destroys:
            return False
        if command.program == "rmdir":  # it refuses a folder that holds anything
            return True
        valued = []
        for path in command.destroys:
            matches = expansion.matches(path) if isinstance(path, Glob) else [path]
            if matches is None:
                return False
            for real in (self._paths.real(match, agent) for match in matches):
                if not (self._paths.is_disposable(real, agent) or (created(real) and os.path.isfile(real))):
                    valued.append(real)
        moves = any(other.destroys and other.writes for other in line.commands if other is not command)
        return not valued or (not moves and is_committed(valued, self._paths.bounds(agent).start))

    def _by_paths(self, command: Command, agent: str | None, expansion: Expansion) -> Iterator[Reason]:
        for path in command.reads:
            yield from self._path(path, "read", agent, expansion)
        for path in command.names:
            yield from self._name(path, agent, expansion)
        for path in command.writes + command.destroys:
            yield from self._path(path, "write", agent, expansion)
        for path in command.runs:
            yield from self._path(path, "run", agent, expansion)
        only_reads = command.effects == {"read"} or (command.program, command.subcommand) == ("git", "add")
        for path in command.mentions:
            reasons = self._path(path, "read" if only_reads else "mention", agent, expansion)
            yield from (reason for reason in reasons if reason.code in _ALWAYS or reason is _UNKNOWN)

    def _name(self, path: str, agent: str | None, expansion: Expansion) -> Iterator[Reason]:
        """Under `asks: dangerous`, a denied file may be named, but a denied folder may not be looked into."""
        if not self._only_dangerous:
            yield from self._path(path, "read", agent, expansion)
            return
        for match in [path, *(expansion.matches(path) or ())] if isinstance(path, Glob) else [path]:
            reasons = self._paths.check(match, "read", agent=agent)
            if any(reason.code == "files.denied" for reason in reasons):
                real = self._paths.real(match, agent)
                if not os.path.isdir(real):
                    reasons = self._paths.check(os.path.dirname(real), "read", agent=agent)
            yield from (reason for reason in reasons if reason.code in _ALWAYS)

    def _path(self, path: str, access: Access, agent: str | None, expansion: Expansion) -> Sequence[Reason]:
        reasons = self._paths.check(path, access, agent=agent)
        if not isinstance(path, Glob) or INVALID in reasons:
            return reasons
        matches = expansion.matches(path)
        if matches is None:
            return [*reasons, _UNKNOWN]
        reasons = list(reasons)
        for match in matches:
            reasons += self._paths.check(match, access, agent=agent)
            if match.rpartition("/")[2][:1] == "-":  # the program may take it for an option
                reasons.append(_UNKNOWN)
        return reasons


def _brace_expanded(text: str) -> Iterator[str]:
    """Each word, and the brace expansion of its first braces."""
    for word in text.split():
        yield word
        if (found := _BRACES.fullmatch(word)) and "," in found[2]:
            yield from (found[1] + choice + found[3] for choice in found[2].split(","))


def _asked(location: str | None) -> Reason:
    return Reason.ask(
        "shell.asked",
        "A command in the line matches an ask rule.",
        suggestion="Approve it, or change `shell.ask`.",
        location=location,
    )


def _denied(location: str | None) -> Reason:
    return Reason.deny(
        "shell.denied",
        "A command in the line matches a deny rule.",
        suggestion="Do without it, or change `shell.deny`.",
        location=location,
    )
