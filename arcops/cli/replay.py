"""Run a program again on the answers in its tape. It needs no key, and any connection that would go live is blocked.

The program's output and exit status pass through. A run that departs from the tape exits 1 and says where.
"""

import argparse
import shlex

from arcops.capture.launch import launch, shell_status
from arcops.cli import options
from arcops.errors import ArcopsError
from arcops.tape.reader import read_tape

EXAMPLE = """arcops replay run.tape -- python agent.py
arcops replay run.tape --ignore 'body.metadata.trace_id' -- python agent.py"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s FILE [options] -- COMMAND"
    parser.set_defaults(program=[])
    add = parser.add_argument
    add("tape", metavar="FILE", help="a tape from `arcops run`")
    add("--ignore", action="append", default=[], metavar="PATH", help="a request field that may differ; repeatable")
    add("--partial", action="store_true", help="accept the tape of a killed run, and replay as far as it goes")
    add(
        "--include",
        type=options.names,
        action="extend",
        metavar="PACKAGES",
        help="libraries to capture as your own code is (default: as recorded)",
    )


def run(args: argparse.Namespace) -> int:
    header = read_tape(args.tape, partial=args.partial).header
    if not args.program and (recorded := _words(header.get("command"))):
        # Shown and not run: a tape may come from anyone.
        raise ArcopsError(f"Name the program to run. This tape was recorded with: -- {shlex.join(recorded)}")
    argument = {name: getattr(args, name) for name in ("tape", "ignore", "partial")}
    include = _words(header.get("include")) if args.include is None else args.include
    setup = "arcops.capture.setups:replay"
    return shell_status(launch(args.program, setup, argument, include=include, hash_seed=header.get("hash_seed")))


def _words(value: object) -> list[str]:
    return [str(word) for word in value] if isinstance(value, list) else []
