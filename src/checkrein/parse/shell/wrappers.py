"""Programs that start another command."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from checkrein.parse.shell.classify import note_program_path, table_name
from checkrein.parse.shell.options import Option, roles, split
from checkrein.parse.shell.programs import GLOBAL_OPTIONS, PROGRAMS, SHELLS
from checkrein.parse.shell.uses import Uses
from checkrein.parse.shell_line import UNKNOWN, Words


class Wrapper(NamedTuple):
    options: Mapping[str, str] = {}  # any other makes the command unknown
    skips: int = 0  # operands before the command
    kind: str = "plain"  # `elevates`, `launches` and `downloads` stay in front for allow rules


_ELEVATES = Wrapper(
    roles(text="-u --user -g --group -p", flag="-n -H -k -S", folder="-D --chdir"), 0, "elevates"
)
_LAUNCHER = roles(
    text="--with --from --spec -p --python --package --extra --group --project -n --name",
    flag="-m --module -q --quiet -y --yes --frozen --locked --no-sync --no-project --isolated --all-extras",
    folder="--directory",
    line="-c --call",
)
_WRAPPERS = {
    name: wrapper
    for names, wrapper in {
        "sudo, doas, pkexec": _ELEVATES,
        "env": Wrapper(roles(flag="-i --ignore-environment", text="-u --unset", folder="-C --chdir",
                             line="-S --split-string")),
        "nohup, builtin, setsid, busybox, unbuffer, caffeinate, noglob, coproc": Wrapper(),
        "command": Wrapper(roles(flag="-p")),
        "exec": Wrapper(roles(flag="-c -l", code="-a")),
        "time": Wrapper(roles(flag="-p -v", text="-f --format", write="-o --output")),
        "timeout": Wrapper(roles(text="-s --signal -k --kill-after", flag="--foreground --preserve-status"), 1),
        "nice, ionice": Wrapper(roles(text="-n --adjustment -c")),
        "stdbuf": Wrapper(roles(text="-i -o -e")),
        "taskset, chrt, flock, chroot": Wrapper(roles(flag="-n", text="-w"), 1, "elevates"),
        "strace, ltrace": Wrapper(roles(flag="-f -c", text="-e -s", write="-o"), 0, "elevates"),
        "watch": Wrapper(roles(text="-n --interval", flag="-d -t")),
        "xargs": Wrapper(roles(text="-n -P -L -s -d -E -I --max-args --max-procs", read="-a --arg-file",
                               flag="-0 -r -t --null --no-run-if-empty")),
        "uv run, poetry run, pdm run, hatch run, pipenv run, conda run, bundle exec, pnpm exec, yarn exec":
            Wrapper(_LAUNCHER, 0, "launches"),
        "uvx, uv tool run, pipx run, npx, bunx, npm exec, pnpm dlx, yarn dlx": Wrapper(_LAUNCHER, 0, "downloads"),
    }.items()
    for name in names.split(", ")
}  # fmt: skip
_STARTERS = {name.split()[0] for name in _WRAPPERS} | SHELLS | {"python", "eval", "su", "trap"}
_SHELL_FLAGS = frozenset({"-c", "-e", "-u", "-x", "-l", "-o", "--noprofile", "--norc"})
_PYTHON_MODULE = re.compile(r"-[BIOPSEbdqsuv]*m(.*)", re.S)


def unwrap(words: Words, uses: Uses) -> Words | str | None:
    """The command that `words` starts, or the line that it hands to a shell. None if it is no wrapper."""
    program = words[0].rpartition("/")[2]
    name = table_name(program)
    if name not in _STARTERS:
        return None
    if name == "python":
        inner, front = _module(words)
    elif name in SHELLS or name in ("eval", "su", "trap"):
        inner, front = _line(name, words[1:], uses), ()
    else:
        inner, front = _command(name, words, uses)
    if not inner:
        return None
    note_program_path(words[0], uses)
    if "/" in words[0] and not front:
        front = words[:1]
    context = uses.context
    uses.unknown |= UNKNOWN in "".join(words)
    own = words[: len(words) - len(inner) + (name == "xargs")]
    uses.hides |= UNKNOWN in (inner if isinstance(inner, str) else "".join(own))
    uses.context = context._replace(
        wrappers=(*context.wrappers, (program, *words[1:])),
        front=(*context.front, *front),
        unknown=uses.unknown,
        hides=uses.hides,
    )
    return inner


def _module(words: Words) -> tuple[Words | str | None, Words]:
    for index, word in enumerate(words[1:], 1):
        if module := _PYTHON_MODULE.fullmatch(word):
            inner = (module[1], *words[index + 1 :]) if module[1] else words[index + 1 :]
            return inner, (*words[:index], "-m")
        if word.startswith("-c") or (word[:1] != "-" and words[index - 1] not in ("-W", "-X")):
            break
    return None, ()


def _line(name: str, arguments: Words, uses: Uses) -> str | None:
    if name not in SHELLS:
        uses.hides = True
        if name == "su":
            options, _ = split(arguments, roles(line="-c --command"))
            return next((option.value for option in options if option.role), None)
        return " ".join(arguments)
    options, operands = split(arguments, PROGRAMS[name].options, leading=True)
    names = {option.name for option in options}
    if "-c" not in names or not operands:
        uses.hides |= "-s" in names
        return None
    uses.hides |= not names <= _SHELL_FLAGS
    return operands[0]


def _command(name: str, words: Words, uses: Uses) -> tuple[Words | str | None, Words]:
    options: list[Option] = []
    rest = list(words[1:])
    if name not in _WRAPPERS:
        options, rest = split(rest, GLOBAL_OPTIONS.get(name, {}), leading=True)
        length = 2 if rest[:1] == ["tool"] else 1
        name, rest = " ".join([name, *rest[:length]]), rest[length:]
    wrapper = _WRAPPERS.get(name)
    if wrapper is None or (name == "command" and rest[:1] in (["-v"], ["-V"])):
        return None, ()
    own, rest = split(rest[rest[:1] == ["-"] :], wrapper.options, leading=True)
    rest = rest[wrapper.skips :]
    line = _apply([*options, *own], uses)
    front = () if wrapper.kind == "plain" else words[: len(words) - len(rest)]
    while name in ("env", "sudo", "time") and rest and "=" in rest[0]:
        uses.context = uses.context.assigning(rest.pop(0))
    if wrapper.kind == "elevates":
        uses.context = uses.context._replace(powers=(*uses.context.powers, name))
    if wrapper.kind == "downloads":
        uses.effects.add("network")
    if line or name == "watch" or rest[:1] == ["-c"]:
        uses.hides = True
        return " ".join([line, *rest[rest[:1] == ["-c"] :]]).strip(), front
    if name == "xargs":
        for mark in (option.value for option in own if option.name == "-I" and option.value):
            rest = [word.replace(mark, UNKNOWN) if mark in word else word for word in rest]
        return (*(rest or ["echo"]), UNKNOWN), front
    uses.hides |= name == "coproc"
    return tuple(rest), front


def _apply(options: list[Option], uses: Uses) -> str:
    """Note a wrapper's options, and return the line that one of them holds, if any."""
    line = ""
    for _, role, value in options:
        if role == "line":
            line = value or ""
        elif role == "folder" and value:
            uses.add("read", value)
            uses.context = uses.context.inside(value)
        else:
            uses.add(role or "hides", value)
    return line
