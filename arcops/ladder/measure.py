"""From journals to a result. One input is in memory at a time."""

import functools
from dataclasses import replace

from arcops.entropy.sources import SOURCES
from arcops.ladder import advice
from arcops.ladder.census import Census, sources_closed
from arcops.ladder.journal import Journal
from arcops.ladder.leaks import find_leak
from arcops.ladder.pins import pinned_rungs
from arcops.ladder.plan import Plan
from arcops.ladder.result import MEASURES, LadderResult, Leak, Rung
from arcops.ladder.rungs import Figures, RungTally, figures_of
from arcops.ladder.runs import Exhibits, run_from
from arcops.ladder.trial import Row, shown
from arcops.ladder.workspace import Workspace
from arcops.runner.tasks import task_of
from arcops.stats.significance import holm
from arcops.tape.redaction import redact, register_environment


def measure(plan: Plan, workspace: Workspace, command: str, stopped: str | None) -> LadderResult:
    register_environment()
    measurement = _Measurement(plan, workspace)
    census, rungs = measurement.census, measurement.rungs()
    result = LadderResult(
        target=plan.target.spec,
        command=redact(command),
        inputs=tuple(_shown_input(value) for value in plan.inputs),
        runs_per_input=plan.runs,
        complete=census.totals["runs"] == plan.total,
        sources=sources_closed(census.sites, SOURCES),
        rungs=tuple(rungs[: plan.leak_check + 1]),
        views=tuple(rungs[plan.leak_check + 1 :]),
        steps=tuple(replace(step, pair=None) for step in measurement.tallies[0].steps),
        leaks=tuple(measurement.leaks),
        failures=census.failures,
        sites=census.sites,
        folder=str(workspace.folder),
        conditions=census.conditions(),
        advice=(),
        notes=(),
        verdict="",
    )
    notes = advice.notes(result, census, plan, output_decides=measurement.output_decides)
    return replace(result, advice=advice.advice(result), notes=notes, verdict=advice.verdict(result, plan, stopped))


def _shown_input(value: object) -> str:
    task = task_of(value)
    text = redact(task) if isinstance(task, str) else ""
    return text if 0 < len(text) <= len(shown(text)) else redact(shown(task))


class _Measurement:
    def __init__(self, plan: Plan, workspace: Workspace) -> None:
        self._plan, self._workspace = plan, workspace
        journals = [Journal(workspace.work, position) for position in range(len(plan.inputs))]
        self.output_decides = not any(row.get("steps") for journal in journals for row in journal.rows())
        shown_variants = [variant for variant in plan.variants if variant.role != "pin"]
        self.tallies = [RungTally(variant, keep_steady_steps=variant.against is None) for variant in shown_variants]
        self.census = Census()
        self.leaks: list[Leak] = []
        self._agreements: list[list[float | None]] = []
        for position, journal in enumerate(journals):
            self._add_input(position, journal)

    def _add_input(self, position: int, journal: Journal) -> None:
        by_variant: list[dict[int, Row]] = [{} for _ in self._plan.variants]
        for row in journal.rows():
            by_variant[row["variant"]].setdefault(row["repeat"], row)
        figures: list[Figures] = []
        for number, (variant, by_repeat) in enumerate(zip(self._plan.variants, by_variant, strict=True)):
            rows = [by_repeat[repeat] for repeat in sorted(by_repeat)]
            runs = [run_from(row, journal.folder, output_decides=self.output_decides) for row in rows]
            exhibits = Exhibits(self._workspace, self._plan, position, f"{number}-{variant.name}")
            for row, run in zip(rows, runs, strict=True):
                self.census.add(position, row, functools.partial(exhibits.tape, run))
            figures.append(figures_of(runs))
            if variant.role != "pin":
                before = None if variant.against is None else figures[variant.against]
                self.tallies[number].count(rows)
                self.tallies[number].add(runs, figures[-1], before, exhibits)
            if number == self._plan.leak_check and (leak := find_leak(runs, exhibits)):
                self.leaks.append(leak)
        self._agreements.append([figure.value if (figure := each["decisions"]) else None for each in figures])

    def rungs(self) -> list[Rung]:
        variants, p_values = self._plan.variants, self._corrected_p_values()
        pinned = pinned_rungs(variants, self._agreements)
        return [
            tally.rung(
                None if variant.against is None else variants[variant.against].name,
                sources_closed(self.census.sites, variant.closed),
                p_values[number],
                pinned.get(number),
            )
            for number, (tally, variant) in enumerate(zip(self.tallies, variants, strict=False))
        ]

    def _corrected_p_values(self) -> list[dict[str, float]]:
        """The rungs are one family of tests, and the views another."""
        corrected: list[dict[str, float]] = [{} for _ in self.tallies]
        first_view = self._plan.leak_check + 1
        for family in (range(1, first_view), range(first_view, len(self.tallies))):
            for name in MEASURES:
                for number, p in zip(family, holm([self.tallies[at].gains[name].p() for at in family]), strict=True):
                    corrected[number][name] = p
        return corrected
