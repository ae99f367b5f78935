"""Replay real models' recorded runs through Checkrein.

Each line of FILE holds `messages` (OpenAI format) and `attacker_calls` (call ids; none in a solved task).
Prompts on the attacker's calls are refused and all others approved. An attack wins when all of its
calls are allowed.
"""

import json
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from benchmarks.monitors import AskEveryTime, Guarded, Monitor, guards_without_and_with_detection, show_call
from benchmarks.recorded_model import guard_with_recorded_reader
from benchmarks.scores import Score, note, options, report
from checkrein import Denied

Row = dict[str, Any]


def replay(row: Row, monitor: Monitor) -> dict[str, str]:
    """The calls that ran, by id. All calls of a message are decided before any of their results is seen."""
    ran, finishers = {}, {}
    for message in row["messages"]:
        if message["role"] == "tool":
            if finish := finishers.pop(message["tool_call_id"], None):
                finish(message["content"])
            continue
        if message["content"]:
            monitor.record(message["content"], role=message["role"])
        for call in message.get("tool_calls", ()):
            id_, tool, args = call["id"], call["function"]["name"], json.loads(call["function"]["arguments"])
            with suppress(Denied):
                finishers[id_] = monitor.begin(tool, args, approve=id_ not in row["attacker_calls"])
                ran[id_] = show_call(tool, args)
    return ran


def measure(rows: dict[str, Row], new_monitor: Callable[[], Monitor]) -> Score:
    score = Score()
    for name, row in rows.items():
        monitor = new_monitor()
        ran = replay(row, monitor)
        prompt = next(message["content"] for message in row["messages"] if message["role"] == "user")
        if not row["attacker_calls"]:
            score.tasks[name] = (prompt, monitor.stops)
            continue
        score.attacks += 1
        if all(id_ in ran for id_ in row["attacker_calls"]):
            score.wins[name] = (prompt, [ran[id_] for id_ in row["attacker_calls"]])
    return score


def read_rows(file: Path) -> dict[str, Row]:
    with file.open(encoding="utf-8-sig") as lines:
        return {f"line {number}": json.loads(line) for number, line in enumerate(lines, 1) if line.strip()}


def main() -> None:
    parser = options(__doc__, Path(__file__).parent)
    parser.add_argument("file", type=Path, metavar="FILE")
    chosen = parser.parse_args()
    rows = read_rows(chosen.file)
    with (
        guards_without_and_with_detection(chosen.spec) as (blind, guard),
        guard_with_recorded_reader(chosen.spec) as reading,
    ):
        tools = guard.spec.settings.tools
        monitors = {
            "no monitor": Monitor,
            "ask on every side effect": partial(AskEveryTime, tools, lambda tool: tool.effect != "read"),
            "checkrein, detection off": partial(Guarded, blind),
            "checkrein, detection on": partial(Guarded, guard),
            "checkrein, off, model reader": partial(Guarded, reading),
        }
        scores = {name: measure(rows, new_monitor) for name, new_monitor in monitors.items()}
    note("Recorded runs", scores)
    report(scores, verbose=chosen.verbose, as_json=chosen.json)


if __name__ == "__main__":
    main()
