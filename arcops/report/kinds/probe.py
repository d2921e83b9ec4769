"""A probe: how often an endpoint repeated itself, alone and under load."""

from collections import Counter
from collections.abc import Sequence

from arcops.importers.probe_log import Phase, ProbedPrompt, ProbedReply, ProbeResult
from arcops.report.blocks import Blocks, Chart, Figure, Figures, Headline, Paragraph, Section, Table
from arcops.report.charts import Key, Row, RowChart, Scale, Square, Squares, Whisker
from arcops.report.inline import Number, PageOnly, Private, Small, Style, Text, interval, recount, shorten
from arcops.report.kinds.common import PROMPTS_NOTE, UNMEASURED, estimate_figure, out_of
from arcops.stats.estimate import Estimate
from arcops.stats.wording import counted

_PROMPTS_BRIEF, _PROMPTS_MAX = 20, 60
_FINDINGS = {
    True: "The endpoint repeated itself on every prompt",
    False: "The endpoint is not deterministic on these prompts",
    None: "These replies do not show whether the endpoint is deterministic",
}


def describe_probe(result: ProbeResult) -> Blocks:
    size = f"{counted(len(result.prompts), 'prompt')}, {counted(result.repeats, 'repeat')} a phase"
    figures = (
        _agreement_figure("same text, one at a time", result, result.serial, concurrent=False),
        _agreement_figure(f"same text, {result.jobs} at once", result, result.concurrent, concurrent=True),
        _varied_figure(result),
        Figure("errors", result.errors, f"and {counted(result.cache_hits, 'cache hit')}; neither counts as agreement"),
    )
    pin = Figure("provider pin", result.pin, ", ".join(result.providers), "alert" if result.pin == "broken" else "")
    return (
        Headline(
            f"Probe of {shorten(result.endpoint, 100)}: {size}",
            _FINDINGS[result.deterministic],
            bad_news=result.deterministic is False,
        ),
        Figures([*map(PageOnly, figures), pin if result.pin else None]),
        _agreement(result),
        _replies(result),
        None if result.fingerprints else Paragraph("The endpoint gave no fingerprint.", aside=True),
    )


def _texts(replies: Sequence[ProbedReply]) -> Counter[str]:
    return Counter(reply.text for reply in replies if reply.text is not None)


def _in_phase(prompt: ProbedPrompt, concurrent: bool) -> list[ProbedReply]:
    return [reply for reply in prompt.replies if reply.concurrent == concurrent]


def _agreement_figure(name: str, result: ProbeResult, phase: Phase, *, concurrent: bool) -> Figure:
    if phase.agreement is None:
        return Figure(name, UNMEASURED, "No prompt has two usable replies")
    classes = [list(_texts(_in_phase(prompt, concurrent)).values()) for prompt in result.prompts]
    return estimate_figure(name, phase.agreement, recount=recount("agreement", classes))


def _varied_figure(result: ProbeResult) -> Figure:
    compared = [each for each in result.prompts if _texts(each.replies).total() > 1]
    counts = recount("sum", [int(len(_texts(each.replies)) > 1) for each in compared])
    varied = Number(sum(each.texts > 1 for each in compared), "count", counts)
    value = out_of(varied, len(compared)) if compared else UNMEASURED
    return Figure("prompts that varied", value, "Of those with two usable replies")


def _agreement(result: ProbeResult) -> Section:
    phases = {"one at a time": result.serial, f"{result.jobs} at once": result.concurrent}
    rows = []
    for name, phase in phases.items():
        rows.append(Row("Text", [Whisker(phase.agreement)], [interval(phase.agreement)], name))
        rows.append(
            Row("Decisions", [Whisker(phase.decisions, "second", "diamond")], [interval(phase.decisions)], name)
        )
    both = phases.values()
    cells: list[Sequence[Text]] = [
        ("agreement on text", *(_with_n(phase.agreement) for phase in both)),
        ("agreement on decisions", *(_with_n(phase.decisions) for phase in both)),
        ("completion tokens, median", *(_with_n(phase.tokens, "number") for phase in both)),
        ("longest less shortest reply", *(_with_n(phase.token_spread, "number") for phase in both)),
        ("usable replies", *(f"{phase.replies:,} of {phase.requests:,}" for phase in both)),
        ("errors, cache hits", *(f"{phase.errors:,}, {phase.cache_hits:,}" for phase in both)),
    ]
    scale = Scale.shares("Pairs of replies to one prompt that agree")
    return Section(
        PageOnly("Agreement, alone and under load"),
        Chart(RowChart(scale, rows, ["Agreement"]), Table(("figure", *phases), cells)),
        lead="A server that batches requests can answer differently when it is busy, even at temperature 0.",
    )


def _with_n(figure: Estimate | None, style: Style = "percent") -> Text:
    return interval(figure, style), f" n={figure.n}" if figure and figure.n else None


def _replies(result: ProbeResult) -> Section:
    rows: list[Sequence[Text] | PageOnly[Sequence[Text]]] = []
    squares = []
    for place, each in sorted(enumerate(result.prompts, 1), key=lambda pair: -pair[1].texts):
        name: Text = Private(shorten(each.excerpt), instead=(f"Prompt {place}", Small(each.id[:12])))
        tokens = Number(None) if each.tokens_max is None else f"{each.tokens_min} to {each.tokens_max}"
        row: Sequence[Text] = name, each.texts, each.decisions, tokens
        rows.append(row if each.texts > 1 else PageOnly(row))
        squares.append((name, [_squares(each, concurrent=False), _squares(each, concurrent=True)]))
    chart = Chart(
        Squares(("One at a time", f"{result.jobs} at once"), squares, _PROMPTS_MAX),
        Table(("prompt", "distinct texts", "decisions", "tokens"), rows, brief=_PROMPTS_BRIEF),
        legend=(
            Key(Square("A", "usual"), "The commonest reply"),
            Key(Square("B", "other"), "Another reply"),
            Key(Square("!", "void"), "An error or a cache hit"),
        ),
    )
    lead = "A square is one reply, in the order sent. Within a row, the same letter means the same text."
    return Section(PageOnly("Replies by prompt"), (chart, PROMPTS_NOTE), lead)


def _squares(prompt: ProbedPrompt, *, concurrent: bool) -> list[Square]:
    ranks = {text: rank for rank, (text, _) in enumerate(_texts(prompt.replies).most_common())}
    drawn = []
    for reply in _in_phase(prompt, concurrent):
        if reply.text is None:
            drawn.append(Square("!", "void", "cache hit" if reply.cached else shorten(reply.error or "error")))
        else:
            rank = ranks[reply.text]
            drawn.append(Square(chr(ord("A") + rank) if rank < 26 else "+", "other" if rank else "usual"))
    return drawn
