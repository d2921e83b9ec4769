"""Findings as `path:line:column` lines, then the audit."""

from arcops.lint.result import Finding, LintResult, Unread
from arcops.report.text.layout import paragraph, sections, table


def render(result: LintResult, *, sites: bool = False, errors: bool = True) -> str:
    listed = [(site.name, site.source, _place(site.path, site.line, site.column)) for site in result.sites]
    return sections(
        "\n".join(map(_finding, result.findings)),
        "\n".join(map(error_line, result.errors)) if errors else "",
        table(("Site", "Source", "Place"), listed) if sites and listed else "",
        _audit(result),
        "\n".join(map(paragraph, (*result.notes, result.verdict))),
    )


def error_line(error: Unread) -> str:
    return f"{_place(error.path, error.line)}: error: {error.message}"


def _place(path: str, *position: int) -> str:
    return ":".join([path.replace("\n", "\\n"), *(str(number) for number in position if number)])


def _finding(finding: Finding) -> str:
    lines = [f"{_place(finding.path, finding.line, finding.column)}: {finding.kind}: {finding.message}"]
    lines += [f"    from {_place(step.path, step.line)}: {step.note}" for step in finding.chain]
    return "\n".join([*lines, f"    fix: {finding.fix}"])


def _audit(result: LintResult) -> str:
    counts = {
        "stray imports": result.audit.stray_imports,
        "stray calls": result.audit.stray_calls,
        "unsorted iterations": result.audit.unsorted_iterations,
        "draw sites": result.audit.draw_sites,
    }
    return "\n".join(f"{name:20}{count:6,}" for name, count in counts.items())
