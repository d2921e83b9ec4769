"""The two kinds of chart: rows along one axis, and a plot with two."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from arcops.report.html.marks import Shape, Tone, box, label, segment, symbol, trace
from arcops.report.html.markup import Child, Markup, lines, tag
from arcops.report.html.scale import Scale
from arcops.stats.estimate import Estimate

_SYMBOLS_MAX = 40


@dataclass(frozen=True)
class Row:
    """`values` are printed at its end. `group` is a heading, printed above the first of a run of rows that share it."""

    name: Child
    marks: Child
    values: Sequence[Child] = ()
    group: str = ""


def row_chart(scale: Scale, rows: Sequence[Row], columns: Sequence[str], behind: Child = None) -> Markup:
    """Names and values are HTML, so that they wrap. `behind` is drawn under every row."""
    grid = lines([[segment((x, 0), (x, 100), "grid") for x in _tick_places(scale)], behind])
    drawn: list[Child] = [tag("div.row.head", (tag("span.value", name) for name in columns))]
    for previous, row in zip((None, *rows), rows, strict=False):
        if row.group and (previous is None or previous.group != row.group):
            drawn.append(tag("div.group", row.group))
        strip = tag("svg.strip", grid, row.marks, aria_hidden="true")
        drawn.append(
            tag("div.row", tag("span.name", row.name), strip, (tag("span.value", each) for each in row.values))
        )
    ticks = (label(scale.at(value), 0, text, "tick", dy=16) for value, text in scale.ticks)
    drawn.append(tag("div.row.axis", tag("div.strip", tag("svg", ticks, aria_hidden="true"), tag("p", scale.title))))
    return tag(f"div.rows.columns-{len(columns)}", lines(drawn))


def whisker(scale: Scale, figure: Estimate | None, tone: Tone = "main", shape: Shape = "dot", y: float = 50) -> Child:
    if figure is None:
        return None
    line = segment((scale.at(figure.low), y), (scale.at(figure.high), y), f"whisker.{tone}")
    return line, symbol(scale.at(figure.estimate), y, shape, tone)


def bar(scale: Scale, value: float, tone: Tone = "main") -> Markup:
    return box((scale.at(0), 26), (scale.at(value), 74), f"bar.{tone}")


def rule(scale: Scale, value: float, look: str = "rule") -> Markup:
    return segment((scale.at(value), 0), (scale.at(value), 100), look)


def band(scale: Scale, low: float, high: float, tone: Tone = "faint") -> Markup:
    return box((scale.at(low), 0), (scale.at(high), 100), f"wash.{tone}")


def ends(figures: Iterable[Estimate | None]) -> list[float]:
    return [end for figure in figures if figure for end in (figure.low, figure.high)]


@dataclass(frozen=True)
class Plot:
    x: Scale
    y: Scale

    def at(self, x: float, y: float) -> tuple[float, float]:
        return self.x.at(x), round(100 - self.y.at(y), 2)

    def curve(self, points: Sequence[tuple[float, Estimate]], tone: Tone = "main", shape: Shape = "dot") -> Child:
        """Estimates joined by a line, over the band of their intervals."""
        lows, highs = [self.at(x, each.low) for x, each in points], [self.at(x, each.high) for x, each in points]
        middles = [self.at(x, each.estimate) for x, each in points]
        spread = trace(lows + highs[::-1], f"wash.{tone}")
        if len(points) == 1:
            spread = segment(lows[0], highs[0], f"whisker.{tone}")
        symbols = [symbol(*place, shape, tone) for place in middles]
        return spread, trace(middles, f"curve.{tone}"), symbols if len(points) <= _SYMBOLS_MAX else None

    def draw(self, description: str, *marks: Child) -> Markup:
        heights = [(100 - self.y.at(value), text) for value, text in self.y.ticks]
        frame = (
            [(segment((0, y), (100, y), "grid"), label(0, y, text, "tick.end", dx=-8, dy=4)) for y, text in heights],
            [label(self.x.at(value), 100, text, "tick", dy=20) for value, text in self.x.ticks],
            segment((0, 100), (100, 100), "base"),
        )
        picture = tag("svg", lines((frame, *marks)), role="img", aria_label=description)
        return tag("div.plot", tag("p.y-title", self.y.title), picture, tag("p.x-title", self.x.title))


def histogram(counts: dict[int, int], x_title: str, y_title: str) -> Markup:
    """Columns at whole numbers."""
    along = Scale.over(x_title, [*counts, 1, 6], "count")
    first, few = min([*counts, 1]), along.high <= 10
    ticks = [(at, str(at)) for at in range(max(first, 0), int(along.high) + 1)] if few else along.ticks
    x = Scale(x_title, first - 0.6, along.high + 0.6, tuple(tick for tick in ticks if tick[0] >= first))
    plot = Plot(x, Scale.over(y_title, [0, *counts.values()], "count"))
    columns = [box(plot.at(at - 0.4, 0), plot.at(at + 0.4, n), "bar.main", f"{at}: {n:,}") for at, n in counts.items()]
    totals = [label(*plot.at(at, n), n, "total", dy=-6) for at, n in counts.items() if few]
    return plot.draw(f"{y_title}, by {x_title}", columns, totals)


def key(shape: Shape, tone: Tone, meaning: str) -> Markup:
    return swatch(symbol(50, 50, shape, tone), meaning)


def wash_key(tone: Tone, meaning: str) -> Markup:
    return swatch(box((0, 0), (100, 100), f"wash.{tone}"), meaning)


def swatch(mark: Child, meaning: str) -> Markup:
    return tag("li", tag("svg", mark, aria_hidden="true"), meaning)


def figure(chart: Child, behind: Child, *keys: Markup | None) -> Markup:
    """A chart with its legend above and its table behind."""
    return tag("figure", lines((tag("ul.legend", keys) if any(keys) else None, chart, behind)))


def _tick_places(scale: Scale) -> list[float]:
    return [scale.at(value) for value, _ in scale.ticks]
