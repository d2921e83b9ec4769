"""What `arcops scan` found."""

from dataclasses import dataclass
from typing import Any, Literal

from arcops.conditions import Conditions
from arcops.results import Result
from arcops.stats.estimate import Estimate

# fragile: a sample departed from the recording. narrow: none did, but the margin is inside the band.
# held: none did, and the margin is wide or unknown. unfinished: none did, but samples are missing.
Status = Literal["fragile", "narrow", "held", "unfinished"]
Change = Literal["tool", "arguments", "order", "value", "text", "refusal", "form"]


@dataclass(frozen=True)
class Alternative:
    """An action other than the recorded one. `change` says how it differs; "form" is a call in place of a reply."""

    action: Any
    count: int
    change: Change


@dataclass(frozen=True)
class Prompt:
    """A step's request, as what it adds to the step before: `messages` follow the first `kept` messages of that step.

    `parameters` is the rest of the request, such as its tools, or None where that is unchanged.
    """

    kept: int
    messages: tuple[dict[str, Any], ...]
    parameters: dict[str, Any] | None


@dataclass(frozen=True)
class ScannedStep:
    """`flip_rate` is the share of the `samples` usable replies that differ from `recorded`; None if there are none.

    `agreement` is the share of pairs of samples that match each other. `fragile` is None when missing samples leave it
    open. `margin` is in nats, and None is unknown. `missing` counts samples that were wanted and are not usable.
    """

    name: str
    recorded: Any
    samples: int
    missing: int
    flips: int
    flip_rate: Estimate | None
    agreement: float | None
    margin: float | None
    fragile: bool | None
    status: Status
    alternatives: tuple[Alternative, ...]
    prompt: Prompt


@dataclass(frozen=True)
class ScanResult(Result):
    """`samples` is the number asked for at every step, and `calls` counts requests sent, retries included.

    `decision` and `ignore_text` say how replies were read. Each step's `prompt` is the only place with prompt bodies.
    """

    KIND = "scan"

    source: str
    samples: int
    band: float
    decision: str | None
    ignore_text: bool
    calls: int
    complete: bool
    steps: tuple[ScannedStep, ...]
    conditions: Conditions
    notes: tuple[str, ...]
    verdict: str
