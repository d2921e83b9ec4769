"""A ladder as terminal text or Markdown. Both are laid out from the same blocks."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from arcops.debug.phrases import said
from arcops.ladder.result import LadderResult, Rung, StepRate
from arcops.report.text.layout import conditions_line, interval, paragraph, sections, shorten, table
from arcops.stats.estimate import Estimate
from arcops.stats.wording import counted

_FLIPS_SHOWN = 12
_LEAKS_SHOWN = 3
_FAILURES_SHOWN = 5
# An interval and its star are no markup, and read better without backslashes.
_MARKUP = re.compile(r"(?P<interval> \[[-+\d.]+, [-+\d.]+\](?: \*$|(?![(\[:])))|[\\`*_\[\]<>|&~#$@]")


class _Heading(str):
    pass


class _Commands(tuple[str, ...]):
    pass


class _Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[object]]


_Block = str | _Commands | _Table


def render(result: LadderResult) -> str:
    return sections(*map(_as_text, _blocks(result)))


def markdown(result: LadderResult) -> str:
    return sections(*map(_as_markdown, _blocks(result)))


def step_name(step: str, occurrence: int) -> str:
    return shorten(step, 40) + (f" #{occurrence + 1}" if occurrence else "")


def action_text(stored: str) -> str:
    """An action is stored as JSON, unless it was cut short."""
    try:
        return said(json.loads(stored))
    except ValueError:
        return stored


def _as_text(block: _Block) -> str:
    if isinstance(block, _Table):
        return table(*block)
    if isinstance(block, _Commands):
        return "\n".join(f"  {command}" for command in block)
    return f"== {block} ==" if isinstance(block, _Heading) else paragraph(block)


def _as_markdown(block: _Block) -> str:
    if isinstance(block, _Table):
        header, *rows = ([_escaped(str(cell)) for cell in row] for row in (block.header, *block.rows))
        return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
    if isinstance(block, _Commands):
        return "\n".join(f"    {line}" for command in block for line in command.splitlines())
    return f"### {_escaped(block)}" if isinstance(block, _Heading) else _escaped(block)


def _escaped(text: str) -> str:
    return _MARKUP.sub(lambda found: found["interval"] or f"\\{found[0]}", " ".join(text.split()))


def _blocks(result: LadderResult) -> Iterator[_Block]:
    name = "a simulated model" if result.conditions.simulated else result.conditions.model
    model = f" on {shorten(name, 60)}" if name else ""
    size = f"{counted(len(result.inputs), 'input')} x {result.runs_per_input:,} runs a rung"
    yield _Heading(f"{result.target}{model}: {size}")
    yield from _closure(result)
    yield from _pins(result.rungs)
    yield from _flips(result.rungs[0])
    yield from _cascade(result.rungs[0])
    yield from _troubles(result)
    yield _Heading("Finding")
    yield result.verdict
    yield from result.advice
    yield from (f"Note: {note}" for note in result.notes)
    yield conditions_line(result.conditions)
    yield f"The full result and the tapes are in {result.folder}."


def _closure(result: LadderResult) -> Iterator[_Block]:
    rungs = (*result.rungs, *result.views)
    header = ("fix", "sources closed", "pair agreement", "gain", "better", "worse")
    yield _Table(header, [_closure_row(rung, result.sources) for rung in rungs])
    baselines = dict.fromkeys(f"'{view.against}'" for view in result.views)
    views = (
        f" The rows after '{result.rungs[-1].name}' are compared with {' or '.join(baselines)}." if baselines else ""
    )
    yield (
        "Agreement is on decisions, with 95% intervals over inputs. Better and worse count inputs. "
        f"A star marks a gain that is more than noise on these inputs.{views}"
    )
    accuracy = ("accuracy",) if any(rung.accuracy for rung in rungs) else ()
    details = ("fix", "outcome", "text", *accuracy, "flipping", "cascade", "model calls", "reused", "errors")
    yield _Table(details, [_detail_row(rung, with_accuracy=bool(accuracy)) for rung in rungs])


def _closure_row(rung: Rung, sources: int) -> tuple[object, ...]:
    start = (rung.name, f"{rung.sources_closed} of {sources}", interval(_measured(rung.agreement.decisions)))
    if (change := rung.changes.get("decisions")) is None:
        return (*start, "", "", "")
    gain = interval(_measured(change.gain), signed=True) + (" *" if change.measurable else "")
    return (*start, gain, change.better, change.worse)


def _detail_row(rung: Rung, *, with_accuracy: bool) -> tuple[object, ...]:
    figures = (rung.agreement.outcome, rung.agreement.text, *([rung.accuracy] if with_accuracy else []))
    depth, timeouts = rung.cascade.depth, f" ({rung.timeouts:,} timed out)" if rung.timeouts else ""
    return (
        rung.name,
        *(f"{figure.estimate:.3f}" if figure and figure.n else "-" for figure in figures),
        f"{len(rung.flip_set):,} of {rung.steps:,}",
        f"{depth.estimate:.2f}" if depth else "-",
        f"{rung.model_calls:,}",
        "-" if rung.reuse_rate is None else f"{rung.reuse_rate:.0%}",
        f"{rung.errors:,}{timeouts}",
    )


def _measured(figure: Estimate) -> Estimate | None:
    return figure if figure.n else None


def _pins(rungs: Sequence[Rung]) -> Iterator[_Block]:
    pinned = [(rung, rung.pinned) for rung in rungs if rung.pinned]
    if pinned:
        yield _Heading(f"Agreement over {counted(len(pinned[0][1].values), 'other frozen value')}")
        rows = [
            (
                rung.name,
                f"{rung.agreement.decisions.estimate:.3f}",
                interval(pins.mean),
                f"{pins.low:.3f} to {pins.high:.3f}",
                interval(pins.gain, signed=True),
            )
            for rung, pins in pinned
        ]
        yield _Table(("fix", "conventional", "mean", "range", "gain of the mean"), rows)


def _flips(rung: Rung) -> Iterator[_Block]:
    if rung.flip_set and rung.step_stability is not None:
        flips = sorted(rung.flip_set, key=lambda step: -step.rate)
        shown = flips[:_FLIPS_SHOWN]
        yield _Heading("The flip set, with nothing closed")
        yield (
            f"The mean step is {rung.step_stability:.3f} stable. That hides {len(flips):,} of "
            f"{counted(rung.steps, 'step')}, which flip at rates from {flips[-1].rate:.2f} to {flips[0].rate:.2f}."
            + (f" These are the first {len(shown)}; --json and --html give all." if len(flips) > len(shown) else "")
        )
        yield _Table(("input", "step", "flip rate", "n", "margin", "actions"), [_flip_row(step) for step in shown])
        if commands := [step.pair.blame for step in shown if step.pair and step.pair.blame]:
            yield "To find the draws behind each of these flips, in the same order:"
            yield _Commands(commands)
        yield from _band(rung)
    if not rung.flip_set and rung.outcome_pair and rung.outcome_pair.blame:
        yield f"No step flips, but runs of input {rung.outcome_pair.input} end differently. To find out why:"
        yield _Commands([rung.outcome_pair.blame])


def _flip_row(step: StepRate) -> tuple[object, ...]:
    return (
        step.input,
        step_name(step.step, step.occurrence),
        f"{step.rate:.2f} [{step.low:.2f}, {step.high:.2f}]",
        step.n,
        "unknown" if step.margin is None else f"{step.margin:.2f}",
        ", ".join(f"{shorten(action_text(action), 36)} x{count}" for action, count in step.actions[:2]),
    )


def _band(rung: Rung) -> Iterator[_Block]:
    band = rung.margin_band
    if band is None or band.recall is None:
        yield "The margin band was not tried: it needs margins, and steps that flip in each half of the runs."
        return
    unknown = f" ({band.unknown:,} of them for having no margin)" if band.unknown else ""
    yield (
        f"A margin band of {band.band:.2f}, set on half of the runs, finds {band.found:,} of the {band.flipping:,} "
        f"steps that flip in the other half from one run's margins: recall {interval(band.recall)}. It flags "
        f"{band.flagged:,} of {counted(band.steps, 'step')}{unknown}, {band.over_flagging:.1f} for each that flips."
    )


def _cascade(rung: Rung) -> Iterator[_Block]:
    cascade = rung.cascade
    if cascade.depth is not None:
        later = [("prompts", cascade.later_prompts), ("decisions", cascade.later_decisions)]
        shares = " and ".join(f"{share.estimate:.0%} of later {name}" for name, share in later if share)
        yield _Heading("Cascade, with nothing closed")
        yield (
            f"Two runs that diverge differ in {interval(cascade.depth)} decisions, over "
            f"{counted(cascade.pairs, 'pair')}." + (f" After the first flip, {shares} changed." if shares else "")
        )


def _troubles(result: LadderResult) -> Iterator[_Block]:
    if result.failures:
        yield _Heading("Crashes and time-outs")
    for failure in result.failures[:_FAILURES_SHOWN]:
        tape = f" Tape: {failure.tape}" if failure.tape else ""
        yield f"{counted(failure.runs, 'run')}, first on input {failure.input}: {failure.error}{tape}"
    if result.leaks:
        yield _Heading("Leaks: runs that differ with every source closed")
        for leak in list({(leak.step, leak.site): leak for leak in reversed(result.leaks)}.values())[-_LEAKS_SHOWN:]:
            yield f"Input {leak.input}, step '{leak.step}'. {leak.message}"
        yield "`python -m arcops.lint` finds draws that go round the door. Check too for state kept in files."
