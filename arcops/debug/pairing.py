"""Which draw of one run is the same question as which draw of another, and likewise for their decisions."""

from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Any, NamedTuple

from arcops.debug.readable import canonical
from arcops.debug.results import DecisionPair
from arcops.tape.format import Draw
from arcops.tape.values import to_text
from arcops.traces.equality import ValueKey, seen
from arcops.traces.trace import Step

StepPair = tuple[Step | None, Step | None]


class Pairing(NamedTuple):
    pairs: list[tuple[Draw, Draw]]
    only_a: list[Draw]
    only_b: list[Draw]


def pair_up(a: list[Draw], b: list[Draw], kind_of: Callable[[Draw], Hashable]) -> Pairing:
    """Pair the nth draws of each kind, within a scope first and then across scopes."""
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
        if pair[0].source != "arrival" or any(type(draw.outcome.value) is list for draw in pair):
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
    return f"{step.name} {seen(step.key)}"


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


def told_apart(values: tuple[Any, Any], keys: tuple[ValueKey, ValueKey]) -> tuple[Any, Any]:
    """Two values that differ, as plain JSON or, if they differ only in their types, as their keys."""
    return values if canonical(values[0]) != canonical(values[1]) else (seen(keys[0]), seen(keys[1]))


def decision_pair(a: Step | None, b: Step | None) -> DecisionPair:
    if a and b and step_text(a) == step_text(b):
        return DecisionPair(a.name, "same" if a.key == b.key else "unknown", a.action, b.action)
    if a and b:
        return DecisionPair(a.name, "changed", *told_apart((a.action, b.action), (a.key, b.key)))
    if a:
        return DecisionPair(a.name, "only_a", a.action, None)
    assert b is not None
    return DecisionPair(b.name, "only_b", None, b.action)


def decision_pairs(a: Sequence[Step], b: Sequence[Step]) -> tuple[DecisionPair, ...]:
    return tuple(decision_pair(*pair) for pair in align_steps(a, b))
