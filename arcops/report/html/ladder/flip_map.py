"""The flip set as a map of inputs by steps. A flipping cell opens its pair as a popover, which needs no script."""

import bisect
import statistics
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

from arcops.ladder.result import LadderResult, StepRate
from arcops.report.html.charts import figure
from arcops.report.html.figures import shown, with_span
from arcops.report.html.ladder.pairs import pair_content
from arcops.report.html.markup import Child, Markup, lines, tag
from arcops.report.html.parts import View, aside, code, section, table_behind
from arcops.report.html.sides import card
from arcops.report.text.ladder import action_text, step_name
from arcops.report.text.layout import shorten
from arcops.stats.estimate import Estimate
from arcops.stats.wording import counted

_Key = TypeVar("_Key", bound=Hashable)
_Cell = tuple[int, tuple[str, int]]

_INPUTS_MAX = 300
_STEPS_MAX = 40
_PAIRS_BYTES_MAX = 2_500_000
_CELL_LETTERS, _LEVEL_LETTERS_MAX = 9, 90  # Past this, the names of steps are turned on their side.
_HEAT_FROM = (0.1, 0.3)


def flips_section(result: LadderResult, view: View) -> Markup:
    rung = result.rungs[0]
    flips = sorted(rung.flip_set, key=lambda step: -step.rate)
    rows = [
        (
            step_name(step.step, step.occurrence),
            step.input,
            with_span(Estimate(step.rate, step.low, step.high)),
            step.n,
            shown(step.margin, "number"),
            [
                tag("span.under", code(action_text(action)), tag("small", f" \N{MULTIPLICATION SIGN}{runs:,}"))
                for action, runs in step.actions[:3]
            ],
        )
        for step in flips
    ]
    low, middle = (f"{bound:.0%}" for bound in _HEAT_FROM)
    keys = {
        "steady": "No flip seen",
        "heat-0": f"Under {low}",
        "heat-1": f"{low} to {middle}",
        "heat-2": f"{middle} or more",
    }
    worst = flips[0]
    rates = " to ".join(dict.fromkeys(shown(step.rate) for step in (flips[-1], worst)))
    example = card(tag("h3", _title(worst, "Highest, at")), pair_content(result, worst.pair)) if worst.pair else None
    return section(
        "Where runs part",
        f"With nothing closed, {len(flips):,} of {counted(rung.steps, 'step')} can flip, "
        f"{rates} of the time. A number is the percentage of runs that left the usual "
        "action; choose one to see two runs that parted there. "
        "A blank is a step that fewer than two runs reached alike.",
        figure(
            _map(result, flips, view),
            table_behind(("Step", "Input", "Flip rate", "Runs", "Margin", "Commonest actions"), rows, words=(0, 5)),
            *(tag("li", tag(f"span.cell.{look}"), meaning) for look, meaning in keys.items()),
        ),
        example,
    )


def _title(step: StepRate, opening: str = "At") -> str:
    return f"{opening} '{step_name(step.step, step.occurrence)}': {step.flips:,} of {counted(step.n, 'run')} flipped"


def _cell_of(step: StepRate) -> _Cell:
    return step.input, (step.step, step.occurrence)


def _map(result: LadderResult, flips: Sequence[StepRate], view: View) -> Child:
    inputs, all_inputs = _chosen(result.steps, lambda step: step.input, lambda step: step.input, _INPUTS_MAX)
    columns, all_columns = _chosen(result.steps, lambda step: _cell_of(step)[1], lambda step: step.position, _STEPS_MAX)
    steps = {_cell_of(step): step for step in result.steps}
    on_map = [step for step in flips if step.input in inputs and _cell_of(step)[1] in columns]
    popovers = _popovers(result, on_map, view)
    ids = {cell: name for cell, (name, _) in popovers.items()}
    head = tag(
        "tr",
        tag("th", "Input", scope="col"),
        (tag("th", tag("span", step_name(*each)), scope="col") for each in columns),
    )
    body = (
        tag(
            "tr",
            tag("th", tag("b", position), tag("span", shorten(result.inputs[position], 120)), scope="row"),
            (tag("td", _cell(steps.get((position, each)), ids.get((position, each)))) for each in columns),
        )
        for position in inputs
    )
    level = sum(max(len(step_name(*each)), _CELL_LETTERS) for each in columns) <= _LEVEL_LETTERS_MAX
    grid = tag(f"table.map.{'' if level else 'turned'}", tag("thead", head), tag("tbody", lines(body)))
    cut = (
        f"The map has the {len(inputs):,} of {counted(all_inputs, 'input')} and the {len(columns):,} of "
        f"{counted(all_columns, 'step')} that flip most. The JSON has all."
    )
    return (
        tag("div.scroll", grid, tabindex=0),
        aside(cut) if (len(inputs), len(columns)) != (all_inputs, all_columns) else None,
        aside(f"Only the {len(ids):,} highest rates open a pair. The JSON has all.")
        if len(ids) < len(on_map)
        else None,
        lines(popover for _, popover in popovers.values()),
    )


def _chosen(
    steps: Sequence[StepRate], key: Callable[[StepRate], _Key], place: Callable[[StepRate], int], count_max: int
) -> tuple[dict[_Key, None], int]:
    """The rows or columns that flip most, in the order of their mean place, and how many there were to choose from."""
    groups: defaultdict[_Key, list[StepRate]] = defaultdict(list)
    for step in steps:
        groups[key(step)].append(step)
    worst = sorted(groups, key=lambda each: -sum(step.rate for step in groups[each]))[:count_max]
    return dict.fromkeys(sorted(worst, key=lambda each: statistics.fmean(map(place, groups[each])))), len(groups)


def _popovers(result: LadderResult, flips: Sequence[StepRate], view: View) -> dict[_Cell, tuple[str, Markup]]:
    """Each with its id, for as many as the page has room for."""
    made, size = {}, 0
    for number, step in enumerate(flips):
        if step.pair and size < _PAIRS_BYTES_MAX:
            name = f"{view.id}-pair-{number}"
            close = tag("button.close", "Close", popovertarget=name, popovertargetaction="hide", autofocus="")
            content = tag("h3", _title(step)), close, pair_content(result, step.pair)
            popover = tag("div.pair", content, id=name, popover="", role="dialog", aria_label=_title(step))
            made[_cell_of(step)] = name, popover
            size += len(popover.source.encode())
    return made


def _cell(step: StepRate | None, pair_id: str | None) -> Child:
    if step is None:
        return None
    if not step.flips:
        return tag("span.cell.steady", "0")
    look, percent = (
        f"cell.heat-{bisect.bisect(_HEAT_FROM, step.rate)}",
        f"{step.rate * 100:.0f}" if step.rate >= 0.01 else "<1",
    )
    return tag(f"{'button' if pair_id else 'span'}.{look}", percent, popovertarget=pair_id, title=_title(step))
