"""From fragile steps to rules: a model writes each one, and only those that are shown to help are kept."""

import dataclasses
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from arcops.errors import ArcopsError
from arcops.files import parse_json, read_text
from arcops.guidelines.file import Rule, append_rules, one_line, with_added
from arcops.guidelines.prompts import task_of
from arcops.guidelines.store import Guidelines
from arcops.kernel.agent import Model
from arcops.stats.estimate import Estimate
from arcops.stats.intervals import rate_difference, wilson
from arcops.stats.wording import counted
from arcops.studies.rules.learn_result import LearnResult, TriedRule
from arcops.studies.rules.testing import Aim, Trial
from arcops.studies.rules.writing import rule_in, rule_request
from arcops.studies.scan.actions import Reading, describe
from arcops.studies.scan.journal import Journal
from arcops.studies.scan.prompts import unpacked
from arcops.studies.scan.result import ScanResult
from arcops.studies.scan.sampler import Budget, Sampler, Wanted, check_count
from arcops.studies.trials.cells import digest
from arcops.studies.trials.table import listed
from arcops.tape.redaction import redact

Scan = str | os.PathLike[str] | ScanResult
Toward = Literal["majority", "recorded"]

SAMPLES_MIN = 3  # With fewer, not even all against none is a gain.
_TASK_CHARACTERS_MAX = 1_000
_UNFINISHED = "samples are missing"


def learn_guidelines(
    client: Model,
    scans: Scan | Sequence[Scan],
    guidelines: str | os.PathLike[str],
    *,
    writer: Model | None = None,
    samples: int = 20,
    attempts: int = 2,
    toward: Toward = "majority",
    jobs: int = 4,
    max_calls: int | None = None,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
) -> LearnResult:
    """Add a tested rule for each fragile step of `scans` to the file `guidelines`, which is created if need be.

    `client` is the agent's model, and `writer` writes up to `attempts` rules a step. A rule is kept if, in `samples`
    samples with it and as many without, the wanted action gains with a 95% interval above zero, and no other step of
    that scan loses. The wanted action is the commonest or, with `toward="recorded"`, the recorded one.
    `jobs`, `max_calls`, `out` and `overwrite` are as for `scan`.
    """
    check_count("samples", samples, SAMPLES_MIN)
    check_count("attempts", attempts, 1)
    if toward not in ("majority", "recorded"):
        raise ArcopsError(f"Cannot steer toward {toward!r}. Choose 'majority' or 'recorded'.")
    if out is not None and os.path.realpath(out) == os.path.realpath(guidelines):
        raise ArcopsError(f"--out names the guidelines file, {guidelines}. Give the samples a file of their own.")
    results = [_loaded(each) for each in ([scans] if isinstance(scans, str | os.PathLike | ScanResult) else scans)]
    current = Guidelines.from_text(append_rules(guidelines, []))
    budget, journal = Budget(max_calls), None if out is None else Journal(out, overwrite=overwrite)
    tester, author = (Sampler(model, budget, journal, jobs=jobs) for model in (client, writer or client))
    learner = _Learner(tester, author, guidelines, current, samples, attempts, (writer or client).model, client.model)
    for scanned in results:
        learner.learn_from(scanned, toward)
    kept = sum(rule.outcome == "kept" for rule in learner.tried)
    result = LearnResult(
        file=str(guidelines),
        revision=learner.current.revision,
        writer=learner.writer_name,
        samples=samples,
        fragile_steps=sum(step.status == "fragile" for scanned in results for step in scanned.steps),
        kept=kept,
        calls=budget.calls,
        complete=not learner.passed_over[_UNFINISHED],
        rules=tuple(learner.tried),
        conditions=tester.conditions(),
        notes=(*tester.notes(), *(f"Writer: {note}" for note in author.notes()), *learner.notes()),
        verdict="",
    )
    return dataclasses.replace(result, verdict=" ".join(_verdict(result)))


def _loaded(scan: Scan) -> ScanResult:
    if isinstance(scan, ScanResult):
        return scan
    remedy = "Give what `arcops scan --json` printed, not the trajectory itself."
    return ScanResult.from_json(parse_json(read_text(scan), str(scan), remedy), str(scan))


@dataclasses.dataclass
class _Learner:
    tester: Sampler
    author: Sampler
    path: str | os.PathLike[str]
    current: Guidelines
    samples: int
    attempts: int
    writer_name: str
    model_name: str
    tried: list[TriedRule] = dataclasses.field(default_factory=list)
    passed_over: Counter[str] = dataclasses.field(default_factory=Counter)

    def learn_from(self, scan: ScanResult, toward: Toward) -> None:
        aims = list(_aims(scan, toward))
        for step, aim in zip(scan.steps, aims, strict=True):
            if step.status != "fragile":
                continue
            if any(rule.step_id == digest(aim.request) for rule in self.current.rules):
                self.passed_over["the file already has a rule learned there"] += 1
            elif toward == "majority" and step.flips == step.samples == len(step.alternatives) > 1:
                self.passed_over["no action was taken twice. Scan with --decision or --ignore-text"] += 1
            elif reason := self._learn(aim, [other for other in aims if other is not aim]):
                self.passed_over[reason] += 1

    def notes(self) -> Iterator[str]:
        for reason, count in self.passed_over.items():
            yield f"No rule for {counted(count, 'step')}: {reason}."

    def _learn(self, aim: Aim, others: list[Aim]) -> str | None:
        """The reason why the step got no rule, where its tests do not say."""
        failed: list[str] = []
        for attempt in range(self.attempts):
            request = rule_request(aim.request["messages"], aim.wanted, aim.unwanted, failed)
            [replies] = self.author.sample([Wanted(request, range(attempt, attempt + 1), "rule", True)], "writing")
            if not replies:
                return _UNFINISHED
            if not (text := redact(rule_in(replies[0]) or "")) or text in failed:
                continue
            task = one_line(task_of(aim.request))[:_TASK_CHARACTERS_MAX]
            rule = Rule(text, task, step_id=digest(aim.request))
            extended = Guidelines.from_text(with_added(self.current.text, [rule]))
            self.tried.append(
                tried := Trial(self.tester, self.samples, text, self.current, extended).judge(aim, others)
            )
            if tried.outcome == "unfinished" or tried.before is None or tried.after is None:
                return _UNFINISHED
            if tried.outcome == "kept":
                evidence = self._evidence(aim, tried.before, tried.after)
                self.current = Guidelines.from_text(
                    append_rules(self.path, [dataclasses.replace(rule, evidence=evidence)])
                )
                return None
            if rate_difference(wilson(self.samples, self.samples), tried.before).low <= 0:
                return f"flips there are too rare for {self.samples} samples to show a gain. Raise --samples"
            failed.append(text)
        return None if failed else "the writer's replies held none"

    def _evidence(self, aim: Aim, before: Estimate, after: Estimate) -> str:
        return (
            f"{describe(aim.wanted)[:100]} went from {before.estimate:.0%} to {after.estimate:.0%} of {self.samples} "
            f"samples of {self.model_name}, at step {aim.name} of {aim.source}. Written by {self.writer_name}."
        )


def _aims(scan: ScanResult, toward: Toward) -> Iterator[Aim]:
    reading = Reading(scan.decision, scan.ignore_text)
    for step, request in zip(scan.steps, unpacked(step.prompt for step in scan.steps), strict=True):
        votes: list[tuple[Any, int]] = [(step.recorded, step.samples - step.flips + 1)]  # The recording votes too.
        votes += [(each.action, each.count) for each in step.alternatives]
        if toward == "majority":
            votes.sort(key=lambda vote: -vote[1])
        wanted, *unwanted = (action for action, _ in votes)
        yield Aim(scan.source, step.name, request, reading, wanted, tuple(unwanted))


def _verdict(result: LearnResult) -> Iterator[str]:
    if not result.fragile_steps:
        yield "The scans have no fragile step, so there is nothing to learn."
        return
    if not result.complete:
        yield "Incomplete: some rules could not be written or tested, and none of those was kept."
    yield f"Kept {result.kept:,} of {counted(len(result.rules), 'rule')} tried"
    yield f"for {counted(result.fragile_steps, 'fragile step')}, in {result.file}."
    if harmed := [name for rule in result.rules for name in rule.harmed]:
        yield f"Some helped their own step and were dropped for harming {listed(list(dict.fromkeys(harmed)))}."
    if result.kept:
        yield "A kept rule makes one action likelier, right or wrong, and its gain here flatters it."
        yield "Read the rules, then measure them on fresh runs with `arcops guidelines evaluate`."
