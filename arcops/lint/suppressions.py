"""Comments that accept a finding: `# arcops: ignore[clock] -- the reason`, or `ignore-file` for a whole file."""

import contextlib
import io
import re
import tokenize
from collections.abc import Collection, Iterator
from typing import NamedTuple

from arcops.lint.sources import KINDS

EXAMPLE = "# arcops: ignore[clock] -- only times a log line"
_MENTION = re.compile(r"#\s*arcops\s*:\s*(?=ignore)", re.IGNORECASE)
_DIRECTIVE = re.compile(r"ignore(-file)?\s*\[([^\]]*)\]([^#]*)", re.IGNORECASE)
_LAYOUT = (tokenize.NL, tokenize.NEWLINE, tokenize.INDENT, tokenize.DEDENT, tokenize.ENDMARKER)


class Comment(NamedTuple):
    line: int
    column: int
    kinds: tuple[str, ...]
    fault: str  # Why it does not count, if it does not.
    lines: range | None  # Those that it covers; None for the whole file.

    def covers(self, kind: str, line: int) -> bool:
        return not self.fault and kind in self.kinds and (self.lines is None or line in self.lines)


def comments_in(source: str) -> list[Comment]:
    """A comment covers the statement that it ends or stands in, or else the next. Of a block, only the first line."""
    if "rcops" not in source or not _MENTION.search(source):
        return []
    found: list[Comment] = []
    waiting: list[tokenize.TokenInfo] = []
    first_line = 0
    with contextlib.suppress(tokenize.TokenError):  # The file has parsed, so this is about how it ends.
        for token in tokenize.generate_tokens(io.StringIO(source).readline):
            if token.type == tokenize.COMMENT:
                waiting += [token] * bool(_MENTION.search(token.string))
            elif token.type not in _LAYOUT:
                first_line = first_line or token.start[0]
            elif token.type == tokenize.NEWLINE and first_line:
                found += [_parse(comment, range(first_line, token.start[0] + 1)) for comment in waiting]
                waiting, first_line = [], 0
    return found + [_parse(comment, range(0)) for comment in waiting]


def _parse(token: tokenize.TokenInfo, lines: range) -> Comment:
    line, column = token.start
    directive = _DIRECTIVE.match(_MENTION.split(token.string, 1)[1])
    kinds = tuple(directive[2].replace(",", " ").lower().split()) if directive else ()
    unknown = [kind for kind in kinds if kind not in KINDS or kind == "suppression"]
    fault = ""
    if not directive or not kinds:
        fault = "The suppression names no kind."
    elif unknown:
        fault = f"The suppression names `{unknown[0]}`, which is not a kind that can be suppressed."
    elif not re.search(r"\w", directive[3]):
        fault = "The suppression gives no reason."
    return Comment(line, column + 1, kinds, fault, None if directive and directive[1] else lines)


def complaints(
    comments: list[Comment], used: Collection[tuple[int, str]], checked: Collection[str]
) -> Iterator[tuple[Comment, str, str]]:
    """Each comment at fault, why, and the fix. `used` holds the line and kind of each that suppressed something."""
    for comment in comments:
        unused = [kind for kind in comment.kinds if kind in checked and (comment.line, kind) not in used]
        if comment.fault:
            yield comment, comment.fault, f"Write it as `{EXAMPLE}`."
        elif unused:
            yield comment, f"The suppression of `{unused[0]}` is unused.", "Remove it."
