"""Resolves paths: symbolic links, dots and `~`."""

import os
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

MAX_PATH = 4096
MAX_LINKS = 40


class Place(NamedTuple):
    """A resolved path. `real` has no link, dot or doubled slash.

    `links` are the real locations of the links on the way, and `aliases` the path as it read at each of them.
    """

    real: str
    links: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()


def resolve(path: str) -> Place:
    """Follow an absolute path as the kernel would. What does not exist is taken as it is spelt."""
    real, ahead = "", path.split("/")[::-1]
    links: list[str] = []
    aliases: list[str] = []
    while ahead:
        name = ahead.pop()
        if name == "..":
            real = real.rpartition("/")[0]
        elif name and name != ".":
            here = f"{real}/{name}"
            if len(here) >= MAX_PATH or len(links) > MAX_LINKS:
                raise ValueError("The path is too long, or its links form a loop.")
            try:
                target = os.readlink(here)
            except OSError:
                real = here
            else:
                links.append(here)
                aliases.append(os.path.normpath("/".join([here, *ahead[::-1]])))
                ahead += target.split("/")[::-1]
                real = "" if target.startswith("/") else real
    return Place(real or "/", tuple(links), tuple(aliases))


def absolute(path: str, start: str) -> str:
    """Join a path to `start`. Dots stay in, because `link/..` depends on where the link leads."""
    if len(path) >= MAX_PATH or "\0" in path:
        raise ValueError("The path is too long, or holds a NUL character.")
    if path.startswith("~"):
        path = os.path.expanduser(path)
    return path if path.startswith("/") else f"{start}/{path}"


def folded(path: str) -> str:
    """Fold case and Unicode forms, as some file systems do. Use it only to deny, never to allow."""
    return unicodedata.normalize("NFC", path.casefold()).replace("\\", "/")


def prefixes(folders: Iterable[str]) -> tuple[str, ...]:
    return tuple(f"{folder.rstrip('/')}/" for folder in folders)


def within(path: str, folders: tuple[str, ...]) -> bool:
    """Whether a path is one of these `prefixes`, or below one."""
    return f"{path}/".startswith(folders)
