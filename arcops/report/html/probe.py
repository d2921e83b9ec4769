"""A probe as a page."""

from collections import Counter
from collections.abc import Sequence

from arcops.importers.probe_log import Phase, ProbedPrompt, ProbedReply, ProbeResult
from arcops.report.html.charts import Row, figure, row_chart, whisker
from arcops.report.html.figures import ABSENT, recounted, shown, with_span
from arcops.report.html.markup import Child, Markup, tag
from arcops.report.html.parts import (
    Article,
    View,
    interval_detail,
    left_out,
    out_of,
    prompts_note,
    section,
    table_behind,
    tile,
)
from arcops.report.html.scale import Scale
from arcops.report.html.tokens import token, token_key, token_rows
from arcops.report.text.layout import shorten
from arcops.stats.wording import counted

_PROMPTS_MAX = 60
_FINDINGS = {
    True: "The endpoint repeated itself on every prompt",
    False: "The endpoint is not deterministic on these prompts",
    None: "These replies do not show whether the endpoint is deterministic",
}


def render(result: ProbeResult, view: View) -> Article:
    varied = recounted(
        f"{sum(each.texts > 1 for each in result.prompts):,}",
        "sum",
        [int(len(_texts(each.replies)) > 1) for each in result.prompts],
    )
    return Article(
        subject=f"Probe · {shorten(result.endpoint, 100)}",
        finding=_FINDINGS[result.deterministic],
        verdict=result.verdict,
        tiles=(
            _agreement_tile("Same text, one at a time", result, result.serial, concurrent=False),
            _agreement_tile(f"Same text, {result.jobs} at once", result, result.concurrent, concurrent=True),
            tile(
                "Prompts that varied",
                out_of(varied, len(result.prompts)),
                f"{counted(result.repeats, 'repeat')} a phase",
            ),
            tile(
                "Errors", result.errors, f"and {counted(result.cache_hits, 'cache hit')}; neither counts as agreement"
            ),
            tile("Provider pin", result.pin, ", ".join(result.providers)) if result.pin else None,
        ),
        sections=(_agreement(result), _replies(result, view)),
        notes=result.notes,
        conditions=result.conditions,
    )


def _texts(replies: Sequence[ProbedReply]) -> Counter[str]:
    return Counter(reply.text for reply in replies if reply.text is not None)


def _in_phase(prompt: ProbedPrompt, concurrent: bool) -> list[ProbedReply]:
    return [reply for reply in prompt.replies if reply.concurrent == concurrent]


def _agreement_tile(name: str, result: ProbeResult, phase: Phase, *, concurrent: bool) -> Markup:
    if phase.agreement is None:
        return tile(name, ABSENT, "No prompt has two usable replies")
    classes = [list(_texts(_in_phase(prompt, concurrent)).values()) for prompt in result.prompts]
    return tile(
        name, recounted(shown(phase.agreement.estimate), "agreement", classes), interval_detail(phase.agreement)
    )


def _agreement(result: ProbeResult) -> Markup:
    scale = Scale.shares("Pairs of replies to one prompt that agree")
    phases = {"One at a time": result.serial, f"{result.jobs} at once": result.concurrent}
    rows = []
    for name, phase in phases.items():
        rows.append(Row("Text", whisker(scale, phase.agreement), [with_span(phase.agreement)], name))
        rows.append(
            Row("Decisions", whisker(scale, phase.decisions, "second", "diamond"), [with_span(phase.decisions)], name)
        )
    cells = [
        (
            name,
            with_span(each.agreement),
            with_span(each.decisions),
            with_span(each.tokens, "number"),
            each.replies,
            each.requests,
        )
        for name, each in phases.items()
    ]
    return section(
        "Agreement, alone and under load",
        "A server that batches requests can answer differently when it is busy, even at temperature 0.",
        figure(
            row_chart(scale, rows, ["Agreement"]),
            table_behind(("Phase", "Text", "Decisions", "Median tokens", "Usable replies", "Requests"), cells),
        ),
    )


def _replies(result: ProbeResult, view: View) -> Markup:
    prompts = sorted(enumerate(result.prompts, 1), key=lambda pair: -pair[1].texts)
    names: dict[int, Child] = {
        place: shorten(each.excerpt) if view.prompts else (f"Prompt {place} ", tag("small", each.id[:12]))
        for place, each in prompts
    }
    rows = [(names[place], [_tokens(each, False), _tokens(each, True)]) for place, each in prompts[:_PROMPTS_MAX]]
    cells = [
        (
            names[place],
            each.texts,
            each.decisions,
            ABSENT if each.tokens_max is None else f"{each.tokens_min} to {each.tokens_max}",
        )
        for place, each in prompts
    ]
    return section(
        "Every reply",
        "A square is one reply, in the order sent. Within a row, the same letter means the same text.",
        figure(
            (token_rows(("One at a time", f"{result.jobs} at once"), rows), left_out(len(prompts), _PROMPTS_MAX)),
            table_behind(("Prompt", "Distinct texts", "Distinct decisions", "Completion tokens"), cells),
            token_key(token("A", "usual"), "The commonest reply"),
            token_key(token("B", "other"), "Another reply"),
            token_key(token("!", "void"), "An error or a cache hit"),
        ),
        prompts_note(view),
    )


def _tokens(prompt: ProbedPrompt, concurrent: bool) -> list[Markup]:
    ranks = {text: rank for rank, (text, _) in enumerate(_texts(prompt.replies).most_common())}
    drawn = []
    for reply in _in_phase(prompt, concurrent):
        if reply.text is None:
            drawn.append(token("!", "void", "cache hit" if reply.cached else shorten(reply.error or "error")))
        else:
            rank = ranks[reply.text]
            drawn.append(token(chr(ord("A") + rank) if rank < 26 else "+", "other" if rank else "usual"))
    return drawn
