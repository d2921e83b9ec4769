"""What blame found, in a few sentences. They name sites and steps, and quote no reply."""

import itertools
from collections import Counter

from arcops.debug.candidates import FINISHING_ORDER, HASH_SEED
from arcops.debug.mixture import WRITES
from arcops.debug.phrases import listed, site_of, step_of
from arcops.debug.results import BlamedDraw, BlameResult
from arcops.results import NotMeasured
from arcops.stats.wording import counted

MAYBE_THE_MODEL = NotMeasured(
    "noise",
    "whether the changed prompt or the model's own chance made the flip",
    "the model's answer to each prompt was seen only once",
    "Add --live N to sample both prompts.",
)
SHORT_NOTE = (
    "The decisions after the last one that differs are alike in both runs. They were not rerun on this set, "
    "since that takes a request that is on neither tape."
)
_REMEDIES = {
    HASH_SEED: "A set is iterated outside the door: find it with `arcops lint`, or capture its library with --include.",
    FINISHING_ORDER: "The agent uses completion order outside the door: use door.fan_out or door.arrivals.",
}


def unresolved_note(places: list[str], *, live: bool) -> str:
    """A mixture with no place was sampled to the limit."""
    count, place = counted(len(places), "mixture"), Counter(places).most_common(1)[0][0]
    if not place:
        return f"{count} of the two runs stayed unresolved: their samples were like neither A's nor B's."
    flags = ([] if live else ["--live N"]) + (["--allow-writes"] if place.endswith(WRITES) else [])
    return f"{count} of the two runs stayed unresolved, most often at {place}." + (
        f" To test those, arcops must make a request that neither run made. Add {listed(flags)} to allow that."
        if flags
        else ""
    )


def is_call_id(draw: BlamedDraw) -> bool:
    return draw.site.endswith(".call_id")


def blame_verdict(result: BlameResult, *, flips_alone: bool, two_ways: BlamedDraw | None) -> str:
    return " ".join([*(gap.sentence for gap in result.not_measured), _finding(result, flips_alone, two_ways)])


def _finding(result: BlameResult, flips_alone: bool, two_ways: BlamedDraw | None) -> str:
    if result.flip is None:
        if result.not_measured:
            return "In what could be seen, the two runs do not differ."
        return "The two runs made the same decisions and ended alike, so there is nothing to blame."
    is_decision = any(pair.differs for pair in result.decisions)
    flip = f"the decision at {step_of(result.flip, result.decisions)}" if is_decision else f"the {result.flip.step}"
    if noise := _noise(result, flip):
        return noise
    if MAYBE_THE_MODEL in result.not_measured:
        flip = f"the prompt that led to {flip}"
    found = _smallest_set(result, flip, flips_alone)
    if two_ways is None or "the same request" in found:
        return found
    return f"The model gave different answers to the same request at {site_of(two_ways)}. {found}"


def _smallest_set(result: BlameResult, flip: str, flips_alone: bool) -> str:
    needed = [draw for draw in result.draws if draw.needed]
    if result.minimal:
        return " ".join(filter(None, [_cause(needed, flip), _remedy(needed)]))
    if flips_alone:
        others = counted(len(result.draws) - len(needed), "more draw")
        return f"{_cause(needed, flip)} For the later decisions, {others} could not be ruled out."
    if len(needed) == len(result.draws):
        shown = "Each seemed to be needed, but the search stopped before that was confirmed."
    elif needed:
        shown = f"Only {_draws(needed)} could be shown to be needed."
    else:
        shown = "The cause is among them, but they could not be told apart."
    return f"To change {flip}, it is enough to take from B {_draws(list(result.draws))}. {shown}"


def _noise(result: BlameResult, flip: str) -> str:
    sampling = result.sampling
    if sampling is None or sampling.with_a is None or sampling.with_b is None or not sampling.noise:
        return ""
    a, b = sampling.with_a, sampling.with_b
    return (
        f"Live, A's draws ended as B did {a.estimate:.0%} of the time and B's own {b.estimate:.0%}, which {b.n} "
        f"samples cannot tell apart. So no draw was shown to matter, and the endpoint alone can change {flip}."
    )


def _cause(draws: list[BlamedDraw], flip: str) -> str:
    if len(draws) == 1 and draws[0].source == "serving":
        return (
            f"The model itself changed {flip}: it gave different answers to the same request at {site_of(draws[0])}. "
            "That is its own sampling, or noise in the endpoint."
        )
    if len(draws) == 1:
        return f"One draw changed {flip}: {site_of(draws[0])}."
    return f"It takes {_draws(draws)} to reach B's run, which first differs in {flip}. Each is needed."


def _draws(draws: list[BlamedDraw]) -> str:
    kinds = {"draw": list(itertools.filterfalse(is_call_id, draws)), "call id": list(filter(is_call_id, draws))}
    return ", with ".join(
        f"{counted(len(each), kind)} at {listed(map(site_of, each))}" for kind, each in kinds.items() if each
    )


def _remedy(draws: list[BlamedDraw]) -> str:
    return " ".join(_REMEDIES[draw.site] for draw in draws if draw.site in _REMEDIES)
