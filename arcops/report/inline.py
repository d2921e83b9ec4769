"""What goes inside a block: words, numbers and code.

A `Text` is a string, a whole number, one of the types here, or a sequence of texts. None is left out, so that a part
can be conditional. A string is always shown as it is and never read as markup, so users' text may go anywhere.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, Literal, TypeAlias, TypeVar

from arcops.stats.estimate import Estimate

NOT_MEASURED = "not measured"
ABSENT = "\N{EN DASH}"

# `second` is the colour of success. Meaning never rests on colour alone.
Tone = Literal["", "main", "second", "caution", "alert", "quiet", "faint", "pale"]
# `points` is a signed change in a share, `gap` the size of one, and `floor` a size that holds in both directions.
Style = Literal["percent", "points", "gap", "floor", "number", "times", "count", "p", "precise"]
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
_Content = TypeVar("_Content", covariant=True)


@dataclass(frozen=True)
class PageOnly(Generic[_Content]):
    """Detail that would make the terminal long. It wraps text, blocks, a table's row or the name of its column."""

    content: _Content
    unless_full: bool = False


@dataclass(frozen=True)
class Private(Generic[_Content]):
    """Text or blocks that quote a prompt or a reply. A page has `instead` in their place, unless prompts are asked for.

    Pages get passed around, and a terminal does not, so the terminal always has the content.
    """

    content: _Content
    instead: _Content | None = None


@dataclass(frozen=True)
class Recount:
    """How a page works a number out again: by applying `rule` of recount.js to `counts`."""

    rule: Rule
    counts: tuple[object, ...]


@dataclass(frozen=True)
class Number:
    """None is shown as a dash, and an estimate that rests on nothing as "not measured"."""

    value: Estimate | float | None
    style: Style = "percent"
    recount: Recount | None = None
    with_interval: bool = False
    starred: bool = False
    tone: Tone = ""


@dataclass(frozen=True)
class Code:
    """`brief` is what the terminal prints in its place, unless it was asked for everything."""

    text: str
    brief: str | None = None


@dataclass(frozen=True)
class Prose:
    """A sentence that may hold --flags and `commands`."""

    text: str


@dataclass(frozen=True)
class Strong:
    text: "Text"


@dataclass(frozen=True)
class Faint:
    text: str


@dataclass(frozen=True)
class Small:
    """A remark on what comes before it: under it on a page, and in brackets in the terminal."""

    text: "Text"


@dataclass(frozen=True)
class Badge:
    text: str
    tone: Tone = ""


Styled: TypeAlias = Number | Code | Prose | Strong | Faint | Small | Badge
Text: TypeAlias = "str | int | Styled | PageOnly[Text] | Private[Text] | Sequence[Text] | None"


def recount(rule: Rule, *counts: object) -> Recount:
    return Recount(rule, counts)


def interval(figure: Estimate | None, style: Style = "percent", recount: Recount | None = None) -> Number:
    return Number(figure, style, recount, with_interval=True)


def measured(figure: Estimate | None) -> Estimate | None:
    """The estimate, if anything was seen. One with no units behind it holds only placeholders."""
    return figure if figure and figure.n else None


def shorten(text: str, width: int = 60) -> str:
    line = " ".join(text.split())
    return line if len(line) <= width else line[: width - 3] + "..."


def brief_code(text: str, width: int) -> Code:
    return Code(text, shorten(text, width))


def shown(value: float | None, style: Style = "percent", *, unit: bool = True) -> str:
    """A number as a sentence or a page has it."""
    if value is None:
        return ABSENT
    points = "\N{NO-BREAK SPACE}pts"
    digits, suffix = {
        "percent": (f"{value * 100:z.1f}", "%"),
        "points": (f"{value * 100:+z.1f}", points),
        "gap": (f"{value * 100:z.1f}", points),
        "floor": (f"\N{PLUS-MINUS SIGN}{value * 100:z.1f}", points),
        "number": (f"{value:z,.{2 if abs(value) < 10 else 1}f}", ""),
        "times": (f"{value:z.2f}", "\N{MULTIPLICATION SIGN}"),
        "count": (f"{value:,.0f}", ""),
        "p": ("<0.0001" if value < 0.0001 else f"{value:.2g}", ""),
        "precise": (f"{value:.5f}", ""),
    }[style]
    return minus(digits) + suffix * unit


def minus(digits: str) -> str:
    return digits.replace("-", "\N{MINUS SIGN}")


def span(figure: Estimate, style: Style = "percent") -> str:
    return f"{shown(figure.low, style, unit=False)} to {shown(figure.high, style, unit=False)}"


def spelled(figure: Estimate | None, style: Style = "percent") -> str:
    if figure is None:
        return ABSENT
    return f"{shown(figure.estimate, style)} ({span(figure, style)})" if figure.n else NOT_MEASURED
