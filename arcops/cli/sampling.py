"""The options of the commands that take many samples and can resume: scan and guidelines."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from arcops.cli import options


def add_sampling_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--jobs", type=options.at_least(1), default=4, metavar="N", help="requests at once (default: 4)")
    add("--max-calls", type=options.at_least(1), metavar="N", help="never send more requests, retries included")
    add("--out", type=options.output_file, metavar="FILE", help="keep each sample here; the same command resumes")
    add("--overwrite", action="store_true", help="replace --out, and sample afresh")


def sampling_arguments(args: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in ("jobs", "max_calls", "out", "overwrite")}


@contextmanager
def resumable(args: argparse.Namespace) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        raise KeyboardInterrupt(f"Interrupted. {_how_to_resume(args)}") from None


def status(complete: bool, args: argparse.Namespace) -> int:
    if not complete:
        print(f"Samples are missing. {_how_to_resume(args)}", file=sys.stderr)
    return int(not complete)


def _how_to_resume(args: argparse.Namespace) -> str:
    if not args.out:
        return "With --out FILE, a second try takes only the samples that the first lacks."
    return (
        f"The same command{', without --overwrite,' if args.overwrite else ''} takes only those that {args.out} lacks."
    )
