"""Find where two tapes part: the request field, the draw that reached it, and whether a decision changed.

Nothing is run. Exit 1 if a request, a model's answer, a decision or the output differs. Draws that reached none
of those, and the names of call ids, do not count. To prove which difference mattered, see `arcops blame --help`.
"""

import argparse

from arcops.cli import options
from arcops.debug.diff import diff
from arcops.printable import printable
from arcops.report.text.diff import render

EXAMPLE = "arcops diff monday.tape tuesday.tape"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", metavar="A", help="a tape")
    parser.add_argument("b", metavar="B", help="a tape of another run")
    parser.add_argument("--full", action="store_true", help="list the later changes too, not only the first few")
    options.add_output_options(parser)


def run(args: argparse.Namespace) -> int:
    result = diff(args.a, args.b)
    options.emit(result, args, lambda result: printable(render(result, full=args.full)))
    return 0 if result.same else 1
