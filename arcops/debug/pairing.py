"""Which draw of one run is the same question as which draw of another, and likewise for their decisions."""

import hashlib
import json
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import NamedTuple

from arcops.debug.readable import canonical
from arcops.debug.results import DecisionPair
from arcops.entropy.question import Question
from arcops.entropy.replayer import family
from arcops.models.steps import Step
from arcops.tape.difference import differences
from arcops.tape.format import Draw
from arcops.tape.redaction import differs_only_in_secrets
from arcops.tape.values import to_text

Identity = tuple[str, tuple[str, str], bytes]
StepPair = tuple[Step | None, Step | None]


class Pairing(NamedTuple):
    pairs: list[tuple[Draw, Draw]]
    only_a: list[Draw]
    only_b: list[Draw]


def identity(draw: Draw | Question, request_text: str | None = None) -> Identity:
    """What makes two questions the same. Their occurrence and lane do not: a retry or a reordering shifts those."""
    text = draw.request_text if request_text is None else request_text
    return draw.source, family(draw), hashlib.sha256(text.encode()).digest()


def same_request(draw: Draw, question: Question) -> bool:
    """As replay judges it: a run may have another key than the recording had."""
    if draw.source != question.source:
        return False
    if draw.request_text == question.request_text:
        return True
    found = differences(draw.request, json.loads(question.request_text))
    return all(differs_only_in_secrets(each.before, each.after) for each in found)


def pair_up(a: list[Draw], b: list[Draw], kind_of: Callable[[Draw], Hashable]) -> Pairing:
    """Pair the nth draws of each kind, within a lane first and then across lanes."""
    kinds = {draw: kind_of(draw) for draw in (*a, *b)}
    within = _pair_in_turn(a, b, lambda draw: (kinds[draw], draw.scope))
    across = _pair_in_turn(within.only_a, within.only_b, kinds.__getitem__)
    return across._replace(pairs=within.pairs + across.pairs)


def _pair_in_turn(a: list[Draw], b: list[Draw], kind_of: Callable[[Draw], Hashable]) -> Pairing:
    waiting: dict[Hashable, deque[Draw]] = {}
    for draw in sorted(b, key=lambda draw: draw.n):
        waiting.setdefault(kind_of(draw), deque()).append(draw)
    partners = {
        draw: queue.popleft() for draw in sorted(a, key=lambda draw: draw.n) if (queue := waiting.get(kind_of(draw)))
    }
    taken = set(partners.values())
    return Pairing(
        [(draw, partners[draw]) for draw in a if draw in partners],
        [draw for draw in a if draw not in partners],
        [draw for draw in b if draw not in taken],
    )


def by_fan_out(pairs: list[tuple[Draw, Draw]]) -> list[list[tuple[Draw, Draw]]]:
    """The arrivals of each fan-out together, and every other pair alone.

    A fan-out names each position once, so the next one starts where a position comes again.
    """
    groups: list[list[tuple[Draw, Draw]]] = []
    open_groups: dict[tuple[str, str, str], tuple[list[tuple[Draw, Draw]], set[tuple[int, str]]]] = {}
    for pair in pairs:
        if pair[0].source != "arrival" or any(type(draw.outcome.get("value")) is list for draw in pair):
            groups.append([pair])
            continue
        key = pair[0].scope, pair[0].site, pair[0].request_text
        named = [(side, to_text(draw.outcome)) for side, draw in enumerate(pair)]
        if key not in open_groups or not open_groups[key][1].isdisjoint(named):
            groups.append([])
            open_groups[key] = groups[-1], set()
        open_groups[key][0].append(pair)
        open_groups[key][1].update(named)
    return groups


def step_text(step: Step) -> str:
    return canonical([step.name, step.action])


def align_steps(a: Sequence[Step], b: Sequence[Step]) -> list[StepPair]:
    """Equal steps line up, then steps of one name, so that an extra step does not make all later ones differ."""
    return [
        pair for part in _blocks(a, b, step_text) for block in _blocks(*part, _name) for pair in _side_by_side(*block)
    ]


def _name(step: Step) -> str:
    return step.name


def _blocks(
    a: Sequence[Step], b: Sequence[Step], text_of: Callable[[Step], str]
) -> Iterator[tuple[Sequence[Step], Sequence[Step]]]:
    texts_a, texts_b = list(map(text_of, a)), list(map(text_of, b))
    # The shared opening is set aside, or the longest match might pair a later step with an earlier one.
    start = next((at for at, (x, y) in enumerate(zip_longest(texts_a, texts_b)) if x != y), len(a))
    yield a[:start], b[:start]
    if list(map(_name, a)) == list(map(_name, b)):
        yield a[start:], b[start:]
        return
    for _, from_a, to_a, from_b, to_b in SequenceMatcher(None, texts_a[start:], texts_b[start:]).get_opcodes():
        yield a[start + from_a : start + to_a], b[start + from_b : start + to_b]


def _side_by_side(a: Sequence[Step], b: Sequence[Step]) -> Iterator[StepPair]:
    for first, second in zip_longest(a, b):
        if first and second and first.name != second.name:
            yield from ((first, None), (None, second))
        else:
            yield first, second


def decision_pair(a: Step | None, b: Step | None) -> DecisionPair:
    if a and b:
        return DecisionPair(a.name, "same" if step_text(a) == step_text(b) else "changed", a.action, b.action)
    if a:
        return DecisionPair(a.name, "only_a", a.action, None)
    assert b is not None
    return DecisionPair(b.name, "only_b", None, b.action)


def decision_pairs(a: Sequence[Step], b: Sequence[Step]) -> tuple[DecisionPair, ...]:
    return tuple(decision_pair(*pair) for pair in align_steps(a, b))
