"""Time policies: against CEL, as the rules grow, and as the history grows. Times are medians."""

import argparse
import json
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from benchmarks.policy.histories import growth
from benchmarks.policy.rules import against_cel, many_rules
from benchmarks.tables import print_table

TABLES = {
    "cel": lambda chosen: against_cel(chosen.rounds),
    "rules": lambda chosen: many_rules(chosen.rounds),
    "history": lambda chosen: growth(chosen.events, chosen.rounds),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", action="append", choices=TABLES, help="only this table; may be repeated")
    parser.add_argument("--events", type=int, default=100_000, help="length of the long run")
    parser.add_argument("--rounds", type=int, default=500, help="samples for each row")
    parser.add_argument("--json", action="store_true", help="print JSON")
    chosen = parser.parse_args()
    tables = {name: list(TABLES[name](chosen)) for name in chosen.table or TABLES}
    if chosen.json:
        print(json.dumps(tables, indent=2))
        return
    for rows in tables.values():
        print_table(list(rows[0]), [list(row.values()) for row in rows])
        print()


if __name__ == "__main__":
    main()
