"""The rules that were tried, as terminal text."""

import textwrap

from arcops.report.text.layout import WIDTH, conditions_line, interval, paragraph, sections, shorten
from arcops.stats.wording import counted
from arcops.studies.actions import describe
from arcops.studies.learn import LearnResult, TriedRule


def render(result: LearnResult) -> str:
    return sections(
        f"Rules by {result.writer}, each tested on {result.samples:,} samples a side: {counted(result.calls, 'call')}",
        *map(_rule, result.rules),
        conditions_line(result.conditions),
        *map(paragraph, result.notes),
        paragraph(result.verdict),
    )


def _rule(rule: TriedRule) -> str:
    lines = [f"{rule.outcome.capitalize()}: step {shorten(rule.step)} of {shorten(rule.source)}"]
    lines += textwrap.wrap(rule.text, WIDTH, initial_indent="  > ", subsequent_indent="  > ")
    if rule.before and rule.after:
        moved = f"{rule.before.estimate:.0%} to {rule.after.estimate:.0%}, gain {interval(rule.gain, signed=True)}"
        lines.append(f"  {shorten(describe(rule.wanted), 48)}: {moved}")
    if rule.harmed:
        lines.append(f"  Harms {shorten(', '.join(rule.harmed), 90)}")
    return "\n".join(lines)
