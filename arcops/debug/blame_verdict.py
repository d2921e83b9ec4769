"""What blame found, in a few sentences. They name sites and steps, and quote no reply."""

import itertools
from collections import Counter

from arcops.debug.candidates import FINISHING_ORDER, HASH_SEED
from arcops.debug.mixture import WRITES
from arcops.debug.phrases import listed, site_of, step_of
from arcops.debug.results import BlamedDraw, BlameResult
from arcops.stats.wording import counted

NOISE_NOTE = (
    "The flip came through a model, whose answer to each prompt was seen once. The endpoint's own noise could have "
    "made it as well. --live N samples both prompts to tell the two apart."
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
        f" An answer is never attached to another request, so one that is on neither tape needs {listed(flags)}."
        if flags
        else ""
    )


def call_id_notes(draws: tuple[BlamedDraw, ...]) -> list[str]:
    """Ids differ in any two runs and are in every later prompt, so they cling to whatever the cause is."""
    if all(map(is_call_id, draws)) or all(draw.needed for draw in draws if is_call_id(draw)):
        return []
    return ["The server's call ids share requests with the other draws. To leave them out, record with --close id."]


def is_call_id(draw: BlamedDraw) -> bool:
    return draw.site.endswith(".call_id")


def blame_verdict(result: BlameResult, *, flips_alone: bool) -> str:
    if result.flip is None:
        return "The two runs made the same decisions and ended alike, so there is nothing to blame."
    is_decision = any(pair.change != "same" for pair in result.decisions)
    flip = f"the decision at {step_of(result.flip, result.decisions)}" if is_decision else f"the {result.flip.step}"
    if noise := _noise(result, flip):
        return noise
    needed = [draw for draw in result.draws if draw.needed]
    if result.minimal:
        return " ".join(filter(None, [_cause(needed, flip), _remedy(needed)]))
    if flips_alone:
        others = counted(len(result.draws) - len(needed), "more draw")
        return f"{_cause(needed, flip)} For the later decisions, {others} could not be ruled out."
    if len(needed) == len(result.draws):
        shown = "Each is needed, but not every smaller set was tested."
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
        return f"The endpoint changed {flip}: it gave different answers to the same request at {site_of(draws[0])}."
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
