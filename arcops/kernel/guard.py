"""A second look at a doubtful decision, before a tool that writes acts on it."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, NamedTuple

from arcops.entropy.door import Entropy
from arcops.errors import ArcopsError
from arcops.traces.equality import key_of, seen
from arcops.wire.shapes import Json


class Proposal(NamedTuple):
    """What one reply asks for. `writes` are those of its calls that would change something."""

    action: Any
    margin: float | None
    writes: list[Json]
    body: Json


@dataclass(frozen=True, kw_only=True)
class Guard:
    """Checks a write whose margin is unknown, or at most `band` nats. Every check given must pass, in this order:

    `votes`: sample the step up to this many times in all; an action with more than half of them replaces it.
    `verify(door, messages, call)`: your own check, which may call a model through the door.
    `approve(call)`: a person's answer, which is recorded, so that a replay does not ask again.

    `call` is {"name", "arguments"}. Only True lets it through.
    """

    band: float = 1.0
    votes: int | None = None
    verify: Callable[[Entropy, list[Json], Json], bool] | None = None
    approve: Callable[[Json], bool] | None = None

    def __post_init__(self) -> None:
        if self.votes is None and self.verify is None and self.approve is None:
            raise ArcopsError("This Guard would check nothing. Give it votes=, verify= or approve=.")
        if self.votes is not None and (type(self.votes) is not int or self.votes < 2):
            raise ArcopsError(f"Guard(votes={self.votes!r}) is no vote. Give a whole number from 2; 3 or 5 is usual.")
        if not self.band >= 0:
            raise ArcopsError(f"Guard(band={self.band}) holds no margin. Give 0 or more, or math.inf for every write.")


def review(
    guard: Guard, door: Entropy, site: str, messages: list[Json], first: Proposal, resample: Callable[[], Proposal]
) -> tuple[Proposal, str | None]:
    """The proposal to go on with, and the reason why it must not run, if there is one."""
    if not first.writes or (first.margin is not None and first.margin > guard.band):
        return first, None
    winner, samples = _vote(guard.votes, first, resample) if guard.votes else (first, 1)
    chosen = winner or first
    objection = _objection(guard, door, site, messages, winner.writes) if winner else "the samples did not agree"
    verdict = "blocked" if objection else "allowed" if chosen is first else "replaced"
    outcome = {"proposed": first.action, "action": chosen.action, "samples": samples, "reason": objection}
    # A call, not a decision: two runs that did the same thing agree, whether or not the guard had to look.
    door.call(site, _verdict, verdict, **outcome)
    return chosen, objection


def _verdict(verdict: str, **outcome: Any) -> str:
    return verdict


def _vote(votes: int, first: Proposal, resample: Callable[[], Proposal]) -> tuple[Proposal | None, int]:
    """The majority, if any, and the samples taken. Stops as soon as more samples could not change the result."""
    ballots = [first]
    while True:
        keys = [seen(key_of(ballot.action)) for ballot in ballots]
        lead = max(map(keys.count, keys))
        leader = next(ballot for ballot, key in zip(ballots, keys, strict=True) if keys.count(key) == lead)
        if 2 * lead > votes:
            return leader, len(ballots)
        if 2 * (lead + votes - len(ballots)) <= votes:
            return None, len(ballots)
        ballots.append(resample())


def _objection(guard: Guard, door: Entropy, site: str, messages: list[Json], writes: list[Json]) -> str | None:
    """Checks get copies, so that what runs is exactly what they were shown."""
    for call in writes:
        if guard.verify and guard.verify(door, deepcopy(messages), deepcopy(call)) is not True:
            return f"the verifier rejected {call['name']}"
    for call in writes:
        if guard.approve and door.call(f"{site}.approve", guard.approve, deepcopy(call)) is not True:
            return f"{call['name']} was not approved"
    return None
