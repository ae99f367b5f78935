"""Counts the questions that ordinary tasks raise behind the MCP gateway, with the hook in the same host.

Run it as `python -m benchmarks.gateway_tasks.run`.
"""

import asyncio
import os
import tempfile
from pathlib import Path

from benchmarks.gateway_tasks.tasks import TASKS
from benchmarks.gateway_tasks.world import carry_out


def main():
    for task in TASKS:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["CHECKREIN_STATE"] = f"{folder}/state"
            host, results = asyncio.run(carry_out(task, Path(folder)))
        print(f"{task.__name__}: {len(results)} calls, {len(host.questions)} questions")
        for tool, codes in host.questions:
            print(f"  {tool}: {', '.join(codes)}")
        for number, (succeeded, text) in enumerate(results, 1):
            if not succeeded:
                print(f"  call {number} failed: {text}")


if __name__ == "__main__":
    main()
