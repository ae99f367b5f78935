"""Programs whose arguments are a language of their own."""

import re
from itertools import takewhile

from checkrein.parse.shell.uses import Uses
from checkrein.parse.shell_line import UNKNOWN, Words

_ADDRESS = r"(?:\d+|\$|/(?:[^/\\\n\[]|\\.|\[[^/\]\n]*\])*+/)"
_PART = r"(?:(?!(?P=mark))[^\\\n\[]|\\.|\[(?:(?!(?P=mark))[^\]\n])*+\])*+(?P=mark)"
# Only printing, deleting and substituting: sed can also read files, write them and run commands.
_PLAIN_SED = re.compile(
    rf"(?:[\s;{{}}]*+(?:{_ADDRESS}(?:,\+?{_ADDRESS})?)?\s*+!?"
    rf"(?:[pdqnNPDGgHhx={{]|[sy](?P<mark>[/|#,@:]){_PART}{_PART}[gpiI\d]*+))*+[\s;}}]*"
)
_ACTIVE_AWK = re.compile(r"system|getline|ARGV|@|(?<!\|)\|(?!\|)|\A(?>.*?print).*>", re.S)
_FIND_RUNS = frozenset({"-exec", "-execdir", "-ok", "-okdir"})
_FIND_WRITES = frozenset({"-fprint", "-fprint0", "-fprintf", "-fls"})


def script_hides_something(program: str, script: str) -> bool:
    if UNKNOWN in script and program.endswith(("sed", "awk")):
        return True
    if program == "sed":
        return not _PLAIN_SED.fullmatch(script)
    return program.endswith("awk") and bool(_ACTIVE_AWK.search(script))


def read_find(arguments: Words, uses: Uses) -> None:
    after_options = [word for word in arguments if word not in ("-H", "-L", "-P", "--")]
    starts = list(takewhile(lambda word: word[:1] not in ("-", "(", "!"), after_options)) or ["."]
    for start in starts:
        uses.add("read", start)
    if "-delete" in arguments:
        uses.add("destroys", None)
    for word, following in zip(arguments, (*arguments[1:], None), strict=False):
        if word in _FIND_WRITES:
            uses.add("write", following)
    # Which files it deletes, or starts from, shows only when it runs.
    uses.unknown |= "-delete" in arguments or "-files0-from" in arguments


def commands_of_find(arguments: Words) -> list[Words]:
    rest = iter(arguments)
    return [
        tuple(part.replace("{}", UNKNOWN) for part in takewhile(lambda part: part not in (";", "+"), rest))
        for word in rest
        if word in _FIND_RUNS
    ]
