"""A score as terminal text."""

from arcops.report.text.layout import conditions_line, interval, paragraph, sections, shorten, table
from arcops.stats.wording import counted
from arcops.studies.score import ScoreResult

_UNSTABLE_SHOWN = 100


def render(result: ScoreResult) -> str:
    columns = ", ".join(f"{role}={name}" for role, name in result.columns.items())
    curve = [(k, interval(each), interval(result.pass_at[k]), each.n) for k, each in result.pass_hat.items()]
    return sections(
        f"{counted(result.tasks, 'task')}, {counted(result.runs, 'run')}, {result.missing:,} missing ({columns})",
        table(("k", "Pass^k (all k pass)", "pass@k (any passes)", "n"), curve),
        _figures(result),
        _unstable(result),
        _leaderboard(result),
        conditions_line(result.conditions),
        *map(paragraph, result.notes),
        paragraph(result.verdict),
    )


def _figures(result: ScoreResult) -> str:
    calls = result.trajectories
    figures = {
        f"Mean@{result.k}": result.mean,
        f"consistency gap (Mean - Pass^{result.k})": result.consistency_gap,
        "pair agreement on outcome": result.agreement,
        "pair agreement on tool calls": calls and calls.agreement,
        "cascade depth (calls changed)": calls and calls.cascade_depth,
        "smallest gap between single runs": result.min_gap_interval,
    }
    rows = [(name, interval(figure), figure.n) for name, figure in figures.items() if figure]
    return table(("figure", "estimate [95% interval]", "n"), rows)


def _unstable(result: ScoreResult) -> str:
    if not result.unstable:
        return ""
    shown = [f"{shorten(each.task)} ({each.passes}/{each.trials})" for each in result.unstable[:_UNSTABLE_SHOWN]]
    hidden = len(result.unstable) - len(shown)
    more = f", and {hidden:,} more that --json lists" if hidden else ""
    return paragraph(f"Unstable tasks (passes/trials): {', '.join(shown)}{more}.")


def _leaderboard(result: ScoreResult) -> str:
    leads = {True: "beyond the noise", False: "within the noise", None: ""}
    rows = [
        (shorten(each.name), f"{each.score:.1%}", f"{each.rank_best} to {each.rank_worst}", leads[each.ahead_of_next])
        for each in result.leaderboard
    ]
    return table(("leaderboard", "score", "could rank", "lead over the next"), rows) if rows else ""
