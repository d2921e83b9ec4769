"""Findings that a project has accepted for now, so that only new ones fail its CI."""

import json
import os
from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path

from arcops.errors import ArcopsError
from arcops.lint.result import Finding

_FORMAT, _VERSION = "arcops.lint-baseline", 1
_FIELDS = ("path", "kind", "function", "fingerprint")
_Entry = tuple[str, ...]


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
