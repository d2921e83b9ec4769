"""Drift: each signal round by round, and the changes that lasted."""

from collections.abc import Sequence

from arcops.report.blocks import Blocks, Chart, Columns, Figure, Figures, Headline, Paragraph, Section, Table
from arcops.report.charts import Curve, Key, Line, Plot, PlotMark, Point, Scale, ends
from arcops.report.inline import Number, PageOnly, Style, Text, interval, measured, recount, shorten, shown
from arcops.report.kinds.common import estimate_figure
from arcops.stats.wording import SIGNAL_NAMES, counted
from arcops.studies.drift import DriftResult, LastingChange, RoundName, RoundPoint, Series
from arcops.studies.drift_signals import SignalShift

_ROUNDS_BRIEF = 15
_SHARES = ("passes", "replies")
_ALARMS = {"quiet": "", "confirmed": "ALARM, confirmed", "transient": "not confirmed", "pending": "pending"}


def describe_drift(result: DriftResult) -> Blocks:
    threshold = Number(result.alarm_threshold, "precise", recount("ratio", 0.05, max(result.tests, 1)))
    shifts = [
        estimate_figure(_name(shift.signal), shift.effect, _style(shift), tone="alert" if shift.p < 1 else "")
        for shift in (result.change.shifts if result.change else ())
    ]
    endpoints: dict[str | None, list[Series]] = {}
    for series in result.series:
        endpoints.setdefault(series.endpoint, []).append(series)
    size = f"{counted(result.rounds, 'round')} of {counted(result.tasks, 'task')}, {result.missing:,} runs missing"
    alarm = Figure("an alarm needs p under", threshold, f"0.05 shared among {counted(result.tests, 'test')}")
    return (
        Headline(f"Drift over {size}", _finding(result), bad_news=result.change is not None),
        Figures([*map(PageOnly, shifts), alarm]),
        [_rounds(endpoint, series, result.changes) for endpoint, series in endpoints.items()],
        [_change(change) for change in result.changes],
    )


def _finding(result: DriftResult) -> str:
    if result.change:
        signals = [SIGNAL_NAMES[shift.signal] for shift in result.change.shifts if shift.p < 1]
        what = " and ".join(signals).capitalize() if len(signals) <= 2 else f"{len(signals)} signals"
        return f"{what or 'Something'} changed at round {shorten(str(result.change.round))}"
    points = [point for series in result.series for point in series.points]
    if any(point.state == "pending" for point in points):
        return "The latest round raised an alarm, which the next must confirm"
    if all(point.p is None for point in points):
        return "No two rounds could be compared"
    return f"No lasting change was found in {counted(result.rounds, 'round')}"


def _name(signal: str) -> str:
    return SIGNAL_NAMES[signal].removeprefix("the ")


def _style(shift: SignalShift) -> Style:
    return "points" if shift.signal in _SHARES else "times"


def _rounds(endpoint: str | None, series: Sequence[Series], changes: Sequence[LastingChange]) -> Section:
    changed = [change.round for change in changes if change.endpoint == endpoint]
    states = {point.state for each in series for point in each.points}
    legend = (
        Key("band", "95% interval over tasks"),
        Key("dashed", "The change", "alert") if changed else None,
        Key("diamond", "Alarm, confirmed", "alert") if "confirmed" in states else None,
        Key("ring", "Alarm, not confirmed", "alert") if states & {"transient", "pending"} else None,
    )
    others = [_series(each, changed, ()) for each in series[1:]]
    return Section(
        f"Round by round: {shorten(endpoint, 100)}" if endpoint else "Round by round",
        (_series(series[0], changed, legend), Columns(others) if others else None),
        lead="Each task is compared with itself in earlier rounds, so a change can be clear where intervals overlap.",
    )


def _series(series: Series, changed: Sequence[RoundName], legend: Sequence[Key | None]) -> Blocks:
    is_share, name = series.signal in _SHARES, _name(series.signal)
    title = name.capitalize() + ("" if is_share else ", median over tasks")
    levels = [(at, point.level) for at, point in enumerate(series.points) if point.level]
    x = Scale.places("Round", [shorten(str(point.round), 16) for point in series.points])
    y = Scale.shares(title) if is_share else Scale.over(title, [0, *ends(level for _, level in levels)])
    marks: list[PlotMark] = [Curve(levels)]
    rows: list[Sequence[Text] | PageOnly[Sequence[Text]]] = []
    for at, point in enumerate(series.points):
        if point.round in changed:
            marks.append(Line(at - 0.5, f"Round {shorten(str(point.round), 16)}", "alert"))
        if (level := measured(point.level)) and point.state != "quiet":
            tip, confirmed = f"p = {shown(point.p, 'p')}", point.state == "confirmed"
            marks.append(Point(at, level.estimate, "diamond" if confirmed else "ring", "alert", tip))
        row = _row(point, "percent" if is_share else "number")
        rows.append(PageOnly(row) if point.state == "quiet" and at < len(series.points) - _ROUNDS_BRIEF else row)
    table = Table(("round", name, "n", "p", "against", "alarm"), rows, words=(0, 5))
    likeliest = f"Likeliest change point: round {series.change_point} (p = ", Number(series.change_point_p, "p"), ")."
    return (
        Chart(Plot(x, y, f"{name.capitalize()} by round", marks), table, legend),
        None if series.change_point is None else Paragraph(likeliest, aside=True),
    )


def _row(point: RoundPoint, style: Style) -> Sequence[Text]:
    against = " to ".join(map(str, dict.fromkeys(point.baseline[:1] + point.baseline[-1:])))
    tasks = point.level.n if point.level else Number(None)
    level = interval(point.level, style)
    return shorten(str(point.round)), level, tasks, Number(point.p, "p"), shorten(against), _ALARMS[point.state]


def _change(change: LastingChange) -> Section:
    rows: list[Sequence[Text]] = [
        (
            _name(each.signal),
            interval(each.effect, _style(each)),
            each.effect.n,
            each.higher,
            each.lower,
            Number(each.sign_p, "precise", recount("sign_test", each.higher, each.lower))
            if each.sign_p >= 0.0001
            else Number(each.sign_p, "p"),
        )
        for each in change.shifts
    ]
    recorded = (
        "The recorded conditions did not change." if change.conditions_recorded else "No conditions were recorded."
    )
    if change.conditions_changed:
        recorded = f"The recorded conditions changed too: {'; '.join(change.conditions_changed)}."
    return Section(
        f"Before and after round {shorten(str(change.round))}",
        Table(("signal", "change", "n", "tasks up", "tasks down", PageOnly("sign test p")), rows),
        lead=f"{recorded} The split was chosen from the data, so the sign test only describes it.",
    )
