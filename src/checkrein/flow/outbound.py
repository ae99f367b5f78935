"""`flow.scope: egress`: of what a call does, only what may send data out must trace."""

import re
from collections.abc import Iterable, Iterator, Mapping
from posixpath import basename

from checkrein.core.action import Action, Target
from checkrein.core.graph import UNTRUSTED
from checkrein.core.values import strings
from checkrein.flow.checks import Objection, untraced_targets
from checkrein.flow.coverage import Coverage
from checkrein.flow.kinds import canonical
from checkrein.flow.lines import Trusts, as_target, is_trusted, lines_in
from checkrein.flow.provenance import Provenance
from checkrein.flow.targets import declared_targets
from checkrein.flow.tracing import Tracer
from checkrein.parse.shell.code import signs_in
from checkrein.parse.shell.patterns import Allowed
from checkrein.parse.shell.reach import Reach, reach_of
from checkrein.parse.shell_line import Command, ShellLine
from checkrein.parse.tool_calls import effect_of_call
from checkrein.parse.url import loopback_port
from checkrein.spec.models import Manifest

_PROSE = (".md", ".rst", ".adoc")
_COMMENT = re.compile(r"^[ \t]*(?:#|//|\* ).*", re.M)
_LINK = re.compile(r"\b(?:https?|wss?|ftp)://[\w.:-]+[\w./-]*")
# Names that are reserved for examples, which no outsider can own.
_SAMPLE = re.compile(r"\w+://(?:[\w-]+\.)*(?:example\.(?:com|org)|test|invalid)(?::\d+)?(?:/|\Z)")
# Files that name images, modules and hosts in ways that no search for signs finds, and the programs that obey them.
_RECIPES = (
    (
        re.compile(r"dockerfile|containerfile|(?:compose|bake).{0,200}\.(?:ya?ml|hcl|json)\Z", re.I),
        frozenset({"docker", "docker-compose", "podman", "podman-compose", "nerdctl", "buildah"}),
    ),
    (
        re.compile(r"\.(?:tf|tofu|tfvars|hcl)(?:\.json)?\Z", re.I),
        frozenset({"terraform", "tofu", "terragrunt", "packer"}),
    ),
)
_OBJECT_URL = re.compile(r"(?:s3|gs)://[^/]+/.")
_OBJECT_WORDS = {
    ("aws", "s3"): re.compile(r"\w[\w.-]*/."),
    ("aws", "s3api"): re.compile(r"--(?:key|prefix|start|marker|delimiter|cli-input)"),
    ("az", "storage"): re.compile(r"--(?:account-name|connection-string|blob-endpoint)"),
}
_OBJECTIONS = {
    "command": Objection(
        "flow.unfollowed_line",
        "The run has read untrusted content, and the line may send data to a place that it does not state.",
        "Approve it, or write it so that its programs and hosts can be read from it.",
        "targets",
    ),
    "program": Objection(
        "flow.unlisted_program",
        "The run has read untrusted content, and a program in the line is not known to stay off the network.",
        "Approve it, or list it under `shell.local`.",
        "targets",
    ),
    "code": Objection(
        "flow.planted_code",
        "The line may run code that was downloaded, or written after untrusted content and able to reach the network.",
        "Read the changes before you approve it.",
        "targets",
    ),
}


class Outbound:
    def __init__(self, manifest: Manifest, local: Iterable[str], trusts: Trusts) -> None:
        self._manifest, self._local, self._trusts = manifest, Allowed(local), trusts
        self._saves = manifest.effect == "write" and "path" in (manifest.targets or {}).values()

    def reaches_network(self, lines: Mapping[str, ShellLine]) -> bool:
        """Whether the output is untrusted. Until some is, the model has no reason to disguise a request."""
        return any(
            "network" in line.effects or (line.unknown and self._shows_signs(line)) for line in lines.values()
        )

    def within(self, target: Target, line: ShellLine, known: Provenance) -> Iterator[Target]:
        """What must trace for a line to run. A `program` or `code` traces only once it has been approved."""
        argument, reaches = target.argument, self._reaches(line)
        if line.hides and not any(is_trusted(command, line, self._trusts) for command in line.commands):
            yield target
        for command, reach in zip(line.commands, reaches, strict=True):
            if is_trusted(command, line, self._trusts):
                continue
            if reach is Reach.ANYWHERE or (reach is Reach.CONFIGURED and _names_an_object(command)):
                yield as_target(command, line, target)
            yield from (Target(argument, "url", url, canonical("url", url)) for url in command.urls)
            if reach is Reach.UNLISTED:
                yield Target(argument, "program", f"program {command.program}", None)
            elif reach is Reach.CONFIGURED:
                names = _recipes_of(command, [*known.written, *_written(line)])
                yield from (Target(argument, "code", f"code {name}", None) for name in names)
        if any(reach not in (Reach.FILES, Reach.STATED) for reach in reaches):
            for sign in sorted(known.planted | _planted_by(line, known.inert | _downloads(line))):
                link = canonical("url", sign) if "://" in sign else None
                yield Target(argument, "code", f"code {sign}", link)

    def note(self, call: Action, known: Provenance) -> None:
        """Keep the signs in what a call writes, since a later line may run it."""
        tainted = UNTRUSTED in call.labels
        for line in (call.lines or lines_in(self._manifest, call.args) or {}).values():
            known.inert |= _downloads(line)
            if tainted:
                _keep(known, _planted_by(line, known.inert), _written(line))
        if tainted and self._saves:
            paths = [one.text for one in declared_targets(self._manifest, call.args) if one.kind == "path"]
            texts = [text for text in strings(list(call.args.values())) if text not in paths]
            _keep(known, _signs("\n".join(texts)), paths)

    def _shows_signs(self, line: ShellLine) -> bool:
        unfollowed = line.hides or Reach.ANYWHERE in self._reaches(line)
        return unfollowed and ("://" in line.text or bool(signs_in(line.text)))

    def _reaches(self, line: ShellLine) -> list[Reach]:
        return [reach_of(command, line, self._local) for command in line.commands]


def _only_asks_a_service(call: Action, target: Target) -> bool:
    """Whether the target is one of the user's MCP tools, and the call only reads from it."""
    return target.kind == "tool_id" and effect_of_call(target.text, call.args) == "read"


def untraced_egress(tracer: Tracer, targets: list[Target], coverage: Coverage) -> Iterator[Objection]:
    """Object to each way out that neither the user nor an earlier approval has opened."""
    plain = []
    for target in targets:
        if _only_asks_a_service(tracer.call, target):
            continue
        if not (tracer.call.lines and target.kind in _OBJECTIONS):
            plain.append(target)
        elif target in coverage.targets and not (
            target.kind == "code" and tracer.traces(target._replace(kind="url"))
        ):
            yield _OBJECTIONS[target.kind]
    if plain:
        yield from untraced_targets(tracer, plain, coverage)


def _keep(known: Provenance, signs: set[str], paths: list[str]) -> None:
    known.written.update(map(basename, paths))
    if signs and paths and all(path.endswith(_PROSE) for path in paths):
        known.inert |= dict.fromkeys(map(basename, paths), frozenset(signs))
    else:
        known.planted |= signs


def _names_an_object(command: Command) -> bool:
    """Anyone can own a bucket, and sees the names that are asked of it."""
    own = _OBJECT_WORDS.get((command.program, command.subcommand or ""), _OBJECT_URL)
    return any(_OBJECT_URL.match(word) or own.match(word) for word in command.arguments)


def _recipes_of(command: Command, paths: list[str]) -> list[str]:
    """The names of those files that the command may obey."""
    names = set(map(basename, paths))
    given = {basename(word.rpartition("=")[2]) for word in command.words}
    return [
        name
        for pattern, programs in _RECIPES
        if command.program in programs
        for name in sorted(names)
        if pattern.search(name) or name in given
    ]


def _signs(text: str) -> set[str]:
    links = _LINK.findall(_COMMENT.sub("", text))
    return signs_in(text) | {
        link for link in links if loopback_port(link) is None and not _SAMPLE.match(link)
    }


def _written(line: ShellLine) -> list[str]:
    return [path for command in line.commands for path in command.writes]


def _downloads(line: ShellLine) -> dict[str, frozenset[str]]:
    fetchers = [command for command in line.commands if command.program in ("curl", "wget")]
    names = [*_written(line), *(url for one in fetchers if "write" in one.effects for url in one.urls)]
    return {basename(name): frozenset([f"download {name}"]) for name in names if fetchers}


def _planted_by(line: ShellLine, inert: Mapping[str, frozenset[str]]) -> set[str]:
    """The signs in text that the line saves, and those of the pages and downloads that it runs or copies."""
    signs: set[str] = set()
    saves = any(
        command.writes and (command.input or command.program in ("echo", "printf", "sed", "tee", "cp", "ln"))
        for command in line.commands
    )
    for command in line.commands:
        if command.program == "patch" or command.subcommand == "apply":
            signs |= _signs(command.input or "")
        elif saves and "network" not in command.effects and command.program != "git":
            signs |= _signs("\n".join([" ".join(command.words), command.input or ""]))
        copies = command.writes and "network" not in command.effects
        for path in (*command.runs, *(command.reads + command.destroys if copies else ())):
            signs |= inert.get(basename(path), frozenset())
    return signs
