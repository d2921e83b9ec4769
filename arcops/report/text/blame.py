"""Blame as terminal text."""

from arcops.debug.blame_verdict import is_call_id
from arcops.debug.phrases import name_of, said
from arcops.debug.results import BlamedDraw, BlameResult, Sampling
from arcops.report.text.decisions import changed_decisions, contrasted
from arcops.report.text.layout import interval, paragraph, sections, table
from arcops.stats.wording import counted

_DRAWS_SHOWN = 20
_VALUE_WIDTH = 84


def render(result: BlameResult) -> str:
    draws = sorted(result.draws, key=lambda draw: (not draw.needed, is_call_id(draw)))
    noise = result.sampling is not None and result.sampling.noise
    hidden = len(draws) - _DRAWS_SHOWN
    return sections(
        f"A  {result.tapes[0]}\nB  {result.tapes[1]}",
        changed_decisions(result.decisions) or _ending(result),
        *(_draw(draw, noise) for draw in draws[:_DRAWS_SHOWN]),
        f"And {counted(hidden, 'more draw')} that --json lists." if hidden > 0 else "",
        _search(result),
        _sampling(result.sampling) if result.sampling else "",
        *map(paragraph, result.notes),
        paragraph(result.verdict),
    )


def _both(a: object, b: object) -> str:
    return "  A  {}\n  B  {}".format(*contrasted(said(a), said(b), _VALUE_WIDTH))


def _ending(result: BlameResult) -> str:
    flip = result.flip
    return f"No decision changed, but the {flip.step} did:\n{_both(flip.a, flip.b)}" if flip else ""


def _draw(draw: BlamedDraw, noise: bool) -> str:
    title = ", ".join(filter(None, (name_of(draw), draw.source, draw.at)))
    return f"{'Cause' if draw.needed or noise else 'Not ruled out'}: {title}\n{_both(draw.a, draw.b)}"


def _search(result: BlameResult) -> str:
    if result.flip is None:
        return ""
    levels = ", ".join(f"{level.kept:,} of {counted(level.candidates, level.name[:-1])}" for level in result.levels)
    kept = f" The search kept {levels}." if levels else ""
    minimal = "The set is minimal." if result.minimal else "The set was not shown to be minimal."
    return paragraph(
        f"{counted(result.candidates, 'draw')} differed.{kept} {minimal} {counted(result.reruns, 'rerun')}."
    )


def _sampling(sampling: Sampling) -> str:
    rates = {"A's": sampling.with_a, "B's": sampling.with_b, "A's, and the blamed from B": sampling.with_blamed}
    rows = [(name, interval(rate), rate.n) for name, rate in rates.items() if rate]
    calls = f"Live calls: {sampling.calls:,} of {sampling.budget:,}."
    return "\n".join([table(("draws", "ended as B did [95% interval]", "n"), rows), calls]) if rows else calls
