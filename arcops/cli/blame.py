"""Find the smallest set of draws which, taken from B, turns A's decisions into B's.

The agent is rerun on mixtures of the two tapes. Nothing goes live unless --live gives a budget, and nothing that
writes unless --allow-writes says so. Exit 1 if the runs differ, or if a tape does not replay.
"""

import argparse

from arcops.cli import options
from arcops.cli.rerunning import add_agent_arguments, agent_from
from arcops.debug.blame import RERUNS_MAX_DEFAULT, TIMEOUT_S_DEFAULT, blame

EXAMPLE = """arcops blame good.tape bad.tape agent.py:run
arcops blame good.tape bad.tape --live 200 -- python agent.py"""


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("a", metavar="A", help="a tape")
    add("b", metavar="B", help="a tape of the same input that ended differently")
    add_agent_arguments(parser)
    add("--step", metavar="NAME", help="explain the decisions up to this one only")
    live_help = "make up to N live calls, for requests on neither tape and to rule out the endpoint's own noise"
    add("--live", type=options.at_least(1), default=0, metavar="N", help=live_help)
    add("--allow-writes", action="store_true", help="with --live, make calls that are marked as writing too")
    reruns_help = "stop with the best set so far after this many (default: %(default)s)"
    add("--max-reruns", type=options.at_least(1), default=RERUNS_MAX_DEFAULT, metavar="N", help=reruns_help)
    timeout_help = "give up a rerun after this long (default: %(default)g)"
    add("--timeout", type=options.seconds, default=TIMEOUT_S_DEFAULT, metavar="SECONDS", help=timeout_help)
    options.add_output_options(parser)


def run(args: argparse.Namespace) -> int:
    result = blame(
        args.a,
        args.b,
        agent_from(args),
        step=args.step,
        live=args.live,
        allow_writes=args.allow_writes,
        max_reruns=args.max_reruns,
        timeout_s=args.timeout,
    )
    options.emit(result, args)
    return 0 if result.flip is None else 1
