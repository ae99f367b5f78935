"""The support bundle: what someone else needs to find a fault, masked whatever the spec says."""

import json
import os
import platform
import re
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict
from importlib.metadata import distributions, requires
from pathlib import Path
from typing import Any, TypeVar

from checkrein.content.boundary import Boundary
from checkrein.content.scanner import Scanner
from checkrein.core.errors import CheckreinError, UsageError
from checkrein.review.doctor import examine
from checkrein.runtime.guard import Guard
from checkrein.runtime.posture import posture_of
from checkrein.spec.content import Content
from checkrein.spec.load import load_spec
from checkrein.store import Store
from checkrein.store.record import time_text
from checkrein.store.vault import Vault

T = TypeVar("T")


def collect(source: Path | None, state: str | None, *, records: int) -> dict[str, Any]:
    """A bundle is wanted when things are broken, so a part that fails is null, and `missing` says why."""
    missing: dict[str, str] = {}

    def attempt(part: str, work: Callable[[], T]) -> T | None:
        try:
            return work()
        except CheckreinError as error:
            missing[part] = str(error)
            return None

    with ExitStack() as opened:
        spec = attempt("spec", lambda: load_spec(source))
        store = attempt("store", lambda: opened.enter_context(closing(Store(state, create=False))))
        findings = recent = secrets = None
        if spec and store:
            findings = attempt("doctor", lambda: examine(opened.enter_context(closing(Guard(spec, store)))))
        if store:
            recent = attempt(
                "records", lambda: [*store.audit.records(limit=records)] if store.exists() else []
            )
            secrets = attempt("masking of the vault's values", Vault(store).known_values)
    parts = {
        "doctor": None if findings is None else [asdict(finding) for finding in findings],
        "spec": spec and asdict(posture_of(spec)),
        "records": recent,
        "missing": missing,
    }
    return {
        "format": 1,
        "time": time_text(time.time()),
        "versions": _versions(),
        **_masked(parts, secrets or ()),
    }


def write(bundle: dict[str, Any], file: Path) -> None:
    """The file is its owner's alone from its first moment, and replaces nothing."""
    text = json.dumps(bundle, indent=2)
    try:
        descriptor = os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        raise UsageError(f"{file} exists already. Name a new file.") from None
    try:
        with open(descriptor, "w", encoding="ascii") as out:
            out.write(f"{text}\n")
    except OSError:
        file.unlink()
        raise


def _masked(parts: dict[str, Any], secrets: Sequence[str]) -> dict[str, Any]:
    # The application's own settings could let anything into a log. The defaults hide every kind.
    settings = Content()
    boundary = Boundary(settings, Scanner(settings, lambda: secrets))
    plain = json.loads(json.dumps(parts))
    return {name: boundary.process(part, boundary.plan("log"), None).value for name, part in plain.items()}


def _versions() -> dict[str, Any]:
    """Of the installed packages, only Checkrein and those that it names, for any extra."""
    named = {_normal(re.split(r"[^\w.-]", line)[0]) for line in requires("checkrein") or ()}
    installed = {_normal(package.name): package.version for package in distributions() if package.name}
    return {
        "checkrein": installed["checkrein"],
        "python": f"{platform.python_implementation()} {platform.python_version()}",
        "platform": platform.platform(),
        "packages": {name: installed[name] for name in sorted(named & installed.keys())},
    }


def _normal(name: str) -> str:
    return re.sub(r"[_.]", "-", name.lower())
