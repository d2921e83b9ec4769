"""From a file, a result or rows in memory to a table of trials."""

import functools
import itertools
import math
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from arcops.errors import ArcopsError
from arcops.results import Result
from arcops.studies.trials import cells, dates
from arcops.studies.trials.columns import Columns, KeyPath, find_path, plain_name, values_at
from arcops.studies.trials.files import Batch, in_batches, read_batches
from arcops.studies.trials.formats import Unfolder, trial_columns
from arcops.studies.trials.table import CONDITION_ROLES, Trials, listed

Source = str | os.PathLike[str] | Result | Iterable[Mapping[str, Any]]

_ALWAYS = ("task", "trial", "passed", "error", "status", "round", "arm", "endpoint", *CONDITION_ROLES)
_READERS: dict[str, Callable[[Any], Any]] = {
    "error": cells.outage,
    "status": cells.outage,
    "date": dates.day,
    "tokens": cells.amount,
    "steps": cells.amount,
    "seconds": functools.partial(cells.amount, whole=False),
    "calls": cells.calls,
    "answer": cells.answer,
    "text": cells.content,
}
_KINDS = {bool: "true or false", int: "a number", float: "a number", str: "text"}


def read_trials(
    source: Source,
    roles: Sequence[str] = (),
    *,
    columns: Mapping[str, str] | None = None,
    where: Mapping[str, object] | None = None,
    threshold: float | None = None,
    name: str = "the rows",
) -> Trials:
    """Read the columns that every study needs, and those of `roles`. `name` stands for a source that has no path."""
    if threshold is not None and not math.isfinite(threshold):
        raise ArcopsError(f"A threshold of {threshold} is not a score. Give the lowest score that passes.")
    trials = Trials(os.fspath(source) if isinstance(source, str | os.PathLike) else name)
    reader = _Reader(trials, Columns(columns), (*_ALWAYS, *roles), threshold)
    if isinstance(source, str | os.PathLike):
        batches = read_batches(source, reader.is_header, trials.notes)
    elif not isinstance(source, Result | Iterable) or hasattr(source, "columns"):
        raise ArcopsError(
            f"Cannot read results from a {type(source).__name__}. Give a path, or a list of dicts, one a trial, "
            "such as a DataFrame's to_dict('records')."
        )
    else:
        rows = [source.to_json()] if isinstance(source, Result) else [source] if isinstance(source, dict) else source
        batches = in_batches("row", enumerate(rows, 1))
    try:
        for batch in batches:
            reader.add(batch, where or {})
    except RecursionError:
        raise ArcopsError(f"{trials.where} is nested too deeply to read. Export flat rows.") from None
    reader.finish(where or {})
    return trials


def require_verdicts(trials: Trials) -> None:
    if "passed" not in trials:
        raise ArcopsError(
            f"{trials.where} has no column that says whether a run passed, such as passed, success, reward or score. "
            f"Name it with --column passed=NAME. The columns are {listed(trials.keys, 20)}."
        )
    if all(trials["outage"]):
        raise ArcopsError(
            f"{trials.where}: none of the {len(trials):,} runs has a verdict in {trials.column_names['passed']!r}, "
            "so the score could be anything from 0% to 100%. Run them again, or use --column passed=NAME."
        )


class _Reader:
    def __init__(self, trials: Trials, columns: Columns, roles: Sequence[str], threshold: float | None) -> None:
        self._trials, self._columns, self._roles = trials, columns, roles
        self._readers: dict[str, Callable[[Any], Any]] = _READERS | {
            "passed": functools.partial(cells.verdict, threshold=threshold)
        }
        self._unfolder = Unfolder(columns)
        self._paths: dict[str, KeyPath] = {}
        self._kinds: dict[str, tuple[str, int]] = {}
        self._keys: dict[str, None] = {}
        self._passed_over: dict[str, dict[str | None, None]] = {}

    def is_header(self, row: list[str]) -> bool:
        measured = any(self._columns.among(role, row) for role in ("passed", "tokens", "seconds", "answer", "text"))
        return bool(self._columns.among("task", row)) and (measured or bool(trial_columns(row)))

    def add(self, batch: Batch, where: Mapping[str, object]) -> None:
        self._trials.unit = batch.unit
        keys = self._keys_of(batch)
        if "format" in keys or not self._unfolder.is_flat(keys, batch.records[0]):
            batch = _rebuilt(batch, self._unfolded(batch))
            keys = self._keys_of(batch)
        self._keys |= keys
        for name, wanted in where.items():
            batch = self._matching(batch, name, keys, cells.label(wanted))
        for role in self._roles:
            if role not in self._paths and (path := self._columns.find(role, keys, batch.records)):
                self._paths[role] = path
                self._trials.columns[role] = [None] * len(self._trials)
                self._trials.column_names[role] = ".".join(map(plain_name, path))
        for role, path in self._paths.items():
            self._trials.columns[role] += self._read(role, values_at(path, batch.records), batch)
        self._check_verdict_names(batch, keys)
        self._trials.numbers += batch.numbers

    def _place(self, batch: Batch, index: int) -> str:
        return f"{self._trials.where}, {batch.unit} {batch.numbers[index]}"

    def _keys_of(self, batch: Batch) -> dict[str, None]:
        if set(map(type, batch.records)) != {dict}:
            for index, record in enumerate(batch.records):
                if not isinstance(record, Mapping):
                    place = self._place(batch, index)
                    raise ArcopsError(f"{place} is {record!r:.40}. Each row should be an object with named columns.")
        return dict.fromkeys(sorted(set().union(*batch.records), key=str))

    def _unfolded(self, batch: Batch) -> Iterator[tuple[int, Any]]:
        for index, record in enumerate(batch.records):
            for flat in self._unfolder.unfold(record, self._place(batch, index)):
                yield batch.numbers[index], flat

    def _matching(self, batch: Batch, name: str, keys: Mapping[str, None], wanted: str | None) -> Batch:
        path = find_path([name], keys, batch.records)
        labels = list(map(cells.label, values_at(path, batch.records))) if path else []
        if not self._trials:
            self._passed_over.setdefault(name, {}).update(dict.fromkeys(labels))
        rows = zip(batch.numbers, batch.records, strict=True)
        return _rebuilt(batch, itertools.compress(rows, [label == wanted for label in labels]))

    def _read(self, role: str, values: list[Any], batch: Batch) -> list[Any]:
        types = set(map(type, values))
        if role in ("task", "passed"):
            self._check_kinds(role, values, types, batch)
        read: Callable[[Any], Any] = self._readers.get(role, cells.label)
        if role not in self._readers and (names := _plain_labels(values, types)) is not None:
            return names
        try:
            if types <= {str, int, float, bool, type(None)}:
                known = {value: read(value) for value in dict.fromkeys(values)}
                return [known[value] for value in values]
            return [read(value) for value in values]
        except (ValueError, TypeError):
            for index, value in enumerate(values):
                try:
                    read(value)
                except (ValueError, TypeError) as error:
                    place, column = self._place(batch, index), self._trials.column_names[role]
                    raise ArcopsError(f"{place}: {column} is {value!r:.60}, {error}.") from None
            raise

    def _check_kinds(self, role: str, values: list[Any], types: set[type], batch: Batch) -> None:
        """Task 1 beside task "1", or true beside 0.5, means that two sources were joined."""
        expected = self._kinds.get(role, ("", 0))[0]
        if types <= {type(None), *(each for each, kind in _KINDS.items() if kind == expected)}:
            return
        for index, value in enumerate(values):
            kind = _KINDS.get(type(value))
            if kind is None or kind == expected or self._is_blank(role, value):
                continue
            expected, number = self._kinds.setdefault(role, (kind, batch.numbers[index]))
            if kind != expected:
                raise ArcopsError(
                    f"{self._place(batch, index)}: {self._trials.column_names[role]} has mixed types. {value!r:.60} is "
                    f"{kind}, and {batch.unit} {number} has {expected}. Use one type throughout."
                )

    def _is_blank(self, role: str, value: Any) -> bool:
        return cells.is_empty(value) or (role == "passed" and isinstance(value, str) and cells.says_no_verdict(value))

    def _check_verdict_names(self, batch: Batch, keys: Mapping[str, None]) -> None:
        """Rows that keep their verdict under another name must not pass for outages."""
        names = self._columns.among("passed", keys)
        others = [name for name in names if (name,) != self._paths["passed"] and name not in ("status", "outcome")]
        for name in others:
            used = self._paths["passed"][0]
            for index, record in enumerate(batch.records):
                if used not in record and record.get(name):
                    raise ArcopsError(
                        f"{self._place(batch, index)} has {name!r} where other rows have {used!r}. "
                        "Use one name throughout, or choose with --column passed=NAME."
                    )

    def finish(self, where: Mapping[str, object]) -> None:
        trials = self._trials
        trials.keys = [str(key) for key in self._keys if key]
        for role, name in self._columns.named.items():
            if name and role in self._roles and role not in self._paths and trials.keys:
                raise ArcopsError(f"{trials.where} has no column {name!r}. It has {listed(trials.keys, 20)}.")
        if not trials:
            if where and trials.keys:
                raise ArcopsError(self._no_match(where))
            raise ArcopsError(f"{trials.where} has no rows. Export the results again.")
        _check_tasks(trials)
        _mark_outages(trials)
        if trials.column_names.get("seconds", "").endswith("ms"):
            trials.columns["seconds"] = [value and value / 1000 for value in trials["seconds"]]

    def _no_match(self, where: Mapping[str, object]) -> str:
        wanted = " and ".join(f"{name}={value}" for name, value in where.items())
        choices = f"Its columns: {listed(self._trials.keys, 20)}."
        for name, value in where.items():
            if (seen := self._passed_over[name]) and cells.label(value) not in seen:
                choices = f"For {name}, choose among {listed([label or '(empty)' for label in seen], 20)}."
        return f"{self._trials.where} has no row with {wanted}. {choices}"


def _plain_labels(values: list[Any], types: set[type]) -> list[str] | None:
    """`cells.label` for a whole batch at once, where no value needs more than trimming."""
    if types == {int}:
        spelled = {value: sys.intern(str(value)) for value in dict.fromkeys(values)}
        return list(map(spelled.__getitem__, values))
    if types == {str}:
        names = list(map(str.strip, values))
        joined = "\n".join(names) + "\n"
        if joined.isascii() and ".0\n" not in joined and all(names):
            return list(map(sys.intern, names))
    return None


def _rebuilt(batch: Batch, numbered: Iterable[tuple[int, Any]]) -> Batch:
    pairs = list(numbered)
    return Batch(batch.unit, [number for number, _ in pairs], [record for _, record in pairs])


def _check_tasks(trials: Trials) -> None:
    if "task" not in trials:
        raise ArcopsError(
            f"{trials.where} has no column that names the task, such as task_id, task or id. "
            f"Name it with --column task=NAME. The columns are {listed(trials.keys, 20)}."
        )
    names = dict.fromkeys(trials["task"])
    if None in names:
        place = trials.place(trials["task"].index(None))
        raise ArcopsError(f"{place}: {trials.column_names['task']} is empty. Name the task on every row.")
    joined = "\n".join(names) + "\n"
    if joined.isascii() and ".\n" not in joined and joined == joined.lower():
        return
    first: dict[str, str] = {}
    for name in names:
        if (twin := first.setdefault(cells.keyword(name), name)) != name:
            trials.notes.append(
                f"Tasks {twin!r} and {name!r} are counted apart, though they differ only in the form of their letters "
                "or a full stop. If they are one task, spell it one way."
            )
            return


def _mark_outages(trials: Trials) -> None:
    """Add the `outage` column. A failure whose error names an outage is missing; other failures stand."""
    errors, statuses = trials.columns.pop("error", None), trials.columns.pop("status", None)
    if "passed" not in trials:
        pairs = zip(errors or trials["error"], statuses or trials["status"], strict=True)
        trials.columns["outage"] = [error is not None or bool(status) for error, status in pairs]
        return
    verdicts = trials["passed"]
    for role, flags in (("error", errors), ("status", statuses)):
        excused = [at for at in itertools.compress(itertools.count(), flags or ()) if verdicts[at] is False]
        for index in excused:
            verdicts[index] = None
        if excused:
            trials.notes.append(
                f"Failed runs whose {trials.column_names[role]} names an outage count as missing: {len(excused):,}, "
                f"the first at {trials.place(excused[0])}. To keep them as failures, give --column {role}=''."
            )
    if standing := sum(
        error is False and passed is False for error, passed in zip(errors or (), verdicts, strict=False)
    ):
        trials.notes.append(f"Failed runs with an error that does not look like an outage stay failed: {standing:,}.")
    trials.columns["outage"] = [passed is None for passed in verdicts]
