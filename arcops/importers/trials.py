"""The table of trials that every study works on, and reading one from a file, a result or rows in memory.

A trial is one run of one task. The table is stored by column, so that a million trials stay small and quick.
"""

import functools
import itertools
import json
import math
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from arcops.conditions import Conditions
from arcops.errors import ArcopsError
from arcops.importers import cells
from arcops.importers.cells import Columns, KeyPath, find_path, plain_name, values_at
from arcops.importers.files import Batch, in_batches, read_batches
from arcops.importers.formats import Unfolder, trial_columns
from arcops.results import NotMeasured, Result
from arcops.stats.wording import counted, listed
from arcops.traces.equality import Unknown

BASE_ARM, REPEAT_ARM, REWORDING_ARM = "base", "repeat", "rewording"
STATED_CONDITIONS = ("model", "provider", "quantization", "fingerprint", "commit", "image_digest")
CONDITION_ROLES = (*STATED_CONDITIONS, "date", "parameters", "temperature", "simulated")
_LISTED_MAX = 4
_SETTINGS_MAX = 100
Source = str | os.PathLike[str] | Result | Iterable[Mapping[str, Any]]
_ALWAYS = ("task", "trial", "passed", "error", "status", "round", "arm", "endpoint", *CONDITION_ROLES)
_READERS: dict[str, Callable[[Any], Any]] = {
    "error": cells.outage,
    "status": cells.outage,
    "date": cells.day,
    "tokens": cells.amount,
    "steps": cells.amount,
    "seconds": functools.partial(cells.amount, whole=False),
    "calls": cells.calls,
    "answer": cells.answer,
    "text": cells.content,
}
_COMPARED = ("calls", "answer", "text")
_KINDS = {bool: "true or false", int: "a number", float: "a number", str: "text"}


@dataclass
class Trials:
    """`columns` holds one list a role, for the roles that the source has. `numbers` says where each trial came from.

    `not_measured` is by role, for those that hold a value which cannot be compared.
    """

    where: str
    unit: str = "row"
    numbers: list[int] = field(default_factory=list)
    columns: dict[str, list[Any]] = field(default_factory=dict)
    column_names: dict[str, str] = field(default_factory=dict)
    keys: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    not_measured: dict[str, NotMeasured] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.numbers)

    def __contains__(self, role: str) -> bool:
        return role in self.columns

    def __getitem__(self, role: str) -> list[Any]:
        return self.columns[role] if role in self.columns else [None] * len(self)

    def place(self, index: int) -> str:
        return f"{self.where}, {self.unit} {self.numbers[index]}"

    def distinct(self, role: str) -> list[Any]:
        return [value for value in dict.fromkeys(self.columns.get(role, ())) if value is not None]

    def select(self, indices: Sequence[int]) -> Self:
        columns = {role: [values[index] for index in indices] for role, values in self.columns.items()}
        return replace(self, numbers=[self.numbers[index] for index in indices], columns=columns)

    def split(self, role: str) -> dict[Any, Self]:
        if len(dict.fromkeys(self[role])) == 1:
            return {self[role][0]: self}
        return {key: self.select(indices) for key, indices in grouped(self[role], range(len(self))).items()}

    def base_arm(self) -> Self:
        """The trials without those that were run only to measure a floor."""
        arms = self.split("arm") if "arm" in self else {}
        return arms.get(BASE_ARM, self)

    def check_one_system(self) -> None:
        for role in ("arm", "endpoint"):
            if len(found := self.distinct(role)) > 1:
                raise ArcopsError(
                    f"{self.where} holds more than one {role} ({listed(found)}). "
                    f"Choose one with --where {self.column_names[role]}={found[0]}."
                )
        self.check_unique()

    def check_unique(self) -> None:
        """Without a trial column, rows of one task are its trials, unless a round nearly always has just one."""
        if "trial" not in self and "round" not in self:
            return
        roles = [role for role in ("task", "trial", "round" if "round" in self else "date") if role in self]
        columns = [self[role] for role in roles]
        unique = len(set(zip(*columns, strict=True)))
        if unique == len(self) or ("trial" not in self and unique <= 0.75 * len(self)):
            return
        first: dict[tuple[Any, ...], int] = {}
        for index, key in enumerate(zip(*columns, strict=True)):
            if key[1] is not None and first.setdefault(key, index) != index:
                raise ArcopsError(self._duplicate(first[key], index, roles[1]))

    def _duplicate(self, first: int, again: int, role: str) -> str:
        remedy = "Remove one, or keep one system's rows with --where COLUMN=VALUE."
        if self["model"][first] != self["model"][again]:
            remedy = f"Choose one model with --where {self.column_names['model']}={self['model'][first]}."
        return (
            f"{self.place(again)}: duplicate {role} {self[role][again]} of task {self['task'][again]!r:.80}, "
            f"first seen at {self.unit} {self.numbers[first]}. {remedy}"
        )

    def conditions(self) -> Conditions:
        """What the rows say of themselves. Where they differ, the values are listed, and the date is the first."""
        days = self.distinct("date")
        readings = cells.date_readings(days)
        days = sorted(readings[0].values()) if len(readings) == 1 else days
        stated: dict[str, Any] = {role: listed(sorted(self.distinct(role))) or None for role in STATED_CONDITIONS}
        simulated = any(value.casefold() == "true" for value in self.distinct("simulated"))
        return Conditions(date=days[0] if days else None, parameters=self._parameters(), simulated=simulated, **stated)

    def _parameters(self) -> dict[str, Any]:
        settings = [_setting(text) for text in self.distinct("parameters")[:_SETTINGS_MAX]]
        settings += [{"temperature": _setting(text)} for text in self.distinct("temperature")[:_SETTINGS_MAX]]
        return merged_settings([each if isinstance(each, dict) else {"parameters": each} for each in settings])

    def remarks(self) -> list[str]:
        """What the reader noticed, and any condition that is not the same throughout."""
        mixed = [role for role in STATED_CONDITIONS if len(self.distinct(role)) > 1]
        return self.notes + [
            f"{self.where} mixes more than one {role}: {listed(self.distinct(role))}." for role in mixed
        ]

    def tally(self) -> dict[str, tuple[int, int, int]]:
        """Each task's passes, scored trials and missing trials."""
        tally: dict[str, tuple[int, int, int]] = {}
        for task, passed in zip(self["task"], self["passed"], strict=True):
            passes, scored, missing = tally.get(task, (0, 0, 0))
            tally[task] = (passes, scored, missing + 1) if passed is None else (passes + passed, scored + 1, missing)
        return tally

    def by_task(self, values: Iterable[Any]) -> dict[str, list[Any]]:
        """One value a trial, gathered by task, without outages and what is empty or cannot be compared."""
        kept = zip(self["task"], values, self["outage"], strict=True)
        pairs = [(task, value) for task, value, outage in kept if value is not None and not outage]
        if self.not_measured:
            pairs = [(task, value) for task, value in pairs if not _is_unknown(value)]
        return grouped((task for task, _ in pairs), (value for _, value in pairs))


def _is_unknown(value: Any) -> bool:
    return any(isinstance(part, Unknown) for part in (value if isinstance(value, tuple) else (value,)))


def grouped(keys: Iterable[Any], values: Iterable[Any]) -> dict[Any, list[Any]]:
    groups: dict[Any, list[Any]] = {}
    for key, value in zip(keys, values, strict=True):
        groups.setdefault(key, []).append(value)
    return groups


def merged_settings(settings: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """Each parameter's value, or its first few values where they differ."""
    values: dict[str, list[Any]] = {}
    for setting in settings:
        for name, value in setting.items():
            if value not in (found := values.setdefault(name, [])) and len(found) < _LISTED_MAX:
                found.append(value)
    return {name: found[0] if len(found) == 1 else found for name, found in values.items()}


def differences(before: Conditions, after: Conditions) -> tuple[str, ...]:
    """The conditions that both sides record and that differ. The date always does, and is left out."""
    pairs = [(role, getattr(before, role), getattr(after, role)) for role in STATED_CONDITIONS]
    if before.parameters and after.parameters:
        for name in before.parameters | after.parameters:
            pairs.append((name, before.parameters.get(name, "unset"), after.parameters.get(name, "unset")))
    return tuple(
        f"{name.replace('_', ' ')} {old} -> {new}" for name, old, new in pairs if None not in (old, new) and old != new
    )


def _setting(text: str) -> Any:
    try:
        value = json.loads(text)
        json.dumps(value, allow_nan=False)
    except (ValueError, RecursionError):
        return text
    return value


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
    reader = _TrialReader(trials, Columns(columns), (*_ALWAYS, *roles), threshold)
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


class _TrialReader:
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
            # To a dict 1, 1.0 and true are one key, and as replies they differ.
            is_mixed = role in _COMPARED and len(types & {int, float, bool}) > 1
            if types <= {str, int, float, bool, type(None)} and not is_mixed:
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
        _note_unknowns(trials)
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


def _note_unknowns(trials: Trials) -> None:
    for role in _COMPARED:
        unknown = [(at, key) for at, key in enumerate(trials.columns.get(role, ())) if isinstance(key, Unknown)]
        if unknown:
            at, first = unknown[0]
            what = f"the {trials.column_names[role]} of {counted(len(unknown), 'run')}"
            remedy = f"Those runs are left out where it is compared. To go without it, give --column {role}=''."
            trials.not_measured[role] = NotMeasured("incomparable", what, f"{trials.place(at)} {first.why}", remedy)
