"""SVG marks, placed in percentages of their chart. A tone is a colour; meaning never rests on colour alone."""

from collections.abc import Sequence
from typing import Literal

from arcops.report.html.markup import Child, Markup, tag

Tone = Literal["main", "alert", "second", "faint", "pale"]
Shape = Literal["dot", "ring", "diamond", "fall", "cross"]
Point = tuple[float, float]

_PATHS = {
    "dot": "M-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0",
    "ring": "M-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0",
    "diamond": "M0-6 6 0 0 6-6 0z",
    "fall": "M-6.5-5H6.5L0 6.5z",
    "cross": "M-4-4 4 4M-4 4 4-4",
}


def symbol(x: float, y: float, shape: Shape = "dot", tone: Tone = "main", tip: str | None = None) -> Markup:
    path = tag(f"path.symbol.{shape}", tag("title", tip) if tip else None, d=_PATHS[shape])
    return tag(f"svg.{tone}", path, x=_percent(x), y=_percent(y))


def segment(start: Point, end: Point, look: str) -> Markup:
    (x1, y1), (x2, y2) = map(_percent, start), map(_percent, end)
    return tag(f"line.{look}", x1=x1, y1=y1, x2=x2, y2=y2)


def box(corner: Point, opposite: Point, look: str, tip: str | None = None) -> Markup:
    (left, right), (top, bottom) = (sorted(pair) for pair in zip(corner, opposite, strict=True))
    x, y, width, height = map(_percent, (left, top, right - left, bottom - top))
    return tag(f"rect.{look}", tag("title", tip) if tip else None, x=x, y=y, width=width, height=height)


def trace(points: Sequence[Point], look: str) -> Markup:
    """A line through the points, or with the look "wash" the area that they enclose."""
    line = tag(f"polyline.{look}", points=" ".join(f"{x:g},{y:g}" for x, y in points))
    return tag("svg", line, viewBox="0 0 100 100", preserveAspectRatio="none")


def label(x: float, y: float, text: Child, look: str = "", *, dx: int = 0, dy: int = 0) -> Markup:
    return tag(f"text.{look}", text, x=_percent(x), y=_percent(y), dx=dx or None, dy=dy or None)


def _percent(position: float) -> str:
    return f"{round(position, 2):g}%"
