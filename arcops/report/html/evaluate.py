"""An evaluation of guidelines as a page."""

from arcops.report.html.charts import Row, band, ends, figure, key, row_chart, rule, wash_key, whisker
from arcops.report.html.figures import recounted, shown, with_span
from arcops.report.html.markup import Markup, tag
from arcops.report.html.parts import Article, View, interval_detail, section, table_behind, tile
from arcops.report.html.scale import Scale
from arcops.report.text.layout import shorten
from arcops.stats.wording import counted
from arcops.studies.compare import CompareResult
from arcops.studies.evaluate import EvaluateResult, TaskSet

_Measured = tuple[TaskSet, str, CompareResult]
_TASKS = {"same": "the same tasks", "held-out": "held-out tasks"}


def render(result: EvaluateResult, view: View) -> Article:
    measured = [
        (each, measure, comparison)
        for each in result.sets
        for measure, comparison in ((f"Mean@{result.k}", each.mean), (f"Pass^{result.k}", each.pass_hat))
        if comparison
    ]
    return Article(
        subject=f"Guidelines evaluated · {counted(result.rules, 'rule')} in {shorten(result.file, 100)}, "
        f"revision {shorten(result.revision)}",
        finding=_finding(measured),
        verdict=result.verdict,
        tiles=[_tile(*each) for each in measured],
        sections=[_effects(measured)] if measured else (),
        notes=result.notes,
        conditions=result.conditions,
    )


def _finding(measured: list[_Measured]) -> str:
    if not measured:
        return "The rules could not be judged"
    real = [(_TASKS[each.name], found.effect.estimate > 0) for each, _, found in measured if found.real]
    places = {
        verb: " and ".join(dict.fromkeys(tasks for tasks, gained in real if gained == up))
        for verb, up in (("help", True), ("do harm", False))
    }
    effects = ", and ".join(f"{verb} on {tasks}" for verb, tasks in places.items() if tasks)
    return f"The rules {effects}" if effects else "The rules' effect cannot be told from noise"


def _tile(tasks: TaskSet, measure: str, found: CompareResult) -> Markup:
    effect = recounted(
        shown(found.effect.estimate, "points"), "pass_shift", found.k, found.base.tallies, found.other.tallies
    )
    tone = "" if not found.real else "main" if found.effect.estimate > 0 else "alert"
    return tile(f"{measure} on {_TASKS[tasks.name]}", effect, interval_detail(found.effect, "points"), tone)


def _effects(measured: list[_Measured]) -> Markup:
    floors = [found.floor or 0 for _, _, found in measured]
    reach = [-max(floors), max(floors), *ends(found.effect for _, _, found in measured)]
    scale = Scale.over("Change with the rules, in percentage points", reach, "points")
    rows = [
        Row(
            (measure, tag("small", "real" if found.real else "within noise")),
            (band(scale, -floor, floor), whisker(scale, found.effect)),
            [with_span(found.effect, "points")],
            f"{_TASKS[each.name]}: a rule reached {each.reached:,} of {each.tasks:,}",
        )
        for (each, measure, found), floor in zip(measured, floors, strict=True)
    ]
    cells = [
        (
            f"{measure} on {_TASKS[each.name]}",
            *(with_span(side.score) for side in (found.base, found.other)),
            with_span(found.effect, "points"),
            shown(found.floor, "points").lstrip("+"),
            each.missing,
        )
        for each, measure, found in measured
    ]
    return section(
        "Each effect against its floor",
        "The floor is how far the measure moves when the agent is simply run again without the rules.",
        figure(
            row_chart(scale, rows, ["Effect"], rule(scale, 0)),
            table_behind(("Measure", "Without", "With", "Effect", "Floor", "Missing runs"), cells),
            key("dot", "main", "Effect, with its 95% interval"),
            wash_key("faint", "Within the noise floor"),
        ),
    )
