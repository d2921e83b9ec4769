"""Test whether an endpoint is deterministic on your prompts.

Each prompt is sent --repeats times one at a time, then as often again concurrently, at temperature 0
unless the prompt or --parameter sets another. Exits 1 on a broken provider pin, on a failed gate,
or when too few requests succeeded to measure anything.
"""

import argparse
import sys

from arcops.cli import options
from arcops.cli.endpoint import add_endpoint_options, client_from
from arcops.studies.probe import probe

EXAMPLE = "arcops probe --base-url http://127.0.0.1:8080/v1 --model smollm2 --prompts prompts.txt --log probes.jsonl"


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--prompts", required=True, metavar="FILE", help="a tape, or one prompt a line (.txt, or .jsonl for requests)")
    add("--repeats", type=options.at_least(1), default=5, metavar="N", help="requests a prompt a phase (default: 5)")
    add(
        "--jobs",
        type=options.at_least(1),
        default=4,
        metavar="N",
        help="requests at once; 1 skips that phase (default: 4)",
    )
    add(
        "--decision",
        metavar="REGEX",
        help="its last match is a reply's decision (default: tool calls, JSON or the text)",
    )
    add("--log", type=options.output_file, metavar="FILE", help="append this round, for `arcops drift`")
    add("--max-calls", type=options.at_least(1), metavar="N", help="send nothing if the probe needs more requests")
    add(
        "--fail-under", type=options.fraction, metavar="FRACTION", help="exit 1 if decisions agree less in either phase"
    )
    options.add_output_options(parser)
    add_endpoint_options(parser)


def run(args: argparse.Namespace) -> int:
    result = probe(
        client_from(args),
        args.prompts,
        repeats=args.repeats,
        jobs=args.jobs,
        decision=args.decision,
        log=args.log,
        max_calls=args.max_calls,
    )
    options.emit(result, args)
    measured = [phase.decisions for phase in (result.serial, result.concurrent) if phase.requests]
    if args.fail_under is not None and any(each is None or each.estimate < args.fail_under for each in measured):
        print(f"Gate failed: agreement on decisions is under {args.fail_under}, or unmeasured.", file=sys.stderr)
        return 1
    return int(result.pin == "broken" or not any(measured))
