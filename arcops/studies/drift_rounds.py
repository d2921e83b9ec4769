"""Trials sorted into endpoints and rounds."""

import bisect
import dataclasses
import re
from collections.abc import Callable, Sequence
from typing import Any

from arcops.errors import ArcopsError
from arcops.studies.drift_result import RoundName
from arcops.studies.trials import dates
from arcops.studies.trials.table import Trials, grouped, listed

Rounds = dict[RoundName, Trials]

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def joined(sources: Sequence[Trials]) -> Trials:
    """Several sources as one. Unless their rounds tell them apart, each is a round, numbered in the order given."""
    if len(sources) == 1:
        return sources[0]
    for source in sources:
        for part in _by_endpoint(source).values():
            part.check_unique()
    whole = Trials(listed([source.where for source in sources], 2), sources[0].unit)
    roles = dict.fromkeys(role for source in sources for role in source.columns)
    whole.columns = {role: [value for source in sources for value in source[role]] for role in roles}
    for source in sources:
        whole.numbers += source.numbers
        whole.notes += source.notes
        whole.column_names |= source.column_names
    rounds = [key for each in sources for key in dict.fromkeys(zip(each["endpoint"], each["round"], strict=True))]
    if None in whole["round"] or len(dict.fromkeys(rounds)) < len(rounds):
        whole.columns["round"] = _numbered(sources)
    return whole


def _numbered(sources: Sequence[Trials]) -> list[str]:
    numbers: dict[str | None, dict[tuple[int, str | None], int]] = {}
    labels = []
    for position, source in enumerate(sources):
        for endpoint, own in zip(source["endpoint"], source["round"], strict=True):
            seen = numbers.setdefault(endpoint, {})
            labels.append(str(seen.setdefault((position, own), len(seen) + 1)))
    return labels


def rounds_by_endpoint(trials: Trials, since: RoundName | None, until: RoundName | None) -> dict[str | None, Rounds]:
    # The trials of one stated round, such as the repeats of a first probe, are not rounds.
    roles = ("round", "date") if trials.distinct("round") else ("date", "trial")
    role = next((role for role in roles if len(trials.distinct(role)) > 1), None)
    if role is None and any(role in trials for role in ("round", "trial")):
        raise ArcopsError(f"{trials.where} holds one round, and drift needs two or more. Add rounds.")
    if role is None:
        raise ArcopsError(
            f"{trials.where} has no column that tells rounds apart, such as round, date or trial. Name it with "
            f"--column round=NAME, or give one file a round. The columns are {listed(trials.keys, 20)}."
        )
    if None in trials[role]:
        raise ArcopsError(f"{trials.place(trials[role].index(None))}: the {role} is empty. Give it on every row.")
    spelled = dates.in_order(trials.distinct(role), trials.where)
    order = list(dict.fromkeys(spelled.values()))
    first = 0 if since is None else _position(order, since, bisect.bisect_left, trials.where)
    stop = len(order) if until is None else _position(order, until, bisect.bisect_right, trials.where)
    if stop - first < 2:
        raise ArcopsError(
            f"Drift needs two rounds or more, and that span has fewer. {trials.where} runs from {order[0]} to "
            f"{order[-1]}."
        )
    labelled = dataclasses.replace(trials, columns=trials.columns | {"round": [spelled[each] for each in trials[role]]})
    endpoints = {}
    for endpoint, part in _by_endpoint(labelled).items():
        part.check_unique()
        rounds = part.split("round")
        endpoints[endpoint] = {_name(each): rounds[each] for each in order[first:stop] if each in rounds}
    return {endpoint: rounds for endpoint, rounds in endpoints.items() if rounds}


def _by_endpoint(trials: Trials) -> dict[str | None, Trials]:
    """Models that run side by side are endpoints. One model after another is a change of conditions."""
    for role in ("endpoint", "arm"):
        if len(trials.distinct(role)) > 1:
            return trials.split(role)
    models = grouped(zip(trials["task"], trials["round"], strict=True), trials["model"])
    if 2 * sum(len(dict.fromkeys(found)) > 1 for found in models.values()) > len(models):
        return trials.split("model")
    return {trials["endpoint"][0]: trials}


def _position(order: list[str], name: RoundName, side: Callable[[Any, Any], int], where: str) -> int:
    """Among dates, a day with no round marks an end too."""
    if str(name) in order:
        return side(range(len(order)), order.index(str(name)))
    if all(map(_ISO_DATE.fullmatch, [*order, str(name)])):
        return side(order, str(name))
    raise ArcopsError(f"{where} has no round {name}. Its rounds run from {order[0]} to {order[-1]}.")


def _name(label: str) -> RoundName:
    return int(label) if label.isdecimal() and len(label) < 19 and str(int(label)) == label else label
