"""The successful exchanges with model providers in a clone's cassettes."""

import hashlib
import json
import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import orjson
import yaml

Json = dict[str, Any]
FORMATS = {
    "chat": re.compile(r"/chat/completions$"),
    "responses": re.compile(r"/responses$"),
    "messages": re.compile(r"/v1/messages$"),
    "gemini": re.compile(r"/models/([^/]+):(?:streamG|g)enerateContent$"),
}
_ANSWER_KEYS = {"choices", "output", "content", "candidates", "promptFeedback"}


class Exchange(NamedTuple):
    """`answer` is the body of the provider's response: JSON, or the events of a stream."""

    path: str
    format: str
    host: str
    model: str
    request: Json
    is_streamed: bool
    answer: str


def exchanges(clone: Path, part: str) -> list[Exchange]:
    """Parsing takes long, so the result is kept in the user's cache."""
    commit = _git(clone, "rev-parse", "HEAD")
    key = hashlib.sha256(commit + Path(__file__).read_bytes()).hexdigest()[:16]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "checkrein-benchmarks"
    kept = cache / f"cassettes-{key}-{part}.json"
    if not kept.exists():
        found = [[*one] for path in _paths(clone) if part_of(path) == part for one in _read(clone, path)]
        cache.mkdir(parents=True, exist_ok=True)
        (partial := kept.with_suffix(f".{os.getpid()}")).write_bytes(orjson.dumps(found))
        partial.replace(kept)
    return [Exchange(*one) for one in orjson.loads(kept.read_bytes())]


def part_of(path: str) -> str:
    return "report" if hashlib.sha256(path.encode()).digest()[0] % 2 else "develop"


def events_of(stream: str) -> list[Json]:
    lines = (line[5:].strip() for line in re.split(r"\r?\n", stream) if line.startswith("data:"))
    return [json.loads(line) for line in lines if line.startswith("{")]


def _paths(clone: Path) -> list[str]:
    """A partial clone lists files that it lacks, with no size."""
    rows = _git(clone, "ls-tree", "-rlz", "HEAD", "tests").decode().split("\0")
    paths = [path for facts, _, path in (row.partition("\t") for row in rows) if facts[-1:].isdigit()]
    return [path for path in paths if "/cassettes/" in path and path.endswith(".yaml")]


def _read(clone: Path, path: str) -> Iterator[Exchange]:
    cassette = yaml.load(_git(clone, "show", f"HEAD:{path}"), yaml.CSafeLoader)
    for one in cassette.get("interactions", []) if isinstance(cassette, dict) else []:
        request, response = one.get("request", {}), one.get("response", {})
        url, sent = urlsplit(request.get("uri", "")), request.get("parsed_body")
        if not isinstance(sent, dict) or response.get("status", {}).get("code") != 200:
            continue
        whole, raw = response.get("parsed_body"), (response.get("body") or {}).get("string")
        answer = json.dumps(whole) if whole else raw
        if not isinstance(answer, str) or not answer:
            continue
        is_streamed = not answer.lstrip().startswith(("{", "["))
        events = events_of(answer) if is_streamed else [json.loads(answer)]
        if any(event.get("error") for event in events):
            continue  # a failure that came with the status of a success
        if not events or (not is_streamed and _ANSWER_KEYS.isdisjoint(events[0])):
            continue  # something other than a provider answered
        for format, pattern in FORMATS.items():
            if found := pattern.search(url.path):
                model = found[1] if format == "gemini" else sent.get("model", "")
                yield Exchange(path, format, url.hostname or "", model, sent, is_streamed, answer)


def _git(clone: Path, *arguments: str) -> bytes:
    return subprocess.run(["git", "-C", clone, *arguments], capture_output=True, check=True).stdout  # noqa: S603, S607
