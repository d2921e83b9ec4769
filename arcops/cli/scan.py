"""Resample each decision of one recorded trajectory, to find the fragile ones.

Each step's recorded request is sent again, and the actions are compared with the recorded one. No tool runs, and
no right answer is needed. Exits 1 when samples are missing, or on a failed gate.
"""

import argparse
import sys

from arcops.cli import options, sampling
from arcops.cli.endpoint import add_endpoint_options, client_from
from arcops.cli.reading import assignment
from arcops.files import parse_json, read_text
from arcops.studies.scan.api import scan

EXAMPLE = """arcops scan run.tape --base-url http://127.0.0.1:8080/v1 --model smollm2
arcops scan tau.json --where task_id=3 --where trial=0 --system policy.txt --base-url URL --model NAME"""


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="a tape, OpenAI-style messages as JSON, or tau-bench results")
    add("--samples", type=options.at_least(1), default=5, metavar="N", help="samples a step (default: 5)")
    add(
        "--extra-calls",
        type=options.at_least(0),
        default=0,
        metavar="N",
        help="share N more samples among the doubtful steps",
    )
    add("--steps", type=options.names, action="extend", default=[], metavar="NAMES", help="scan only these steps")
    add(
        "--band",
        type=float,
        metavar="NATS",
        help="the margin up to which a step is narrow (default: three times the temperature, and at least 1)",
    )
    add("--fail-if", choices=("fragile", "narrow"), help="exit 1 if a step is fragile, or fragile or narrow")
    sampling.add_sampling_options(parser)
    options.add_output_options(parser)
    add = parser.add_argument_group("reading the trajectory").add_argument
    add(
        "--where",
        type=assignment,
        action="append",
        default=[],
        metavar="COLUMN=VALUE",
        help="choose one of several trajectories, as with task_id=3; row=N takes the Nth",
    )
    add("--system", metavar="FILE", help="the system prompt, for messages saved without it")
    add("--tools", metavar="FILE", help="the tools' definitions as a JSON list (default: inferred from the calls)")
    add("--decision", metavar="REGEX", help="its last match is a text's decision (default: the JSON or the whole text)")
    add("--ignore-text", action="store_true", help="count all replies in words as one action")
    add_endpoint_options(parser)


def run(args: argparse.Namespace) -> int:
    tools = parse_json(read_text(args.tools), args.tools, "Write a list of tools.") if args.tools else None
    with sampling.resumable(args):
        result = scan(
            client_from(args),
            args.file,
            samples=args.samples,
            extra_calls=args.extra_calls,
            steps=args.steps,
            band=args.band,
            decision=args.decision,
            ignore_text=args.ignore_text,
            where=dict(args.where),
            system=read_text(args.system) if args.system else None,
            tools=tools,
            **sampling.sampling_arguments(args),
        )
    options.emit(result, args)
    if args.fail_if and any(step.status in ("fragile", args.fail_if) for step in result.steps):
        print(f"Gate failed: --fail-if {args.fail_if}.", file=sys.stderr)
        return 1
    return sampling.status(result.complete, args)
