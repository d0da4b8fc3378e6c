"""Where the parts of a graph or a chart go. The templates draw them as SVG."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

_NODE_WIDTH, _NODE_HEIGHT, _COLUMN_GAP, _ROW_GAP, _MARGIN = 204, 46, 96, 12, 4
_PADDING, _LABEL_PX, _CAPTION_PX, _REGULAR_TO_BOLD = 12, 12.5, 11, 0.9
_EMS = dict.fromkeys("iljI.,:;/' ", 0.38) | dict.fromkeys("tfr-()", 0.5) | dict.fromkeys("mwMW@%…", 1.1)
"""The widths of unusual letters in DejaVu Sans Bold, which is among the widest fonts that a browser picks."""
_CHART_WIDTH, _CHART_HEIGHT = 360, 96


@dataclass(frozen=True, kw_only=True)
class Node:
    key: str
    label: str
    caption: str = ""
    href: str | None = None
    tone: str = ""
    """`focus`, `write` or `guess`."""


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

    @property
    def label(self) -> str:
        return _cut(self.arrow.label, _COLUMN_GAP / _CAPTION_PX / _REGULAR_TO_BOLD)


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
    return Diagram(width + 2 * _MARGIN, rows * step - _ROW_GAP + 2 * _MARGIN, list(boxes.values()), curves)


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
