"""Count how often a drafted effect is the labelled one, with no pack, with and without the server's hints.

Each line of FILE is {"server": NAME, "tool": an entry of `tools/list`, "effect": read|write|spend|destroy}.
It prints only counts, so that a file can be measured without being seen.
"""

import argparse
import json
from pathlib import Path
from typing import Any, NamedTuple, get_args

from checkrein.model.wire.items import Definition
from checkrein.review.draft import draft_tool
from checkrein.review.tool_effects import NO_HINTS, Hints
from checkrein.runtime.mcp.pins import definition_of
from checkrein.spec.models import Effect

EFFECTS = get_args(Effect)


class Labelled(NamedTuple):
    definition: Definition
    listed: dict[str, Any]
    effect: str


def labelled(row: dict[str, Any]) -> Labelled:
    definition = definition_of(row["server"], row["tool"])
    if definition is None or row["effect"] not in EFFECTS:
        raise ValueError
    return Labelled(definition, row["tool"], row["effect"])


def read(file: Path) -> list[Labelled]:
    tools = []
    for number, line in enumerate(file.read_text("utf-8").split("\n"), 1):
        try:
            tools += [labelled(json.loads(line))] if line.strip() else []
        except (ValueError, KeyError, TypeError):
            raise SystemExit(
                f"{file}:{number}: This is not a tool with one of {', '.join(EFFECTS)}."
            ) from None
    if not tools:
        raise SystemExit(f"{file}: It holds no tools.")
    return tools


def report(tools: list[Labelled], *, hinted: bool) -> None:
    hidden = {} if hinted else {"annotations": None}
    drafts = [draft_tool(tool.definition, tool.listed | hidden) for tool in tools]
    pairs = [
        (tool.effect, (one.manifest or {}).get("effect")) for tool, one in zip(tools, drafts, strict=True)
    ]
    wrong = [draft for draft, (true, drafted) in zip(drafts, pairs, strict=True) if true != drafted]
    right = len(tools) - len(wrong)
    print(
        f"{'With' if hinted else 'Without'} hints: {right} of {len(tools)} right ({right / len(tools):.1%})"
    )
    for true in EFFECTS:
        counts = ", ".join(f"{pairs.count((true, drafted))} {drafted}" for drafted in EFFECTS)
        print(f"  {sum(tool.effect == true for tool in tools)} {true}, drafted as: {counts}")
    print(f"  Destructive, drafted as a read: {pairs.count(('destroy', 'read'))}")
    doubtful, caught = (sum(bool(draft.doubt) for draft in group) for group in (drafts, wrong))
    print(f"  Marked as doubtful: {doubtful}, with {caught} of the {len(wrong)} wrong ones")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, metavar="FILE")
    tools = read(parser.parse_args().file)
    print(f"{len(tools)} tools, {sum(Hints.of(tool.listed) != NO_HINTS for tool in tools)} with hints")
    report(tools, hinted=True)
    report(tools, hinted=False)


if __name__ == "__main__":
    main()
