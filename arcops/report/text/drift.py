"""Drift as terminal text."""

from arcops.report.text.layout import conditions_line, interval, paragraph, sections, table
from arcops.stats.wording import SIGNAL_NAMES, counted
from arcops.studies.drift import DriftResult, LastingChange, RoundPoint, Series

_ROUNDS_SHOWN = 15
_STATES = {
    "quiet": "",
    "confirmed": "ALARM, confirmed",
    "transient": "alarm, not confirmed",
    "pending": "alarm, pending",
}


def render(result: DriftResult) -> str:
    return sections(
        f"{counted(result.rounds, 'round')}, {counted(result.tasks, 'task')}, {result.missing:,} runs missing. "
        f"An alarm needs p < {result.alarm_threshold:.2g} (0.05 over {counted(result.tests, 'test')}).",
        *map(_series, result.series),
        *map(_change, result.changes),
        conditions_line(result.conditions),
        *map(paragraph, result.notes),
        paragraph(result.verdict),
    )


def _series(series: Series) -> str:
    earlier, recent = series.points[:-_ROUNDS_SHOWN], series.points[-_ROUNDS_SHOWN:]
    shown = [point for point in earlier if point.state != "quiet"] + list(recent)
    lines = [series.endpoint] if series.endpoint else []
    lines.append(table(("round", SIGNAL_NAMES[series.signal], "n", "p", "against", ""), list(map(_row, shown))))
    if earlier:
        lines.append("Earlier quiet rounds are in --json.")
    if series.change_point is not None:
        lines.append(f"Likeliest change point: round {series.change_point} (p = {series.change_point_p:.2g}).")
    return "\n".join(lines)


def _row(point: RoundPoint) -> tuple[object, ...]:
    against = " to ".join(map(str, dict.fromkeys(point.baseline[:1] + point.baseline[-1:])))
    p = "-" if point.p is None else f"{point.p:.2g}"
    return point.round, interval(point.level), point.level.n if point.level else "-", p, against, _STATES[point.state]


def _change(change: LastingChange) -> str:
    rows = []
    for shift in change.shifts:
        effect = (
            interval(shift.effect, signed=True)
            if shift.signal in ("passes", "replies")
            else f"x {interval(shift.effect)}"
        )
        rows.append((SIGNAL_NAMES[shift.signal], effect, shift.effect.n, shift.higher, shift.lower))
    return table((f"from round {change.round}", "change [95% interval]", "n", "tasks up", "tasks down"), rows)
