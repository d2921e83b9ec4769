"""A fork as terminal text."""

import shlex

from arcops.debug.phrases import ending_text, name_of, said
from arcops.debug.results import ForkResult
from arcops.report.text.decisions import changed_decisions, contrasted
from arcops.report.text.layout import paragraph, sections
from arcops.stats.wording import counted

_VALUE_WIDTH = 80


def render(result: ForkResult) -> str:
    point = result.point
    title = ", ".join(filter(None, (name_of(point), point.source, point.at)))
    return sections(
        _both(f"{'Forced' if point.forced else 'Drew afresh'} {title}", said(point.a), said(point.b)),
        changed_decisions(result.decisions, ("parent", "fork")),
        _both("Ending", ending_text(result.parent_ending), ending_text(result.ending)),
        f"Took {counted(result.replayed, 'draw')} from the parent and made {counted(result.live_calls, 'live call')}. "
        f"To compare them:\n  {shlex.join(['arcops', 'diff', result.parent, result.tape])}",
        paragraph(result.verdict),
    )


def _both(title: str, parent: str, fork: str) -> str:
    return "{}\n  parent  {}\n  fork    {}".format(title, *contrasted(parent, fork, _VALUE_WIDTH))
