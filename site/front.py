"""The opening of the site: what arcops is, the ladders side by side, and the published claims."""

from collections.abc import Mapping, Sequence

from claims import CLAIMS, PUBLISHED_AGREEMENT, Claim, averaged_over_pins

from arcops.ladder.result import LadderResult
from arcops.report.html.charts import Row, figure, row_chart
from arcops.report.html.figures import ABSENT, shown, spelled, with_span
from arcops.report.html.ladder.closure import (
    agreement_figure,
    agreement_scale,
    ladder_size,
    measured,
    pins_table,
    rung_keys,
    rung_marks,
)
from arcops.report.html.markup import Child, Markup, lines, tag
from arcops.report.html.parts import aside, badge, code, command, folded, recount_status, section, table
from arcops.report.html.scale import Scale
from arcops.report.html.sides import card

_TONES = {"Agrees": "second", "Partly": "caution", "Differs": "alert", "Undecided": ""}


def front_page(ladders: Mapping[str, LadderResult], pins: LadderResult | None) -> Markup:
    """`ladders` are by the id of their full report."""
    results = list(ladders.values())
    scale = agreement_scale([rung for result in results for rung in result.rungs])
    opening = (
        tag("h1", "Find out why an agent behaves differently on the same input"),
        tag(
            "p.standfirst",
            "arcops sends everything that can vary in an agent's run through one door: the clock, random numbers, set "
            "order, ids, tool replies and the model. Its ladder closes those sources one by one, and measures what "
            "each one costs. It is a Python package with no dependencies.",
        ),
        command("python -m arcops.ladder --html ladder.html\npython -m arcops.lint your_agent/"),
        recount_status(),
    )
    parts = (
        tag("header", lines(opening)),
        section(
            "The reference agent, measured",
            "A support desk that makes eight decisions a ticket. Each rung closes one more source. The shop behind its "
            "tools is simulated in every run.",
            tag("div.beside", (_summary(result, scale, anchor) for anchor, result in ladders.items())),
        ),
        section(
            "Four published claims, tested",
            "They were published for another agent, on a simulated model: 24 inputs, 960 runs a rung and 192 steps. "
            "Ours shares neither its code nor its model and was not tuned toward it, so a difference shows that a "
            "claim does not carry over, and not that it was wrong. The rule under each was written after the runs.",
            *(_claim(claim, results) for claim in CLAIMS),
            folded("Agreement at each rung, published and measured", _beside_published(results)),
            id="claims",
        ),
        _pins(pins) if pins else None,
    )
    return tag("article", lines(parts))


def _kind(result: LadderResult) -> str:
    return "Simulated model" if result.conditions.simulated else "Real model"


def _kind_badge(result: LadderResult) -> Markup:
    return badge(_kind(result), "caution" if result.conditions.simulated else "main")


def _size(result: LadderResult) -> str:
    return ladder_size(result) + ("" if result.complete else ", stopped early")


def _summary(result: LadderResult, scale: Scale, anchor: str) -> Markup:
    first, conditions = result.rungs[0], result.conditions
    marks = rung_marks(result.rungs, scale)
    rows = [Row(rung.name, drawn, [agreement_figure(rung)]) for rung, drawn in zip(result.rungs, marks, strict=True)]
    accuracy = f", and is right {spelled(first.accuracy)} of the time" if first.accuracy else ""
    caveat = (
        "It shows how the tools work, and says nothing of any real model."
        if conditions.simulated
        else "This is SmolLM2 135M on llama.cpp: real, but too small for the job."
    )
    return tag(
        "div",
        tag("h3.place", " ".join(filter(None, (conditions.model, conditions.quantization))), _kind_badge(result)),
        figure(tag("div.dense", row_chart(scale, rows, ["Agreement"])), None, *rung_keys(result.rungs)),
        aside(
            f"{_size(result)}. With nothing closed, the agent agrees with itself {spelled(measured(first))} of the time"
            f"{accuracy}. {caveat} ",
            tag("a", "The full report", href=f"#{anchor}"),
        ),
    )


def _claim(claim: Claim, results: Sequence[LadderResult]) -> Markup:
    columns = [tag("div", tag("p.kicker", "Published"), tag("p.field", claim.published))]
    for result in results:
        outcome, account = claim.judge(result)
        columns.append(
            tag("div", tag("p.kicker", _kind(result), badge(outcome, _TONES[outcome])), tag("p.field", account))
        )
    return card(tag("h3", claim.statement), tag("div.beside.narrow", columns), aside(claim.rule))


def _beside_published(results: Sequence[LadderResult]) -> Markup:
    ours = [{rung.name: with_span(measured(rung)) for rung in (*each.rungs, *each.views)} for each in results]
    rows: list[Sequence[Child]] = [
        (name, shown(published), *(levels.get(name, ABSENT) for levels in ours))
        for name, published in PUBLISHED_AGREEMENT.items()
    ]
    return table(("Closed", "Published", *map(_kind, results)), rows)


def _pins(result: LadderResult) -> Markup:
    answer, account = averaged_over_pins(result)
    return section(
        "Does “closing a source can hurt” survive averaging?",
        "Closing a source freezes it at one value, such as sorted order, and one value can be unlucky. If the source "
        "is independent of the others, freezing it at values drawn from its own distribution cannot lower agreement on "
        "average. So this ladder repeats each rung at other frozen values.",
        card(tag("h3.place", answer, _kind_badge(result)), tag("p.field", account)),
        pins_table(result),
        aside(f"{_size(result)}: ", code(result.command)),
    )
