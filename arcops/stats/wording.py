"""Figures as they are said in a verdict."""

from collections.abc import Sequence

from arcops.results import Usage
from arcops.stats.estimate import Estimate

SIGNAL_NAMES = {
    "tokens": "tokens per step",
    "passes": "the pass rate",
    "time": "seconds per step",
    "replies": "agreement with earlier replies",
}


def counted(count: int, noun: str) -> str:
    plural = noun[:-1] + "ies" if noun.endswith("y") else noun + "s"
    return f"{count:,} {noun if count == 1 else plural}"


def joined(names: Sequence[str], joint: str = "and") -> str:
    return f"{', '.join(names[:-1])} {joint} {names[-1]}" if len(names) > 1 else "".join(names)


def listed(values: Sequence[object], limit: int = 4) -> str:
    more = f" and {len(values) - limit:,} more" if len(values) > limit else ""
    return ", ".join(str(value)[:100] for value in values[:limit]) + more


def points(fraction: float, *, signed: bool = False) -> str:
    return f"{fraction * 100:{'+' if signed else ''}z.1f} points"


def signed_points(figure: Estimate) -> str:
    return (
        f"{points(figure.estimate, signed=True)} (95% interval {figure.low * 100:+z.1f} to {figure.high * 100:+z.1f})"
    )


def percent(figure: Estimate) -> str:
    return f"{figure.estimate:.1%} (95% interval {figure.low:.1%} to {figure.high:.1%})"


def usage_text(usage: Usage) -> str:
    calls = counted(usage.calls, "model call")
    if usage.tokens is None:
        return calls + (", whose replies gave no token counts" if usage.calls else "")
    money = "" if usage.money is None else f", or {usage.money:,.{2 if usage.money >= 1 else 4}f} at the price given"
    return f"{calls} and {counted(usage.tokens, 'token')}{money}"
