"""A diff as terminal text."""

from arcops.debug.phrases import name_of, said, site_of
from arcops.debug.results import Cause, Change, DiffResult, FieldChange
from arcops.report.text.decisions import changed_decisions, contrasted
from arcops.report.text.layout import paragraph, sections
from arcops.stats.wording import counted

_CHANGES_SHOWN = 8
_SITES_SHOWN = 12
_TITLES = {
    "input": "The input differs",
    "request": "Request at {place}",
    "answer": "Same request, different answer at {place}",
    "decision": "Decision at {place}",
    "only_a": "Only A calls {place}",
    "only_b": "Only B calls {place}",
    "output": "The ending differs",
}


def render(result: DiffResult, *, full: bool = False) -> str:
    shown = result.changes if full else result.changes[:_CHANGES_SHOWN]
    hidden = len(result.changes) - len(shown)
    return sections(
        "\n".join(
            f"{name}  {side.path} ({counted(side.draws, 'draw')})"
            for name, side in zip("AB", result.tapes, strict=True)
        ),
        *map(_change, shown),
        f"{counted(hidden, 'more change')}; --full lists them." if hidden else "",
        changed_decisions(result.decisions),
        _folded(result, full),
        *map(paragraph, result.notes),
        paragraph(result.verdict),
    )


def _change(change: Change) -> str:
    title = _TITLES[change.kind].format(place=name_of(change) + (f", {change.at}" if change.at else ""))
    lines = [title + (": forced by a fork" if change.forced else ": order only" if change.order_only else "")]
    lines += [f"  {line}" for field in change.fields for line in _field(field, change.order_only)]
    lines += [f"  and {counted(change.fields_omitted, 'more field')}"] if change.fields_omitted else []
    if change.kind == "request" and change.answer_changed:
        lines.append("  The answer differs too." if change.fields else "  It differs as above, and so does its answer.")
    return "\n".join(lines)


def _field(field: FieldChange, order_is_said: bool) -> list[str]:
    place = field.path + (f", line {field.line}" if field.line else "")
    place += " (order only)" if field.order_only and not order_is_said else ""
    lines = [f"A  {field.a}", f"B  {field.b}", *(line for cause in field.causes for line in _cause(cause))]
    return [place.removeprefix(", "), *(f"  {line}" for line in lines)] if place else lines


def _cause(cause: Cause) -> list[str]:
    a, b = contrasted(said(cause.a), said(cause.b))
    return [f"{'from' if cause.traced else 'probably from'} {site_of(cause)}", f"  {a} -> {b}"]


def _folded(result: DiffResult, full: bool) -> str:
    parts = []
    if result.folded:
        shown = result.folded if full else result.folded[:_SITES_SHOWN]
        sites = [f"{each.site} ({each.source}{f' x{each.draws}' if each.draws > 1 else ''})" for each in shown]
        sites += ["..."] if len(shown) < len(result.folded) else []
        total = counted(sum(each.draws for each in result.folded), "differing draw")
        parts.append(f"Folded away: {total} seen in no request, decision or output: {', '.join(sites)}.")
    if result.renamed:
        parts.append(f"{counted(result.renamed, 'call id')} of B renamed to match A's.")
    if result.changes_omitted:
        parts.append(f"Not listed: {counted(result.changes_omitted, 'more differing call')}.")
    return paragraph(" ".join(parts))
