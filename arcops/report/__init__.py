"""Results in words and pictures. Measuring never renders, and rendering never measures.

A result is laid out once: `kinds.describe` turns it into blocks, which say what is to be shown and not how. `text`,
`markdown` and `html` each render any blocks, and know nothing of any kind of result.
"""

from arcops.report.kinds import describe
from arcops.report.markdown import as_markdown
from arcops.report.text import as_text
from arcops.results import Result


def render_text(result: Result, *, full: bool = False) -> str:
    """With `full`, no list or value is cut short."""
    return as_text(describe(result), full=full)


def render_markdown(result: Result) -> str:
    return as_markdown(describe(result))
