import os
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

import pytest

from arcops.cli.main import main
from arcops.tape.reader import read_tape
from tests.support.mock_endpoint import MockEndpoint, Raw


class Done(NamedTuple):
    status: int
    out: str
    err: str


class Site(MockEndpoint):
    """`script` is a function from the whole request to a Raw. Until a test sets one, replies count the requests."""

    def answer(self, request):
        with self._lock:
            self.requests.append(request)
            count = len(self.requests)
        return self.script(request) if self.script else Raw({"count": count, "got": request.body or None})


class Project:
    """A user's folder, with `agent.py` as its program and the site's address in the variable URL."""

    def __init__(self, folder, site, capfd):
        self.folder, self.site, self._capfd = folder, site, capfd

    def write(self, source, name="agent.py"):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(source).lstrip("\n"), encoding="utf-8")

    def arcops(self, *words):
        self._capfd.readouterr()
        return Done(main(words), *self._capfd.readouterr())

    def plain(self, program="agent.py"):
        done = subprocess.run([sys.executable, *shlex.split(program)], capture_output=True, text=True, timeout=120)
        return Done(done.returncode, done.stdout, done.stderr)

    def run(self, *options, program="agent.py", tape="run.tape"):
        return self.arcops("run", "--tape", tape, "--overwrite", *options, "--", sys.executable, *shlex.split(program))

    def replay(self, *options, program="agent.py", tape="run.tape"):
        sent = len(self.site.requests)
        done = self.arcops("replay", tape, *options, "--", sys.executable, *shlex.split(program))
        assert len(self.site.requests) == sent, "the replay went live"
        return done

    def round_trip(self, source=None, *options, program="agent.py"):
        """Record, and check that a replay prints the same. Returns the recording."""
        if source is not None:
            self.write(source)
        recorded = self.run(*options, program=program)
        assert recorded.status == 0, recorded.err
        replayed = self.replay(program=program)
        assert (replayed.status, replayed.out) == (0, recorded.out), replayed.err
        return recorded

    def draws(self, source=None):
        return [draw for draw in read_tape("run.tape").draws if source in (None, draw.source)]


@pytest.fixture
def project(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    for name in (
        "PYTHONHASHSEED",
        "PYTHONDONTWRITEBYTECODE",
        *(name for name in os.environ if "PROXY" in name.upper()),
    ):
        monkeypatch.delenv(name, raising=False)
    with Site(None) as site:
        for name in ("URL", "OPENAI_BASE_URL"):
            monkeypatch.setenv(name, site.base_url)
        monkeypatch.setenv("PYTHONPATH", f"{Path(__file__).parents[2]}{os.pathsep}{tmp_path / 'site-packages'}")
        yield Project(tmp_path, site, capfd)
