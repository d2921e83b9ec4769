"""Mean@k, Pass^k and pass@k from repeated trials, with the noise in them.

FILE is CSV, JSON or JSON Lines with a row for each trial, a tau-bench or tau2 file, or an Inspect log.
To produce one by running your agent k times a task, see `arcops repeat --help`.
"""

import argparse
import os
import re
import sys

from arcops.cli import options
from arcops.cli.reading import add_reading_options, reading_arguments
from arcops.studies.leaderboard import Leaderboard
from arcops.studies.score import score

EXAMPLE = """arcops score results.csv --k 4 --leaderboard ours=71.2,theirs=69.8
arcops repeat agent.py:run --inputs tasks.jsonl --runs 4 --scorer agent.py:check --out results.jsonl"""

_INLINE = re.compile(r"[,=]|^[\d.%; ]+$")
_DECIMAL_COMMA = re.compile(r"(?<![.\d])\d+,\d+(?![.\d])")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="the results")
    parser.add_argument(
        "--k", type=options.at_least(1), help="trials that must all pass (default: the fewest of any task)"
    )
    parser.add_argument(
        "--leaderboard",
        type=_leaderboard,
        metavar="SCORES",
        help="single-run scores to check against the gap: 71.2,69.8 or a=71.2,b=69.8 or a file of name and score",
    )
    parser.add_argument(
        "--fail-under",
        type=options.fraction,
        metavar="FRACTION",
        help="exit 1 if Pass^k is below this, with missing runs counted as failed",
    )
    options.add_output_options(parser)
    add_reading_options(parser)


def run(args: argparse.Namespace) -> int:
    result = score(args.file, k=args.k, leaderboard=args.leaderboard, **reading_arguments(args))
    options.emit(result, args)
    worst = result.pass_hat_bounds.low
    if args.fail_under is not None and worst < args.fail_under - 1e-12:
        missing = " with missing runs counted as failed" if result.missing else ""
        print(f"Gate failed: Pass^{result.k} is {worst:.3f}{missing}, under {args.fail_under}.", file=sys.stderr)
        return 1
    return 0


def _leaderboard(text: str) -> Leaderboard:
    if os.path.exists(text) or not _INLINE.search(text):
        return text
    entries = [entry.rpartition("=") for entry in options.names(text)]
    if ";" in text or len({equals for _, equals, _ in entries}) > 1 or (", " in text and _DECIMAL_COMMA.search(text)):
        raise argparse.ArgumentTypeError(f"{text} can be read two ways; write 71.2,69.8 or ours=71.2,theirs=69.8")
    scores = {name.strip() or f"entry {place}": value for place, (name, _, value) in enumerate(entries, 1)}
    if len(scores) < len(entries):
        raise argparse.ArgumentTypeError(f"{text} has two entries with one name; give each its own")
    return scores
