"""Trials, stored by column so that a million of them stay small and quick."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from arcops.conditions import Conditions
from arcops.errors import ArcopsError
from arcops.studies.trials import dates

BASE_ARM, REPEAT_ARM, REWORDING_ARM = "base", "repeat", "rewording"
STATED_CONDITIONS = ("model", "provider", "quantization", "fingerprint", "commit", "image_digest")
CONDITION_ROLES = (*STATED_CONDITIONS, "date", "parameters", "temperature", "simulated")
_LISTED_MAX = 4
_SETTINGS_MAX = 100


@dataclass
class Trials:
    """`columns` holds one list a role, for the roles that the source has. `numbers` says where each trial came from."""

    where: str
    unit: str = "row"
    numbers: list[int] = field(default_factory=list)
    columns: dict[str, list[Any]] = field(default_factory=dict)
    column_names: dict[str, str] = field(default_factory=dict)
    keys: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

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
        readings = dates.readings(days)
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
        """One value a trial, gathered by task, without empty values and outages."""
        kept = zip(self["task"], values, self["outage"], strict=True)
        pairs = [(task, value) for task, value, outage in kept if value is not None and not outage]
        return grouped((task for task, _ in pairs), (value for _, value in pairs))


def grouped(keys: Iterable[Any], values: Iterable[Any]) -> dict[Any, list[Any]]:
    groups: dict[Any, list[Any]] = {}
    for key, value in zip(keys, values, strict=True):
        groups.setdefault(key, []).append(value)
    return groups


def listed(values: Sequence[object], limit: int = _LISTED_MAX) -> str:
    more = f" and {len(values) - limit:,} more" if len(values) > limit else ""
    return ", ".join(str(value)[:100] for value in values[:limit]) + more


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
