"""Two runs side by side, with the part that differs marked."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from arcops.debug.phrases import changed_count, ending_text, name_of, said
from arcops.debug.results import DecisionPair, Ending, Place
from arcops.entropy.sources import CALL_SOURCES
from arcops.report.html.figures import ABSENT, recounted
from arcops.report.html.markup import Child, Markup, lines, tag
from arcops.report.html.parts import ROWS_MAX, View, badge, clipped, code, left_out, out_of, section, tile
from arcops.report.text.layout import shorten

Names = tuple[str, str]

_CONTEXT = 160
_WORDS = re.compile(r"\w+|\W")


class Line(NamedTuple):
    """One row. A side that has nothing there is None."""

    name: Child
    a: str | None
    b: str | None


def side_by_side(heading: str, rows: Sequence[Line], names: Names = ("A", "B")) -> Markup:
    head = tag("tr", (tag("th", name, scope="col") for name in (heading, *names)))
    grid = tag("table.sides", tag("thead", head), tag("tbody", lines(map(_row, rows[:ROWS_MAX]))))
    return lines((grid, left_out(len(rows), ROWS_MAX)))


def one_over_other(a: str, b: str, names: Names = ("A", "B")) -> Markup:
    both = zip(names, _contrast(a, b), strict=True)
    return tag("dl.both", ((tag("dt", name), tag("dd", value)) for name, value in both))


def _row(line: Line) -> Markup:
    cells: Sequence[Child] = [ABSENT if text is None else code(text) for text in (line.a, line.b)]
    if line.a is not None and line.b is not None and line.a != line.b:
        cells = _contrast(line.a, line.b)
    return tag("tr.same" if line.a == line.b else "tr.differs", (tag("td", cell) for cell in (line.name, *cells)))


def _contrast(a: str, b: str) -> list[Markup]:
    """Marks all from the first word that differs to the last. Shared text is cut, so that it cannot hide that part."""
    words = _WORDS.findall(a), _WORDS.findall(b)
    start = _shared(*words)
    end = _shared(*(each[start:][::-1] for each in words))
    opening, closing = "".join(words[0][:start]), "".join(words[0][len(words[0]) - end :])
    opening = opening if len(opening) <= _CONTEXT else f"…{opening[-_CONTEXT:]}"
    closing = closing if len(closing) <= _CONTEXT else f"{closing[:_CONTEXT]}…"
    middles = ("".join(each[start : len(each) - end]) for each in words)
    return [tag("code", opening, middle and tag("mark", clipped(middle)), closing) for middle in middles]


def _shared(a: Sequence[str], b: Sequence[str]) -> int:
    return next((at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


def decisions_section(decisions: Sequence[DecisionPair], ending: Line | None, names: Names = ("A", "B")) -> Child:
    rows = [
        Line(
            shorten(pair.step),
            None if pair.change == "only_b" else said(pair.a),
            None if pair.change == "only_a" else said(pair.b),
        )
        for pair in decisions
    ]
    lead = "Rows that differ are marked. A dash is a step that one run did not take."
    if len(rows) >= ROWS_MAX:
        rows, lead = [row for row in rows if row.a != row.b], "The runs are long, so equal steps are left out."
    rows += [ending] if ending else []
    return section("The decisions, side by side", lead, card(side_by_side("Step", rows, names))) if rows else None


def decisions_tile(decisions: Sequence[DecisionPair]) -> Markup:
    changed, same = changed_count(decisions), sum(pair.change == "same" for pair in decisions)
    by_side = ([int(pair.change in ("changed", only)) for pair in decisions] for only in ("only_a", "only_b"))
    figure = recounted(f"{changed:,}", "sum", max(by_side, key=sum))
    return tile("Decisions that changed", out_of(figure, changed + same), tone="alert" if changed else "")


def ending_line(a: Ending, b: Ending) -> Line:
    return Line(tag("i", "ending"), ending_text(a), ending_text(b))


def card(*content: Child) -> Markup:
    return tag("div.pair", lines(content))


def place_heading(title: Child, place: Place, *marks: Child) -> Markup:
    source = badge(place.source) if place.source else None
    return tag("h3.place", tag("span", title), marks, source, tag("small", clipped(place.at)) if place.at else None)


def is_withheld(place: Place, view: View) -> bool:
    """A model's or a tool's reply is kept out of a page as a prompt is."""
    return place.source in CALL_SOURCES and not view.prompts


def draw_card(place: Place, values: tuple[Any, Any], mark: Child, view: View, names: Names = ("A", "B")) -> Markup:
    drawn = one_over_other(said(values[0]), said(values[1]), names)
    return card(place_heading(shorten(name_of(place), 120), place, mark), None if is_withheld(place, view) else drawn)
