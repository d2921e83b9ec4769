"""Find when an endpoint or a score changed.

FILE is a probe log, or results in any form that `arcops score` reads, with a round, date or trial column.
Several files are taken as rounds, in the order given. Exits 1 on a confirmed change.
"""

import argparse

from arcops.cli import options
from arcops.cli.reading import add_reading_options, reading_arguments
from arcops.studies.drift import SIGNALS, drift

EXAMPLE = "arcops drift probes.jsonl --planned-rounds 90\narcops drift monday.jsonl tuesday.jsonl wednesday.jsonl"


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="the rounds")
    add(
        "--signals",
        type=options.names,
        action="extend",
        metavar="NAMES",
        help=f"any of {','.join(SIGNALS)} (default: all)",
    )
    add("--since", metavar="ROUND", help="start at this round, as after a change that you have accepted")
    add("--until", metavar="ROUND", help="end at this round")
    add(
        "--planned-rounds",
        type=options.at_least(2),
        default=0,
        metavar="N",
        help="correct alarms for this many rounds, for a log that is checked as it grows",
    )
    options.add_output_options(parser)
    add_reading_options(parser)


def run(args: argparse.Namespace) -> int:
    result = drift(
        *args.files,
        signals=args.signals or SIGNALS,
        since=args.since,
        until=args.until,
        planned_rounds=args.planned_rounds,
        **reading_arguments(args),
    )
    options.emit(result, args)
    return int(result.change is not None)
