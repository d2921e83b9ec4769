"""Record an unmodified Python program: its HTTP, clock, random numbers, ids, set order and completion order.

Its output and exit status pass through. What could not be controlled is listed on standard error.
"""

import argparse

from arcops.capture.launch import launch, shell_status
from arcops.cli import options
from arcops.entropy.sources import Closure
from arcops.guidelines.store import Guidelines

EXAMPLE = """arcops run --tape run.tape -- python agent.py "Ship order 42."
arcops replay run.tape -- python agent.py "Ship order 42." """.rstrip()


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s --tape FILE [options] -- COMMAND"
    parser.set_defaults(program=[])
    add = parser.add_argument
    listed = {"type": options.names, "action": "extend", "default": []}
    add("--tape", required=True, metavar="FILE", help="where to record")
    add("--overwrite", action="store_true", help="replace the tape if it exists")
    add("--close", **listed, metavar="NAMES", help="layers, sources or sites to close")  # type: ignore[arg-type]
    add("--seed", type=int, default=0, help="from which closed values derive (default: 0)")
    add("--reuse", metavar="FOLDER", help="where a closed reply or serving keeps first answers for later runs")
    add("--guidelines", metavar="FILE", help="add the rules that fit to each model request; the tape keeps a copy")
    add("--include", **listed, metavar="PACKAGES", help="libraries to capture as your own code is")  # type: ignore[arg-type]


def run(args: argparse.Namespace) -> int:
    closed = Closure.from_arguments(args.close, args.seed).closed
    argument = {name: getattr(args, name) for name in ("tape", "overwrite", "close", "seed", "reuse")}
    if args.guidelines:
        argument["guidelines"] = Guidelines(args.guidelines).text
    # Libraries have sets too, and only the hash seed reaches those.
    hash_seed = args.seed % 2**32 if "order" in closed.sources else None
    return shell_status(
        launch(args.program, "arcops.capture.setups:record", argument, include=args.include, hash_seed=hash_seed)
    )
