"""Replays recorded exchanges with real providers: python -m benchmarks.cassettes.run CLONE --part develop

CLONE is a clone of pydantic/pydantic-ai. An exchange passes if the provider gets all that the client sent, and the
client all that the provider sent, but for masks. Only a server on the loopback interface is contacted.
"""

import argparse
import logging
import os
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2]))

from benchmarks.cassettes import chat, costs, gateway
from benchmarks.cassettes.outcome import KINDS, Outcome
from benchmarks.cassettes.provider import Provider
from benchmarks.cassettes.recorded import FORMATS, Exchange, exchanges
from benchmarks.tables import print_table

WAYS = {"gateway": gateway.replays, "chat": chat.replays}


def report(way: str, results: list[tuple[Exchange, Outcome]], *, verbose: bool) -> None:
    rows = []
    for format in (*FORMATS, "all"):
        if kinds := Counter(outcome.kind for one, outcome in results if format in (one.format, "all")):
            share = (kinds["intact"] + kinds["masked"]) / kinds.total()
            rows.append([format, kinds.total(), *(kinds[kind] for kind in KINDS), f"{share:.1%}"])
    print_table([way, "exchanges", *KINDS, "pass"], rows)
    causes: dict[tuple[str, str, str], list[str]] = {}
    for one, outcome in results:
        for cause in outcome.causes if verbose or outcome.kind == "refused" else ():
            causes.setdefault((outcome.kind, one.format, cause), []).append(one.path)
    for cause, paths in sorted(causes.items(), key=lambda row: (KINDS.index(row[0][0]), -len(row[1]))):
        print(f"{len(paths):5}", *cause, *[f"({Path(paths[0]).stem})"] * verbose)
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", type=Path)
    parser.add_argument("--part", choices=("develop", "report"), required=True)
    parser.add_argument("--only", choices=(*WAYS, "costs"))
    parser.add_argument("--match", default="", help="only the cassettes whose path holds this")
    parser.add_argument("--verbose", action="store_true", help="every cause, with a cassette that shows it")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    recorded = [one for one in exchanges(options.clone, options.part) if options.match in one.path]
    with Provider() as provider, tempfile.TemporaryDirectory() as state:
        os.environ["CHECKREIN_STATE"] = state
        for way, replays in WAYS.items():
            if options.only in (None, way):
                report(way, [*replays(provider, recorded)], verbose=options.verbose)
        if options.only in (None, "costs"):
            costs.report(provider, recorded, verbose=options.verbose)
        provider.shutdown()


if __name__ == "__main__":
    main()
