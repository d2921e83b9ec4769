"""The eight sources, how a user names a set of them, and what a run closes."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import Any, Self

from arcops.errors import ArcopsError, TapeError
from arcops.tape.format import VERSION

LAYERS = {
    "harness": ("clock", "rng", "order", "id"),
    "transport": ("arrival", "reply"),
    "model": ("sampling", "serving"),
}
SOURCES = tuple(source for sources in LAYERS.values() for source in sources)
CALL_SOURCES = ("reply", "serving")  # The draws that wait on the outside world. A model call is recorded as serving.
CLOCK_START = datetime(2026, 1, 1, 12, tzinfo=UTC)


@dataclass(frozen=True)
class Selection:
    """Whole sources, and sites by name or by a pattern with `*`."""

    sources: tuple[str, ...] = ()
    sites: tuple[str, ...] = ()

    @classmethod
    def of(cls, names: str | Iterable[str]) -> Self:
        listed = names.split(",") if isinstance(names, str) else list(names) if isinstance(names, Iterable) else [names]
        if not all(isinstance(name, str) for name in listed):
            raise ArcopsError(f"Cannot select {names!r}: give the names of layers, sources or sites, as strings.")
        listed = [name.strip() for name in listed if name.strip()]
        chosen = [source for name in listed for source in (SOURCES if name == "all" else LAYERS.get(name, (name,)))]
        sites = sorted({name for name in chosen if name not in SOURCES})
        return cls(tuple(source for source in SOURCES if source in chosen), tuple(sites))

    @property
    def names(self) -> list[str]:
        return [*self.sources, *self.sites]

    def __bool__(self) -> bool:
        return bool(self.sources or self.sites)

    def has(self, source: str, site: str) -> bool:
        return source in self.sources or (bool(self.sites) and any(_matches(site, name) for name in self.sites))

    def replays(self, source: str, site: str) -> bool:
        """A model call is one draw, so either of its two sources selects it."""
        return self.has(source, site) or (source == "serving" and self.has("sampling", site))

    def unmatched(self, seen_sites: list[str]) -> list[str]:
        return [name for name in self.sites if not any(_matches(site, name) for site in seen_sites)]


def _matches(site: str, name: str) -> bool:
    return site == name or ("*" in name and fnmatchcase(site, name.replace("[", "[[]")))


def likely_source(name: str, other_names: Iterable[str] = ()) -> str | None:
    return next(iter(difflib.get_close_matches(name.lower(), [*LAYERS, *SOURCES, *other_names], 1, 0.75)), None)


def unknown_name_message(name: str, seen_sites: list[str]) -> str:
    guess = likely_source(name, seen_sites)
    return (
        f"'{name}' is not a layer, a source, or a site that was drawn. "
        + (f"Did you mean '{guess}'? " if guess else "")
        + f"Layers: {', '.join(LAYERS)}. Sources: {', '.join(SOURCES)}."
    )


@dataclass(frozen=True)
class RunSettings:
    """What is closed, and the values it is frozen at. Pin 0 is the conventional point; others are arbitrary ones.

    `guidelines` is the text of a file of rules that go into the run's model requests, and so into any rerun's.
    `tape_version` is that of the tape being replayed, since the run has to name its draws as that tape does.
    """

    closed: Selection = field(default_factory=Selection)
    seed: int = 0
    namespace: str = ""
    clock_start: datetime = CLOCK_START
    provider: str = ""
    pin: int = 0
    guidelines: str = ""
    tape_version: int = VERSION

    def __post_init__(self) -> None:
        if type(self.seed) is not int:
            raise ArcopsError(f"seed={self.seed!r} is not a whole number. Use namespace= to separate runs by name.")
        if not isinstance(self.clock_start, datetime) or self.clock_start.tzinfo is None:
            raise ArcopsError(f"clock_start={self.clock_start!r} is not a datetime with a time zone. Give one.")
        for name in ("namespace", "provider", "guidelines"):
            if not isinstance(getattr(self, name), str):
                raise ArcopsError(f"{name}={getattr(self, name)!r} is not text. Pass a string.")

    @classmethod
    def from_arguments(cls, close: str | Iterable[str], *frozen_at: Any) -> Self:
        """Refuses a misspelt source before anything runs. Any other name may be a site that is yet to be drawn."""
        closed = Selection.of(close)
        for name in closed.sites:
            if "." not in name and "*" not in name and likely_source(name):
                raise ArcopsError(f"{unknown_name_message(name, [])} For a site of that name, write '{name}*'.")
        return cls(closed, *frozen_at)

    def to_header(self) -> dict[str, Any]:
        return {
            "version": self.tape_version,
            "close": self.closed.names,
            "seed": self.seed,
            "namespace": self.namespace,
            "clock_start": self.clock_start.isoformat(),
            "provider": self.provider,
            "pin": self.pin,
        } | ({"guidelines": self.guidelines} if self.guidelines else {})

    @classmethod
    def from_header(cls, header: dict[str, Any]) -> Self:
        try:
            start = datetime.fromisoformat(header["clock_start"])
            closed = Selection.of(header["close"])
            frozen_at = header["seed"], header["namespace"], start, header["provider"], header["pin"]
            return cls(closed, *frozen_at, guidelines=header.get("guidelines", ""), tape_version=header["version"])
        except (KeyError, ValueError, OverflowError, ArcopsError) as error:
            raise TapeError(f"The tape's first line is damaged ({error!r}). Record it again.") from None
