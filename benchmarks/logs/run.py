"""Count the real Langfuse traces that `replay` reads whole, refuses by name, or reads with calls missing.

The traces are those of github.com/langfuse/langfuse. Only counts and errors are printed.
"""

import argparse
import hashlib
import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))

from benchmarks.tables import print_table
from checkrein import UsageError
from checkrein.model.wire.items import Call
from checkrein.review.conversations import read_conversations

FOLDER = "packages/shared/scripts/seeder/utils/framework-traces"
PARTS = ("develop", "report")
CALL_ID = re.compile(r"\b(?:call|toolu)_[A-Za-z0-9]{20,}")
CALLED = re.compile(
    r'"(?:function_?call|tool_?calls)": ?\[?\{[^\]]{0,400}?"name": ?"([\w.-]+)"', re.IGNORECASE
)
TOOL_SPAN = re.compile(r'"gen_ai\.tool\.name"|"openinference\.span\.kind": ?"TOOL"')


def git(clone: Path, *arguments: str) -> str:
    done = subprocess.run(["git", "-C", clone, *arguments], capture_output=True, check=True)  # noqa: S603, S607
    return done.stdout.decode()


def part_of(name: str) -> str:
    return PARTS[hashlib.sha256(name.encode()).digest()[0] % 2]


def missing(text: str, calls: list[Call]) -> int:
    """How many calls a search of the file's text finds beyond these. It shares no code with the reader."""
    plain = text.replace("\\", "")
    spans = sum(
        one["type"] == "TOOL" or bool(TOOL_SPAN.search(json.dumps(one.get("metadata")).replace("\\", "")))
        for one in json.loads(text)["observations"]
    )
    ids = set(CALL_ID.findall(plain)) - set(CALL_ID.findall(" ".join(call.id or "" for call in calls)))
    names = set(CALLED.findall(plain)) - {call.tool for call in calls}
    return max(len(ids), len(names), spans - len(calls))


def outcome(path: Path) -> tuple[str, str]:
    try:
        conversations = read_conversations(path)
    except UsageError as error:
        return "refused by name", str(error).removeprefix(str(path))
    calls = [entry.item for one in conversations for entry in one.entries if isinstance(entry.item, Call)]
    lost = missing(path.read_text("utf-8"), calls)
    return "lost calls" if lost else "read whole", f"{len(calls)} calls read, {lost} lost"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", type=Path)
    parser.add_argument("--part", choices=PARTS, default="develop")
    options = parser.parse_args()
    names = git(options.clone, "ls-tree", "--name-only", f"HEAD:{FOLDER}").splitlines()
    totals = Counter(dict.fromkeys(("read whole", "refused by name", "lost calls"), 0))
    with tempfile.TemporaryDirectory() as folder:
        for name in names:
            if name.endswith(".json") and part_of(name) == options.part:
                path = Path(folder, name)
                path.write_text(git(options.clone, "show", f"HEAD:{FOLDER}/{name}"), "utf-8")
                kind, detail = outcome(path)
                totals[kind] += 1
                print(f"{name}: {kind} ({detail})")
    print_table(["traces", *totals], [[totals.total(), *totals.values()]])


if __name__ == "__main__":
    main()
