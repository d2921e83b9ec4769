"""Replay a tape up to one draw or decision, force it, and go on into a new tape.

What came before that point is not done again. What comes after is live, tools that write included, unless it is
closed, replayed or stubbed. The parent is never changed. Exit 1 if the agent does not replay as far as the point.
"""

import argparse

from arcops.cli import options
from arcops.cli.agent import add_stub_options
from arcops.cli.rerunning import add_agent_arguments, agent_from
from arcops.debug.forcing import position_of, typed_value
from arcops.debug.fork import fork
from arcops.tape.reader import read_tape

EXAMPLE = """arcops fork run.tape agent.py:run --at plan --force refund --tape what-if.tape --stub-writes
arcops fork run.tape --at 7 --force '[{"name": "track", "arguments": {}}]' --tape new.tape -- python agent.py"""


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="the parent tape")
    add_agent_arguments(parser)
    add("--at", required=True, metavar="DRAW", help="a site or step, NAME#2 for its second, or a number from `show`")
    add("--force", metavar="VALUE", help="JSON or text, as `arcops show` prints it (default: draw it afresh)")
    add("--tape", required=True, metavar="FILE", help="the new tape")
    add("--overwrite", action="store_true", help="replace the new tape if it exists")
    add("--timeout", type=options.seconds, metavar="SECONDS", help="end the run after this long")
    add = parser.add_argument_group("after the fork point").add_argument
    close_help = "layers, sources or sites to close, beside those that the parent closed"
    add("--close", type=options.names, action="extend", default=[], metavar="NAMES", help=close_help)
    add("--seed", type=int, help="from which closed values derive (default: the parent's)")
    replay_help = "layers, sources or sites that keep the parent's answers wherever the question is the same"
    add("--replay", type=options.names, action="extend", default=[], metavar="NAMES", help=replay_help)
    add_stub_options(parser)
    options.add_output_options(parser)


def run(args: argparse.Namespace) -> int:
    agent, force = agent_from(args), ...
    if args.force is not None:
        parent = read_tape(args.file, partial=True)
        force = typed_value(parent.draws[position_of(parent, args.at)], args.force)
    result = fork(
        args.file,
        agent,
        at=args.at,
        tape=args.tape,
        force=force,
        close=args.close,
        seed=args.seed,
        replay=args.replay,
        stub_writes=args.stub_writes,
        stubs=dict(args.stub),
        overwrite=args.overwrite,
        timeout_s=args.timeout,
    )
    options.emit(result, args)
    return 0
