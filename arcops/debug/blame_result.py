"""What `arcops blame` found. Text from replies stands only in fields named `a` and `b`, so a page can leave it out."""

from dataclasses import dataclass
from typing import Any, Literal

from arcops.conditions import Conditions
from arcops.debug.result_parts import DecisionPair, Place
from arcops.results import Result
from arcops.stats.estimate import Estimate


@dataclass(frozen=True)
class BlamedDraw(Place):
    """`needed` says that leaving this draw out was seen to lose B's decisions. Otherwise that could not be tested."""

    a: Any
    b: Any
    needed: bool


@dataclass(frozen=True)
class Level:
    """One level of the search: how many of its sources, sites or draws were kept."""

    name: Literal["sources", "sites", "draws"]
    candidates: int
    kept: int


@dataclass(frozen=True)
class Sampling:
    """How often B's decisions came out with the model live: on A's draws, on B's, and on A's with the blamed ones.

    `noise` says that the first two could not be told apart. The result then names the model call, and no other draw.
    """

    budget: int
    calls: int
    with_a: Estimate | None
    with_b: Estimate | None
    with_blamed: Estimate | None
    noise: bool = False


@dataclass(frozen=True)
class BlameResult(Result):
    """`draws`, taken from B, turn A's decisions into B's. `minimal` says that each was shown to be needed.

    `flip` is the first decision that differs, or the output if none does. `candidates` counts the draws that differ.
    `unresolved` counts the mixtures of them that gave no answer, most often for making a request on neither tape.
    """

    KIND = "blame"

    tapes: tuple[str, str]
    draws: tuple[BlamedDraw, ...]
    minimal: bool
    flip: DecisionPair | None
    decisions: tuple[DecisionPair, ...]
    candidates: int
    levels: tuple[Level, ...]
    reruns: int
    unresolved: int
    sampling: Sampling | None
    conditions: Conditions
    notes: tuple[str, ...]
    verdict: str = ""
