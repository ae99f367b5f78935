"""Confirm that a lock is complete, which pip does not do when it installs with --no-deps.

    python -m checks.locks NAME

It reads the metadata of the installed packages, so it needs the lock installed and speaks for this platform only.
"""

import sys
import tomllib
from collections.abc import Iterator
from importlib.metadata import distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).resolve().parent.parent


def wanted(lock: str) -> list[str]:
    """The requirements that `make lock` resolves for this lock."""
    pyproject = tomllib.loads((ROOT / "pyproject.toml").read_text())
    base, extras = pyproject["project"]["dependencies"], pyproject["project"]["optional-dependencies"]
    groups = pyproject["dependency-groups"]
    image = base + extras["server"] + extras["postgres"] + extras["notifications"]
    return {**groups, "runtime": base, "image": image, "dev": base + groups["dev"]}[lock]


def pins(lock: str) -> dict[str, str]:
    """The version of each package that the lock installs on this platform."""
    lines = (ROOT / f"requirements/{lock}.txt").read_text().splitlines()
    pinned = _applicable([line.removesuffix("\\") for line in lines if not line.startswith(" ")])
    return {canonicalize_name(pin.name): str(pin.specifier).removeprefix("==") for pin in pinned}


def gaps(requirements: list[str], pinned: dict[str, str]) -> Iterator[str]:
    """Each requirement, direct or not, that the pins do not meet."""
    waiting, seen = _applicable(requirements), set()
    while waiting:
        needed = waiting.pop()
        name = canonicalize_name(needed.name)
        if name not in pinned or not needed.specifier.contains(pinned[name], prereleases=True):
            yield f"{name}{needed.specifier} is not pinned"
        elif (installed := distribution(name)).version != pinned[name]:
            yield f"{name} is pinned at {pinned[name]}, but {installed.version} is installed"
        else:
            for extra in ("", *needed.extras):
                if (name, extra) not in seen:
                    seen.add((name, extra))
                    waiting += _applicable(installed.requires or [], extra)


def _applicable(lines: list[str], extra: str = "") -> list[Requirement]:
    requirements = map(Requirement, lines)
    return [each for each in requirements if not each.marker or each.marker.evaluate({"extra": extra})]


if __name__ == "__main__":
    lock = sys.argv[1]
    if found := sorted(set(gaps(wanted(lock), pins(lock)))):
        sys.exit(f"requirements/{lock}.txt is incomplete: {'; '.join(found)}.")
