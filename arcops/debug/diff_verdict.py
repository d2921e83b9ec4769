"""A diff in a few sentences. They name sites and fields, and quote no prompt."""

from arcops.debug.phrases import changed_count, first_flip, listed, name_of, site_of, step_of
from arcops.debug.results import Change, DiffResult
from arcops.stats.wording import counted
from arcops.tape.format import Tape


def diff_verdict(result: DiffResult) -> str:
    if result.same:
        idle = sum(each.draws for each in result.folded)
        ids = f", apart from the names of {counted(result.renamed, 'call id')}" if result.renamed else ""
        rest = f" The other differences, in {counted(idle, 'draw')}, reached nothing." if idle else ""
        complete = all(side.ending.complete for side in result.tapes)
        ending = "requests, decisions and output" if complete else "requests and decisions so far"
        return f"The two runs have the same {ending}{ids}.{rest}"
    unseen = [gap.sentence for gap in result.not_measured]
    if unseen and not (result.changes or result.decision_changed):
        return " ".join([*unseen, "In what could be seen, the two runs do not differ."])
    sentences = [_first_difference(result.changes[0]), _causes(result.changes[0])] if result.changes else []
    return " ".join(filter(None, [*unseen, *sentences, _consequence(result)]))


def _first_difference(change: Change) -> str:
    name, paths = name_of(change), listed(field.path for field in change.fields if field.path)
    if change.forced:
        return f"The runs first differ at {name}, which a fork forced."
    how = (f", in {paths}" if paths else "") + (", and only in order" if change.order_only else "")
    return {
        "input": "The two runs had different inputs.",
        "request": f"The runs first differ in the request at {name}{how}.",
        "answer": f"The runs first differ at {name}, where the endpoint gave different answers to the same request.",
        "decision": f"The runs first differ in the decision at {name}.",
        "only_a": f"The runs first differ at {name}, a call that only A made.",
        "only_b": f"The runs first differ at {name}, a call that only B made.",
        "output": f"The runs differ only in how they ended{how}.",
    }[change.kind]


def _was_traced(change: Change) -> bool:
    return bool(change.fields) and change.kind not in ("input", "answer") and not change.forced


def _causes(change: Change) -> str:
    if not _was_traced(change):
        return ""
    causes = [cause for field in change.fields for cause in field.causes]
    traced = listed(site_of(cause) for cause in causes if cause.traced)
    suspects = listed((site_of(cause) for cause in causes if not cause.traced), "or")
    if traced:
        return f"That comes from {traced}{f', and perhaps from {suspects}' if suspects else ''}."
    return f"That may come from {suspects}; `arcops blame` tests it." if suspects else "No recorded draw explains that."


def _consequence(result: DiffResult) -> str:
    if flip := first_flip(result.decisions):
        count, step = changed_count(result.decisions), step_of(flip, result.decisions)
        return f"{counted(count, 'decision')} changed, {'the first ' if count > 1 else ''}at {step}."
    if result.not_measured:
        return "The output differs." if result.output_changed else ""
    if result.output_changed:
        return "No decision changed, but the output did." if result.decisions else "The output differs."
    if any(change.answer_changed for change in result.changes):
        if not result.decisions:
            return "The output is the same. No decision was recognised in the model's answers; --decision names them."
        return "No decision changed, but a model's answer did."
    return "No decision changed."


def diff_notes(a: Tape, b: Tape, changes: tuple[Change, ...]) -> tuple[str, ...]:
    notes = [
        f"{tape.path} ends after {counted(len(tape.draws), 'draw')}: its run was killed or the file was cut."
        for tape in (a, b)
        if not tape.complete
    ]
    if changes and a.header.get("command") != b.header.get("command"):
        notes.append("The two runs were started by different commands, which `arcops show` prints.")
    first = changes[0] if changes and _was_traced(changes[0]) else None
    if first and any(not field.causes for field in first.fields):
        seeds = [tape.header.get("hash_seed") for tape in (a, b)]
        hashed = first.order_only and (seeds[0] != seeds[1] or seeds[0] is None)
        maybe = (
            "Its order may come from a set under another hash seed, from work that finished in another order, from"
            if hashed
            else "It may come from"
        )
        notes.append(
            f"A field has no draw behind it. {maybe} entropy outside the door, or from a change in the code or its "
            "data. Two tapes cannot say which. Try `arcops lint`."
        )
    return tuple(notes)
