"""`arcops lint`: its flags, and the choice among its output formats."""

import argparse
import dataclasses
import sys
from pathlib import Path

from arcops.cli import options
from arcops.lint.linter import lint
from arcops.lint.result import LintResult
from arcops.lint.settings import find_settings
from arcops.printable import printable
from arcops.report import github, render_text, sarif
from arcops.report.kinds.lint import error_line

_LINT_HELP = """Report entropy that goes round the door: clocks, randomness, ids, arbitrary orders and network calls.

Source is parsed, never imported. Settings come from [tool.arcops.lint] in the nearest pyproject.toml.
To accept one finding, end its line with `# arcops: ignore[KIND] -- the reason`.
"""
_LINT_EXAMPLE = """arcops lint src --sites
arcops lint . --baseline lint-baseline.json --update-baseline
arcops lint . --strict --format sarif > arcops.sarif"""


def _lint_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", metavar="PATH", help="files and folders (default: this folder)")
    parser.add_argument(
        "--strict", action="store_true", help="also report the environment, dict order and imports of datetime"
    )
    parser.add_argument("--sites", action="store_true", help="list each draw that goes through the door")
    parser.add_argument(
        "--format", choices=("text", "json", "github", "sarif"), default="text", help="what to print (default: text)"
    )
    parser.add_argument("--baseline", type=Path, metavar="FILE", help="report only the findings that are not in FILE")
    parser.add_argument("--update-baseline", action="store_true", help="accept today's findings into the baseline")
    parser.add_argument("--config", type=Path, metavar="FILE", help="the TOML file that holds [tool.arcops.lint]")
    parser.add_argument(
        "--jobs", type=options.at_least(1), metavar="N", help="processes that parse (default: as many as pay)"
    )
    options.add_output_options(parser)


def _lint(args: argparse.Namespace) -> int:
    paths = args.paths or ["."]
    found = find_settings(paths, args.config)
    settings = dataclasses.replace(found, strict=found.strict or args.strict, baseline=args.baseline or found.baseline)
    result = lint(paths, settings, jobs=args.jobs, update_baseline=args.update_baseline)
    args.json = args.json or args.format == "json"

    def as_text(result: LintResult) -> str:
        return render_text(dataclasses.replace(result, errors=()), full=args.sites)  # Errors go to standard error.

    options.emit(result, args, {"github": github.render, "sarif": sarif.render}.get(args.format, as_text))
    for error in result.errors:
        print(printable(error_line(error)), file=sys.stderr)
    return 2 if result.errors else 1 if result.findings else 0


LINT = options.Command(_LINT_HELP, _LINT_EXAMPLE, _lint_options, _lint)
