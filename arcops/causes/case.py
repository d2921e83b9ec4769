"""Two runs of one input that parted at one step, and the experiment that finds what made them.

triage    Each run's own draws are tried again. If one of the two decisions does not come back, it was a rare slip.
screen    Every site that differs gets A's value or B's by its own coin, so each sample tests them all at once.
confirm   The site that stands out is tested again on fresh samples, with only its value changing.
"""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from arcops.causes.evidence import Evidence
from arcops.causes.runs import asked_and_told, calls_for_step, decision_at, site_of, suspect_of
from arcops.debug.mixture import HASH_SEED
from arcops.debug.pairing import Renaming
from arcops.debug.readable import value_of
from arcops.entropy import system
from arcops.tape.format import DECISION, Draw, Tape
from arcops.tape.reader import read_tape
from arcops.traces.trace import Trace, trace_of
from arcops.wire.recorded import is_model_call, model_reply

PROMISE_MIN = 0.3
_TRIAGE_TRIES = 3
_STANDS_OUT = 10.0
_FRESH_MIN, _FRESH_GIVE_UP = 5.0, 0.1
_SCREEN_MAX, _CONFIRM_MAX = 80, 120
_MIXED = 0.25  # A site that leaves this share of the decisions unexplained may have a partner.
# Each of two ways to name a site errs with at most this chance over a whole search: by its fresh samples alone, or by
# those and its screen together.
_ALPHA = 0.005


@dataclass(frozen=True, eq=False)
class Run:
    """`tape` is empty if the run was lost."""

    input: int
    repeat: int
    hash_seed: int
    tape: str
    trace: Trace
    correct: bool | None


class Sample(NamedTuple):
    """`decision` is None if the run never came to the step. `exchanges` are digests of each live request and answer."""

    from_b: frozenset[str]
    decision: str | None
    exchanges: Sequence[Sequence[str]]


class Finding(NamedTuple):
    suspect: str
    case: "Case"
    evidence: Evidence

    @property
    def site(self) -> str:
        return site_of(self.suspect)

    @property
    def draws(self) -> tuple[Draw, Draw] | tuple[None, None]:
        """In the two runs. A hash seed has none."""
        return self.case.differing.get(self.suspect, (None, None))

    @property
    def is_an_answer(self) -> bool:
        """Whether what decides is the wording of an earlier reply, which is the model's own variation too."""
        return self.draws[0] is not None and is_model_call(self.draws[0])


Sampler = Callable[["Case", Sequence[frozenset[str]]], list[Sample]]


class Case:
    def __init__(self, a: Run, b: Run, step: int, seed: str, decision: str | None) -> None:
        self.a, self.b, self.step, self._decision = a, b, step, decision
        self.decisions = decision_at(a.trace, step), decision_at(b.trace, step)
        self.samples: list[Sample] = []
        self.screen: dict[str, Evidence] = {}
        self.screened: list[tuple[str, Evidence]] = []  # The screens before this one.
        self.found: list[Finding] = []
        self.is_open, self.is_unexplained = True, False
        self.number = 0  # Among the cases that were screened, from 1.
        self._screen_number, self._all_of_b = 1, frozenset[str]()
        self._coin = system.seeded_rng(seed)
        self._held: frozenset[str] = frozenset()  # At B's value in every sample.
        self._confirming: tuple[str, float, frozenset[str], Evidence] | None = None

    @functools.cached_property
    def tapes(self) -> list[Tape]:
        return [read_tape(run.tape, partial=True) for run in (self.a, self.b)]

    @functools.cached_property
    def calls(self) -> list[list[Draw]]:
        """Each run's model calls for this step and after it."""
        return [calls_for_step(tape, trace_of(tape, self._decision), self.step) for tape in self.tapes]

    @functools.cached_property
    def differing(self) -> dict[str, tuple[Draw, Draw]]:
        """For each suspect, the first draw before the step at which the runs had different values."""
        in_b, deciding = {draw.key: draw for draw in self.tapes[1].draws}, set(self.calls[0])
        steps = trace_of(self.tapes[0], self._decision).steps
        last = steps[self.step].draw if self.step < len(steps) else None
        found: dict[str, tuple[Draw, Draw]] = {}
        for draw in itertools.takewhile(lambda draw: draw is not last, self.tapes[0].draws):
            other = in_b.get(draw.key)
            if other and draw.source != DECISION and draw not in deciding and _content(draw) != _content(other):
                found.setdefault(suspect_of(draw), (draw, other))
        return found

    @functools.cached_property
    def _recorded(self) -> list[list[tuple[str, str]]]:
        renaming = Renaming(self.tapes[0].draws, self.tapes[1].draws)
        return [asked_and_told(calls[:1], renaming) for calls in self.calls]

    @property
    def signature(self) -> tuple[int, frozenset[str]]:
        """Alike for flips of one kind on different inputs, whose arguments differ."""
        return self.step, frozenset(each.partition('"arguments"')[0] for each in self.decisions)

    @property
    def promise(self) -> float:
        """How much the next samples here are worth, once it has been through triage."""
        if self._confirming is not None:
            return math.inf
        best = max(self.screen.values(), key=lambda each: each.strength, default=Evidence())
        return 2 * best.strength / (1 + best.samples / 8)

    @property
    def is_spent(self) -> bool:
        """Whether it was tried and came to nothing."""
        return bool(self.samples) and not self.found and (not self.is_open or self.promise < PROMISE_MIN)

    @property
    def odd_run(self) -> Run:
        """The one whose decision came back less often."""
        again = Counter(sample.decision for sample in self.samples)
        return self.a if again[self.decisions[0]] < again[self.decisions[1]] else self.b

    def triage(self, sample: Sampler, cleared: Container[str], number: int) -> None:
        sites = frozenset(site for site in self.differing if site not in cleared)
        a, b = self._take(sample, [frozenset(), sites])
        # B's prompt must come from B's draws. If it does not, bring in what was cleared, and then the hash seed.
        for wider in (frozenset(self.differing), frozenset([*self.differing, HASH_SEED])):
            if self._asks_as(a, 0) and not self._asks_as(b, 1) and wider != sites:
                [b], sites = self._take(sample, [wider]), wider
        self.is_unexplained = not (self._asks_as(a, 0) and self._asks_as(b, 1))
        for side, from_b in enumerate((frozenset[str](), sites)):
            for _ in range(0 if self.is_unexplained else _TRIAGE_TRIES - 1):
                if not any(each.decision == self.decisions[side] for each in self.samples):
                    self._take(sample, [from_b])
        self.is_open = (
            bool(sites) and not self.is_unexplained and set(self.decisions) <= {each.decision for each in self.samples}
        )
        self.screen = {site: Evidence() for site in sorted(sites)} if self.is_open else {}
        self.number, self._all_of_b = number if self.is_open else 0, sites

    def _asks_as(self, sample: Sample, side: int) -> bool:
        if not (self._recorded[side] and sample.exchanges):
            return sample.decision == self.decisions[side]
        return sample.exchanges[0][0] == self._recorded[side][0][0]

    def _take(self, sample: Sampler, mixtures: Sequence[frozenset[str]]) -> list[Sample]:
        taken = sample(self, mixtures)
        self.samples += taken
        return taken

    def _mixtures(self, sites: Iterable[str], held: frozenset[str], count: int) -> list[frozenset[str]]:
        return [held | {site for site in sites if self._coin.random() < 0.5} for _ in range(count)]

    def _weigh(self, samples: list[Sample], evidence: Mapping[str, Evidence]) -> None:
        for sample in samples:
            for site, each in evidence.items() if sample.decision in self.decisions else ():
                each.add(site in sample.from_b, sample.decision == self.decisions[1])

    def advance(self, sample: Sampler, count: int, confirmations: Iterator[int], known: Container[str]) -> None:
        """Take `count` more samples. `confirmations` counts those of the whole search, and `known` are its causes."""
        if self._confirming is not None:
            return self._confirm(sample, count)
        self._weigh(self._take(sample, self._mixtures(self.screen, self._held, count)), self.screen)
        site, best = max(self.screen.items(), key=lambda each: each[1].strength)
        if best.strength >= _STANDS_OUT and site in known:
            self._go_on_without(site, best)
        elif best.strength >= _STANDS_OUT:
            share = _share(self.number) * _share(self._screen_number) / len(self._all_of_b)
            needed = max(_FRESH_MIN, 1 / _ALPHA / max(_share(next(confirmations)), best.strength * share))
            self._confirming = site, needed, self._held | self._helpers(site), Evidence()
        else:
            self.is_open = len(self.samples) < _SCREEN_MAX * (1 + len(self.found))
            self._ask_again(sample)
        return None

    def _ask_again(self, sample: Sampler) -> None:
        """A screen seldom sends one request twice, and only that can show that the model varies by itself."""
        for _ in range(_TRIAGE_TRIES if self.is_spent and self.calls[0] else 0):
            if not self.answers_two_ways():
                self._take(sample, [frozenset(), self._all_of_b])

    def _helpers(self, site: str) -> frozenset[str]:
        """Where B's decision is rare, it may need other sites at B's value too. Holding those there costs nothing."""
        evidence = self.screen[site]
        is_rare = evidence.rate(True).estimate + evidence.rate(False).estimate < 1
        return frozenset(other for other in self.screen if other != site and is_rare)

    def _confirm(self, sample: Sampler, count: int) -> None:
        assert self._confirming is not None
        site, needed, held, fresh = self._confirming
        self._weigh(self._take(sample, self._mixtures([site], held, count)), {site: fresh})
        if fresh.strength >= needed:
            self.found.append(Finding(site, self, fresh))
        elif fresh.strength > _FRESH_GIVE_UP and len(self.samples) < _SCREEN_MAX + _CONFIRM_MAX:
            return
        self._confirming = None
        if fresh.strength >= needed:
            self._go_on_without(site, self.screen[site])
        else:
            del self.screen[site]
            self.is_open = bool(self.screen)

    def _go_on_without(self, site: str, evidence: Evidence) -> None:
        """Look for a partner, with this site held at whichever value leaves the decision more open."""
        with_a, with_b = evidence.rate(False).estimate, evidence.rate(True).estimate
        self._held |= {site} if 1 - with_b > with_a else set()
        self.screened += self.screen.items()
        self._screen_number += 1
        self.screen = {other: Evidence() for other in self.screen if other != site}
        self.is_open = bool(self.screen) and max(with_a, 1 - with_b) >= _MIXED

    def answers_two_ways(self) -> int:
        """How often a request got another answer than its commonest, among requests that led to two decisions."""
        answers: dict[str, Counter[str]] = {}
        decisions: dict[str, set[str | None]] = {}
        recorded = (
            Sample(frozenset(), decision, each) for decision, each in zip(self.decisions, self._recorded, strict=True)
        )
        for sample in (*recorded, *self.samples):
            for request, answer in sample.exchanges if sample.decision is not None else ():
                answers.setdefault(request, Counter())[answer] += 1
                decisions.setdefault(request, set()).add(sample.decision)
        return sum(
            told.total() - max(told.values()) for request, told in answers.items() if len(decisions[request]) > 1
        )


def _share(number: int) -> float:
    """The shares of any series of tests add up to less than 1."""
    return 1 / (number * (number + 1))


def _content(draw: Draw) -> Any:
    """Not the ids and dates in a reply's envelope."""
    return (model_reply(draw).text, value_of(draw)) if is_model_call(draw) else value_of(draw)
