"""Why, reach, and the plan of an experiment."""

from collections.abc import Sequence

from arcops.causes.results import Cause, Judged, PlanResult, ReachResult, WhyResult
from arcops.debug.readable import said
from arcops.report.blocks import (
    Blocks,
    Card,
    Cards,
    Command,
    Contrast,
    Facts,
    Figure,
    Figures,
    Footnote,
    Headline,
    Paragraph,
    Section,
    Table,
)
from arcops.report.inline import (
    Badge,
    Code,
    Number,
    PageOnly,
    Private,
    Prose,
    Small,
    Text,
    brief_code,
    interval,
    recount,
    shorten,
)
from arcops.report.kinds.common import PROMPTS_NOTE, VALUE_WIDTH
from arcops.stats.wording import counted, joined
from arcops.wire.shapes import parsed

_SITES_BRIEF = 12
_DESTINATIONS = {"prompt": "a prompt", "tool": "a tool's request", "output": "the output", "nothing": "nothing"}


def describe_why(result: WhyResult) -> Blocks:
    own = [cause for cause in result.causes if not cause.is_the_model]
    if own:
        finding = f"The cause is at {joined(list(dict.fromkeys(cause.at or cause.site for cause in own)))}"
    else:
        finding = "The model varies by itself" if result.causes else "No cause was shown"
    return (
        Headline(
            f"Why {shorten(result.target, 100)} varies, on {counted(len(result.inputs), 'input')}",
            finding,
            bad_news=bool(result.causes),
        ),
        Section("Causes", Cards([_cause(result, cause) for cause in result.causes])) if result.causes else None,
        _agreement(result),
        _judged(
            "Cleared",
            result.cleared,
            "A site is a place in the code that draws a value, such as the time. These showed no effect.",
        ),
        _judged(
            "Undecided",
            result.undecided,
            "These may matter a little, or on other inputs. A larger --max-calls would say more.",
        ),
        PROMPTS_NOTE if own else None,
        Footnote(
            "To measure it again",
            (
                PageOnly(Command([result.command])),
                Paragraph(("The full result is in ", Code(result.folder), "."), aside=True),
            ),
        ),
    )


def _cause(result: WhyResult, cause: Cause) -> Card:
    facts: list[tuple[str, Text]] = [("line", Code(cause.code))] if cause.code else []
    facts += [("request", Code(cause.request))] if cause.request else []
    task = shorten("".join(result.inputs[cause.input : cause.input + 1]))
    facts.append(("where", f"step {cause.step} of input {cause.input}, {task!r}"))
    facts += [
        (name, brief_code(_decision(each), VALUE_WIDTH))
        for name, each in zip(("decides", "or"), cause.decisions, strict=True)
    ]
    for value, rate in zip(cause.values or (), cause.rates or (), strict=False):
        given: Text = (
            Private(brief_code(said(value), 60), "one value")
            if cause.source == "reply"
            else brief_code(said(value), 60)
        )
        seen = f"{round(rate.estimate * rate.n):,} of {counted(rate.n, 'fresh sample')}"
        facts.append(("with", (given, f": the second decision in {seen}")))
    facts.append(("change", Prose(cause.fix)))
    earlier = [each.site for each in result.causes[: result.causes.index(cause)] if not each.is_the_model]
    others = list(dict.fromkeys([*earlier, *cause.closed_with]))
    beside = f", with {joined(others)} changed too" if others and cause.gain.n else ""
    gain = ("at most " if cause.is_the_model and cause.gain.n else "", interval(cause.gain, "points"), beside)
    return Card(
        "The model itself" if cause.is_the_model else cause.site,
        (Facts([*facts, ("gain", gain)]), Command(cause.diff.splitlines()) if cause.diff else None),
        (Badge(cause.source),),
        cause.at,
    )


def _decision(key: str) -> str:
    """Tool calls as `name(arguments)`. A key that was cut, or that names a class, stands as it is."""
    value = parsed(key)
    return said(value) if isinstance(value, list) else key


def _agreement(result: WhyResult) -> Blocks:
    if not result.agreement.n:
        return None
    stages = [("as it is", result.agreement, result.accuracy)]
    stages += [("after the change", result.agreement_after, result.accuracy_after)] if result.agreement_after else []
    right = ["runs that are right"] if result.accuracy else []
    rows: list[Sequence[Text]] = [
        (name, interval(alike), *(interval(accuracy) for _ in right)) for name, alike, accuracy in stages
    ]
    basis = f"From {counted(result.runs, 'whole run')}, with 95% intervals for these inputs."
    return Section(
        "Agreement", (Table(("", "pairs of runs that decide alike", *right), rows), Paragraph(basis, aside=True))
    )


def _judged(title: str, sites: Sequence[Judged], lead: str) -> Blocks:
    rows: list[Sequence[Text]] = [((Code(each.site), Small(each.at)), each.reason) for each in sites]
    return (
        Section(title, Table(("site", "why"), rows, words=(0, 1), brief=_SITES_BRIEF), Prose(lead)) if sites else None
    )


def describe_reach(result: ReachResult) -> Blocks:
    in_prompts = [site for site in result.sites if site.reaches == "prompt" and site.fails_a_gate]
    count = Number(len(in_prompts), "count", recount("sum", [int(site in in_prompts) for site in result.sites]))
    finding: Text = (count, " site", "s" * (len(in_prompts) > 1), " can change a prompt")
    finding = finding if in_prompts else "No site was seen to change a prompt"
    rows: list[Sequence[Text]] = [
        (
            Code(site.site),
            site.source,
            Code(site.at),
            _DESTINATIONS[site.reaches],
            Number(site.cache_loss if site.reaches == "prompt" else None),
        )
        for site in result.sites
    ]
    places = [
        Card(
            (site.site, " in ", Code(site.path or site.request or "")),
            Private(Contrast(site.a, site.b, ("recorded", "redrawn"))),
            place=site.at,
        )
        for site in in_prompts
        if site.a is not None and site.b is not None
    ]
    lead = "A site is a place in the code that draws a value. Each got other values in replays, to see what changes."
    guide = "Cache loss is the share of a prompt after the value, which a provider's prefix cache cannot reuse."
    table = Table(
        ("site", "source", "place", "reaches", "cache loss"), rows, words=(0, 1, 2, 3), brief=2 * _SITES_BRIEF
    )
    return (
        Headline(
            f"Reach of {shorten(result.tape, 100)}, from {result.replays:,} replays", finding, bad_news=bool(in_prompts)
        ),
        Section(PageOnly("Where each value goes"), (table, Paragraph(guide, aside=True)), lead) if rows else None,
        Section("In the prompt", (Cards(places, brief=_SITES_BRIEF), PROMPTS_NOTE)) if places else None,
    )


def describe_plan(result: PlanResult) -> Blocks:
    money = result.usage.money
    return (
        Headline(f"Plan for arcops {result.experiment}", f"About {counted(result.calls, 'model call')}"),
        Figures(
            [
                Figure("runs", result.runs),
                Figure("model calls", result.calls, f"At most {result.calls_max:,} at this rate"),
                None if result.tokens is None else Figure("tokens", result.tokens),
                None if money is None else Figure("money", Number(money, "number")),
                Figure("smallest gain", Number(result.smallest_gain, "gap")),
            ]
        ),
    )
