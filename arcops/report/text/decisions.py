"""Two runs' decisions side by side, as diff, blame and fork print them."""

from collections.abc import Sequence

from arcops.debug.phrases import changed_count, said
from arcops.debug.results import DecisionPair
from arcops.report.text.layout import table
from arcops.stats.wording import counted
from arcops.tape.delta import common_prefix

_ROWS_MAX = 30
_VALUE_WIDTH = 44


def changed_decisions(decisions: Sequence[DecisionPair], names: tuple[str, str] = ("A", "B")) -> str:
    changed = [(number, pair) for number, pair in enumerate(decisions, 1) if pair.change != "same"]
    if not changed:
        return ""
    rows = [(number, pair.step, *_values(pair)) for number, pair in changed[:_ROWS_MAX]]
    count = changed_count(decisions)
    total = len(decisions) - len(changed) + count
    more = ", and --json lists those not shown" if len(changed) > _ROWS_MAX else ""
    return f"{count:,} of {counted(total, 'decision')} changed{more}:\n" + table(("#", "step", *names), rows)


def _values(pair: DecisionPair) -> tuple[str, str]:
    return contrasted(
        "-" if pair.change == "only_b" else said(pair.a), "-" if pair.change == "only_a" else said(pair.b)
    )


def contrasted(a: str, b: str, width: int = _VALUE_WIDTH) -> tuple[str, str]:
    """Both texts cut to `width`, keeping the place where they part."""
    start = max(0, common_prefix(a, 0, b, 0) - width // 2) if max(len(a), len(b)) > width else 0
    cut_a, cut_b = (
        ("..." if start else "") + text[start : start + width] + ("..." if len(text) > start + width else "")
        for text in (a, b)
    )
    return cut_a, cut_b
