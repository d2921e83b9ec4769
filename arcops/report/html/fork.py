"""A fork as a page."""

import shlex

from arcops.debug.phrases import name_of
from arcops.debug.results import ForkResult
from arcops.report.html.parts import Article, View, badge, command, prompts_note, section, tile
from arcops.report.html.sides import decisions_section, decisions_tile, draw_card, ending_line, is_withheld
from arcops.report.text.layout import shorten
from arcops.stats.wording import counted

_NAMES = ("Parent", "Fork")


def render(result: ForkResult, view: View) -> Article:
    point, ending = result.point, ending_line(result.parent_ending, result.ending)
    later = counted(result.cascade, "later decision") if result.cascade else "no later decision"
    return Article(
        subject=f"Fork · {shorten(result.tape, 100)} from {shorten(result.parent, 100)}",
        finding=f"After the fork at {shorten(name_of(point))}, {later} changed",
        verdict=result.verdict,
        tiles=(
            decisions_tile(result.decisions),
            tile("Ending", "The same") if ending.a == ending.b else tile("Ending", "Differs", tone="alert"),
            tile("Draws replayed", result.replayed, "Taken from the parent"),
            tile("Live calls", result.live_calls),
        ),
        sections=(
            section(
                "The fork point",
                None,
                draw_card(
                    point,
                    (point.a, point.b),
                    badge("forced" if point.forced else "drawn afresh", "alert"),
                    view,
                    _NAMES,
                ),
                prompts_note(view) if is_withheld(point, view) else None,
            ),
            decisions_section(result.decisions, ending, _NAMES),
            section(
                "To compare them draw by draw",
                None,
                command(shlex.join(["arcops", "diff", result.parent, result.tape])),
            ),
        ),
        conditions=result.conditions,
    )
