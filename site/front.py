"""The opening of the site: what arcops is, the ladders side by side, and the published claims."""

from collections.abc import Mapping, Sequence

from claims import CLAIMS, PUBLISHED_AGREEMENT, Claim, averaged_over_pins

from arcops.ladder.result import LadderResult
from arcops.report.blocks import Card, Command, Fold, Paragraph, Table
from arcops.report.charts import Row, RowChart, Scale
from arcops.report.html.charts import draw, legend
from arcops.report.html.markup import Markup, aside, lines, tag
from arcops.report.html.writer import HtmlWriter, recount_status, section
from arcops.report.inline import Badge, Code, Text, Tone, interval, shown, spelled
from arcops.report.kinds.ladder import agreement, agreement_scale, ladder_size, pins_table, rung_keys, rung_marks

_WRITER = HtmlWriter()
_TONES: dict[str, Tone] = {"Agrees": "second", "Partly": "caution", "Differs": "alert", "Undecided": ""}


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
        _WRITER.blocks(Command(["python -m arcops.ladder --html ladder.html", "python -m arcops.lint your_agent/"])),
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
            _WRITER.blocks(Fold("Agreement at each rung, published and measured", _beside_published(results))),
            id="claims",
        ),
        _pins(pins) if pins else None,
    )
    return tag("article", lines(parts))


def _kind(result: LadderResult) -> str:
    return "Simulated model" if result.conditions.simulated else "Real model"


def _kind_badge(result: LadderResult) -> Badge:
    return Badge(_kind(result), "caution" if result.conditions.simulated else "main")


def _size(result: LadderResult) -> str:
    return ladder_size(result) + ("" if result.complete else ", stopped early")


def _summary(result: LadderResult, scale: Scale, anchor: str) -> Markup:
    first, conditions = result.rungs[0], result.conditions
    marks = rung_marks(result.rungs)
    rows = [Row(rung.name, drawn, [agreement(rung)]) for rung, drawn in zip(result.rungs, marks, strict=True)]
    accuracy = f", and is right {spelled(first.accuracy)} of the time" if first.accuracy else ""
    caveat = (
        "It shows how the tools work, and says nothing of any real model."
        if conditions.simulated
        else "This is SmolLM2 135M on llama.cpp: real, but too small for the job."
    )
    return tag(
        "div",
        tag(
            "h3.place",
            " ".join(filter(None, (conditions.model, conditions.quantization))),
            _WRITER.text(_kind_badge(result)),
        ),
        tag("figure", legend(rung_keys(result.rungs)), draw(RowChart(scale, rows, ["Agreement"], dense=True), _WRITER)),
        aside(
            f"{_size(result)}. With nothing closed, the agent agrees with itself "
            f"{spelled(first.agreement.decisions)} of the time{accuracy}. {caveat} ",
            tag("a", "The full report", href=f"#{anchor}"),
        ),
    )


def _claim(claim: Claim, results: Sequence[LadderResult]) -> Markup:
    columns = [tag("div", tag("p.kicker", "Published"), tag("p.field", claim.published))]
    for result in results:
        outcome, account = claim.judge(result)
        columns.append(
            tag(
                "div",
                tag("p.kicker", _kind(result), _WRITER.text(Badge(outcome, _TONES[outcome]))),
                tag("p.field", account),
            )
        )
    return tag("div.pair", lines((tag("h3", claim.statement), tag("div.beside.narrow", columns), aside(claim.rule))))


def _beside_published(results: Sequence[LadderResult]) -> Table:
    ours = [{rung.name: interval(rung.agreement.decisions) for rung in (*each.rungs, *each.views)} for each in results]
    rows: list[Sequence[Text]] = [
        (name, shown(published), *(levels.get(name, interval(None)) for levels in ours))
        for name, published in PUBLISHED_AGREEMENT.items()
    ]
    return Table(("Closed", "Published", *map(_kind, results)), rows)


def _pins(result: LadderResult) -> Markup:
    answer, account = averaged_over_pins(result)
    return section(
        "Does “closing a source can hurt” survive averaging?",
        "Closing a source freezes it at one value, such as sorted order, and one value can be unlucky. If the source "
        "is independent of the others, freezing it at values drawn from its own distribution cannot lower agreement on "
        "average. So this ladder repeats each rung at other frozen values.",
        _WRITER.blocks(
            (
                Card(answer, Paragraph(account), [_kind_badge(result)]),
                pins_table(result),
                Paragraph((f"{_size(result)}: ", Code(result.command)), aside=True),
            )
        ),
    )
