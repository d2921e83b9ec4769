"""Where two tapes part, and which draws that comes from. Nothing is run."""

import dataclasses
import itertools
from collections import Counter

from arcops.debug.changes import Comparison, Finding
from arcops.debug.diff_verdict import diff_notes, diff_verdict
from arcops.debug.pairing import decision_pair
from arcops.debug.readable import TapePath, conditions_of, ending_of
from arcops.debug.results import Change, DiffResult, FieldChange, Folded, Side
from arcops.debug.tracing import Tracer, one_a_site
from arcops.tape.reader import read_tape
from arcops.traces.trace import unseen_in

_FIELDS_MAX = 12


def diff(a: TapePath, b: TapePath, *, decision: str | None = None) -> DiffResult:
    """Compare two tapes: the calls and decisions that differ, each changed field, and the draws that reached it.

    `decision` is a pattern for decisions that the model writes as text in a notation of your own.
    """
    tapes = read_tape(a, partial=True), read_tape(b, partial=True)
    comparison = Comparison(*tapes, decision)
    unseen = unseen_in(comparison.traces, decision)
    changes = _explained(comparison.findings, Tracer(comparison.differing))
    decisions = tuple(decision_pair(*pair) for pair in comparison.steps)
    decision_changed = any(pair.differs for pair in decisions)
    side_a, side_b = (Side(tape.path, len(tape.draws), ending_of(tape.end)) for tape in tapes)
    result = DiffResult(
        tapes=(side_a, side_b),
        same=not (changes or decision_changed or unseen),
        decision_changed=decision_changed,
        output_changed=any(change.kind == "output" for change in changes),
        changes=changes,
        changes_omitted=comparison.omitted,
        decisions=decisions,
        folded=_folded(comparison),
        renamed=comparison.renamed,
        conditions=conditions_of(*tapes),
        notes=diff_notes(*tapes, changes),
        not_measured=unseen,
    )
    return dataclasses.replace(result, verdict=diff_verdict(result))


def _explained(findings: list[Finding], tracer: Tracer) -> tuple[Change, ...]:
    """Every field is traced before any suspect is named, since a draw that is accounted for is no suspect."""
    traced = [
        [tracer.trace(field, each.position) for field in each.fields] if each.has_causes else [] for each in findings
    ]
    changes = []
    for each, found in zip(findings, traced, strict=True):
        fields = []
        for at, field in enumerate(each.fields[:_FIELDS_MAX]):
            causes = [cause.as_cause(traced=True) for cause in one_a_site(found[at])] if found else []
            if each.has_causes and not causes:
                # An exit status shows no value, and most likely has the cause of what was printed with it.
                beside = (
                    one_a_site([*itertools.chain(*found)]) if each.kind == "output" and field.path == "error" else []
                )
                causes = [cause.as_cause(traced=False) for cause in beside or tracer.suspects(field, each.position)]
            fields.append(FieldChange(field.path, field.line, field.order_only, *field.shown(), tuple(causes)))
        order_only = bool(each.fields) and all(field.order_only for field in each.fields)
        omitted = len(each.fields) - len(fields)
        changes.append(
            Change(*each.place, each.kind, order_only, each.answer_changed, tuple(fields), omitted, each.forced)
        )
    return tuple(changes)


def _folded(comparison: Comparison) -> tuple[Folded, ...]:
    unseen = [each for each in comparison.differing if not (each.traced or each.suspected)]
    draws = [each.a for each in unseen if each.a not in comparison.listed and not each.a.notes.call_id]
    draws += comparison.unpaired
    counts = Counter((draw.site, draw.source) for draw in draws)
    lines = {(draw.site, draw.source): draw.at for draw in reversed(draws)}
    return tuple(Folded(*site, lines[site], count) for site, count in counts.items())
