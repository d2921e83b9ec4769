"""A diff as a page."""

from arcops.debug.phrases import first_flip, name_of, said
from arcops.debug.results import Cause, Change, DiffResult, FieldChange
from arcops.report.html.markup import Child, Markup, tag
from arcops.report.html.parts import (
    Article,
    View,
    aside,
    badge,
    code,
    left_out,
    prompts_note,
    section,
    table,
    tile,
)
from arcops.report.html.sides import (
    card,
    decisions_section,
    decisions_tile,
    ending_line,
    is_withheld,
    one_over_other,
    place_heading,
)
from arcops.report.text.layout import shorten
from arcops.stats.wording import counted

_CHANGES_MAX = 100
_KINDS = {
    "input": "Another input",
    "request": "Another request",
    "answer": "Another answer to the same request",
    "decision": "Another decision",
    "only_a": "A call by A alone",
    "only_b": "A call by B alone",
    "output": "Another ending",
}


def render(result: DiffResult, view: View) -> Article:
    a, b = result.tapes
    renamed = f"{counted(result.renamed, 'call id')} of B renamed to match A's" if result.renamed else None
    return Article(
        subject=f"Diff · A is {shorten(a.path, 100)}, B is {shorten(b.path, 100)}",
        finding=_finding(result),
        verdict=result.verdict,
        tiles=(
            decisions_tile(result.decisions),
            tile("Ending", "Differs" if result.output_changed else "The same", tone="alert" * result.output_changed),
            tile("Places that differ", len(result.changes) + result.changes_omitted, renamed),
            tile("Draws", (a.draws, tag("small", " and "), b.draws), "On A's tape, and on B's"),
        ),
        sections=(
            _changes(result, view) if result.changes else None,
            decisions_section(result.decisions, ending_line(a.ending, b.ending)),
            _folded(result) if result.folded else None,
        ),
        notes=result.notes,
        conditions=result.conditions,
    )


def _finding(result: DiffResult) -> str:
    if result.same or not result.changes:
        return "The two runs are the same" if result.same else "The two runs differ"
    first, flip = result.changes[0], first_flip(result.decisions)
    start = f"The runs part at {shorten(name_of(first))}"
    start = {"input": "The runs had different inputs", "output": "The runs end differently"}.get(first.kind, start)
    if flip is None:
        return f"{start}, but no decision changes"
    return start if first.kind == "decision" else f"{start}, and decide differently at '{shorten(flip.step)}'"


def _changes(result: DiffResult, view: View) -> Markup:
    repeats = f"Not listed: {counted(result.changes_omitted, 'more differing call')}."
    return section(
        "What differs, in the order of the run",
        "Under each field stand the earlier draws that it came from.",
        *(_change(change, view) for change in result.changes[:_CHANGES_MAX]),
        left_out(len(result.changes), _CHANGES_MAX),
        aside(repeats) if result.changes_omitted else None,
        prompts_note(view),
    )


def _change(change: Change, view: View) -> Markup:
    quoted = view.prompts or change.kind in ("input", "decision", "output")
    marks = (
        badge("order only", "main") if change.order_only else None,
        badge("answer differs too", "alert") if change.kind == "request" and change.answer_changed else None,
    )
    return card(
        place_heading((_KINDS[change.kind], change.site and f" at {shorten(name_of(change), 120)}"), change, marks),
        *(_field(field, view, quoted=quoted) for field in change.fields),
        aside("It differs as an earlier request did.") if change.kind == "request" and not change.fields else None,
        aside(f"And {counted(change.fields_omitted, 'more field')}.") if change.fields_omitted else None,
    )


def _field(field: FieldChange, view: View, *, quoted: bool) -> Child:
    path = ", ".join(filter(None, (field.path, f"line {field.line:,}" if field.line else "")))
    return (
        tag("p.field", "In ", code(path)) if path else None,
        one_over_other(field.a, field.b) if quoted else None,
        [_cause(cause, view) for cause in field.causes],
    )


def _cause(cause: Cause, view: View) -> Markup:
    origin = tag("b", "From " if cause.traced else "Probably from ", shorten(name_of(cause)))
    place = tag("small", shorten(", ".join(filter(None, (cause.source, cause.at))), 200))
    values = None if is_withheld(cause, view) else one_over_other(said(cause.a), said(cause.b))
    return tag("div.cause", tag("p.field", origin, " ", place), values)


def _folded(result: DiffResult) -> Markup:
    rows = [(code(each.site), each.source, code(each.at), each.draws) for each in result.folded]
    return section(
        "Draws that differ and reached nothing",
        "Their values were not found in any request, decision or output.",
        table(("Site", "Source", "Place", "Draws"), rows, words=(0, 1, 2)),
    )
