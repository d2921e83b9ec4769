"""A tape as a page."""

from arcops.debug.phrases import ending_text, said
from arcops.debug.results import ShownDraw, ShowResult
from arcops.report.html.charts import Row, bar, figure, row_chart
from arcops.report.html.figures import ABSENT, recounted, shown
from arcops.report.html.markup import Child, Markup, tag
from arcops.report.html.parts import (
    ROWS_MAX,
    Article,
    View,
    badge,
    clipped,
    code,
    facts,
    folded,
    left_out,
    prompts_note,
    section,
    table,
    table_behind,
    tile,
    transcript,
)
from arcops.report.html.scale import Scale
from arcops.report.html.sides import is_withheld
from arcops.report.text.layout import shorten
from arcops.stats.wording import counted
from arcops.wire.shapes import as_text

_BARS_MAX = 60
_HEADER = {
    "agent": "agent",
    "command": "command",
    "input": "input",
    "close": "closed",
    "seed": "seed",
    "hash_seed": "hash seed",
    "parent": "forked from",
}


def render(result: ShowResult, view: View) -> Article:
    ending = result.ending
    how = "was cut short"
    if ending.complete:
        how = "raised an error" if ending.raised else f"ended with {shorten(ending_text(ending), 40)}"
    calls = [draw.model for draw in result.draws if draw.model]
    tokens = {
        "Prompt tokens": (result.prompt_tokens, [call.prompt_tokens or 0 for call in calls]),
        "Completion tokens": (result.completion_tokens, [call.completion_tokens or 0 for call in calls]),
    }
    run = {name: as_text(fact) for key, name in _HEADER.items() if (fact := result.header.get(key))}
    run["ending"] = ending_text(ending)
    return Article(
        subject=f"Tape · {shorten(result.path, 100)}",
        finding=f"The run {how} after {counted(len(result.steps), 'step')}",
        verdict=result.verdict,
        tiles=(
            tile("Draws", len(result.draws)),
            tile("Model calls", result.model_calls),
            *(_tokens_tile(name, total, counts) for name, (total, counts) in tokens.items()),
        ),
        sections=(
            section("The run", None, facts({name: code(fact) for name, fact in run.items()})),
            _steps(result) if result.steps else None,
            _draws(result, view) if result.draws else None,
        ),
        conditions=result.conditions,
    )


def _tokens_tile(name: str, total: int | None, counts: list[int]) -> Markup:
    if total is None:
        return tile(name, ABSENT, "Not reported")
    # A tape can be shown in part, while its totals are of the whole.
    return tile(name, recounted(f"{total:,}", "sum", counts) if sum(counts) == total else total)


def _steps(result: ShowResult) -> Markup:
    header = ("Step", "Decision", "Margin", "Draw")
    cells = [
        (shorten(each.step), code(said(each.action)), shown(each.margin, "number"), each.draw) for each in result.steps
    ]
    margins = [step.margin for step in result.steps if step.margin is not None]
    if not margins:
        return section("Decisions", None, table(header, cells, words=(0, 1)))
    scale = Scale.over("Margin over the runner-up, in nats", [0, *margins])
    rows = [
        Row(
            (shorten(step.step), tag("small", shorten(said(step.action)))),
            None if step.margin is None else bar(scale, step.margin),
            [tag("small", "unknown") if step.margin is None else shown(step.margin, "number")],
        )
        for step in result.steps[:_BARS_MAX]
    ]
    chart = row_chart(scale, rows, ["Margin"]), left_out(len(cells), _BARS_MAX)
    lead = "The shorter the bar, the closer the decision was to going another way."
    return section("Decisions", lead, figure(chart, table_behind(header, cells, words=(0, 1))))


def _draws(result: ShowResult, view: View) -> Markup:
    rows = [(_site(draw), _value(draw, view)) for draw in result.draws[:ROWS_MAX]]
    return section(
        "Every draw",
        "In the order of the tape.",
        tag("div.stacking", table(("Draw", "Value"), rows, words=(0, 1))),
        left_out(len(result.draws), ROWS_MAX),
        prompts_note(view),
    )


def _site(draw: ShownDraw) -> Child:
    marks = [(" ", badge(shorten(mark))) for mark in (draw.source, *draw.marks)]
    place = tag("small.under", clipped(" in ".join(filter(None, (draw.at, draw.scope)))))
    return tag("b", draw.number), " ", clipped(draw.site), marks, place


def _value(draw: ShownDraw, view: View) -> Child:
    call, costs = draw.model, []
    if call and call.prompt_tokens is not None:
        costs.append(f"{call.prompt_tokens:,} + {call.completion_tokens or 0:,} tokens")
    if draw.seconds is not None and draw.seconds >= 0.01:
        costs.append(f"{draw.seconds:.2f} s")
    cost = tag("small.under", ", ".join(costs))
    if is_withheld(draw, view):
        return cost if costs else tag("small", "left out")
    asked = None if draw.request is None else folded("Request", code(said(draw.request)))
    if call:
        messages = [(each.role, each.text) for each in call.messages]
        asked = folded("Prompt", transcript(call.messages_repeated, messages))
    return None if draw.value is None else code(said(draw.value)), cost, asked
