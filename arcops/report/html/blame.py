"""Blame as a page."""

from arcops.debug.phrases import name_of, said
from arcops.debug.results import BlameResult, Sampling
from arcops.report.html.charts import Row, bar, figure, key, row_chart, swatch, whisker
from arcops.report.html.figures import recounted, with_span
from arcops.report.html.marks import box
from arcops.report.html.markup import Child, Markup, tag
from arcops.report.html.parts import Article, View, badge, left_out, out_of, prompts_note, section, table_behind, tile
from arcops.report.html.scale import Scale
from arcops.report.html.sides import Line, decisions_section, decisions_tile, draw_card, is_withheld
from arcops.report.text.layout import shorten
from arcops.stats.wording import counted

_DRAWS_MAX = 100


def render(result: BlameResult, view: View) -> Article:
    flip = result.flip
    ending = Line(tag("i", flip.step), said(flip.a), said(flip.b)) if flip and flip not in result.decisions else None
    needed = [int(draw.needed) for draw in result.draws]
    search = (
        tile(
            "Draws shown to be needed",
            out_of(recounted(f"{sum(needed):,}", "sum", needed), result.candidates),
            "The set is minimal" if result.minimal else "The set was not shown to be minimal",
        ),
        tile("Reruns", result.reruns, f"{result.unresolved:,} gave no answer" if result.unresolved else None),
    )
    return Article(
        subject=f"Blame · A is {shorten(result.tapes[0], 100)}, B is {shorten(result.tapes[1], 100)}",
        finding=_finding(result),
        verdict=result.verdict,
        tiles=(decisions_tile(result.decisions), *(search if flip else ())),
        sections=(
            _draws(result, view) if result.draws else None,
            decisions_section(result.decisions, ending),
            _search(result) if result.levels and result.candidates > 1 else None,
            _sampling(result.sampling) if result.sampling else None,
        ),
        notes=result.notes,
        conditions=result.conditions,
    )


def _is_noise(result: BlameResult) -> bool:
    return result.sampling is not None and result.sampling.noise


def _finding(result: BlameResult) -> str:
    if result.flip is None:
        return "There is nothing to blame"
    step = shorten(result.flip.step)
    flip = f"the decision at '{step}'" if result.flip in result.decisions else f"the {step}"
    if _is_noise(result):
        return f"The endpoint's own variation can change {flip}"
    if not result.minimal or not result.draws:
        return f"The cause of {flip} is narrowed to {counted(len(result.draws), 'draw')}"
    first = result.draws[0]
    if len(result.draws) > 1:
        return f"{len(result.draws):,} draws together changed {flip}"
    return f"{'The endpoint' if first.source == 'serving' else f'One draw, {shorten(name_of(first))},'} changed {flip}"


def _draws(result: BlameResult, view: View) -> Markup:
    draws = sorted(result.draws, key=lambda draw: not draw.needed)[:_DRAWS_MAX]
    cause, suspect = badge("cause", "alert"), badge("not ruled out", "caution")
    return section(
        "The draws to blame",
        "A's run, given B's values for these, decides as B did.",
        *(
            draw_card(each, (each.a, each.b), cause if each.needed or _is_noise(result) else suspect, view)
            for each in draws
        ),
        left_out(len(result.draws), _DRAWS_MAX),
        prompts_note(view) if any(is_withheld(draw, view) for draw in draws) else None,
    )


def _search(result: BlameResult) -> Markup:
    scale = Scale.over("Number", [0, *(level.candidates for level in result.levels)], "count")
    rows = [
        Row(
            level.name.capitalize(),
            (bar(scale, level.candidates, "pale"), bar(scale, level.kept)),
            [f"{level.kept:,} of {level.candidates:,}"],
        )
        for level in result.levels
    ]
    return section(
        "How the search narrowed",
        "It tries whole sources, then the sites of those that matter, then single draws.",
        figure(
            row_chart(scale, rows, ["Kept"]),
            table_behind(
                ("Level", "Tried", "Kept"), [(each.name, each.candidates, each.kept) for each in result.levels]
            ),
            swatch(box((0, 0), (100, 100), "bar.main"), "Kept"),
            swatch(box((0, 0), (100, 100), "bar.pale"), "Ruled out"),
        ),
    )


def _sampling(sampling: Sampling) -> Child:
    scale = Scale.shares("Runs that ended as B did")
    named = {"A's draws": sampling.with_a, "B's draws": sampling.with_b, "A's, with the blamed": sampling.with_blamed}
    rates = {name: rate for name, rate in named.items() if rate}
    chart = figure(
        row_chart(
            scale, [Row(name, whisker(scale, rate), [with_span(rate)]) for name, rate in rates.items()], ["Rate"]
        ),
        table_behind(
            ("Draws", "Ended as B did", "Runs"), [(name, with_span(each), each.n) for name, each in rates.items()]
        ),
        key("dot", "main", "Rate, with its 95% interval"),
    )
    lead = f"{sampling.calls:,} of the {counted(sampling.budget, 'live call')} allowed were made."
    return section("With the model live", lead, chart if rates else None)
