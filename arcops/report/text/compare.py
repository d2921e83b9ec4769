"""A comparison as terminal text."""

from arcops.report.text.layout import conditions_line, interval, paragraph, sections, shorten, table
from arcops.studies.compare import CompareResult


def render(result: CompareResult) -> str:
    named = {"base": result.base, "other": result.other}
    sides = [(role, shorten(side.name), interval(side.score), side.runs, side.missing) for role, side in named.items()]
    tasks = f"Tasks: {result.better:,} better, {result.worse:,} worse"
    conditions = [f"{role.title()}. {conditions_line(side.conditions)}" for role, side in named.items()]
    return sections(
        table(("side", "results", "mean" if result.k == 1 else f"Pass^{result.k}", "runs", "missing"), sides),
        _against_floors(result),
        "" if result.p is None else f"{tasks}; sign-flip p = {result.p:.2g}.",
        "\n".join(conditions),
        *map(paragraph, result.notes),
        paragraph(result.verdict),
    )


def _against_floors(result: CompareResult) -> str:
    effect = interval(result.effect, signed=result.on == "score")
    rows = [("effect", effect, interval(result.flips), interval(result.text_flips), str(result.effect.n))]
    for kind in ("repeat", "rewording"):
        floors = [floor for floor in result.floors if floor.kind == kind]
        for floor in floors:
            size = f"{'at most ' if floor.upper_bound else ''}{floor.size:.3f}"
            rows.append((f"{kind} floor", size, interval(floor.flips), interval(floor.text_flips), str(floor.flips.n)))
        if not floors:
            rows.append((f"{kind} floor", "not measured", "-", "-", "-"))
    return table(("", "size [95% interval]", "scored answers changed", "raw text changed", "n"), rows)
