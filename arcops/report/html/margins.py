"""Margins against flip rates, with the band."""

from collections.abc import Sequence
from typing import NamedTuple

from arcops.report.html.charts import Plot, band, figure, key, rule, swatch, wash_key
from arcops.report.html.figures import shown
from arcops.report.html.marks import label, segment, symbol
from arcops.report.html.markup import Child, Markup
from arcops.report.html.parts import aside, section, table_behind
from arcops.report.html.scale import Scale
from arcops.stats.wording import counted

_POINTS_MAX = 1500
_REACH = 5  # The axis ends at this many times the margins of interest, or a few certain steps would squeeze them.


class Sighting(NamedTuple):
    name: str
    margin: float | None
    rate: float


def margins_section(lead: Child, steps: Sequence[Sighting], band_width: float | None) -> Markup | None:
    """None if no step has a margin."""
    known = [(abs(step.margin), step) for step in steps if step.margin is not None]
    if not known:
        return None
    known.sort(key=lambda each: each[0])
    flipping = [(margin, step) for margin, step in known if step.rate]
    reach = _REACH * max([band_width or 0, *(margin for margin, _ in flipping)]) or known[-1][0]
    plot = Plot(
        Scale.over(
            "Margin between the best action and the next, in nats", [0, band_width or 0, min(reach, known[-1][0])]
        ),
        Scale.over("Flip rate", [0, 0.1, *(step.rate for _, step in flipping)], "percent"),
    )
    steady = dict.fromkeys(
        round(plot.x.at(margin), 1) for margin, step in known if not step.rate and margin <= plot.x.high
    )
    points = {
        plot.at(margin, step.rate): f"{step.name}: {shown(step.rate)}, margin {margin:.2f}" for margin, step in flipping
    }
    chart = plot.draw(
        "Flip rate against margin, one mark a step",
        None if band_width is None else _band(plot, band_width),
        [segment((x, 96), (x, 100), "rug.main") for x in steady],
        [symbol(*place, "diamond", "alert", tip) for place, tip in list(points.items())[:_POINTS_MAX]],
    )
    missed = {
        "with a margin beyond the axis and no flip": sum(margin > plot.x.high for margin, _ in known),
        "with no margin": len(steps) - len(known),
        "past the limit of marks": max(0, len(points) - _POINTS_MAX),
    }
    undrawn = "; ".join(f"{counted(count, 'step')} {why}" for why, count in missed.items() if count)
    cells = [(step.name, shown(margin, "number"), shown(step.rate)) for margin, step in known]
    drawn = figure(
        (chart, aside(f"Not drawn: {undrawn}.") if undrawn else None),
        table_behind(("Step", "Margin", "Flip rate"), cells),
        key("diamond", "alert", "A step that flips") if flipping else None,
        swatch(segment((50, 0), (50, 100), "whisker.main"), "A step with no flip seen") if steady else None,
        None if band_width is None else wash_key("faint", "The band"),
    )
    return section("Margins against flip rates", lead, drawn)


def _band(plot: Plot, width: float) -> list[Markup]:
    name = label(plot.x.at(width), 0, f"Band, {width:.2f}", "note", dy=-11)
    return [band(plot.x, 0, width), rule(plot.x, width, "dashed.faint"), name]
