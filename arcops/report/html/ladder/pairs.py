"""Two runs of one input that parted."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from arcops.ladder.result import LadderResult, Pair
from arcops.ladder.runs import Decision
from arcops.report.html.markup import Child, Markup, lines, tag
from arcops.report.html.parts import aside, clipped, command
from arcops.report.html.sides import Line, side_by_side
from arcops.report.text.ladder import action_text
from arcops.report.text.layout import shorten
from arcops.stats.wording import counted

_SHARED_SHOWN = 3


def input_name(result: LadderResult, position: int) -> Child:
    return tag("b", position), " ", shorten(result.inputs[position], 80)


def pair_content(result: LadderResult, pair: Pair) -> Markup:
    start = max(0, pair.parts_at - _SHARED_SHOWN)
    a, b = ([(step, action_text(action)) for step, action in side.decisions[start:]] for side in (pair.a, pair.b))
    shared = pair.parts_at - start
    rows = [
        *_aligned(a[:shared], b[:shared]),
        *_aligned(a[shared:], b[shared:]),
        Line(tag("i", "output"), pair.a.output, pair.b.output),
    ]
    return lines(
        (
            tag("p.field", tag("b", f"Input {pair.input}: "), clipped(result.inputs[pair.input])),
            side_by_side(f"After {counted(start, 'equal step')}" if start else "Step", rows, ("One run", "Another")),
            (aside("To find the draws behind it:"), command(pair.blame)) if pair.blame else None,
        )
    )


def _aligned(a: Sequence[Decision], b: Sequence[Decision]) -> Iterator[Line]:
    """Steps of one name line up, so that an extra step does not make all later ones differ."""
    matcher = SequenceMatcher(None, [step for step, _ in a], [step for step, _ in b])
    for kind, from_a, to_a, from_b, to_b in matcher.get_opcodes():
        if kind == "equal":
            both = zip(a[from_a:to_a], b[from_b:to_b], strict=True)
            yield from (Line(shorten(step), one, other) for (step, one), (_, other) in both)
        else:
            yield from (Line(shorten(step), action, None) for step, action in a[from_a:to_a])
            yield from (Line(shorten(step), None, action) for step, action in b[from_b:to_b])
