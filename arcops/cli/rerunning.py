"""How blame and fork are told which agent to run."""

import argparse

from arcops.errors import ArcopsError


def add_agent_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "target", nargs="?", metavar="TARGET", help="the agent, as module:function or file.py:function; or `-- COMMAND`"
    )
    parser.set_defaults(program=[])


def agent_from(args: argparse.Namespace) -> str | list[str]:
    if bool(args.target) == bool(args.program):
        problem = "TARGET and a command were both given" if args.target else "A tape never says what to run"
        raise ArcopsError(f"{problem}. Name the agent once: as agent.py:run, or last as `-- python agent.py`.")
    agent: str | list[str] = args.target or args.program
    return agent
