"""The ladder itself: agreement as each source is closed, and its range over frozen values."""

from collections.abc import Sequence
from itertools import pairwise

from arcops.entropy.sources import LAYERS
from arcops.ladder.result import LadderResult, Pinned, Rung
from arcops.report.html.charts import Row, ends, figure, key, row_chart, swatch, whisker
from arcops.report.html.figures import ABSENT, p_value, recounted, shown, span, with_span
from arcops.report.html.marks import Point, Shape, Tone, box, segment, symbol
from arcops.report.html.markup import Child, Markup, tag
from arcops.report.html.parts import aside, folded, section, table, table_behind
from arcops.report.html.scale import Scale
from arcops.report.text.layout import shorten
from arcops.stats.estimate import Estimate
from arcops.stats.wording import counted

_Look = tuple[Shape, Tone, str]
_LEVEL: _Look = ("dot", "main", "Agreement, with its 95% interval")
_DIP: _Look = ("fall", "faint", "Fell, within noise")
_FALL: _Look = ("fall", "alert", "Fell measurably")
_STAR = "* More than noise on these inputs, at p < 0.05 after Holm's correction."
MEANINGS = {
    "nothing": "as the agent runs today",
    "clock": "a virtual clock",
    "rng": "seeded randomness",
    "order": "sets sorted",
    "id": "derived ids",
    "transport": "tool replies reused",
    "sampling": "temperature 0 and a seed",
    "serving": "model answers reused",
}


def ladder_size(result: LadderResult) -> str:
    return f"{counted(len(result.inputs), 'input')}, {result.runs_per_input:,} runs each a rung"


def measured(rung: Rung) -> Estimate | None:
    return rung.agreement.decisions if rung.agreement.decisions.n else None


def agreement_figure(rung: Rung) -> Child:
    return recounted(shown(level.estimate), "shares", rung.pairs) if (level := measured(rung)) else ABSENT


def _look(rung: Rung) -> _Look:
    change = rung.changes.get("decisions")
    if change is None or change.gain.estimate >= 0:
        return _LEVEL
    return _FALL if change.measurable else _DIP


def agreement_scale(rungs: Sequence[Rung]) -> Scale:
    pinned = [value for rung in rungs if rung.pinned for value in (rung.pinned.low, rung.pinned.high)]
    return Scale.over(
        "Pairs of runs that make the same decisions", [1, *ends(map(measured, rungs)), *pinned], "percent"
    )


def rung_marks(rungs: Sequence[Rung], scale: Scale) -> list[Child]:
    """A dotted line joins each rung to the next, so that a gain reads as a step."""
    places = [scale.at(level.estimate) if (level := measured(rung)) else None for rung in rungs]
    drawn: list[Child] = []
    for at, (rung, before, x) in enumerate(zip(rungs, (None, *places), places, strict=False)):
        corners: list[Point] = []
        if x is not None:
            corners += [] if before is None else [(before, 0), (before, 50)]
            corners += [(x, 50), (x, 100 if at < len(rungs) - 1 else 50)]
        drawn.append(([segment(*line, "step") for line in pairwise(corners)], _marks(rung, scale)))
    return drawn


def _marks(rung: Rung, scale: Scale) -> Child:
    shape, tone, _ = _look(rung)
    return _pin_marks(rung.pinned, scale) if rung.pinned else None, whisker(scale, measured(rung), tone, shape)


def _name(rung: Rung) -> Child:
    return shorten(rung.name), tag("small", MEANINGS[rung.name]) if rung.name in MEANINGS else None


def rung_keys(rungs: Sequence[Rung]) -> list[Markup]:
    keys = [key(*look) for look in (_LEVEL, _DIP, _FALL) if look in map(_look, rungs)]
    if pins := max((len(rung.pinned.values) for rung in rungs if rung.pinned), default=0):
        sample = box((0, 25), (100, 75), "range.second"), symbol(50, 50, "diamond", "second")
        keys.append(swatch(sample, f"Mean and range over {counted(pins, 'other frozen value')}"))
    return keys


def _layer(before: Rung, rung: Rung) -> str:
    added = set(rung.closed) - set(before.closed)
    return next((f"Closing the {layer}" for layer, sources in LAYERS.items() if added <= set(sources)), "Closing more")


def _row(result: LadderResult, rung: Rung, marks: Child, group: str) -> Row:
    level = agreement_figure(rung), tag("small", span(rung.agreement.decisions)) if measured(rung) else None
    return Row(_name(rung), marks, [level, _gain(result, rung)], group)


def _pin_marks(pinned: Pinned, scale: Scale) -> Child:
    spread = box((scale.at(pinned.low), 72), (scale.at(pinned.high), 90), "range.second")
    return spread, symbol(scale.at(pinned.mean.estimate), 81, "diamond", "second")


def _gain(result: LadderResult, rung: Rung) -> Child:
    change = rung.changes.get("decisions")
    if change is None or not change.gain.n:
        return None
    before = {each.name: each.pairs for each in result.rungs}[rung.against or ""]
    figure = recounted(shown(change.gain.estimate, "points"), "gain", before, rung.pairs)
    look = "quiet" if not change.measurable else "main" if change.gain.estimate > 0 else "alert"
    return tag(f"span.{look}", figure, "*" * change.measurable), tag("small", span(change.gain, "points"))


def _ladder(result: LadderResult) -> Markup:
    rungs = (*result.rungs, *result.views)
    scale, groups = agreement_scale(rungs), ["", *(_layer(*each) for each in pairwise(result.rungs))]
    rows = [_row(result, *each) for each in zip(result.rungs, rung_marks(result.rungs, scale), groups, strict=True)]
    rows += [_row(result, each, _marks(each, scale), f"Other sets, against '{each.against}'") for each in result.views]
    return figure(
        (
            row_chart(scale, rows, ["Agreement", "Gain"]),
            aside(_STAR) if any(rung.changes["decisions"].measurable for rung in rungs[1:]) else None,
        ),
        table_behind(
            ("Rung", "Sources closed", "Agreement", "Gain", "Inputs better", "Inputs worse", "p"),
            [_cells(rung, result.sources) for rung in rungs],
        ),
        *rung_keys(rungs),
    )


def _cells(rung: Rung, sources: int) -> list[Child]:
    start: list[Child] = [shorten(rung.name), f"{rung.sources_closed} of {sources}", with_span(measured(rung))]
    if (change := rung.changes.get("decisions")) is None or not change.gain.n:
        return start + [ABSENT] * 4
    return [*start, with_span(change.gain, "points"), change.better, change.worse, p_value(change.p)]


def _details(rung: Rung) -> list[Child]:
    shares, depth = (rung.agreement.outcome, rung.agreement.text, rung.accuracy), rung.cascade.depth
    return [
        shorten(rung.name),
        *(shown(each.estimate if each and each.n else None) for each in shares),
        f"{len(rung.flip_set):,} of {rung.steps:,}",
        shown(depth.estimate if depth else None, "number"),
        rung.model_calls,
        shown(rung.reuse_rate),
        rung.errors,
    ]


def closure_section(result: LadderResult) -> Markup:
    header = (
        "Rung",
        "Same outcome",
        "Same text",
        "Accuracy",
        "Steps that flip",
        "Cascade",
        "Model calls",
        "Reused",
        "Errors",
    )
    details = [_details(rung) for rung in (*result.rungs, *result.views)]
    return section(
        "The ladder",
        "Each rung closes one more source of variation, and keeps those above it closed. The last closes them all, so "
        "it checks for leaks and is no remedy.",
        _ladder(result),
        folded("Outcome, text, accuracy and cost at each rung", table(header, details)),
    )


def outcomes_section(result: LadderResult) -> Child:
    """Only where these vary more than the decisions do."""
    first = result.rungs[0].agreement
    if min(first.outcome.estimate, first.text.estimate) >= first.decisions.estimate:
        return None
    levels = [(rung, rung.agreement.outcome, rung.agreement.text) for rung in result.rungs if measured(rung)]
    scale = Scale.over(
        "Pairs of runs that agree", [1, *ends(each for level in levels for each in level[1:])], "percent"
    )
    rows = [
        Row(
            _name(rung),
            (whisker(scale, outcome, y=33), whisker(scale, text, "faint", "ring", y=67)),
            [with_span(outcome), with_span(text)],
        )
        for rung, outcome, text in levels
    ]
    return section(
        "The same ladder, by outcome and by text",
        "Runs can decide alike and still differ in what they return, or in the model's words.",
        figure(
            row_chart(scale, rows, ["Outcome", "Text"]),
            table_behind(
                ("Rung", "Same outcome", "Same text"),
                [(shorten(rung.name), with_span(outcome), with_span(text)) for rung, outcome, text in levels],
            ),
            key("dot", "main", "The same outcome"),
            key("ring", "faint", "The same text"),
        ),
    )


def pins_table(result: LadderResult) -> Markup:
    rows = [
        (
            shorten(rung.name),
            agreement_figure(rung),
            with_span(rung.gain, "points"),
            recounted(shown(pinned.mean.estimate), "mean", [(value, 1) for value in pinned.values]),
            f"{shown(pinned.low, unit=False)} to {shown(pinned.high)}",
            with_span(pinned.gain, "points"),
        )
        for rung in result.rungs
        if (pinned := rung.pinned)
    ]
    return table(
        ("Rung", "Conventional value", "Its gain", "Mean of the others", "Their range", "Gain of the mean"), rows
    )


def pins_section(result: LadderResult) -> Child:
    lead = (
        "A closed source is frozen at one conventional value, such as sorted order, which may be lucky or unlucky. "
        "The mean over other values says what closing it is worth in general."
    )
    return (
        section("Over other frozen values", lead, pins_table(result))
        if any(rung.pinned for rung in result.rungs)
        else None
    )
