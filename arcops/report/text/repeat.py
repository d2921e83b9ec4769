"""Repeated runs as terminal text."""

from arcops.report.text.layout import conditions_line, paragraph, sections, table
from arcops.studies.repeat_result import RepeatResult


def render(result: RepeatResult) -> str:
    verdicts = {arm: [row.get("passed") for row in result.rows if row.get("arm") == arm] for arm in result.arms}
    rows = [(arm, len(each), each.count(True), each.count(False), each.count(None)) for arm, each in verdicts.items()]
    return sections(
        table(("arm", "runs", "passed", "failed", "missing"), rows),
        conditions_line(result.conditions),
        *map(paragraph, result.notes),
        paragraph(result.verdict),
    )
