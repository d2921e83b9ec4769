import json
from types import SimpleNamespace

import pytest

from arcops.cli.main import main
from tests.debug.support import World


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def command(capfd):
    """Run `arcops WORDS`. `said` is all that it printed, on one line."""

    def run(*words):
        status = main(list(map(str, words)))
        out, err = capfd.readouterr()
        parsed = json.loads(out) if "--json" in words and out else None
        return SimpleNamespace(status=status, out=out, err=err, said=" ".join(f"{out} {err}".split()), json=parsed)

    return run


@pytest.fixture
def world():
    return World()
