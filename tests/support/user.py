"""A user's folder, from which arcops is run as a command. Nothing here imports arcops."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

from tests.support.service import AWS_SECRET

ROOT = Path(__file__).parents[2]
# With credentials in hand, no SDK goes looking for real ones.
DUMMY_CREDENTIALS = {
    "AWS_ACCESS_KEY_ID": "AKIDDUMMY",
    "AWS_SECRET_ACCESS_KEY": AWS_SECRET,
    "AWS_REGION": "us-east-1",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}
_NOT_INHERITED = ("AWS_", "GOOGLE_", "GEMINI_", "OPENAI_", "ANTHROPIC_", "OLLAMA_", "PYTHONHASHSEED", "PYTHONDONTWRITE")


class Done(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out.startswith("{"), f"exit {self.status}: {self.err}"
        return json.loads(self.out)

    def ok(self):
        assert self.status == 0, self.err + self.out[-2000:]
        return self


class User:
    """The folder starts with `plain.py`, whose agents find the service at the variable URL."""

    def __init__(self, folder, url):
        self.folder = folder
        self.env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(_NOT_INHERITED) and "PROXY" not in name.upper()
        }
        self.env |= DUMMY_CREDENTIALS | {"URL": url, "PYTHONPATH": str(ROOT)}
        self.copy(Path(__file__).with_name("plain.py"))

    def copy(self, path):
        shutil.copy(path, self.folder)

    def write(self, source, name="agent.py"):
        (self.folder / name).write_text(textwrap.dedent(source).lstrip("\n"), encoding="utf-8")

    def read(self, name):
        return (self.folder / name).read_text(encoding="utf-8")

    def python(self, *words, stderr=subprocess.PIPE):
        done = subprocess.run(
            [sys.executable, *map(str, words)],
            cwd=self.folder,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=stderr,
            encoding="utf-8",
            timeout=600,
        )
        return Done(done.returncode, done.stdout, done.stderr or "")

    def arcops(self, *words, program=None, **options):
        command = ["--", sys.executable, *shlex.split(program)] if program else []
        return self.python("-m", "arcops", *words, *command, **options)

    def run(self, program, *flags, tape="run.tape"):
        return self.arcops("run", "--tape", tape, "--overwrite", *flags, program=program)

    def replay(self, program, tape="run.tape"):
        return self.arcops("replay", tape, program=program)

    def fork(self, program, at, *flags, tape="run.tape"):
        return self.arcops("fork", tape, "--at", at, "--tape", "fork.tape", "--overwrite", *flags, program=program)

    def show(self, tape="run.tape"):
        return self.arcops("show", tape, "--json").ok().json

    def ladder(self, target, *flags, inputs="ab", runs=3, order="sampling"):
        """A small ladder, one run at a time. Its gate is at 0, which only a figure that was not measured can fail."""
        self.write("".join(f"{each}\n" for each in inputs), "inputs.txt")
        small = ["--inputs", "inputs.txt", "--runs", runs, "--order", order, "--views", "none", "--jobs", 1]
        return self.arcops("ladder", target, *small, "--fresh", "--fail-under", 0, "--json", *flags)


def model_draws(shown):
    return [draw for draw in shown["draws"] if draw["source"] == "serving"]


def rung(done, name):
    return next(each for each in done.json["rungs"] if each["name"] == name)


def agreement(done, name="nothing", on="decisions"):
    figure = rung(done, name)["agreement"][on]
    assert figure["n"] > 0, f"agreement on {on} at {name} was not measured"
    return figure["estimate"]


def not_measured(done, kind):
    """The entry of this kind, once it is seen to be whole, in the headline, and the cause of a failing exit status."""
    result = done.json
    assert "not measured" in result["verdict"], result["verdict"]
    entries = [entry for entry in result["not_measured"] if entry["kind"] == kind]
    assert entries, result["not_measured"]
    assert all(entry["what"] and entry["cause"] and entry["remedy"] for entry in entries)
    assert done.status == 1
    return entries[0]


def assert_all_measured(done):
    result = done.json
    assert (result["not_measured"], result["leak_check"], done.status) == ([], "passed", 0), result["verdict"]
    assert "not measured" not in result["verdict"]
