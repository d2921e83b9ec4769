"""A scan as terminal text."""

from arcops.report.text.layout import conditions_line, interval, paragraph, sections, shorten, table
from arcops.stats.wording import counted
from arcops.studies.actions import describe
from arcops.studies.scan import ScannedStep, ScanResult

_ALTERNATIVES_SHOWN = 4
_ACTION_WIDTH = 78
_CONTEXT = 24


def render(result: ScanResult) -> str:
    rows = [
        (
            shorten(step.name, 30),
            shorten(describe(step.recorded), 32),
            f"{step.flips}/{step.samples}",
            interval(step.flip_rate),
            "unknown" if step.margin is None else f"{step.margin:.2f}",
            "no flip seen" if step.status == "held" else step.status,
        )
        for step in result.steps
    ]
    return sections(
        f"{result.source}: {counted(len(result.steps), 'step')}, {counted(result.calls, 'call')}",
        table(("step", "recorded", "flips", "flip rate [95% interval]", "margin", ""), rows),
        *(_alternatives(step) for step in result.steps if step.alternatives),
        conditions_line(result.conditions),
        *map(paragraph, result.notes),
        paragraph(result.verdict),
    )


def _alternatives(step: ScannedStep) -> str:
    shown = step.alternatives[:_ALTERNATIVES_SHOWN]
    texts = _from_first_difference([describe(step.recorded), *(describe(each.action) for each in shown)])
    labels = [(step.samples - step.flips, "recorded"), *((each.count, each.change) for each in shown)]
    lines = [f"{count:5} x {label:10} {text}" for (count, label), text in zip(labels, texts, strict=True)]
    if more := len(step.alternatives) - len(shown):
        lines.append(f"  And {more:,} more that --json lists.")
    return "\n".join([f"Step {shorten(step.name)}", *lines])


def _from_first_difference(texts: list[str]) -> list[str]:
    """Long calls often differ in one late argument, which cutting at the end would hide."""
    shared = next((at for at, letters in enumerate(zip(*texts, strict=False)) if len(set(letters)) > 1), None)
    start = (min(map(len, texts)) if shared is None else shared) - _CONTEXT
    if start <= 0 or max(map(len, texts)) <= _ACTION_WIDTH:
        return [shorten(text, _ACTION_WIDTH) for text in texts]
    return [shorten("..." + text[start:], _ACTION_WIDTH) for text in texts]
