"""A probe as terminal text."""

from arcops.importers.probe_log import ProbeResult
from arcops.report.text.layout import conditions_line, interval, paragraph, sections, table
from arcops.stats.estimate import Estimate
from arcops.stats.wording import counted

_PROMPTS_SHOWN = 20


def render(result: ProbeResult) -> str:
    phases = (result.serial, result.concurrent)
    rows = [
        ("agreement on text", *(_with_n(phase.agreement) for phase in phases)),
        ("agreement on decisions", *(_with_n(phase.decisions) for phase in phases)),
        ("completion tokens, median", *(_tokens(phase.tokens) for phase in phases)),
        ("longest less shortest reply", *(_tokens(phase.token_spread) for phase in phases)),
        ("usable replies", *(f"{phase.replies:,} of {phase.requests:,}" for phase in phases)),
        ("errors, cache hits", *(f"{phase.errors:,}, {phase.cache_hits:,}" for phase in phases)),
    ]
    return sections(
        f"{result.endpoint}: {counted(len(result.prompts), 'prompt')}, {counted(result.repeats, 'repeat')} a phase",
        table(("", "serial", f"concurrent ({result.jobs} at once)"), rows),
        _varied(result),
        conditions_line(result.conditions) + ("" if result.fingerprints else "\nThe endpoint gave no fingerprint."),
        *map(paragraph, result.notes),
        paragraph(result.verdict),
    )


def _with_n(figure: Estimate | None) -> str:
    return f"{interval(figure)} n={figure.n}" if figure else "-"


def _tokens(figure: Estimate | None) -> str:
    return f"{figure.estimate:.1f} [{figure.low:.1f}, {figure.high:.1f}] n={figure.n}" if figure else "-"


def _varied(result: ProbeResult) -> str:
    varied = sorted((prompt for prompt in result.prompts if prompt.texts > 1), key=lambda prompt: -prompt.texts)
    rows = [
        (
            each.excerpt,
            each.texts,
            each.decisions,
            "-" if each.tokens_max is None else f"{each.tokens_min} to {each.tokens_max}",
        )
        for each in varied[:_PROMPTS_SHOWN]
    ]
    more = f"\nAnd {len(varied) - len(rows):,} more that --json lists." if len(varied) > len(rows) else ""
    return table(("prompts that varied", "texts", "decisions", "tokens"), rows) + more if rows else ""
