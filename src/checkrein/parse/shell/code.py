"""Signs, in a program's text, that it may reach the network or run what it does not show.

Inline Python is held to a list of modules. Everything else is a search for words, which disguised code can pass.
"""

import ast
import re
import sys
import warnings

_NETWORK_TOOLS = r"curl|wget|nc|ncat|netcat|socat|telnet|ssh|scp|sftp|rsync|nslookup|s_client|sendmail"
_TOOLS = re.compile(rf"(?<![\w.-])(?:{_NETWORK_TOOLS})(?=[ \t'\"]|$)|/dev/(?:tcp|udp)", re.M)
_MODULES = (
    r"socket|ssl|urllib(?!\.parse\b)\d?|https?2?|httpx\d?|httpcore|aiohttp|requests|pycurl|websockets?|paramiko|"
    r"boto3|grpc|smtplib|ftplib|imaplib|poplib|telnetlib|xmlrpc|webbrowser|subprocess|pty|ctypes|importlib|runpy|"
    r"marshal|builtins|net|tls|dns|dgram|child_process|vm|axios|undici|got|ws|node-fetch|reqwest|os/exec"
)
_SIGNS = re.compile(
    rf"\b(?:import|from|require|use)\b[ (]{{0,4}}(?:[\w.]{{1,40}}, ?){{0,20}}['\"]?(?:node:)?({_MODULES})(?![\w-])"
    r"|\b(requests|httpx|socket|subprocess|axios)\.\w"
    r"|(?<![\w.])(exec|eval|fetch|Function|system|popen) ?\("
    r"|\b(urlopen|open_connection|create_connection|create_subprocess|os\.(?:system|popen|exec|spawn)|__import__"
    r"|__builtins__|b64decode|fromhex|atob|XMLHttpRequest|WebSocket|sendBeacon|TcpStream|Net::HTTP|java\.net"
    r"|base64 (?:-d|--decode)|insteadOf|index-url|git (?:push|remote|config)|(?:npm|cargo|uv) publish)"
    r"|(\[remote |\bregistry ?=)"
)
_DESTROYS = re.compile(
    r"\b(?:rmtree|removedirs|os\.remove|unlink(?:Sync)?|rm(?:dir)?Sync)\b|\brm\W{1,4}-[rf]"
)

_LOCAL_MODULES = frozenset(
    "__future__ abc argparse array ast base64 binascii bisect calendar cmath collections configparser "  # noqa: SIM905
    "contextlib copy csv dataclasses datetime decimal difflib enum fnmatch fractions functools glob gzip hashlib "
    "heapq hmac html inspect io itertools json keyword locale math numbers os pathlib platform pprint py_compile "
    "random re secrets shlex shutil sqlite3 stat statistics string struct sys sysconfig tarfile tempfile "
    "textwrap time tokenize tomllib traceback typing unicodedata unittest uuid warnings zipfile zlib zoneinfo "
    "importlib.metadata urllib.parse xml.etree".split()
)
_DYNAMIC_NAMES = frozenset(
    {"exec", "eval", "compile", "getattr", "globals", "locals", "vars", "breakpoint", "help"}
)
_DYNAMIC_MEMBERS = re.compile(
    r"\*|system|popen|(?:posix_)?spawn\w*|exec[lv]\w*|fork\w*|modules|importlib|builtins|subprocess|socket|urllib"
    r"|getmembers\w*|getattr\w*|attrgetter|methodcaller|get_type_hints|\w*load_extension|mock|f_\w+"
    r"|_(?!_(?:version|file|name|doc|all)__$|asdict$|replace$)\w+"
)
_LOCAL_REQUIRE = re.compile(
    r"""require\((['"])(?:\.{1,2}/[\w./-]*|(?:node:)?(?:fs|path|os|util|assert|crypto|url))\1\)"""
    r"|process\.(?:versions?|argv|env|cwd|exit|stdout|stdin|platform)\b"
)
_DYNAMIC_JS = re.compile(
    rf"\b(?:require|import|process|global\w*|module|this|self|constructor|eval|Function|Reflect|fetch|{_MODULES})\b"
    r"|\\u|[\w)\]]\[(?!\d+\]|'\w+'\]|\"\w+\"\])"
)


def tools_named(text: str) -> set[str]:
    return set(_TOOLS.findall(text))


def signs_in(text: str) -> set[str]:
    return tools_named(text) | {found[found.lastindex or 0] for found in _SIGNS.finditer(text)}


def may_destroy(text: str) -> bool:
    return bool(_DESTROYS.search(text))


def stays_local(language: str, source: str) -> bool:
    """Whether it shows no way to the network. Modules outside the standard library are not read."""
    if "://" in source or signs_in(source):
        return False
    if language == "node":
        return not _DYNAMIC_JS.search(_LOCAL_REQUIRE.sub("", source))
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source.encode())  # as bytes, so that a declared encoding counts
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return all(map(_is_plain, ast.walk(tree)))


def _is_plain(node: ast.AST) -> bool:
    match node:
        case ast.Import(names):
            return all(_is_local(alias.name) for alias in names)
        case ast.ImportFrom(module, names):
            return all(
                _is_local(f"{module}.{alias.name}") and not _DYNAMIC_MEMBERS.fullmatch(alias.name)
                for alias in names
            )
        case ast.Name(name):
            return name not in _DYNAMIC_NAMES and (name[:2] != "__" or name in ("__name__", "__file__"))
        case ast.Attribute(_, name):
            return not _DYNAMIC_MEMBERS.fullmatch(name)
    return True


def _is_local(module: str) -> bool:
    names = module.split(".")
    if any(map(_DYNAMIC_MEMBERS.fullmatch, names[1:])) or names[0] in ("pip", "setuptools"):
        return False
    return names[0] not in sys.stdlib_module_names or not _LOCAL_MODULES.isdisjoint(
        (names[0], ".".join(names[:2]))
    )
