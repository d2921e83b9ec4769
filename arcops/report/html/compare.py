"""A comparison as a page."""

from arcops.report.html.charts import Row, band, bar, ends, figure, key, row_chart, rule, wash_key, whisker
from arcops.report.html.figures import ABSENT, Style, p_value, recounted, shown, with_span
from arcops.report.html.markup import Child, Markup, tag
from arcops.report.html.parts import Article, View, conditions_list, interval_detail, section, table_behind, tile
from arcops.report.html.scale import Scale
from arcops.report.text.layout import shorten
from arcops.stats.wording import points
from arcops.studies.compare import CompareResult, Floor

_FLOOR_NAMES = {"repeat": "Running the base again", "rewording": "Rewording the tasks"}


def render(result: CompareResult, view: View) -> Article:
    sides = {"Base": result.base, "Other": result.other}
    conditions = (
        tag("div", tag("h3", f"{role}: {shorten(side.name)}"), conditions_list(side.conditions))
        for role, side in sides.items()
    )
    changed = ", ".join(result.conditions_changed)
    return Article(
        subject=f"Comparison · {shorten(result.other.name)} against {shorten(result.base.name)}",
        finding=_finding(result),
        verdict=result.verdict,
        tiles=_tiles(result),
        sections=(
            _against_floors(result),
            _changed_answers(result),
            section("The two sides", changed and f"They differ in: {changed}.", tag("div.beside", conditions)),
        ),
        notes=result.notes,
        simulated=result.base.conditions.simulated or result.other.conditions.simulated,
    )


def _finding(result: CompareResult) -> Child:
    size = result.effect.estimate
    effect: Child = "The difference"
    if result.on == "answers":
        effect = f"A change in {size:.0%} of answers"
    elif size:
        lower, higher = (result.base, result.other) if size > 0 else (result.other, result.base)
        gap = recounted(points(abs(size)), "pass_shift", result.k, lower.tallies, higher.tallies)
        effect = "A gain of " if size > 0 else "A loss of ", gap
    if result.floor is None:
        return effect, " cannot be judged without a noise floor"
    if not result.real:
        return effect, " cannot be told from noise"
    return effect, f" is real, {'and clear of' if result.clear else 'but close to'} the noise floor"


def _style(result: CompareResult) -> Style:
    return "points" if result.on == "score" else "percent"


def _size(size: float | None, result: CompareResult) -> str:
    return shown(size, _style(result)).replace("+", "\N{PLUS-MINUS SIGN}")


def _tiles(result: CompareResult) -> list[Child]:
    base, other, style = result.base, result.other, _style(result)
    measure = "mean" if result.k == 1 else f"Pass^{result.k}"
    found: list[Child] = [
        tile(
            f"{role} {measure}",
            recounted(shown(score.estimate), "pass_hat", result.k, side.tallies),
            interval_detail(score),
        )
        for role, side in (("Base", base), ("Other", other))
        if (score := side.score)
    ]
    effect = shown(result.effect.estimate, style)
    checked = recounted(effect, "pass_shift", result.k, base.tallies, other.tallies) if result.on == "score" else effect
    found.append(tile("Effect", checked, interval_detail(result.effect, style), "main" if result.real else ""))
    detail = "The largest that was measured" if result.floors else "Not measured, so not zero"
    return [*found, tile("Noise floor", _size(result.floor, result), detail)]


def _floor_name(floor: Floor) -> Child:
    return _FLOOR_NAMES[floor.kind], " ", tag("small", shorten(floor.source))


def _against_floors(result: CompareResult) -> Markup:
    signed, style, floor = result.on == "score", _style(result), result.floor or 0
    title = "Change in score, in percentage points" if signed else "Share of answers that changed"
    scale = Scale.over(title, [-floor * signed, floor, *ends([result.effect])], "points" if signed else "percent")
    rows = [Row(tag("b", "The effect"), whisker(scale, result.effect), [with_span(result.effect, style)])]
    for each in result.floors:
        size = ("at most " if each.upper_bound else "") + _size(each.size, result)
        rows.append(
            Row(_floor_name(each), [bar(scale, end, "faint") for end in (-each.size * signed, each.size)], [size])
        )
    measured = [each.kind for each in result.floors]
    rows += [
        Row(name, None, [tag("small", "not measured")]) for kind, name in _FLOOR_NAMES.items() if kind not in measured
    ]
    tasks = f" Tasks: {result.better:,} better, {result.worse:,} worse; sign-flip p = {p_value(result.p)}."
    return section(
        "The effect against its floor",
        "A floor is how far the measure moves when nothing that matters has changed. An effect is real when it is "
        f"beyond chance and outside the largest floor, and clear when its whole interval is.{tasks * signed}",
        figure(
            row_chart(scale, rows, ["Size"], (band(scale, -floor * signed, floor), rule(scale, 0))),
            table_behind(("Change", "Size"), [(row.name, *row.values) for row in rows]),
            key("dot", "main", "Effect, with its 95% interval"),
            wash_key("faint", "Within the noise floor") if result.floors else None,
        ),
    )


def _changed_answers(result: CompareResult) -> Markup:
    scale = Scale.shares("Share of answers that changed")
    changes = [(tag("b", "The other side"), result.flips, result.text_flips, ABSENT)]
    floors = [(_floor_name(f), f.flips, f.text_flips, with_span(f.excess, "points")) for f in result.floors]
    rows = [
        Row(
            name,
            (whisker(scale, scored, y=35 if text else 50), whisker(scale, text, "faint", "ring", y=68)),
            [with_span(scored), with_span(text)],
        )
        for name, scored, text, _ in (*changes, *floors)
    ]
    cells = [(name, with_span(scored), with_span(text), excess) for name, scored, text, excess in (*changes, *floors)]
    return section(
        "How often an answer changes",
        "Floors are measured on what is scored. Raw text is shown beside it, since wording can change when the answer "
        "does not.",
        figure(
            row_chart(scale, rows, ["Scored", "Raw text"]),
            table_behind(("Change", "Scored answers", "Raw text", "The other side's excess"), cells),
            key("dot", "main", "Scored answer"),
            key("ring", "faint", "Raw text") if any(text for _, _, text, _ in (*changes, *floors)) else None,
        ),
    )
