"""The flags of the commands that run the user's agent many times."""

import argparse
import json
from typing import Any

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


def add_stub_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("side effects").add_argument
    add("--stub-writes", action="store_true", help="do not make calls that are marked as writing; they return None")
    add(
        "--stub",
        type=_stub,
        action="append",
        default=[],
        metavar="SITE=JSON",
        help="do not make the calls at SITE, and return this in their place; repeatable",
    )


def _stub(text: str) -> tuple[str, Any]:
    site, equals, value = text.partition("=")
    if not (site.strip() and equals):
        raise argparse.ArgumentTypeError(f"{text} is not SITE=JSON; write it like 'refund.send={{\"ok\": true}}'")
    try:
        return site.strip(), json.loads(value)
    except (ValueError, RecursionError):
        return site.strip(), value
