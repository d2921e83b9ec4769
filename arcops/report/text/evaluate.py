"""An evaluation of guidelines as terminal text."""

from arcops.report.text.layout import conditions_line, interval, paragraph, sections, table
from arcops.stats.wording import counted
from arcops.studies.compare import CompareResult
from arcops.studies.evaluate import EvaluateResult


def render(result: EvaluateResult) -> str:
    rows = [
        (each.name, measure, *_figures(comparison))
        for each in result.sets
        for measure, comparison in ((f"Mean@{result.k}", each.mean), (f"Pass^{result.k}", each.pass_hat))
    ]
    reached = " and ".join(f"{each.reached:,} of {each.tasks:,} {each.name}" for each in result.sets)
    return sections(
        paragraph(
            f"{result.file} (revision {result.revision}): {counted(result.rules, 'rule')}, reaching {reached} tasks"
        ),
        table(("tasks", "measure", "without", "with", "effect [95% interval]", "floor", "n"), rows),
        conditions_line(result.conditions),
        *map(paragraph, result.notes),
        paragraph(result.verdict),
    )


def _figures(comparison: CompareResult | None) -> list[str]:
    if comparison is None:
        return ["-"] * 5
    floor = "-" if comparison.floor is None else f"{comparison.floor:.3f}"
    scores = [interval(side.score) for side in (comparison.base, comparison.other)]
    return [*scores, interval(comparison.effect, signed=True), floor, str(comparison.tasks)]
