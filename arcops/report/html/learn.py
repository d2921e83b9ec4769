"""The rules that were tried, as a page."""

from arcops.report.html.charts import Row, figure, key, row_chart, whisker
from arcops.report.html.figures import recounted, spelled, with_span
from arcops.report.html.markup import Child, Markup, tag
from arcops.report.html.parts import (
    Article,
    View,
    badge,
    clipped,
    code,
    facts,
    left_out,
    out_of,
    section,
    table_behind,
    tile,
)
from arcops.report.html.scale import Scale
from arcops.report.html.sides import card
from arcops.report.text.layout import shorten
from arcops.stats.wording import counted
from arcops.studies.actions import describe
from arcops.studies.learn import LearnResult, TriedRule

_RULES_MAX = 100
_TONES = {"kept": "second", "unproven": "", "harmful": "alert", "unfinished": "caution"}


def render(result: LearnResult, view: View) -> Article:
    rules = list(enumerate(result.rules, 1))
    kept = recounted(f"{result.kept:,}", "sum", [int(rule.outcome == "kept") for rule in result.rules])
    cards = (*(_card(*each) for each in rules[:_RULES_MAX]), left_out(len(rules), _RULES_MAX))
    return Article(
        subject=f"Guidelines learned · {shorten(result.file, 100)}, revision {shorten(result.revision)}",
        finding=(kept, f" of {counted(len(rules), 'rule')} passed the test") if rules else "No rule was tried",
        verdict=result.verdict,
        tiles=(
            tile("Rules kept", out_of(kept, len(rules)), f"Written by {shorten(result.writer)}"),
            tile("Fragile steps", result.fragile_steps),
            tile("Calls", result.calls, f"{counted(result.samples, 'sample')} with each rule, and without"),
        ),
        sections=(_rates(rules), section("The rules", None, *cards)) if rules else (),
        notes=result.notes,
        conditions=result.conditions,
    )


def _rates(rules: list[tuple[int, TriedRule]]) -> Markup:
    scale = Scale.shares("Fresh samples that took the wanted action")
    rows = [
        Row(
            (f"Rule {number}: {rule.outcome}", tag("small", f"at step {shorten(rule.step)}")),
            (whisker(scale, rule.before, "faint", "ring", y=32), whisker(scale, rule.after, y=68)),
            [with_span(rule.gain, "points")],
        )
        for number, rule in rules[:_RULES_MAX]
    ]
    cells = [
        (f"Rule {number}", with_span(rule.before), with_span(rule.after), with_span(rule.gain, "points"))
        for number, rule in rules
    ]
    return section(
        "Each step, without its rule and with it",
        "A rule is kept if it raises the wanted action beyond chance, and harms no other step.",
        figure(
            row_chart(scale, rows, ["Gain"]),
            table_behind(("Rule", "Without", "With", "Gain"), cells),
            key("ring", "faint", "Without the rule"),
            key("dot", "main", "With it"),
        ),
    )


def _card(number: int, rule: TriedRule) -> Markup:
    known: dict[str, Child] = {
        "step": clipped(f"{rule.step} of {rule.source}"),
        "wanted": code(describe(rule.wanted)),
        "gain": spelled(rule.gain, "points") if rule.gain else None,
        "harms": clipped(", ".join(rule.harmed)),
    }
    return card(
        tag("h3.place", f"Rule {number}", badge(rule.outcome, _TONES[rule.outcome])),
        tag("blockquote", clipped(rule.text)),
        facts({name: fact for name, fact in known.items() if fact}),
    )
