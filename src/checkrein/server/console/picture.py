"""Where each step of a run's graph is drawn: one to a row, with longer lines in lanes to their left."""

from collections.abc import Collection, Mapping, Sequence
from itertools import count
from typing import NamedTuple

from checkrein.server.console.outline import Fold, folded
from checkrein.server.console.timeline import Step

NODE_WIDTH, NODE_HEIGHT = 232, 42
_ROW, _LANE, _MARGIN = 64, 18, 8

Row = Step | Fold


class Node(NamedTuple):
    step: Row
    x: int
    y: int


class Edge(NamedTuple):
    marked: bool
    outline: str  # an SVG path


class Picture(NamedTuple):
    nodes: list[Node]
    edges: list[Edge]
    width: int
    height: int


def draw(steps: Sequence[Step], shown: Collection[Step], path: Collection[Step]) -> Picture:
    """Each stretch of steps that are not `shown` is one node, which has all their lines."""
    drawn = [*folded([step for step in steps if step.kind not in ("answer", "record")], shown)]
    links = _links(drawn, path)
    rows = {step: row for row, step in enumerate(drawn)}
    lanes = _lanes({earlier: rows[later] for earlier, later in links}, rows)
    left = _MARGIN + _LANE * max(lanes.values(), default=0)
    nodes = {step: Node(step, left, _MARGIN + row * _ROW) for step, row in rows.items()}
    edges = [
        Edge(marked, _outline(nodes[earlier], nodes[later], lanes.get(earlier, 0)))
        for (earlier, later), marked in links.items()
    ]
    width, height = left + NODE_WIDTH + _MARGIN, 2 * _MARGIN + NODE_HEIGHT + _ROW * (len(drawn) - 1)
    return Picture(list(nodes.values()), sorted(edges), width, height)


def _links(drawn: Sequence[Row], path: Collection[Step]) -> dict[tuple[Row, Row], bool]:
    """Each line, in the order of their ends, and whether the path takes it."""
    homes = {step: row for row in drawn for step in (row.steps if isinstance(row, Fold) else [row])}
    links: dict[tuple[Row, Row], bool] = {}
    for step, home in homes.items():
        for earlier in step.inputs:
            if homes[earlier] is not home:
                link = homes[earlier], home
                links[link] = links.get(link, False) or (step in path and earlier in path)
    return links


def _lanes(last_use: Mapping[Row, int], rows: Mapping[Row, int]) -> dict[Row, int]:
    """A lane, counted from 1, for each step whose lines pass other rows. No two share a stretch of one."""
    lanes: dict[Row, int] = {}
    busy_until: dict[int, int] = {}
    for step, row in rows.items():
        if last_use.get(step, row) > row + 1:
            lanes[step] = next(lane for lane in count(1) if busy_until.get(lane, 0) <= row)
            busy_until[lanes[step]] = last_use[step]
    return lanes


def _outline(start: Node, end: Node, lane: int) -> str:
    if end.y - start.y == _ROW:
        return f"M{start.x + NODE_WIDTH // 2} {start.y + NODE_HEIGHT}V{end.y - 1}"
    turn = start.x - lane * _LANE + 6
    return f"M{start.x} {start.y + 30}H{turn}q-6 0-6 6V{end.y + 6}q0 6 6 6H{end.x - 1}"
