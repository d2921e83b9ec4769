"""Figures as a page prints them, and the counts from which it can work them out again."""

import json
from typing import Literal

from arcops.report.html.markup import Markup, tag
from arcops.stats.estimate import Estimate

Rule = Literal[
    "agreement",
    "shares",
    "gain",
    "pass_hat",
    "pass_at",
    "pass_shift",
    "gap",
    "mean",
    "ratio",
    "sum",
    "nonzero",
    "sign_test",
]
Style = Literal["percent", "points", "number", "times"]
ABSENT = "\N{EN DASH}"


def shown(value: float | None, style: Style = "percent", *, unit: bool = True) -> str:
    if value is None:
        return ABSENT
    digits, suffix = {
        "percent": (f"{value * 100:z.1f}", "%"),
        "points": (f"{value * 100:+z.1f}", "\N{NO-BREAK SPACE}pts"),
        "number": (f"{value:z,.{2 if abs(value) < 10 else 1}f}", ""),
        "times": (f"{value:z.2f}", "\N{MULTIPLICATION SIGN}"),
    }[style]
    return minus(digits) + suffix * unit


def minus(digits: str) -> str:
    return digits.replace("-", "\N{MINUS SIGN}")


def span(figure: Estimate, style: Style = "percent") -> str:
    return f"{shown(figure.low, style, unit=False)} to {shown(figure.high, style, unit=False)}"


def spelled(figure: Estimate | None, style: Style = "percent") -> str:
    return f"{shown(figure.estimate, style)} ({span(figure, style)})" if figure else ABSENT


def with_span(figure: Estimate | None, style: Style = "percent") -> Markup | str:
    return tag("span", shown(figure.estimate, style), " ", tag("small", span(figure, style))) if figure else ABSENT


def p_value(p: float | None) -> str:
    return ABSENT if p is None else "<0.0001" if p < 0.0001 else f"{p:.2g}"


def recounted(text: str, rule: Rule, *counts: object) -> Markup:
    """`text` is a figure that the page's script must reach by applying `rule` of recount.js to `counts`."""
    return tag("span", text, data_rule=rule, data_counts=json.dumps(counts, separators=(",", ":")))
