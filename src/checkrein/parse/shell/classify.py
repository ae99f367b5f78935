"""Works out what one unwrapped command reads, writes, destroys and connects to."""

import re
from collections.abc import Sequence
from posixpath import dirname

from checkrein.parse.shell import special
from checkrein.parse.shell.forms import Arguments
from checkrein.parse.shell.git import overwritten
from checkrein.parse.shell.options import Option, split
from checkrein.parse.shell.programs import INTERPRETERS, OTHER, WORDS, KnownProgram, known_program, table_name
from checkrein.parse.shell.statements import read_statements
from checkrein.parse.shell.uses import Uses
from checkrein.parse.shell.verbs import asks_for_help, picks_a_place, verb_of
from checkrein.parse.shell_line import UNKNOWN, Command, Effect, Glob, Kind, Words

_SYSTEM_FOLDERS = frozenset({"/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/opt/homebrew/bin"})
_PLAIN_READ = re.compile(r"read(?: -r)?(?: [a-z_]+)*")
_INLINE_OPTIONS = {"python": {"-c", "-u", "-B", "-I", "-W"}, "node": {"-e", "-p", "--eval", "--print"}}
_NOT_DRY = {"--no-dry-run"[:end] for end in range(6, 13)}  # git takes it shortened too
_BUCKET = re.compile(r"(?:s3|gs)://")
_NO_HOST = re.compile(r"(?!\d{8})[\w=,/-]*|[a-z]+(?::[a-z]+){1,2}|(?:s3|gs)://[^@]*")
_EFFECTS: dict[Kind, set[Effect]] = {
    "reads": {"read"},
    "destroys": {"destroy"},
    "queries": {"network"},
    "connects": {"network"},
    "fetches": {"write", "network"},
    "transfers": {"write", "network"},
    "sends": {"write", "network"},
}


def note_program_path(word: str, uses: Uses) -> None:
    """A program given by its path may be any program."""
    if "/" in word:
        uses.context = uses.context._replace(powers=(*uses.context.powers, "/"))
        if dirname(word) not in _SYSTEM_FOLDERS:
            uses.add("run", word)
            uses.effects.add("write")


def classify(words: Words, uses: Uses) -> Command:
    """`uses` holds what the command's redirects and wrappers have done."""
    program = words[0].rpartition("/")[2] if words else ""
    name, subcommand, arguments = table_name(program), None, words[1:]
    kind: Kind = "reads"
    if words:
        note_program_path(words[0], uses)
        known = known_program(name) or OTHER
        helps = asks_for_help(arguments, known)
        if known.globals is not None and not helps:
            subcommand, arguments = _subcommand(known, arguments, uses)
            known = known.commands.get(subcommand or "", known)
        elif known.globals is not None and arguments[0][0] != "-":
            subcommand, arguments = arguments[0], arguments[1:]
        elif arguments:
            known = known.commands.get(arguments[0], known)
        hidden = uses.hides
        kind = "reads" if helps else _read_arguments(name, known, subcommand, arguments, uses)
        if uses.downloaded and known.kind != "builds" and kind in ("reads", "edits", "queries", "fetches"):
            kind = "unknown"  # anyone may own the package of that name
        if name in _INLINE_OPTIONS and (code := _inline_program(name, known, arguments, uses)):
            uses.code, uses.hides, uses.unknown = code, hidden, True
        # A program that is not known may do anything with `--help`.
        uses.effects |= {"write"} if known is OTHER else _EFFECTS.get(kind, {"write"})
        chosen_by_glob = program != "[" and program != "[[" and Glob in (type(words[0]), type(subcommand))
        uses.unknown |= UNKNOWN in "".join(words)
        uses.hides |= name in WORDS["opaque"] and not _PLAIN_READ.fullmatch(" ".join(words))
        uses.hides |= kind == "prompts" or chosen_by_glob or UNKNOWN in words[0] + (subcommand or "")
    context = uses.context
    settings = uses.of("settings")
    shown = settings and (
        not words or uses.unknown or uses.hides or not WORDS["shows_settings"].isdisjoint(words)
    )
    return Command(
        program,
        subcommand,
        words,
        frozenset(uses.effects - {"read"} or uses.effects),
        reads=uses.of("read"),
        writes=uses.of("write"),
        destroys=uses.of("destroy"),
        urls=_urls(kind, uses),
        unknown=uses.unknown or uses.hides,
        runs=uses.of("run"),
        mentions=uses.of("mention") + (settings if shown else ()),
        names=uses.of("name") + (() if shown else settings),
        arguments=arguments,
        wrappers=context.wrappers,
        front=context.front,
        powers=context.powers,
        hides=uses.hides,
        code=uses.code,
        input=uses.input,
        kind=kind,
    )


def _urls(kind: Kind, uses: Uses) -> Words:
    """A bucket that is only read is reached through the user's own service."""
    urls = uses.of("url")
    return tuple(url for url in urls if not _BUCKET.match(url)) if kind in ("queries", "fetches") else urls


def _inline_program(name: str, known: KnownProgram, arguments: Words, uses: Uses) -> str | None:
    """The whole of the program, if the line spells it out."""
    options, operands = split(arguments, known.options, leading=True)
    if not _INLINE_OPTIONS[name].issuperset(option.name for option in options):
        return None
    texts = [option.value for option in options if option.value and option.role in ("code", "inline")]
    if not texts and any(option.role == "inline" for option in options):
        texts = operands
    elif not texts and operands[:1] in ([], ["-"]) and uses.input:
        texts = [uses.input]
    return texts[0] if len(texts) == 1 and UNKNOWN not in texts[0] else None


def _subcommand(known: KnownProgram, arguments: Words, uses: Uses) -> tuple[str | None, Words]:
    toolchain = arguments[:1] if arguments[:1] and arguments[0][:1] == "+" else ()
    options, rest = split(arguments[len(toolchain) :], known.globals or {}, leading=True)
    uses.options += options
    for option in options:
        if option.role == "folder" and option.value:
            uses.add("read", option.value)
            uses.context = uses.context.inside(option.value)
        elif option.role not in ("flag", "text"):
            uses.add(option.role or "mention", option.value)
            if option.role != "image":
                uses.context = uses.context._replace(powers=(*uses.context.powers, f" {option.name}"))
    return (rest[0] if rest else None), tuple(rest[1:])


def _read_arguments(
    name: str, known: KnownProgram, subcommand: str | None, arguments: Words, uses: Uses
) -> Kind:
    if name == "find":
        special.read_find(arguments, uses)
        return known.kind
    if name == "sed":
        arguments = special.without_empty_suffix(arguments)
    options, operands = split(arguments, known.options, leading=name in INTERPRETERS)
    needs_program = name in INTERPRETERS and not (name == "node" and arguments[:1] in (("-v",), ("--test",)))
    uses.hides |= needs_program and not operands  # it reads one from its input
    if name == "git" and (paths := overwritten(subcommand, arguments, options, operands)) is not None:
        uses.add("destroys", None)
        for path in paths:
            uses.add("destroy", path)
    _note_roles(name, known, options, operands, uses)
    if name == "python" and any(option.name == "-i" for option in options):
        return "prompts"
    if not (known.forms or known.verbs or known.language or uses.elsewhere):
        return _unless_dry(known.kind, options, uses)
    given = Arguments.of(arguments, options, operands)
    if subcommand is not None:
        given = given.after(subcommand, uses.options)
    else:
        given = given._replace(options=uses.options or options)
    kind = _by_statements(known, given, uses) if known.language else _by_words(known, given, uses)
    # A here-document may be a Dockerfile or a manifest.
    instructed = not known.language and bool(uses.input) and name not in ("gh", "glab", "git")
    if kind in ("queries", "fetches") and (instructed or _names_a_place(known, given)):
        kind = "unknown" if known is OTHER else "sends"
    elif kind in ("reads", "queries", "fetches") and uses.elsewhere:
        kind = "sends"
    return _unless_dry(kind, given.options, uses)


def _note_roles(
    name: str, known: KnownProgram, options: Sequence[Option], operands: list[str], uses: Uses
) -> None:
    roles = _operand_roles(known, options, operands)
    if name in ("scp", "rsync"):
        roles = special.copy_roles(operands)
    elif name in ("cp", "mv", "install", "ln") and operands:
        operands = special.note_target(options, operands, uses)
    given = [(option.role or "mention", option.value) for option in options]
    for role, value in (*given, *zip(roles, operands, strict=False)):
        if role == "script":
            uses.hides |= special.script_hides_something(name, value or "")
        elif role not in ("text", "flag"):
            uses.add(role, value)


def _operand_roles(known: KnownProgram, options: Sequence[Option], operands: Sequence[str]) -> list[str]:
    given, listed = {option.role for option in options}, known.operands
    if "code" in given or "inline" in given:
        listed = tuple(role for role in listed if role != "run")
    if "script" in given or "scripts" in given:
        listed = listed[1:]
    if "into" in given:
        listed = listed[:1]
    roles: list[str] = []
    for role in listed:
        roles += [role[:-1]] * max(len(operands) - len(listed) + 1, 0) if role[-1] == "*" else [role]
    return ["write" if role == "read" else role for role in roles] if "edits" in given else roles


def _by_words(known: KnownProgram, given: Arguments, uses: Uses) -> Kind:
    """A form decides, or else the verb."""
    kinds = known.forms.matching(given) if known.forms else []
    verb = verb_of(given, *known.verbs) if known.verbs and not kinds else None
    if verb == "destroy" or kinds[:1] == ["destroys"]:
        uses.add("destroys", None)
    if verb == "read" and (known.asked != "queries" or _has_no_other_host(known, given)):
        return known.asked
    return next((one for one in kinds if one != "destroys"), known.kind)


def _has_no_other_host(known: KnownProgram, given: Arguments) -> bool:
    """Unless a program's options are known, any word with a dot or a colon may be a host."""
    return known.described or all(map(_NO_HOST.fullmatch, given.words))


def _by_statements(known: KnownProgram, given: Arguments, uses: Uses) -> Kind:
    """A database's client with no statement takes them from whoever types."""
    kind = _by_words(known, given, uses)
    texts = [*uses.statements, *([uses.input] if uses.input else [])]
    if not texts:
        return kind
    found = [read_statements(known.language or "", text) for text in texts]
    effects = {one.effect for one in found}
    uses.hides |= any(one.hides for one in found)
    for table in (table for one in found for table in one.tables):
        uses.add("mention", table)  # some clients read a file as a table
    if "destroy" in effects:
        uses.add("destroys", None)
    if kind == "sends":
        return kind
    if effects == {"read"} and not uses.hides:
        return known.asked
    return "edits" if known.asked == "reads" else "sends"


def _names_a_place(known: KnownProgram, given: Arguments) -> bool:
    """By the name of an option that the data does not list."""
    options = (word for word in given.words if word[:1] == "-")
    return any(word.partition("=")[0] not in known.options and picks_a_place(word) for word in options)


def _unless_dry(kind: Kind, options: Sequence[Option], uses: Uses) -> Kind:
    dry = [option.value for option in options if option.role == "dry"]
    undone = any(option.name in _NOT_DRY for option in options)
    if undone or not dry or not all(value in (None, "true", "client", "server") for value in dry):
        return kind
    uses.effects.discard("destroy")
    uses.found.setdefault("mention", []).extend(uses.found.pop("destroy", ()))
    return "reads" if kind == "destroys" else kind
