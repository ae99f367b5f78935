"""`checkrein scan`: find injected instructions, personal data and secrets in files."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, nullcontext
from functools import partial
from typing import Annotated, Any, Literal

import typer

from checkrein.cli import options
from checkrein.cli.output import COULD_NOT_RUN, OBJECTED, complain, count, say, say_json
from checkrein.content.rewriting import replace_spans
from checkrein.core.errors import UsageError
from checkrein.core.finding import REQUEST, Finding, Sensitivity
from checkrein.core.reading import read_within
from checkrein.parse.text import visible

Action = Literal["report", "log", "warn", "mask", "redact", "block"]

MAX_BYTES = 256 * 2**20
_PART = 2**21
_OVERLAP = 2**17
_BOM = "\ufeff"
_LINE_END = re.compile(r"\r\n?|\n")
_LONE_RETURN = re.compile(r"\r(?!\n)")


def scan(
    files: Annotated[
        list[str] | None, typer.Argument(metavar="[FILE]...", help="Default, or `-`: standard input.")
    ] = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="CATEGORY", help="pii, secret or injection. Repeatable.")
    ] = None,
    sensitivity: Annotated[
        Sensitivity | None, typer.Option(help="For injections. Default: the spec's, else medium.")
    ] = None,
    action: Annotated[Action, typer.Option(help="mask, redact and block print the text.")] = "report",
    encoding: Annotated[str, typer.Option(metavar="NAME", help="The input's encoding.")] = "utf-8",
    spec: options.Spec = None,
    state: options.State = None,
    as_json: options.Json = False,
) -> None:
    """Find injected instructions, personal data and secrets. The report gives places, never values."""
    from checkrein.runtime.guard import Guard

    categories: Any = [name.strip() for names in only for name in names.split(",")] if only else None
    prints_text = action in ("mask", "redact", "block")
    reports: list[dict[str, Any]] = []
    unread = False
    with closing(Guard.load(spec, state=state)) as guard:
        find = partial(guard.scan, only=categories, sensitivity=sensitivity)
        find("")  # a wrong option is reported before any waiting for input
        for name in files or ["-"]:
            try:
                bom, text = _read(name, encoding)
            except UsageError as error:
                complain(f"{name}: {error}")
                unread = True
                continue
            findings = _in_parts(name, _LONE_RETURN.sub("\n", text), find)
            report: dict[str, Any] = {"file": name, "findings": list(_placed(text, findings))}
            if prints_text:
                treated = _treated(text, findings, action, guard.spec.settings.content.injection.replacement)
                report["text"] = None if treated is None else bom + treated
            reports.append(report)
            if not as_json:
                _show(report, complain if prints_text else say)
    total = sum(len(report["findings"]) for report in reports)
    if as_json:
        say_json(reports)
    elif reports and not prints_text:
        say(f"{count(total, 'finding')} in {count(len(reports), 'file')}.")
    raise typer.Exit(COULD_NOT_RUN if unread else OBJECTED if total else 0)


def _read(name: str, encoding: str) -> tuple[str, str]:
    """The byte order mark, if there is one, and the text after it."""
    try:
        with nullcontext(sys.stdin.buffer) if name == "-" else open(name, "rb") as file:
            data = read_within(file, MAX_BYTES)
        if data is None:
            raise UsageError(f"Larger than {MAX_BYTES // 2**20} MB. Split it.")
        text = data.decode(encoding)
    except OSError as error:
        raise UsageError(f"{error.strerror}.") from None
    except LookupError:
        raise UsageError(f"There is no text encoding `{encoding}`.") from None
    except UnicodeDecodeError as error:
        raise UsageError(
            f"Not {encoding} text at byte {error.start:,}. Name its encoding, such as `--encoding utf-16`."
        ) from None
    return _BOM if text.startswith(_BOM) else "", text.removeprefix(_BOM)


def _in_parts(name: str, text: str, find: Callable[[str], list[Finding]]) -> list[Finding]:
    """Each part is read with some of its neighbours, so that nothing hides on a seam."""
    from checkrein.content.scanner import merged

    findings = []
    for start in range(0, len(text), _PART):
        offset, end = max(start - _OVERLAP, 0), start + _PART
        findings += [
            found._replace(start=found.start + offset, end=found.end + offset)
            for found in find(text[offset : end + _OVERLAP])
            if found.start + offset < end and found.end + offset > start
        ]
        if len(text) > _PART:
            complain(f"{name}: {min(end / len(text), 1):.0%} scanned")
    return merged(findings)


def _placed(text: str, findings: list[Finding]) -> Iterator[dict[str, Any]]:
    line_ends = (match.end() for match in _LINE_END.finditer(text))
    line, line_start, following = 1, 0, next(line_ends, None)
    for finding in findings:
        while following is not None and following <= finding.start:
            line, line_start, following = line + 1, following, next(line_ends, None)
        yield finding._asdict() | {"line": line, "column": finding.start - line_start + 1}


def _treated(text: str, findings: list[Finding], action: Action, replacement: str) -> str | None:
    findings = [finding for finding in findings if finding.kind != REQUEST]
    if action == "block":
        return None if findings else text
    edits = []
    for category, kind, start, end in findings:
        if category != "injection":
            edits.append((start, end, f"[{kind.upper()}]"))
        elif action == "redact":  # the line end after a passage stays
            edits.append((start, start + len(text[start:end].rstrip()), replacement))
    return replace_spans(text, edits)


def _show(report: dict[str, Any], tell: Callable[[str], None]) -> None:
    for found in report["findings"]:
        tell(f"{report['file']}:{found['line']}:{found['column']}: {found['category']} {found['kind']}")
    if text := report.get("text"):
        if sys.stdout.isatty():
            text = re.sub(r"[^\t\n]+", lambda piece: visible(piece[0]), text.replace("\r\n", "\n"))
        typer.echo(text.encode(errors="backslashreplace"), nl=False)
