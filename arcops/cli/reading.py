"""The options that say how to read a file of results."""

import argparse
from typing import Any

from arcops.studies.trials.columns import USUAL_NAMES


def add_reading_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading results")
    group.add_argument(
        "--column",
        type=assignment,
        action="append",
        default=[],
        metavar="ROLE=NAME",
        help=f"name a column, as in task=case or passed=grade.ok; the roles are {', '.join(USUAL_NAMES)}",
    )
    group.add_argument(
        "--where",
        type=assignment,
        action="append",
        default=[],
        metavar="COLUMN=VALUE",
        help="keep only the rows with this value",
    )
    group.add_argument("--threshold", type=float, metavar="SCORE", help="the lowest score that counts as a pass")


def reading_arguments(args: argparse.Namespace) -> dict[str, Any]:
    return {"columns": dict(args.column), "where": dict(args.where), "threshold": args.threshold}


def assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals or not name.strip():
        raise argparse.ArgumentTypeError(f"{text!r} needs a name, '=' and a value")
    return name.strip(), value.strip()
