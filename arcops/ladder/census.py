"""What the runs showed of the agent itself: its sites, its model, its failures and its writes."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from arcops.conditions import Conditions, current_conditions
from arcops.entropy.sources import SOURCES, Selection
from arcops.ladder.result import Failure, Site
from arcops.ladder.trial import Row

_FAILURES_MAX = 20
_VARYING = re.compile(r"[0-9a-f-]{8,}|\d+")
_MODEL_FIELDS = ("model", "provider", "fingerprint")


class Census:
    def __init__(self) -> None:
        self._sites: dict[tuple[str, str], Site] = {}
        self._failures: dict[str, Failure] = {}
        self._served: dict[str, dict[str, None]] = {name: {} for name in (*_MODEL_FIELDS, "pin")}
        self._parameters: dict[str, Any] | None = None
        self.uncontrolled: dict[str, None] = {}
        self.totals: Counter[str] = Counter()

    def add(self, position: int, row: Row, tape: Callable[[], str | None]) -> None:
        self.totals.update(runs=1, finished=row["status"] == "finished", writes=row.get("writes", 0))
        self.uncontrolled |= dict.fromkeys(row.get("uncontrolled", []))
        for site, source, at in row.get("sites", []):
            self._sites.setdefault((site, source), Site(site, source, at))
        if model := row.get("model"):
            for name, seen in self._served.items():
                seen |= {model[name]: None} if model[name] else {}
            if self._parameters is None and row["variant"] == 0:
                self._parameters = model["parameters"]
        if "error" in row:
            kind = _VARYING.sub("#", row["error"])
            if kind not in self._failures and len(self._failures) < _FAILURES_MAX:
                self._failures[kind] = Failure(row["error"], 0, position, tape())
            if known := self._failures.get(kind):
                self._failures[kind] = replace(known, runs=known.runs + 1)

    @property
    def sites(self) -> tuple[Site, ...]:
        return tuple(sorted(self._sites.values(), key=lambda site: (SOURCES.index(site.source), site.site)))

    @property
    def failures(self) -> tuple[Failure, ...]:
        return tuple(sorted(self._failures.values(), key=lambda failure: -failure.runs))

    def served(self, name: str) -> list[str]:
        return sorted(self._served[name])

    def conditions(self) -> Conditions:
        known = {name: ", ".join(self.served(name)) or None for name in _MODEL_FIELDS}
        simulated = any(model.startswith("simulated") for model in self.served("model"))
        return current_conditions(**known, parameters=self._parameters, simulated=simulated)


def sites_closed(sites: tuple[Site, ...], closed: tuple[str, ...]) -> list[Site]:
    """A model call is a site of both `sampling` and `serving`, and is listed under each that is closed."""
    selection = Selection.of(closed)
    both = [replace(site, source="sampling") for site in sites if site.source == "serving"]
    return [site for site in (*sites, *both) if selection.has(site.source, site.site)]


def sources_closed(sites: tuple[Site, ...], closed: tuple[str, ...]) -> int:
    """The sources that the agent draws from and that are wholly closed, with each set iteration as one."""
    every, shut = (Counter(map(_unit, sites_closed(sites, names))) for names in (SOURCES, closed))
    return sum(shut[unit] == count for unit, count in every.items())


def _unit(site: Site) -> tuple[str, str]:
    return site.source, site.site if site.source == "order" else ""
