"""Whether a rule helps. Both sides are sampled afresh: a scan's own samples are those that made the step look bad."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from arcops.guidelines.store import Guidelines
from arcops.stats.estimate import Estimate
from arcops.stats.intervals import rate_difference, wilson
from arcops.studies.rules.learn_result import Outcome, TriedRule
from arcops.studies.scan.actions import Reading, identity
from arcops.studies.scan.sampler import Sampler, Wanted
from arcops.wire.reply import Reply
from arcops.wire.shapes import Json

_SCREEN_SAMPLES = 2


@dataclass(frozen=True)
class Aim:
    """A scanned step, and the action that a rule should bring about or leave alone there."""

    source: str
    name: str
    request: Json
    reading: Reading
    wanted: Any
    unwanted: tuple[Any, ...]

    def hits(self, replies: Sequence[Reply]) -> int:
        return sum(identity(self.reading.action(reply)) == identity(self.wanted) for reply in replies)


@dataclass(frozen=True)
class Trial:
    """The file without and with one rule. Prompts are built by its own search, as they will be in use."""

    sampler: Sampler
    samples: int
    text: str
    without: Guidelines
    extended: Guidelines

    def judge(self, aim: Aim, others: Sequence[Aim]) -> TriedRule:
        rates = self._rates(aim)
        if rates is None:
            return TriedRule(aim.source, aim.name, aim.wanted, self.text, None, None, None, (), "unfinished")
        before, after = rates
        gain = rate_difference(after, before)
        harmed = self._harmed(others) if gain.low > 0 else ()
        outcome: Outcome = (
            "unfinished" if harmed is None else "harmful" if harmed else "kept" if gain.low > 0 else "unproven"
        )
        return TriedRule(aim.source, aim.name, aim.wanted, self.text, before, after, gain, harmed or (), outcome)

    def _rates(self, aim: Aim) -> tuple[Estimate, Estimate] | None:
        """None if a sample is missing: which ones fail may depend on the rule."""
        sides = {"without": self.without, "with": self.extended}
        wanted = [self._wanted(aim, guidelines, side, self.samples) for side, guidelines in sides.items()]
        before, after = self.sampler.sample(wanted, f"testing at {aim.name}", alternate=True)
        if len(before) < self.samples or len(after) < self.samples:
            return None
        return wilson(aim.hits(before), self.samples), wilson(aim.hits(after), self.samples)

    def _harmed(self, others: Sequence[Aim]) -> tuple[str, ...] | None:
        """A rule is in the prompt at other steps too. Those that stray in a quick look get the full test."""
        reached = [
            aim
            for aim in others
            if self.extended.inject_request(aim.request) != self.without.inject_request(aim.request)
        ]
        wanted = [self._wanted(aim, self.extended, "screen", _SCREEN_SAMPLES) for aim in reached]
        harmed = []
        for aim, replies in zip(reached, self.sampler.sample(wanted, "checking other steps"), strict=True):
            if aim.hits(replies) < _SCREEN_SAMPLES:
                if (rates := self._rates(aim)) is None:
                    return None
                harmed += [aim.name] if rate_difference(rates[1], rates[0]).high < 0 else []
        return tuple(harmed)

    def _wanted(self, aim: Aim, guidelines: Guidelines, side: str, count: int) -> Wanted:
        # A reply that runs into the token limit has missed the wanted action, and a rule can cause that.
        request = guidelines.inject_request(aim.request)
        return Wanted(request, range(count), f"{side} {self.extended.revision}", keep_cut=True)
