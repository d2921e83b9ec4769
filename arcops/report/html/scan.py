"""A scan as a page."""

from arcops.report.html.charts import Row, figure, key, row_chart, whisker
from arcops.report.html.figures import ABSENT, recounted, shown, with_span
from arcops.report.html.margins import Sighting, margins_section
from arcops.report.html.marks import Shape, Tone
from arcops.report.html.markup import Child, Markup, tag
from arcops.report.html.parts import (
    Article,
    View,
    code,
    folded,
    left_out,
    out_of,
    prompts_note,
    section,
    table,
    table_behind,
    tile,
    transcript,
)
from arcops.report.html.scale import Scale
from arcops.report.html.sides import card
from arcops.report.text.layout import shorten
from arcops.stats.wording import counted
from arcops.studies.actions import describe
from arcops.studies.scan import ScannedStep, ScanResult, Status
from arcops.wire.shapes import as_text

_STEPS_MAX = 100
_LOOKS: dict[Status, tuple[Shape, Tone, str]] = {
    "fragile": ("diamond", "alert", "Fragile"),
    "narrow": ("ring", "alert", "No flip seen, but a narrow margin"),
    "held": ("dot", "main", "No flip seen"),
    "unfinished": ("cross", "faint", "Samples are missing"),
}


def render(result: ScanResult, view: View) -> Article:
    fragile = [step for step in result.steps if step.flips]
    narrow = sum(step.status == "narrow" for step in result.steps)
    count = recounted(f"{len(fragile):,}", "nonzero", [step.flips for step in result.steps])
    sightings = [
        Sighting(shorten(step.name), step.margin, step.flip_rate.estimate) for step in result.steps if step.flip_rate
    ]
    return Article(
        subject=f"Scan · {shorten(result.source, 100)}",
        finding=_finding(result, count),
        verdict=result.verdict,
        tiles=(
            tile(
                "Fragile steps",
                out_of(count, len(result.steps)),
                "A sample left the recording",
                "alert" * bool(fragile),
            ),
            _worst_tile(max(fragile, key=lambda step: step.flips / step.samples)) if fragile else None,
            tile("Narrow steps", narrow, f"No flip, but a margin under {result.band:g}"),
            tile("Calls", result.calls, f"At least {counted(result.samples, 'sample')} a step"),
        ),
        sections=(
            _rates(result) if result.steps else None,
            _alternatives(fragile, view) if fragile else None,
            margins_section("A step inside the band is close to a tie.", sightings, result.band),
        ),
        notes=result.notes,
        conditions=result.conditions,
    )


def _finding(result: ScanResult, count: Markup) -> Child:
    steps = counted(len(result.steps), "step")
    if any(step.flips for step in result.steps):
        return count, f" of {steps} flipped when sampled again"
    return f"No flip was seen in {steps}" if result.complete else "The scan is unfinished, and has seen no flip"


def _worst_tile(step: ScannedStep) -> Markup:
    rate = recounted(shown(step.flips / step.samples), "ratio", step.flips, step.samples)
    return tile(
        "Highest flip rate", rate, f"At '{shorten(step.name)}': {step.flips:,} of {counted(step.samples, 'sample')}"
    )


def _rates(result: ScanResult) -> Markup:
    scale = Scale.shares("Samples that left the recorded action")
    # A long run is cut to the steps that flip most, which keep their order.
    worst = sorted(enumerate(result.steps), key=lambda each: (-each[1].flips, each[0]))[:_STEPS_MAX]
    rows = []
    for _, step in sorted(worst, key=lambda each: each[0]):
        shape, tone, _ = _LOOKS[step.status]
        name = shorten(step.name), tag("small", shorten(describe(step.recorded)))
        flips = f"{step.flips:,} of {step.samples:,}" if step.samples else ABSENT
        rows.append(Row(name, whisker(scale, step.flip_rate, tone, shape), [flips, shown(step.margin, "number")]))
    cells = [
        (
            shorten(each.name),
            _LOOKS[each.status][2],
            with_span(each.flip_rate),
            each.samples,
            each.missing,
            shown(each.margin, "number"),
        )
        for each in result.steps
    ]
    seen = {step.status for step in result.steps}
    return section(
        "Each step, sampled again",
        "Every sample starts from the recorded prompt. Lines are 95% intervals, so a long one means few samples.",
        figure(
            (row_chart(scale, rows, ["Flips", "Margin"]), left_out(len(cells), _STEPS_MAX)),
            table_behind(("Step", "Status", "Flip rate", "Samples", "Missing", "Margin"), cells, words=(0, 1)),
            *(key(*look) for status, look in _LOOKS.items() if status in seen),
        ),
    )


def _alternatives(fragile: list[ScannedStep], view: View) -> Markup:
    cards = []
    for step in fragile[:_STEPS_MAX]:
        rows = [(code(describe(step.recorded)), "recorded", step.samples - step.flips)]
        rows += [(code(describe(each.action)), f"other {each.change}", each.count) for each in step.alternatives]
        actions = table(("Action", "Kind", "Samples"), rows, words=(0, 1))
        cards.append(card(tag("h3", shorten(step.name, 120)), actions, _prompt(step) if view.prompts else None))
    return section(
        "What the fragile steps did instead", None, *cards, left_out(len(fragile), _STEPS_MAX), prompts_note(view)
    )


def _prompt(step: ScannedStep) -> Markup:
    messages = [(as_text(each.get("role")), as_text(each.get("content") or each)) for each in step.prompt.messages]
    return folded("Prompt", transcript(step.prompt.kept, messages))
