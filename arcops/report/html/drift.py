"""Drift as a page."""

from collections.abc import Sequence

from arcops.report.html.charts import Plot, ends, figure, key, rule, swatch, wash_key
from arcops.report.html.figures import ABSENT, Style, p_value, recounted, shown, with_span
from arcops.report.html.marks import label, segment, symbol
from arcops.report.html.markup import Child, Markup, tag
from arcops.report.html.parts import Article, View, interval_detail, section, table, table_behind, tile
from arcops.report.html.scale import Scale
from arcops.report.text.layout import shorten
from arcops.stats.wording import SIGNAL_NAMES, counted
from arcops.studies.drift import DriftResult, LastingChange, RoundName, Series
from arcops.studies.drift_signals import SignalShift

_SHARES = ("passes", "replies")
_STATES = {"quiet": "", "confirmed": "confirmed", "transient": "not confirmed", "pending": "pending"}


def render(result: DriftResult, view: View) -> Article:
    threshold = recounted(f"{result.alarm_threshold:.5f}", "ratio", 0.05, max(result.tests, 1))
    endpoints: dict[str | None, list[Series]] = {}
    for series in result.series:
        endpoints.setdefault(series.endpoint, []).append(series)
    return Article(
        subject=f"Drift · {counted(result.rounds, 'round')} of {counted(result.tasks, 'task')}",
        finding=_finding(result),
        verdict=result.verdict,
        tiles=(
            *map(_shift_tile, result.change.shifts if result.change else ()),
            tile("An alarm needs p under", threshold, f"0.05 shared among {counted(result.tests, 'test')}"),
        ),
        sections=(
            *(_rounds(endpoint, series, result.changes) for endpoint, series in endpoints.items()),
            *map(_change, result.changes),
        ),
        notes=result.notes,
        conditions=result.conditions,
    )


def _finding(result: DriftResult) -> str:
    if result.change:
        signals = [SIGNAL_NAMES[shift.signal] for shift in result.change.shifts if shift.p < 1]
        what = " and ".join(signals).capitalize() if len(signals) <= 2 else f"{len(signals)} signals"
        return f"{what or 'Something'} changed at round {shorten(str(result.change.round))}"
    if any(point.state == "pending" for series in result.series for point in series.points):
        return "The latest round raised an alarm, which the next must confirm"
    return f"No lasting change was found in {counted(result.rounds, 'round')}"


def _name(signal: str) -> str:
    return SIGNAL_NAMES[signal].removeprefix("the ").capitalize()


def _style(shift: SignalShift) -> Style:
    return "points" if shift.signal in _SHARES else "times"


def _shift_tile(shift: SignalShift) -> Markup:
    style, tone = _style(shift), "alert" if shift.p < 1 else ""
    return tile(_name(shift.signal), shown(shift.effect.estimate, style), interval_detail(shift.effect, style), tone)


def _rounds(endpoint: str | None, series: Sequence[Series], changes: Sequence[LastingChange]) -> Markup:
    changed = [change.round for change in changes if change.endpoint == endpoint]
    states = {point.state for each in series for point in each.points}
    keys = (
        wash_key("main", "95% interval over tasks"),
        swatch(segment((50, 0), (50, 100), "dashed.alert"), "The change") if changed else None,
        key("diamond", "alert", "Alarm, confirmed") if "confirmed" in states else None,
        key("ring", "alert", "Alarm, not confirmed") if states & {"transient", "pending"} else None,
    )
    first, *others = (_series(each, changed) for each in series)
    return section(
        f"Round by round: {shorten(endpoint, 100)}" if endpoint else "Round by round",
        "Each task is compared with itself in earlier rounds, so a change can be clear where the intervals overlap.",
        tag("ul.legend", keys),
        first,
        tag("div.beside", others) if others else None,
    )


def _series(series: Series, changed: Sequence[RoundName]) -> Markup:
    share, name = series.signal in _SHARES, _name(series.signal)
    levels = [(at, point.level) for at, point in enumerate(series.points) if point.level]
    title = name if share else f"{name}, median over tasks"
    y = Scale.shares(title) if share else Scale.over(title, [0, *ends(level for _, level in levels)])
    plot = Plot(Scale.places("Round", [shorten(str(point.round), 16) for point in series.points]), y)
    marks: list[Child] = []
    for at, point in enumerate(series.points):
        if point.round in changed:
            text = f"Round {shorten(str(point.round), 16)}"
            marks += rule(plot.x, at - 0.5, "dashed.alert"), label(plot.x.at(at - 0.5), 0, text, "note.alert", dy=-6)
        if point.level and point.state != "quiet":
            place, confirmed = plot.at(at, point.level.estimate), point.state == "confirmed"
            marks.append(symbol(*place, "diamond" if confirmed else "ring", "alert", f"p = {p_value(point.p)}"))
    rows = [
        (
            shorten(str(each.round)),
            with_span(each.level, "percent" if share else "number"),
            each.level.n if each.level else ABSENT,
            p_value(each.p),
            _STATES[each.state],
        )
        for each in series.points
    ]
    return figure(
        plot.draw(f"{name} by round", plot.curve(levels), marks),
        table_behind(("Round", name, "Tasks", "p", "Alarm"), rows, words=(0, 4)),
    )


def _change(change: LastingChange) -> Markup:
    rows = [
        (
            _name(each.signal),
            with_span(each.effect, _style(each)),
            each.higher,
            each.lower,
            recounted(f"{each.sign_p:.4f}", "sign_test", each.higher, each.lower)
            if each.sign_p >= 0.0001
            else p_value(each.sign_p),
        )
        for each in change.shifts
    ]
    recorded = (
        "The recorded conditions did not change." if change.conditions_recorded else "No conditions were recorded."
    )
    if change.conditions_changed:
        recorded = f"The recorded conditions changed too: {'; '.join(change.conditions_changed)}."
    return section(
        f"Before and after round {shorten(str(change.round))}",
        f"{recorded} The split was chosen from the data, so the sign test only describes it.",
        table(("Signal", "Change", "Tasks up", "Tasks down", "Sign test p"), rows),
    )
