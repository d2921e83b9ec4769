"""What `arcops probe` found. A probe log holds one of these a line."""

from dataclasses import dataclass
from typing import Literal

from arcops.conditions import Conditions
from arcops.results import Result
from arcops.stats.estimate import Estimate

Pin = Literal["held", "broken", "unverified"]


@dataclass(frozen=True)
class ProbedReply:
    """`text` and `decision` are digests. A reply with an error or from a cache is evidence of nothing."""

    concurrent: bool
    text: str | None = None
    decision: str | None = None
    tokens: int | None = None
    seconds: float | None = None
    cached: bool = False
    error: str | None = None


@dataclass(frozen=True)
class ProbedPrompt:
    """`id` is a digest of the prompt, the same in every round. `texts` and `decisions` count distinct replies."""

    id: str
    excerpt: str
    texts: int
    decisions: int
    tokens_min: int | None
    tokens_max: int | None
    replies: tuple[ProbedReply, ...]


@dataclass(frozen=True)
class Phase:
    """`agreement` is on text. It is None when no prompt has two usable replies.

    `token_spread` is a prompt's longest reply less its shortest, averaged over prompts.
    """

    requests: int
    replies: int
    errors: int
    cache_hits: int
    agreement: Estimate | None
    decisions: Estimate | None
    tokens: Estimate | None
    token_spread: Estimate | None


@dataclass(frozen=True)
class ProbeResult(Result):
    """`conditions.parameters` is what was really sent. `deterministic` is None when the replies support no claim."""

    KIND = "probe"

    endpoint: str
    repeats: int
    jobs: int
    serial: Phase
    concurrent: Phase
    errors: int
    cache_hits: int
    deterministic: bool | None
    pin: Pin | None
    providers: tuple[str, ...]
    fingerprints: tuple[str, ...]
    prompts: tuple[ProbedPrompt, ...]
    conditions: Conditions
    notes: tuple[str, ...]
    verdict: str
