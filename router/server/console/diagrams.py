"""Where the parts of a graph or a chart go. The templates draw them as SVG."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from statistics import fmean

_NODE_WIDTH, _NODE_HEIGHT, _COLUMN_GAP, _ROW_GAP, _MARGIN = 204, 46, 96, 12, 4
_PADDING, _LABEL_PX, _CAPTION_PX, _REGULAR_TO_BOLD = 12, 12.5, 11, 0.9
_EMS = dict.fromkeys("iljI.,:;/' ", 0.38) | dict.fromkeys("tfr-()", 0.5) | dict.fromkeys("mwMW@%…", 1.1)
"""The widths of unusual letters in DejaVu Sans Bold, which is among the widest fonts that a browser picks."""
_MOST_LAYERS = 4
_STEP_GAP, _LANE, _LABEL_BESIDE = 34, 22, 260
_CHART_WIDTH, _CHART_HEIGHT = 360, 96


@dataclass(frozen=True, kw_only=True)
class Node:
    key: str
    label: str
    caption: str = ""
    href: str | None = None
    tone: str = ""
    """`focus`, `write`, `guess`, `gone` or `end`."""


@dataclass(frozen=True)
class Arrow:
    start: str
    end: str
    label: str = ""
    dashed: bool = False


@dataclass(frozen=True)
class Box:
    node: Node
    x: int
    y: int
    width: int = _NODE_WIDTH
    height: int = _NODE_HEIGHT

    @property
    def label(self) -> str:
        return _cut(self.node.label, (self.width - 2 * _PADDING) / _LABEL_PX)

    @property
    def caption(self) -> str:
        return _cut(self.node.caption, (self.width - 2 * _PADDING) / _CAPTION_PX / _REGULAR_TO_BOLD)


@dataclass(frozen=True)
class Curve:
    arrow: Arrow
    path: str
    x: int
    y: int
    is_beside: bool = False
    """Whether the label begins at `x`. Otherwise it is centred there."""

    @property
    def label(self) -> str:
        return _cut(
            self.arrow.label, (_LABEL_BESIDE if self.is_beside else _COLUMN_GAP) / _CAPTION_PX / _REGULAR_TO_BOLD
        )


@dataclass(frozen=True)
class Diagram:
    width: int
    height: int
    boxes: Sequence[Box]
    curves: Sequence[Curve]


@dataclass(frozen=True)
class Bar:
    label: str
    value: Decimal | int
    x: float
    y: float
    width: float
    height: float


def in_columns(columns: Sequence[Sequence[Node]], arrows: Sequence[Arrow]) -> Diagram:
    """Lay out nodes in centred columns, left to right. An arrow to a node that is not there is left out."""
    columns, step = [column for column in columns if column], _NODE_HEIGHT + _ROW_GAP
    rows = max(map(len, columns), default=0)
    boxes = {
        node.key: Box(
            node, _MARGIN + x * (_NODE_WIDTH + _COLUMN_GAP), _MARGIN + (2 * y + rows - len(column)) * step // 2
        )
        for x, column in enumerate(columns)
        for y, node in enumerate(column)
    }
    curves = [
        _curve(arrow, boxes[arrow.start], boxes[arrow.end])
        for arrow in arrows
        if {arrow.start, arrow.end} <= boxes.keys()
    ]
    width = len(columns) * (_NODE_WIDTH + _COLUMN_GAP) - _COLUMN_GAP
    width = max([width, *(curve.x + _COLUMN_GAP // 2 for curve in curves)])
    return Diagram(width + 2 * _MARGIN, rows * step - _ROW_GAP + 2 * _MARGIN, list(boxes.values()), curves)


def in_layers(nodes: Sequence[Node], arrows: Sequence[Arrow]) -> Diagram:
    """Lay out nodes so that arrows point right where they can, with each node near those that lead to it."""
    sources: dict[str, list[str]] = defaultdict(list)
    labels: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for arrow in arrows:
        sources[arrow.end].append(arrow.start)
        labels[arrow.start, arrow.end][arrow.label] = None
    layers: dict[str, int] = {}

    def layer_of(key: str) -> int:
        if key not in layers:
            layers[key] = -1  # A cycle is cut where it comes back here.
            layers[key] = min(max(map(layer_of, sources[key]), default=-1) + 1, _MOST_LAYERS - 1)
        return layers[key]

    columns: list[list[Node]] = [[] for _ in range(_MOST_LAYERS)]
    for node in nodes:
        columns[layer_of(node.key)].append(node)
    heights: dict[str, float] = {}
    for column in columns:
        column.sort(key=lambda node: fmean([heights[key] for key in sources[node.key] if key in heights] or [0]))
        heights |= {node.key: row - len(column) / 2 for row, node in enumerate(column)}
    # Arrows between the same two nodes would lie on one another, so they are drawn as one.
    merged = {(one.start, one.end): replace(one, label=", ".join(labels[one.start, one.end])) for one in arrows}
    return in_columns(columns, list(merged.values()))


def in_sequence(nodes: Sequence[Node], arrows: Sequence[Arrow]) -> Diagram:
    """Lay out nodes from the top down. An arrow that has a label, or skips a node, goes round on the right."""
    step = _NODE_HEIGHT + _STEP_GAP
    boxes = {node.key: Box(node, _MARGIN, _MARGIN + row * step) for row, node in enumerate(nodes)}
    middle, edge = _MARGIN + _NODE_WIDTH // 2, _MARGIN + _NODE_WIDTH
    curves, width = [], edge
    around: list[Arrow] = []
    for arrow in arrows:
        start, end = boxes[arrow.start], boxes[arrow.end]
        if not arrow.label and end.y - start.y == step:
            curves.append(Curve(arrow, f"M{middle} {start.y + _NODE_HEIGHT} V{end.y}", middle, end.y))
        else:
            around.append(arrow)
    around.sort(key=lambda arrow: abs(boxes[arrow.start].y - boxes[arrow.end].y))
    leaving, outside = Counter[str](), edge + _LANE * len(around) + 8
    for lane, arrow in enumerate(around, 1):
        y1, y2 = boxes[arrow.start].y + 20 + 12 * leaving[arrow.start], boxes[arrow.end].y + 8
        leaving[arrow.start] += 1
        curves.append(Curve(arrow, f"M{edge} {y1} H{edge + _LANE * lane} V{y2} H{edge}", outside, y1 + 4, True))
        width = outside + _LABEL_BESIDE
    return Diagram(width + _MARGIN, len(nodes) * step - _STEP_GAP + 2 * _MARGIN, list(boxes.values()), curves)


def bars(values: Mapping[str, Decimal | int]) -> list[Bar]:
    most, step = float(max(values.values(), default=0)) or 1, _CHART_WIDTH / max(len(values), 1)
    heights = [max(1.0, float(value) / most * _CHART_HEIGHT) for value in values.values()]
    return [
        Bar(
            label,
            value,
            round(number * step, 1),
            round(_CHART_HEIGHT - height, 1),
            round(step * 0.75, 1),
            round(height, 1),
        )
        for number, ((label, value), height) in enumerate(zip(values.items(), heights, strict=True))
    ]


def _curve(arrow: Arrow, start: Box, end: Box) -> Curve:
    if start.x == end.x:
        edge, top, bottom = start.x + _NODE_WIDTH, start.y + _NODE_HEIGHT // 3, end.y + _NODE_HEIGHT * 2 // 3
        far = edge + _COLUMN_GAP // 2
        return Curve(arrow, f"M{edge} {top} C{far} {top} {far} {bottom} {edge} {bottom}", far, (top + bottom) // 2)
    forward = start.x < end.x
    x1, x2 = start.x + _NODE_WIDTH * forward, end.x + _NODE_WIDTH * (not forward)
    y1, y2, middle = start.y + _NODE_HEIGHT // 2, end.y + _NODE_HEIGHT // 2, (x1 + x2) // 2
    return Curve(arrow, f"M{x1} {y1} C{middle} {y1} {middle} {y2} {x2} {y2}", middle, (y1 + y2) // 2 - 6)


def _cut(text: str, ems: float) -> str:
    """Shorten text to a width. The middle goes, since the ids of one API differ at their ends."""
    kept = min(len(text), 80)
    shown = text if kept == len(text) else None
    while shown is None or sum(map(_width, shown)) > ems:
        kept -= 1
        shown = f"{text[: kept // 2]}…{text[len(text) - (kept + 1) // 2 :]}"
    return shown


def _width(letter: str) -> float:
    return _EMS.get(letter) or (1.05 if ord(letter) > 0x24F else 0.8 if letter.isupper() else 0.7)
