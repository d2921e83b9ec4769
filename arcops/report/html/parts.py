"""What a page is made of: an article that opens with its finding, then sections, tables and conditions."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from arcops.conditions import Conditions
from arcops.report.html.figures import Style, span
from arcops.report.html.markup import Child, Markup, lines, tag
from arcops.report.text.layout import known_conditions
from arcops.stats.estimate import Estimate
from arcops.stats.wording import counted

ROWS_MAX = 500
_TEXT_MAX = 2000
_SITES_UNFOLDED = 12
_TYPED = re.compile(r"(`[^`\n]+`|(?<!\S)--[a-z][a-z-]*)")


@dataclass(frozen=True)
class View:
    """How to show one result. `id` keeps its anchors apart from those of other results on the page."""

    id: str
    prompts: bool = False


@dataclass(frozen=True)
class Article:
    """`finding` is the headline and `verdict` the paragraph under it."""

    subject: str
    finding: Child
    verdict: str
    tiles: Sequence[Child] = ()
    sections: Sequence[Child] = ()
    notes: Sequence[str] = ()
    conditions: Conditions | None = None
    simulated: bool = False
    id: str = ""

    def kicker(self) -> Markup:
        simulated = self.simulated or (self.conditions and self.conditions.simulated)
        return tag("p.kicker", self.subject, badge("Simulated model", "caution") if simulated else None)

    def markup(self) -> Markup:
        opening = (
            self.kicker(),
            tag("h1", self.finding),
            tag("p.standfirst", prose(self.verdict)) if self.verdict else None,
            tiles(*self.tiles),
            recount_status(),
        )
        notes = section("Notes", None, bullets(map(prose, self.notes))) if self.notes else None
        conditions = section("Conditions", None, conditions_list(self.conditions)) if self.conditions else None
        return tag("article", lines((tag("header", lines(opening)), *self.sections, notes, conditions)), id=self.id)


def recount_status() -> Markup:
    return tag("p.recount", role="status", hidden="")


def badge(text: str, tone: str = "") -> Markup:
    return tag(f"span.badge.{tone}", text)


def tiles(*each: Child) -> Markup | None:
    return tag("dl.tiles", lines(each)) if any(each) else None


def tile(name: str, value: Child, detail: Child = None, tone: str = "") -> Markup:
    return tag("div", tag("dt", name), tag(f"dd.value.{tone}", value), tag("dd.detail", detail) if detail else None)


def out_of(part: Child, whole: int) -> Child:
    return part, tag("small", f" of {whole:,}")


def interval_detail(figure: Estimate, style: Style = "percent") -> str:
    return f"95% interval {span(figure, style)}, n\N{NO-BREAK SPACE}=\N{NO-BREAK SPACE}{figure.n:,}"


def section(title: str, lead: Child, *content: Child, id: str | None = None) -> Markup:
    return tag("section", lines((tag("h2", title), tag("p.lead", lead) if lead else None, *content)), id=id)


def aside(*text: Child) -> Markup:
    return tag("p.aside", text)


def prompts_note(view: View) -> Markup | None:
    return None if view.prompts else aside(prose("Prompts and replies are left out. --show-prompts includes them."))


def transcript(repeated: int, messages: Iterable[tuple[str, str]]) -> Child:
    """`messages` are (role, text), and follow the `repeated` ones that the call before sent too."""
    said = tag("dl.facts", (tag("div", tag("dt", clipped(role)), tag("dd", code(text))) for role, text in messages))
    return aside(f"After {counted(repeated, 'message')} as in the call before:") if repeated else None, said


def bullets(items: Iterable[Child]) -> Markup:
    return tag("ul", (tag("li", item) for item in items))


def code(text: str) -> Markup:
    return tag("code", clipped(text))


def clipped(text: str) -> str:
    return text if len(text) <= _TEXT_MAX else f"{text[:_TEXT_MAX]}… ({len(text) - _TEXT_MAX:,} more characters)"


def prose(text: str) -> Child:
    """A sentence written for the terminal, with its flags and `commands` set as code."""
    parts = _TYPED.split(clipped(text))
    return [tag("code.typed", part.strip("`")) if at % 2 else part for at, part in enumerate(parts)]


def command(text: str) -> Markup:
    return tag("pre.command", tag("code", text))


def facts(named: Mapping[str, Child]) -> Markup:
    return tag("dl.facts", (tag("div", tag("dt", name), tag("dd", value)) for name, value in named.items()))


def conditions_list(conditions: Conditions) -> Markup:
    known = {name: clipped(value) for name, value in known_conditions(conditions).items()}
    return facts(known) if known else aside("No conditions were recorded.")


def table(header: Sequence[str], rows: Sequence[Sequence[Child]], *, words: Sequence[int] = (0,)) -> Markup:
    """Columns hold figures, except those at the positions in `words`."""
    kinds = ["" if at in words else ".figure" for at in range(len(header))]
    head = tag("tr", (tag(f"th{kind}", name, scope="col") for kind, name in zip(kinds, header, strict=True)))
    body = (
        tag("tr", (tag(f"td{kind}", cell) for kind, cell in zip(kinds, row, strict=True))) for row in rows[:ROWS_MAX]
    )
    grid = tag("table", tag("thead", head), tag("tbody", lines(body)))
    return lines((tag("div.scroll", grid, tabindex=0), left_out(len(rows), ROWS_MAX)))


def left_out(count: int, shown_max: int) -> Markup | None:
    return aside(f"{shown_max:,} of {count:,} are shown. The JSON has all.") if count > shown_max else None


def folded(summary: Child, *content: Child) -> Markup:
    return tag("details", tag("summary", summary), content)


def table_behind(header: Sequence[str], rows: Sequence[Sequence[Child]], *, words: Sequence[int] = (0,)) -> Markup:
    return folded("The figures as a table", table(header, rows, words=words))


def sites_section(sites: Sequence[tuple[str, str, str]]) -> Markup | None:
    """Each site is (name, source, place)."""
    if not sites:
        return None
    by_source = ", ".join(f"{source} {count:,}" for source, count in Counter(site[1] for site in sites).items())
    listed = table(
        ("Site", "Source", "Place"), [(code(name), source, code(at)) for name, source, at in sites], words=(0, 1, 2)
    )
    return section(
        "Draw sites",
        f"The places where entropy comes through the door, by source: {by_source}.",
        folded(f"All {len(sites):,} sites", listed) if len(sites) > _SITES_UNFOLDED else listed,
    )
