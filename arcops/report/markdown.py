"""Blocks as Markdown, for a pull request or a job summary. It has what the terminal has, in the same order."""

import re
from collections.abc import Sequence

from arcops.report.blocks import Blocks
from arcops.report.text import TextWriter

# An interval and its star are no markup, and read better without backslashes.
_MARKUP = re.compile(r"(?P<interval> \[[-+\d.]+, [-+\d.]+\](?: \*$|(?![(\[:])))|[\\`*_\[\]<>|&~#$@]")


def as_markdown(blocks: Blocks) -> str:
    return _MarkdownWriter().document(blocks)


class _MarkdownWriter(TextWriter):
    def heading(self, title: str) -> str:
        return f"### {_escaped(title)}"

    def paragraph(self, text: str) -> str:
        return _escaped(text)

    def grid(self, header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
        names, *cells = ([_escaped(cell) for cell in row] for row in (header, *rows))
        return "\n".join(f"| {' | '.join(row)} |" for row in (names, ["---"] * len(names), *cells))

    def verbatim(self, text: str) -> str:
        """Indented and not fenced, because users' text could close a fence."""
        return "\n".join(f"    {line}" for line in text.splitlines())


def _escaped(text: str) -> str:
    return _MARKUP.sub(lambda found: found["interval"] or f"\\{found[0]}", " ".join(text.split()))
