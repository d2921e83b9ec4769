"""Print a tape: each draw with its file and line, the prompts and tokens, and the run's steps.

It reads the tape of a killed run too. The numbers in the margin are what `arcops fork --at` takes.
"""

import argparse

from arcops.cli import options
from arcops.debug.show import show
from arcops.printable import printable
from arcops.report.text.show import render

EXAMPLE = "arcops show run.tape --full"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="the tape")
    parser.add_argument("--full", action="store_true", help="print prompts and values whole, not cut to a line")
    options.add_output_options(parser)


def run(args: argparse.Namespace) -> int:
    options.emit(show(args.file), args, lambda result: printable(render(result, full=args.full)))
    return 0
