"""A chart with one lettered square for each run or reply, for when every one can be shown."""

from collections.abc import Sequence
from typing import Literal

from arcops.report.html.markup import Child, Markup, lines, tag

_TOKENS_MAX = 50


def token(letter: str, look: Literal["usual", "other", "void"], tip: str | None = None) -> Markup:
    return tag(f"span.token.{look}", letter, title=tip)


def token_key(example: Markup, meaning: str) -> Markup:
    return tag("li", example, meaning)


def token_rows(columns: Sequence[str], rows: Sequence[tuple[Child, Sequence[Sequence[Markup]]]]) -> Markup:
    head = tag("tr", tag("td"), (tag("th", name, scope="col") for name in columns))
    body = (tag("tr", tag("td", name), map(_cell, cells)) for name, cells in rows)
    return tag("div.scroll", tag("table.tokens", tag("thead", head), tag("tbody", lines(body))), tabindex=0)


def _cell(tokens: Sequence[Markup]) -> Markup:
    more = tag("small", f" and {len(tokens) - _TOKENS_MAX:,} more") if len(tokens) > _TOKENS_MAX else None
    return tag("td", tokens[:_TOKENS_MAX], more)
