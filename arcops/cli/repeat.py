"""Run an agent k times a task and score each run, for `arcops score`, `compare` and `drift` to read.

TARGET is called as agent(door, input) or, with --capture, as run(input); the scorer as scorer(input, output).
The runs are live: every side effect of the agent happens each time.
"""

import argparse

from arcops.cli import agent, options
from arcops.runner.executors import executor_from
from arcops.studies.repeat import repeat

EXAMPLE = """arcops repeat agent.py:run --inputs tasks.jsonl --runs 4 --scorer agent.py:check --out results.jsonl
arcops score results.jsonl"""


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("target", metavar="TARGET", help="the agent, as module:function or file.py:function")
    add("--inputs", required=True, metavar="FILE", help="one text (.txt) or JSON value (.jsonl) a line")
    add("--scorer", required=True, metavar="FUNCTION", help="returns true, false, a score, or None for no verdict")
    add("--runs", type=options.at_least(1), default=5, metavar="N", help="runs a task in each arm (default: 5)")
    agent.add_agent_options(parser)
    add("--guidelines", metavar="FILE", help="add the rules that fit to each model request")
    add("--threshold", type=float, metavar="SCORE", help="the lowest score that counts as a pass")
    add("--repeat-arm", action="store_true", help="run everything twice, to measure the repeat floor")
    add(
        "--rewording",
        action="append",
        default=[],
        metavar="FILE",
        help="the inputs in other words, for the rewording floor; repeatable",
    )
    add(
        "--close",
        type=options.names,
        action="extend",
        default=[],
        metavar="NAMES",
        help="layers, sources or sites to close",
    )
    add("--seed", type=int, default=0, help="from which each trial's closed values derive (default: 0)")
    agent.add_effort_options(parser)
    add(
        "--out",
        type=options.output_file,
        metavar="FILE",
        help="write a row a run as JSON Lines; resumes an unfinished file",
    )
    add("--overwrite", action="store_true", help="replace --out")
    options.add_output_options(parser)


def run(args: argparse.Namespace) -> int:
    try:
        with executor_from(args.executor) as executor:
            result = repeat(
                args.target,
                args.inputs,
                scorer=args.scorer,
                runs=args.runs,
                capture=args.capture,
                include=args.include,
                guidelines=args.guidelines,
                repeat_arm=args.repeat_arm,
                rewordings=args.rewording,
                threshold=args.threshold,
                close=args.close,
                seed=args.seed,
                jobs=args.jobs,
                timeout_s=args.timeout,
                executor=executor,
                out=args.out,
                overwrite=args.overwrite,
            )
    except KeyboardInterrupt:
        raise KeyboardInterrupt("Interrupted. The same command resumes it." if args.out else "Interrupted.") from None
    options.emit(result, args)
    return int(all(row["error"] for row in result.rows))
