"""The README's picture of a ladder. It has a background of its own, so that it reads on a page of any colour."""

from arcops.ladder.result import LadderResult, Rung
from arcops.report.html.charts import label, row_marks, segment
from arcops.report.html.document import asset
from arcops.report.html.markup import Child, Markup, lines, tag
from arcops.report.inline import shown
from arcops.report.kinds.ladder import MEANINGS, agreement_scale, ladder_size, rung_marks

_WIDTH, _MARGIN, _TOP, _ROW, _FOOT = 760, 24, 96, 32, 78
_PLOT_LEFT, _PLOT_WIDTH, _LEVEL_RIGHT = 268, 310, 660
_STYLE = """:root { color: var(--ink); font-family: var(--sans); }
.sheet { fill: var(--paper); stroke: var(--line); }
.title { font-size: 18px; font-weight: 700; }
.word { font-size: 13px; font-weight: 600; }
.word.quiet { font-weight: 400; }
"""


def ladder_picture(result: LadderResult) -> str:
    scale, bottom = agreement_scale(result.rungs), _TOP + _ROW * len(result.rungs)
    model = "a simulated model" if result.conditions.simulated else result.conditions.model
    title = "How often two runs decide alike, as each source is closed"
    subtitle = f"The reference agent on {model}: {ladder_size(result)}"
    grid = [
        (segment((scale.at(at), 0), (scale.at(at), 100), "grid"), label(scale.at(at), 100, text, "tick", dy=18))
        for at, text in scale.ticks
    ]
    rows = enumerate(zip(result.rungs, rung_marks(result.rungs), strict=True))
    content = (
        tag("title", f"{title}. {subtitle}."),
        tag("style", Markup(asset("colours.css") + _STYLE)),
        tag("rect.sheet", x=0.5, y=0.5, width=_WIDTH - 1, height=bottom + _FOOT - 1, rx=8),
        tag("text.title.start", title, x=_MARGIN, y=38),
        tag("text.tick.start", subtitle, x=_MARGIN, y=60),
        tag("text.tick.end", "Agreement", x=_LEVEL_RIGHT, y=_TOP - 6),
        tag("text.tick.end", "Gain, pts", x=_WIDTH - _MARGIN, y=_TOP - 6),
        tag("svg", grid, x=_PLOT_LEFT, y=_TOP, width=_PLOT_WIDTH, height=bottom - _TOP),
        *(_row(rung, row_marks(scale, marks), _TOP + at * _ROW) for at, (rung, marks) in rows),
        tag(
            "text.tick.start",
            "Lines are 95% intervals. A triangle is a rung that fell. A star is a change that is more than noise.",
            x=_MARGIN,
            y=bottom + _FOOT - _MARGIN,
        ),
    )
    box = f"0 0 {_WIDTH} {bottom + _FOOT}"
    return (
        tag("svg", lines(content), xmlns="http://www.w3.org/2000/svg", role="img", width=_WIDTH, viewBox=box).source
        + "\n"
    )


def _row(rung: Rung, marks: Child, top: int) -> Child:
    y, change = top + _ROW // 2 + 4, rung.changes.get("decisions")
    drawn = [
        tag("text.word.start", rung.name, x=_MARGIN, y=y),
        tag("text.tick.start", MEANINGS.get(rung.name), x=_MARGIN + 72, y=y),
        tag("svg", marks, x=_PLOT_LEFT, y=top, width=_PLOT_WIDTH, height=_ROW),
        tag("text.word.end", shown(rung.agreement.decisions.estimate), x=_LEVEL_RIGHT, y=y),
    ]
    if change:
        gain = shown(change.gain.estimate, "points", unit=False) + "*" * change.measurable
        drawn.append(tag(f"text.word.end.{'' if change.measurable else 'quiet'}", gain, x=_WIDTH - _MARGIN, y=y))
    return drawn
