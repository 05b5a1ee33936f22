"""Lays the lineage graph out in columns, sources to the left."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean

WIDTH, HEIGHT = 216, 46
_COLUMN, _LINE = WIDTH + 72, HEIGHT + 14


@dataclass(frozen=True)
class Node:
    name: str
    x: float
    y: float

    @property
    def parts(self) -> tuple[str, str]:
        """The last part of the name, and what stands before it."""
        located = self.name.startswith("@") or "://" in self.name
        place, _, last = self.name.rstrip("/").rpartition("/" if located else ".")
        return last, place


@dataclass(frozen=True)
class Drawing:
    nodes: list[Node]
    curves: list[str]
    width: float
    height: float


def draw(edges: Iterable[tuple[str, str]]) -> Drawing:
    """Place the ends of (source, target) pairs. Cycles are allowed."""
    links = sorted({edge for edge in edges if edge[0] != edge[1]})
    sources: dict[str, list[str]] = {name: [] for link in links for name in link}
    for source, target in links:
        sources[target].append(source)
    columns: dict[int, list[str]] = {}
    for name, depth in _depths(sources).items():
        columns.setdefault(depth, []).append(name)
    nodes: dict[str, Node] = {}
    for depth in sorted(columns):
        # Each node goes level with its sources if there is room, which keeps curves short and apart.
        wanted = {name: fmean([nodes[s].y for s in sources[name] if s in nodes] or [0]) for name in columns[depth]}
        y = float(-_LINE)
        for name in sorted(wanted, key=lambda name: (wanted[name], name)):
            y = max(y + _LINE, round(wanted[name] / _LINE) * _LINE)
            nodes[name] = Node(name, depth * _COLUMN, y)
    return Drawing(
        list(nodes.values()),
        [_curve(nodes[source], nodes[target]) for source, target in links],
        max((node.x + WIDTH for node in nodes.values()), default=0),
        max((node.y + HEIGHT for node in nodes.values()), default=0),
    )


def _depths(sources: dict[str, list[str]]) -> dict[str, int]:
    depths: dict[str, int] = {}

    def depth(name: str) -> int:
        if name not in depths:
            depths[name] = -1  # A cycle that leads back here ends.
            depths[name] = 1 + max(map(depth, sources[name]), default=-1)
        return depths[name]

    for name in sources:
        depth(name)
    return depths


def _curve(source: Node, target: Node) -> str:
    """An SVG path that bends only in the last gap, so that it runs level past the columns between."""
    y1, x2, y2 = source.y + HEIGHT / 2, target.x - 3, target.y + HEIGHT / 2
    bend = max(source.x + WIDTH, target.x - (_COLUMN - WIDTH))
    return f"M{source.x + WIDTH},{y1} H{bend} C{bend + 40},{y1} {x2 - 40},{y2} {x2},{y2}"
