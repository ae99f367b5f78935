"""Works out what one unwrapped command reads, writes, destroys and connects to."""

import re
from collections.abc import Sequence
from posixpath import basename, dirname, join

from checkrein.parse.shell import special
from checkrein.parse.shell.git import git_destroys
from checkrein.parse.shell.options import Option, split
from checkrein.parse.shell.programs import GLOBAL_OPTIONS, INTERPRETERS, OPAQUE, OTHER, PROGRAMS, KnownProgram
from checkrein.parse.shell.uses import Uses
from checkrein.parse.shell_line import UNKNOWN, Command, Glob, Words

_SYSTEM_FOLDERS = frozenset({"/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/opt/homebrew/bin"})
_VERSIONED = re.compile(r"(python|pip)[\d.]+")
_ASKS_ABOUT_ITSELF = (("--version",), ("-V",), ("--help",))
_PLAIN_READ = re.compile(r"read(?: -r)?(?: [a-z_]+)*")
_INLINE_OPTIONS = {"python": {"-c", "-u", "-B", "-I", "-W"}, "node": {"-e", "-p", "--eval", "--print"}}


def table_name(program: str) -> str:
    versioned = _VERSIONED.fullmatch(program)
    return versioned[1] if versioned else program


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
    if words:
        note_program_path(words[0], uses)
        if name in GLOBAL_OPTIONS:
            subcommand, arguments = _subcommand(name, arguments, uses)
        known = PROGRAMS.get(f"{name} {subcommand}") or PROGRAMS.get(name, OTHER)
        hidden = uses.hides
        _read_arguments(name, known, arguments, uses)
        if name in _INLINE_OPTIONS and (code := _inline_program(name, known, arguments, uses)):
            uses.code, uses.hides, uses.unknown = code, hidden, True
        uses.effects |= known.effects
        if name == "git" and git_destroys(subcommand, arguments):
            uses.effects.add("destroy")
        chosen_by_glob = program != "[" and program != "[[" and Glob in (type(words[0]), type(subcommand))
        uses.unknown |= name in OPAQUE or UNKNOWN in "".join(words)
        uses.hides |= name in OPAQUE and not _PLAIN_READ.fullmatch(" ".join(words))
        uses.hides |= chosen_by_glob or UNKNOWN in words[0] + (subcommand or "")
    context = uses.context
    return Command(
        program,
        subcommand,
        words,
        frozenset(uses.effects - {"read"} or uses.effects),
        reads=uses.of("read"),
        writes=uses.of("write"),
        destroys=uses.of("destroy"),
        urls=uses.of("url"),
        unknown=uses.unknown or uses.hides,
        runs=uses.of("run"),
        mentions=uses.of("mention"),
        arguments=arguments,
        wrappers=context.wrappers,
        front=context.front,
        powers=context.powers,
        hides=uses.hides,
        code=uses.code,
        input=uses.input,
    )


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


def _subcommand(name: str, arguments: Words, uses: Uses) -> tuple[str | None, Words]:
    options, rest = split(arguments, GLOBAL_OPTIONS[name], leading=True)
    for option in options:
        if option.role == "folder" and option.value:
            uses.add("read", option.value)
            uses.context = uses.context.inside(option.value)
        elif option.role not in ("flag", "text"):
            uses.add(option.role or "mention", option.value)
            uses.context = uses.context._replace(powers=(*uses.context.powers, f" {option.name}"))
    return (rest[0] if rest else None), tuple(rest[1:])


def _read_arguments(name: str, known: KnownProgram, arguments: Words, uses: Uses) -> None:
    if name == "find":
        special.read_find(arguments, uses)
        return
    options, operands = split(arguments, known.options, leading=name in INTERPRETERS)
    if name in INTERPRETERS and not operands and not _needs_no_program(name, arguments):
        uses.hides = True  # it reads its program from its input
    roles = _operand_roles(known, options, operands)
    if name in ("scp", "rsync"):
        roles = _copy_roles(operands)
    elif name in ("cp", "mv", "install", "ln") and operands:
        operands = _note_target(options, operands, uses)
    given = [(option.role or "mention", option.value) for option in options]
    for role, value in (*given, *zip(roles, operands, strict=False)):
        if role == "script":
            uses.hides |= special.script_hides_something(name, value or "")
        elif role not in ("text", "flag"):
            uses.add(role, value)


def _needs_no_program(name: str, arguments: Words) -> bool:
    return arguments in _ASKS_ABOUT_ITSELF or (name == "node" and arguments[:1] in (("-v",), ("--test",)))


def _operand_roles(known: KnownProgram, options: Sequence[Option], operands: Sequence[str]) -> list[str]:
    given = {option.role for option in options}
    if "code" in given or "inline" in given:
        known = known._replace(operands=tuple(role for role in known.operands if role != "run"))
    if "script" in given or "scripts" in given:
        known = known._replace(operands=known.operands[1:])
    if "into" in given:
        known = known._replace(operands=known.operands[:1])
    roles = known.operand_roles(len(operands))
    return ["write" if role == "read" else role for role in roles] if "edits" in given else roles


def _copy_roles(operands: Sequence[str]) -> list[str]:
    local = ["read"] * (len(operands) - 1) + ["write"]
    return [
        "remote" if ":" in word.partition("/")[0] else role
        for word, role in zip(operands, local, strict=False)
    ]


def _note_target(options: Sequence[Option], operands: list[str], uses: Uses) -> list[str]:
    """Note what a copy changes, and return its sources. In a folder, that is the file of the same name."""
    into = next((option.value for option in options if option.role == "into"), None)
    target, sources = (into, operands) if into else (operands[-1], operands[:-1])
    replaced = isinstance(target, Glob) or any(option.role == "writes" for option in options)
    is_folder = bool(sources) and not replaced and bool(into or basename(target) in ("", ".", "..", "~"))
    if not is_folder:
        uses.add("write", target)
    for source in sources:
        inside = type(source)(join(target, basename(source.rstrip("/"))))
        uses.add("write" if is_folder else "mention", inside)
    return sources
