"""The linter's cost on the standard library, beside that of parsing it: `python -m tests.benchmarks.lint [ROUNDS]`."""

import importlib.util
import json
import os
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

from arcops.lint.reading import Files
from arcops.lint.settings import Settings

PARSE = """
import ast, json, sys, warnings
warnings.simplefilter("ignore")
for path in json.load(open(sys.argv[1])):
    try:
        ast.parse(open(path, "rb").read())
    except (SyntaxError, ValueError):
        pass
"""


def cost(*arguments):
    """CPU seconds, wall seconds and peak megabytes of a fresh interpreter."""
    started = time.perf_counter()
    child = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    return usage.ru_utime + usage.ru_stime, time.perf_counter() - started, usage.ru_maxrss / 1024


def main(rounds_wanted=3):
    library = sysconfig.get_path("stdlib")
    paths = list(Files([library], Settings(Path(library))).shown)
    print(f"{len(paths):,} files, {sum(map(os.path.getsize, paths)) / 1e6:.0f} MB; the best of {rounds_wanted}")
    with tempfile.TemporaryDirectory() as folder:
        listing = Path(folder, "paths.json")
        listing.write_text(json.dumps(paths))
        commands = {
            "ast.parse": ("-c", PARSE, str(listing)),
            "lint --jobs 1": ("-m", "arcops.lint", "--jobs", "1", library),
            "lint": ("-m", "arcops.lint", library),
        }
        if importlib.util.find_spec("pyflakes"):
            commands["pyflakes"] = ("-m", "pyflakes", *paths)
        rounds = [{name: cost(*command) for name, command in commands.items()} for _ in range(rounds_wanted)]
    best = {name: [min(figures) for figures in zip(*(each[name] for each in rounds), strict=True)] for name in commands}
    print(f"{'':16}{'CPU s':>8}{'ratio':>8}{'wall s':>8}{'MB':>8}")
    for name, (cpu_s, wall_s, megabytes) in best.items():
        print(f"{name:16}{cpu_s:8.1f}{cpu_s / best['ast.parse'][0]:8.2f}{wall_s:8.1f}{megabytes:8.0f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
