"""A score as a page."""

from arcops.report.html.charts import Plot, Row, bar, figure, histogram, key, row_chart, wash_key, whisker
from arcops.report.html.figures import recounted, shown, with_span
from arcops.report.html.marks import label
from arcops.report.html.markup import Child, Markup, tag
from arcops.report.html.parts import Article, View, interval_detail, left_out, section, table_behind, tile
from arcops.report.html.scale import Scale
from arcops.report.text.layout import shorten
from arcops.stats.estimate import Estimate
from arcops.stats.wording import counted, points
from arcops.studies.score import ScoreResult, Trajectories

_BARS_MAX = 30


def render(result: ScoreResult, view: View) -> Article:
    finding: list[Child] = [
        "One run passes ",
        recounted(shown(result.mean.estimate), "pass_hat", 1, result.tallies),
        " of the time",
    ]
    if result.k > 1:
        every = recounted(shown(result.pass_hat[result.k].estimate), "pass_hat", result.k, result.tallies)
        finding += f"; all {result.k} pass on ", every, " of tasks"
    return Article(
        subject=f"Score · {counted(result.tasks, 'task')}, {counted(result.runs, 'run')}, {result.missing:,} missing",
        finding=finding,
        verdict=result.verdict,
        tiles=_tiles(result),
        sections=(
            _curves(result) if len(result.pass_hat) > 1 else None,
            _unstable(result) if result.unstable else None,
            _cascade(result.trajectories) if result.trajectories and result.trajectories.depths else None,
            _leaderboard(result, result.min_gap) if result.leaderboard and result.min_gap is not None else None,
        ),
        notes=result.notes,
        conditions=result.conditions,
    )


def _tiles(result: ScoreResult) -> list[Child]:
    k, tallies, all_pass, any_pass = result.k, result.tallies, result.pass_hat[result.k], result.pass_at[result.k]
    mean = recounted(shown(result.mean.estimate), "pass_hat", 1, tallies)
    found: list[Child] = [tile(f"One run passes (Mean@{k})", mean, interval_detail(result.mean))]
    if k > 1:
        every = recounted(shown(all_pass.estimate), "pass_hat", k, tallies)
        some = recounted(shown(any_pass.estimate), "pass_at", k, tallies)
        found.append(tile(f"All {k} pass (Pass^{k})", every, interval_detail(all_pass)))
        found.append(tile(f"Any passes (pass@{k})", some, interval_detail(any_pass)))
    if result.min_gap is not None:
        gap = recounted(shown(result.min_gap, "points").lstrip("+"), "gap", tallies)
        found.append(tile("Noise between two runs", gap, "A smaller gap could be chance"))
    return found


def _curves(result: ScoreResult) -> Markup:
    ks = list(result.pass_hat)
    plot = Plot(Scale.places("k, the number of runs of a task", list(map(str, ks))), Scale.shares("Share of tasks"))
    every, some = (list(enumerate(curve[k] for k in ks)) for curve in (result.pass_hat, result.pass_at))
    last, lowest, highest = len(ks) - 1, every[-1][1].estimate, some[-1][1].estimate
    chart = plot.draw(
        "Pass^k and pass@k against k",
        plot.curve(some, "second", "diamond"),
        plot.curve(every),
        label(*plot.at(last, lowest), shown(lowest), "note.main", dy=20 if lowest > 0.12 else -11),
        label(*plot.at(last, highest), shown(highest), "note.second", dy=-11) if highest - lowest > 0.06 else None,
    )
    rows = [(k, with_span(result.pass_hat[k]), with_span(result.pass_at[k]), result.pass_hat[k].n) for k in ks]
    return section(
        "Pass^k against k",
        "Pass^k is what a user who repeats a task can count on. pass@k is what retrying can reach, given a way to tell "
        "which run was right. The two part when tasks pass only sometimes.",
        figure(
            chart,
            table_behind(("k", "Pass^k", "pass@k", "Tasks"), rows),
            key("dot", "main", "Pass^k: all k runs pass"),
            key("diamond", "second", "pass@k: at least one passes"),
            wash_key("faint", "95% interval"),
        ),
    )


def _unstable(result: ScoreResult) -> Markup:
    scale = Scale.shares("Share of the task's runs that passed")
    tasks = sorted(((each.passes / max(each.trials, 1), each) for each in result.unstable), key=lambda pair: pair[0])
    rows = [
        Row(shorten(each.task), bar(scale, rate), [f"{each.passes:,} of {each.trials:,}"])
        for rate, each in tasks[:_BARS_MAX]
    ]
    return section(
        f"{result.unstable_tasks:,} of {counted(result.tasks_scored, 'task')} both passed and failed",
        "All of the noise in the score comes from these.",
        figure(
            (tag("div.dense", row_chart(scale, rows, ["Passed"])), left_out(len(tasks), _BARS_MAX)),
            table_behind(("Task", "Passes", "Trials"), [(shorten(t.task, 200), t.passes, t.trials) for _, t in tasks]),
        ),
    )


def _cascade(calls: Trajectories) -> Markup:
    depth = calls.cascade_depth
    lead: list[Child] = [f"Two runs of a task make the same tool calls {shown(calls.agreement.estimate)} of the time."]
    if depth:
        mean = recounted(shown(depth.estimate, "number"), "mean", list(calls.depths.items()))
        lead += " When they do not, they differ by ", mean, f" calls ({interval_detail(depth, 'number')})."
    return section(
        "How far two runs part",
        lead,
        figure(
            histogram(calls.depths, "Tool calls that differ (edit distance)", "Pairs of runs"),
            table_behind(("Calls that differ", "Pairs"), list(calls.depths.items())),
        ),
    )


def _leaderboard(result: ScoreResult, gap: float) -> Markup:
    reaches = [
        Estimate(each.score, max(0, each.score - gap / 2), min(1, each.score + gap / 2)) for each in result.leaderboard
    ]
    scale = Scale.over("Score of one run", [end for each in reaches for end in (each.low, each.high)], "percent")
    ranks = [" to ".join(map(str, dict.fromkeys((each.rank_best, each.rank_worst)))) for each in result.leaderboard]
    entries = list(zip(result.leaderboard, reaches, ranks, strict=True))
    rows = [Row(shorten(each.name), whisker(scale, reach), [shown(each.score), rank]) for each, reach, rank in entries]
    return section(
        "Which leads mean anything",
        f"Each line is as long as the noise between two runs, {points(gap)}. Entries whose lines overlap could swap.",
        figure(
            (row_chart(scale, rows[:_BARS_MAX], ["Score", "Could rank"]), left_out(len(rows), _BARS_MAX)),
            table_behind(("Entry", "Score", "Could rank"), [(row.name, *row.values) for row in rows]),
        ),
    )
