"""Making a ladder's runs on an executor. Each part takes whole inputs, so reused replies need no shared store.

A part is a pure function from journals to journals. If an executor runs one twice, only one answer is ever kept.
"""

import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path

from arcops.ladder.climb import Climb, Effort
from arcops.ladder.journal import Journal
from arcops.ladder.plan import Plan
from arcops.runner.executors import results_of
from arcops.runner.pool import dealt

_Packed = dict[int, dict[str, bytes]]


def climb_on(executor: Executor, plan: Plan, effort: Effort, work: Path, advance: Callable[[int], None]) -> str | None:
    """`effort.jobs` is the number of parts. Returns the reason, if any part was stopped early."""
    journals = [Journal(work, position) for position in range(len(plan.inputs))]
    done = [sum(1 for _ in journal.rows()) for journal in journals]
    due = [position for position, count in enumerate(done) if count < plan.runs * len(plan.variants)]
    parts, stopped = dealt(due, effort.jobs), None
    calls = (
        (_part_of(plan, part), replace(effort, jobs=1, max_calls=_share(effort.max_calls, number, len(parts))), packed)
        for number, part in enumerate(parts)
        for packed in [{position: journals[position].pack() for position in part}]
    )
    for _, (packed, reason) in results_of(executor, climb_part, calls):
        stopped = stopped or reason
        for position, files in packed.items():
            journals[position].unpack(files)
            advance(sum(1 for _ in journals[position].rows()) - done[position])
    return stopped


def climb_part(plan: Plan, effort: Effort, packed: _Packed) -> tuple[_Packed, str | None]:
    # arcops: ignore[id] -- a scratch folder, whose name is in no result
    with tempfile.TemporaryDirectory(prefix="arcops-") as folder:
        journals = {position: Journal(Path(folder), position) for position in packed}
        for position, journal in journals.items():
            journal.unpack(packed[position])
        stopped = Climb(plan, effort, Path(folder), list(packed)).run()
        return {position: journal.pack() for position, journal in journals.items()}, stopped


def _part_of(plan: Plan, positions: Sequence[int]) -> Plan:
    """The plan without the inputs of other parts, which need not travel."""
    inputs = [None] * len(plan.inputs)
    for position in positions:
        inputs[position] = plan.inputs[position]
    return replace(plan, inputs=inputs)


def _share(budget: int | None, number: int, parts: int) -> int | None:
    return None if budget is None else len(range(number, budget, parts))
