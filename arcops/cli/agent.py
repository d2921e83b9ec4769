"""The flags of the commands that run the user's agent many times."""

import argparse

from arcops.cli import options


def add_agent_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--capture", action="store_true", help="TARGET is a plain run(task), written without the door")
    add(
        "--include",
        type=options.names,
        action="extend",
        default=[],
        metavar="PACKAGES",
        help="with --capture, libraries to capture as your own code is",
    )


def add_effort_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--jobs", type=options.at_least(1), default=1, metavar="N", help="runs at once (default: 1)")
    add("--timeout", type=options.seconds, metavar="SECONDS", help="end a run after this long, and count it as missing")
    add("--executor", metavar="FUNCTION", help="returns a concurrent.futures.Executor to run on")


def add_stub_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("side effects").add_argument
    add("--stub-writes", action="store_true", help="do not make calls that are marked as writing; they return None")
    add(
        "--stub",
        type=options.named_value("SITE=JSON", "'refund.send={\"ok\": true}'"),
        action="append",
        default=[],
        metavar="SITE=JSON",
        help="do not make the calls at SITE, and return this in their place; repeatable",
    )
