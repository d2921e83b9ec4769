"""The lint audit as a page."""

from collections import Counter

from arcops.lint.result import Finding, LintResult
from arcops.lint.sources import KINDS
from arcops.report.html.charts import Row, bar, figure, row_chart
from arcops.report.html.figures import recounted
from arcops.report.html.markup import Child, Markup, tag
from arcops.report.html.parts import (
    Article,
    View,
    badge,
    clipped,
    code,
    prose,
    section,
    sites_section,
    table,
    table_behind,
    tile,
)
from arcops.report.html.scale import Scale
from arcops.stats.wording import counted


def render(result: LintResult, view: View) -> Article:
    audit, sources = result.audit, Counter(site.source for site in result.sites)
    strays = {
        "Stray imports": audit.stray_imports,
        "Stray calls": audit.stray_calls,
        "Unsorted iterations": audit.unsorted_iterations,
    }
    sites = [(site.name, site.source, f"{site.path}:{site.line}:{site.column}") for site in result.sites]
    unread = [
        (code(f"{each.path}:{each.line}" if each.line else each.path), clipped(each.message)) for each in result.errors
    ]
    return Article(
        subject=f"Lint · {counted(result.files, 'file')}",
        finding=_finding(result),
        verdict=result.verdict,
        tiles=(
            *(tile(name, count, tone="alert" if count else "") for name, count in strays.items()),
            tile("Draw sites", audit.draw_sites, f"In {counted(len(sources), 'source')}" if sources else None),
        ),
        sections=(
            section("Not read", None, table(("File", "Why"), unread, words=(0, 1))) if unread else None,
            _by_kind(result) if result.findings else None,
            _findings(result) if result.findings else None,
            sites_section(sites),
        ),
        notes=result.notes,
        conditions=result.conditions,
    )


def _finding(result: LintResult) -> Child:
    if result.findings:
        by_file = list(Counter(finding.path for finding in result.findings).values())
        count = recounted(counted(len(result.findings), "finding"), "sum", by_file)
        return "The audit fails, with ", count
    if result.errors:
        return f"The audit is incomplete: {counted(len(result.errors), 'path')} could not be read"
    return "Nothing new goes round the door" if result.baselined else "Nothing was seen to go round the door"


def _by_kind(result: LintResult) -> Markup:
    counts = Counter(finding.kind for finding in result.findings).most_common()
    scale = Scale.over("Findings", [0, counts[0][1]], "count")
    rows = [Row(kind, bar(scale, count, "alert"), [count]) for kind, count in counts]
    cells = [(kind, KINDS.get(kind), count) for kind, count in counts]
    return section(
        "Findings by kind",
        f"Checked: {', '.join(result.kinds)}. "
        f"Left out: {result.suppressed:,} suppressed, and {result.baselined:,} in the baseline.",
        figure(
            tag("div.dense", row_chart(scale, rows, ["Findings"])),
            table_behind(("Kind", "Meaning", "Findings"), cells, words=(0, 1)),
        ),
    )


def _findings(result: LintResult) -> Markup:
    rows = [
        ((code(f"{each.path}:{each.line}:{each.column}"), tag("small.under", clipped(each.function))), _account(each))
        for each in result.findings
    ]
    return section(
        "Each finding, and its fix", None, tag("div.stacking", table(("Place", "Finding"), rows, words=(0, 1)))
    )


def _account(finding: Finding) -> Child:
    chain = (tag("small.under", clipped(f"From {step.path}:{step.line}: {step.note}")) for step in finding.chain)
    fix = tag("span.under", tag("b", "Fix: "), prose(finding.fix))
    return badge(finding.kind, "alert"), " ", prose(finding.message), chain, fix
