import json
import textwrap
from pathlib import Path
from types import SimpleNamespace

import pytest

from arcops.cli.main import main


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def ladder(capsys):
    """Run the command on an agent given as source, whose function is `run`."""

    def run(source, *words, inputs=("a",), runs=2, views="none", order="all", as_json=True):
        Path("agent.py").write_text(textwrap.dedent(source), encoding="utf-8")
        Path("inputs.jsonl").write_text("".join(json.dumps(each) + "\n" for each in inputs), encoding="utf-8")
        words = ["--inputs", "inputs.jsonl", "--runs", runs, "--views", views, *words, *["--json"] * as_json]
        status = main(["ladder", "agent.py:run", *map(str, words), *(["--order", order] if order else [])])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err, json=json.loads(out) if as_json and out else None)

    return run
