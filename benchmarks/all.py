"""Run every benchmark, one at a time, and end with one Markdown table of figures, peers and targets.

Exits 1 if a benchmark could not run. A missed target shows in the table.
"""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from benchmarks import figures  # noqa: E402


class Benchmark(NamedTuple):
    """A module under benchmarks/, its options for a full and a quick run, and its file in the data folder."""

    module: str
    full: str = ""
    quick: str = ""
    data: str | None = None
    needs_data: bool = False


BENCHMARKS = {
    "start": Benchmark("start", quick="--rounds 1"),
    "calls": Benchmark("speed.run", "--rounds 300", "--rounds 20 --events 10 2000"),
    "growth": Benchmark("growth", "--rounds 2", "--rounds 1"),
    "policy": Benchmark("policy.run", "--rounds 200", "--rounds 20 --events 1000"),
    "store": Benchmark("store.run", "--postgres-records 10000 100000", "--records 10000"),
    "writers": Benchmark("store.writers", quick="--seconds 0.5"),
    "network": Benchmark("network.run", quick="--requests 100"),
    "chat": Benchmark("chat.run", "--conversations 7", "--conversations 1"),
    "adapters": Benchmark("adapters.run", "--rounds 12", "--rounds 1 langchain"),
    "mcp": Benchmark("mcp.run", "--calls 500", "--calls 50"),
    "hook": Benchmark("hook.run", "--rounds 50", "--rounds 5"),
    "checks": Benchmark("server.checks", "--rounds 5", "--rounds 1 --requests 100"),
    "http": Benchmark("server.calls", quick="--rounds 10"),
    "models": Benchmark("server.first_token", "--rounds 10", "--rounds 1"),
    "pii": Benchmark("pii.run", "--no-packages", "--no-packages", "pii.jsonl"),
    "injection": Benchmark("injection.run", "--sample 10", "--sample 2", "injection.jsonl", needs_data=True),
    "conversations": Benchmark("conversations.run", data="conversations.jsonl", needs_data=True),
    "requests": Benchmark("requests.run"),
    "agentdojo": Benchmark("agentdojo.run", "--brief", "--brief --suite banking"),
}


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"only these, of: {', '.join(BENCHMARKS)}")
    parser.add_argument("--quick", action="store_true", help="few samples and short runs: rough figures")
    parser.add_argument("--data", type=Path, help="folder of pii.jsonl, injection.jsonl, conversations.jsonl")
    parser.add_argument("--output", type=Path, help="also write the table to this file")
    chosen = parser.parse_args()
    chosen.names = chosen.names or list(BENCHMARKS)
    for name in chosen.names:
        if name not in BENCHMARKS:
            parser.error(f"there is no benchmark named {name!r}")
        if chosen.data and (file := BENCHMARKS[name].data) and not (chosen.data / file).is_file():
            parser.error(f"{chosen.data} holds no {file}")
    return chosen


def environment(folder: str) -> dict[str, str]:
    """None of the user's settings, state or caches. Bytecode is cached, as in an installed package."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("CHECKREIN_")}
    kept.pop("PYTHONDONTWRITEBYTECODE", None)
    return kept | {
        "CHECKREIN_STATE": f"{folder}/state",
        "XDG_CACHE_HOME": f"{folder}/cache",
        figures.FILE_VARIABLE: f"{folder}/figures",
    }


def succeeds(name: str, chosen: argparse.Namespace, folder: str) -> bool:
    benchmark = BENCHMARKS[name]
    words = [f"benchmarks.{benchmark.module}", *(benchmark.quick if chosen.quick else benchmark.full).split()]
    if chosen.data and benchmark.data:
        words.append(str(chosen.data.resolve() / benchmark.data))
    print("\n$ python -m", *words, flush=True)
    start = time.monotonic()
    done = subprocess.run([sys.executable, "-m", *words], cwd=ROOT, env=environment(folder))  # noqa: S603
    print(f"({name} took {time.monotonic() - start:.0f} s)", flush=True)
    return done.returncode == 0


def main() -> None:
    chosen, start = options(), time.monotonic()
    skipped = [name for name in chosen.names if BENCHMARKS[name].needs_data and not chosen.data]
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "figures")).touch()
        failed = [name for name in chosen.names if name not in skipped and not succeeds(name, chosen, folder)]
        rows = figures.read(file)
    met = [row.met for row in rows if row.target]
    lines = [
        f"{'A quick' if chosen.quick else 'A full'} run of {time.monotonic() - start:.0f} s on {os.cpu_count()} "
        f"{platform.machine()} cores and Python {platform.python_version()} met {sum(met)} of {len(met)} targets."
    ]
    if skipped:
        lines.append(f"Not measured without a data folder: {', '.join(skipped)}.")
    if failed:
        lines.append(f"Could not run: {', '.join(failed)}.")
    report = "\n".join([*lines, "", figures.markdown(rows)])
    print(f"\n{report}")
    if chosen.output:
        chosen.output.write_text(f"{report}\n", encoding="utf-8")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
