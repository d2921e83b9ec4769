"""The two ways to accept a finding.

A comment accepts one for good: `# arcops: ignore[clock] -- the reason`, or `ignore-file` for a whole file. A baseline
holds the findings that a project has accepted for now, so that only new ones fail its CI.
"""

import contextlib
import io
import json
import os
import re
import tokenize
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from arcops.errors import ArcopsError
from arcops.lint.result import Finding
from arcops.lint.sources import KINDS

EXAMPLE = "# arcops: ignore[clock] -- only times a log line"
_MENTION = re.compile(r"#\s*arcops\s*:\s*(?=ignore)", re.IGNORECASE)
_DIRECTIVE = re.compile(r"ignore(-file)?\s*\[([^\]]*)\]([^#]*)", re.IGNORECASE)
_LAYOUT = (tokenize.NL, tokenize.NEWLINE, tokenize.INDENT, tokenize.DEDENT, tokenize.ENDMARKER)
_FORMAT, _VERSION = "arcops.lint-baseline", 1
_FIELDS = ("path", "kind", "function", "fingerprint")
_Entry = tuple[str, ...]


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


class Baseline:
    """Entries hold no line numbers, and their paths are relative to the file, so they survive edits and clones."""

    def __init__(self, file: Path, *, may_be_new: bool = False) -> None:
        self.file, self._folder = file, file.resolve().parent
        is_new = may_be_new and (not file.exists() or not file.stat().st_size)
        self._entries = Counter(() if is_new else self._read())

    def _read(self) -> list[_Entry]:
        try:
            data = json.loads(self.file.read_bytes())
            if data["format"] != _FORMAT:
                raise ValueError
            if data["version"] != _VERSION:
                raise ArcopsError(f"{self.file} has format version {data['version']!r:.20}. Upgrade arcops.")
            return [tuple(str(entry[name]) for name in _FIELDS) for entry in data["findings"]]
        except FileNotFoundError:
            raise ArcopsError(f"The baseline {self.file} does not exist. Create it with --update-baseline.") from None
        except (ValueError, LookupError, TypeError, RecursionError):
            remedy = "Check the name, restore the file, or write a new one with --update-baseline."
            raise ArcopsError(f"{self.file} is not a lint baseline, or is damaged. {remedy}") from None

    def _relative(self, path: str) -> str:
        return Path(os.path.relpath(os.path.realpath(path), self._folder)).as_posix()

    def _entry(self, finding: Finding) -> _Entry:
        return (self._relative(finding.path), finding.kind, finding.function, finding.fingerprint)

    def _in_scope(self, paths: Iterable[str], kinds: Collection[str]) -> Counter[_Entry]:
        """The entries that this run could have found again, and those of files that are gone."""
        linted = set(map(self._relative, paths))
        return Counter(
            {
                entry: count
                for entry, count in self._entries.items()
                if (entry[0] in linted and entry[1] in kinds) or not os.path.exists(self._folder / entry[0])
            }
        )

    def split(self, findings: list[Finding], paths: Iterable[str], kinds: Collection[str]) -> tuple[list[Finding], int]:
        """The findings that are new, and the number of entries that match nothing any more."""
        left, new = self._in_scope(paths, kinds), []
        for finding in findings:
            if left[entry := self._entry(finding)] > 0:
                left[entry] -= 1
            else:
                new.append(finding)
        return new, left.total()

    def update(self, findings: list[Finding], paths: Iterable[str], kinds: Collection[str]) -> None:
        self._entries = self._entries - self._in_scope(paths, kinds) + Counter(map(self._entry, findings))
        # An entry a line keeps diffs and merges small.
        lines = [json.dumps(dict(zip(_FIELDS, entry, strict=True))) for entry in sorted(self._entries.elements())]
        listed = ",".join(f"\n  {line}" for line in lines)
        text = f'{{"format": "{_FORMAT}", "version": {_VERSION}, "findings": [{listed}\n]}}\n'
        self.file.write_text(text, encoding="utf-8", newline="\n")
