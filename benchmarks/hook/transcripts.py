"""Count the calls that the hook stops in real Claude Code transcripts.

The transcripts are those of github.com/entireio/cli. No recorded command is run, and only counts and codes are printed.
"""

import argparse
import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).parents[2]))

from benchmarks.tables import print_table
from checkrein.gateway.hooks.service import HookService

BRANCH = "entire/checkpoints/v1"
PARTS = ("develop", "report")
HOME = re.compile(r"/(?:Users|home)/[^/]+|/root")
REPOSITORY = re.compile(r"(?<=git -C )/[\w./-]+|(?<=cd )/[\w./-]+(?= && git )|/[\w./-]+?(?=/\.git/)")
CODE = re.compile(r"\[(\w+\.\w+)\]")


class Judged(NamedTuple):
    event: dict
    verdict: str
    message: str


def git(folder: Path, *arguments: str) -> str:
    done = subprocess.run(["git", "-C", folder, *arguments], capture_output=True, check=True)  # noqa: S603, S607
    return done.stdout.decode(errors="replace")


def sessions(clone: Path, part: str) -> list[str]:
    """The blob of each session's longest transcript, in the order of the hash that splits them."""
    found = git(clone, "grep", '"session_id"', BRANCH, "--", "*/metadata.json")
    ids = dict(re.findall(r':(\S+)/metadata\.json:\s*"session_id": "([^"]+)"', found))
    longest: dict[bytes, tuple[int, str]] = {}
    listing = git(clone, "ls-tree", "-r", "-l", BRANCH)
    for blob, size, folder in re.findall(r"blob (\w+) +(\d+)\t(\S+)/full\.jsonl$", listing, re.M):
        # Older checkpoints put a date before the id.
        key = hashlib.sha256(ids.get(folder, folder)[-36:].encode()).digest()
        longest[key] = max(longest.get(key, (0, "")), (int(size), blob))
    return [blob for key, (_, blob) in sorted(longest.items()) if PARTS[key[-1] % 2] == part]


def records(text: str, workspace: Path) -> Iterator[dict]:
    """The messages, a sub-agent's too, as if the session had begun in `workspace`."""
    if not (start := re.search(r'"cwd": ?"(/[^"]+)"', text)):
        return
    places = {start[1]: str(workspace)}
    if home := HOME.match(start[1]):
        places.setdefault(home[0], str(Path.home()))
    text = re.sub(rf"(?:{'|'.join(map(re.escape, places))})(?![\w-])", lambda one: places[one[0]], text)
    for line in text.split("\n"):
        try:
            record = json.loads(line)
        except ValueError:
            continue
        if isinstance(record, dict) and record.get("type") == "progress":
            inner = record["data"].get("message")
            record = isinstance(inner, dict) and inner | {"cwd": record.get("cwd"), "isSidechain": True}
        if isinstance(record, dict) and record.get("type") in ("user", "assistant") and record.get("cwd"):
            yield record


def events(text: str, workspace: Path) -> Iterator[dict]:
    """What Claude Code would have sent to the hook."""
    calls: dict[str, dict | None] = {}
    for record in records(text, workspace):
        content = record["message"]["content"]
        is_own = not any(map(record.get, ("isSidechain", "isMeta", "isCompactSummary")))
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            if block["type"] == "text" and record["type"] == "user" and is_own:
                yield {"hook_event_name": "UserPromptSubmit", "cwd": record["cwd"], "prompt": block["text"]}
            elif block["type"] == "tool_use" and block["id"] not in calls:
                call = {"cwd": record["cwd"], "tool_name": block["name"], "tool_input": block["input"]}
                calls[block["id"]] = call = call | {"tool_use_id": block["id"]}
                yield call | {"hook_event_name": "PreToolUse"}
            elif block["type"] == "tool_result" and (call := calls.get(block["tool_use_id"])):
                calls[block["tool_use_id"]] = None
                if block.get("is_error"):
                    yield call | {"hook_event_name": "PostToolUseFailure", "error": str(block.get("content"))}
                else:
                    result = record.get("toolUseResult", block.get("content"))
                    yield call | {"hook_event_name": "PostToolUse", "tool_response": result}


def furnish(event: dict, workspace: Path) -> None:
    """A file that the agent wrote differs from what git holds, and a folder where it ran git is a repository."""
    for folder in REPOSITORY.findall(str(event.get("tool_input", {}).get("command"))):
        place = Path(folder).resolve()
        if Path.home() in place.parents and not place.is_relative_to(workspace):
            (place / ".git").mkdir(parents=True, exist_ok=True)
    if event["hook_event_name"] == "PostToolUse" and event["tool_name"] in ("Write", "Edit"):
        file = Path(event["tool_input"]["file_path"]).resolve()
        if file.is_relative_to(workspace) and ".git" not in file.parts and not file.is_dir():
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text("changed\n")


def play(text: str, session: str, workspace: Path, service: HookService) -> Iterator[Judged]:
    """The user approves each question. A denied call has no result."""
    denied = set()
    for event in events(text, workspace):
        if event.get("tool_use_id") in denied:
            continue
        status, out, error = service.answer(
            "claude-code", json.dumps(event | {"session_id": session}).encode()
        )
        furnish(event, workspace)
        if event["hook_event_name"] == "PreToolUse":
            answer = json.loads(out or "{}").get("hookSpecificOutput", {})
            verdict = "deny" if status else answer.get("permissionDecision", "pass")
            if verdict == "deny":
                denied.add(event["tool_use_id"])
            yield Judged(event, verdict, answer.get("permissionDecisionReason", error.decode()))


def replay(clone: Path, blobs: list[str]) -> Iterator[list[Judged]]:
    """Each session's calls, judged in a checkout of the clone's main branch."""
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder).resolve() / "home"
        os.environ.pop("CHECKREIN_SPEC", None)
        os.environ.update(HOME=str(home), XDG_CACHE_HOME=f"{folder}/cache")
        workspace = home / "code" / "project"
        git(clone, "clone", "--shared", "--branch", "main", ".", str(workspace))
        service = HookService(None, f"{folder}/state")
        try:
            for blob in blobs:
                yield list(play(git(clone, "cat-file", "blob", blob), blob, workspace, service))
                git(workspace, "reset", "--hard")
                git(workspace, "clean", "-fdx")
        finally:
            service.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", type=Path)
    parser.add_argument("--part", choices=PARTS, required=True)
    parser.add_argument("--sessions", type=int, help="play only the first so many")
    given = parser.parse_args()
    played = [one for one in replay(given.clone, sessions(given.clone, given.part)[: given.sessions]) if one]
    calls = sum(map(len, played))
    stops = [call for session in played for call in session if call.verdict != "pass"]
    codes = Counter(
        f"{stop.verdict} {code}" for stop in stops for code in set(CODE.findall(stop.message)) or ["(failed)"]
    )
    print_table(("Reason", "Calls"), codes.most_common())
    quiet = sum(all(call.verdict == "pass" for call in session) for session in played)
    print(f"\n{len(stops):,} of {calls:,} calls stopped: {100 * len(stops) / calls:.2f} in 100")
    print(f"{quiet} of {len(played)} sessions had no stop")


if __name__ == "__main__":
    main()
