"""Say whether OTHER really differs from BASE on the same tasks.

An effect is real only when its paired 95% interval excludes zero and it exceeds the noise floor.
The floor comes from --floor and --rewording, from the floor arms that `arcops repeat` put in BASE,
or from the sides' own repeated trials. With no floor, nothing is called real.
"""

import argparse
import sys

from arcops.cli import options
from arcops.cli.reading import add_reading_options, assignment, reading_arguments
from arcops.errors import ArcopsError
from arcops.studies.compare import compare
from arcops.studies.compare_result import CompareResult

EXAMPLE = """arcops compare main.jsonl branch.jsonl --floor main-again.jsonl --fail-if worse
arcops compare all.csv all.csv --where model=old --other-where model=new"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("base", metavar="BASE", help="results before the change, in any form that `arcops score` reads")
    parser.add_argument("other", metavar="OTHER", help="results after it")
    parser.add_argument("--floor", action="append", default=[], metavar="FILE", help="a rerun of BASE; repeatable")
    parser.add_argument(
        "--rewording", action="append", default=[], metavar="FILE", help="BASE run on reworded tasks; repeatable"
    )
    parser.add_argument("--k", type=options.at_least(1), default=1, help="compare Pass^k (default: 1, the mean)")
    parser.add_argument(
        "--on",
        choices=("score", "answers"),
        default="score",
        help="measure the change in score (the default), or the share of answers that changed",
    )
    parser.add_argument(
        "--fail-if",
        choices=("worse", "not-better", "different"),
        help="exit 1 on a real fall, on anything but a real rise, or on any real effect",
    )
    parser.add_argument(
        "--other-where",
        type=assignment,
        action="append",
        default=[],
        metavar="COLUMN=VALUE",
        help="for OTHER, in place of --where on that column",
    )
    options.add_output_options(parser)
    add_reading_options(parser)


def run(args: argparse.Namespace) -> int:
    if args.on == "answers" and args.fail_if not in (None, "different"):
        raise ArcopsError("Changed answers are neither better nor worse. With --on answers, use --fail-if different.")
    result = compare(
        args.base,
        args.other,
        floors=args.floor,
        rewordings=args.rewording,
        k=args.k,
        on=args.on,
        other_where=dict(args.other_where),
        **reading_arguments(args),
    )
    options.emit(result, args)
    if not args.fail_if:
        return 0
    if _fails(result, args.fail_if):
        print(f"Gate failed: --fail-if {args.fail_if}.", file=sys.stderr)
    elif _outages_could_fail(result, args.fail_if):
        print(f"Gate failed: too many runs are missing for --fail-if {args.fail_if}. Run them again.", file=sys.stderr)
    else:
        return 0
    return 1


def _fails(result: CompareResult, gate: str) -> bool:
    if gate == "not-better":
        return not (result.real and result.effect.estimate > 0)
    # Leaving the floor unmeasured must not be a way through the gate.
    moved = result.real or (result.floor is None and result.effect.excludes_zero)
    return moved and (gate == "different" or result.effect.estimate < 0)


def _outages_could_fail(result: CompareResult, gate: str) -> bool:
    """A change that makes runs time out must not pass for want of results, nor one stray outage fail a gate."""
    if (bounds := result.effect_bounds) is None:
        return False
    if gate == "not-better":
        return bounds.low <= 0
    effect = result.effect
    noise = (effect.high - effect.low) / 2 if result.floor is None else result.floor
    could_fall, could_rise = min(effect.estimate, 0) - bounds.low, bounds.high - max(effect.estimate, 0)
    return could_fall > noise or (gate == "different" and could_rise > noise)
