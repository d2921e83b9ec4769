"""Each kind of source, called in a way that draws and in one that does not."""

import pytest

IMPORTS = "import os, random, secrets, time, uuid, datetime, asyncio, gzip, numpy as np, torch, pandas as pd\n"


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        ("time.strftime('%H')", "clock"),
        ("time.strftime('%H', moment)", None),
        ("time.gmtime(None)", "clock"),
        ("datetime.date.today()", "clock"),
        ("gzip.compress(data)", "clock"),
        ("gzip.compress(data, mtime=0)", None),
        ("np.datetime64('now')", "clock"),
        ("np.datetime64('2024-01-01')", None),
        ("pd.Timestamp.now()", "clock"),
        ("pd.to_datetime('today')", "clock"),
        ("random.Random()", "rng"),
        ("random.Random(None)", "rng"),
        ("random.Random(42)", None),
        ("random.SystemRandom(42)", "rng"),
        ("secrets.compare_digest(a, b)", None),
        ("np.random.rand(3)", "rng"),
        ("np.random.seed(1); np.random.rand(3)", None),
        ("np.random.seed(1); np.random.default_rng()", "rng"),
        ("random.seed(1); np.random.rand(3)", "rng"),
        ("np.random.default_rng(seed=1).random()", None),
        ("torch.randn(3)", "rng"),
        ("torch.randn(3, generator=generator)", None),
        ("torch.manual_seed(0); torch.randn(3)", None),
        ("weights.uniform_()", "rng"),
        ("torch.utils.data.DataLoader(rows, shuffle=True)", "rng"),
        ("torch.utils.data.DataLoader(rows, shuffle=False)", None),
        ("pd.read_csv(path).sample(3)", "rng"),
        ("pd.read_csv(path)['a'].sample(3, random_state=0)", None),
        ("uuid.uuid5(uuid.NAMESPACE_URL, name)", None),
        ("getattr(uuid, 'uuid4')()", "id"),
        ("import importlib; importlib.import_module('uuid').uuid1()", "id"),
        ("print(hash(name) & 0xFFFF)", "identity"),
        ("print(id(a) - 1)", "identity"),
        ("print(id(a) == id(b), len(set(map(id, items))))", None),
        ("print(sorted(map(id, items)))", "identity"),
        ("print(os.getpid())", "process"),
        ("print(os.listdir('.') == [])", None),
        ("print(list(asyncio.as_completed(tasks)))", "scheduling"),
        ("import requests; requests.Session().get(url)", "transport"),
        ("import openai; openai.OpenAI().chat.completions.create()", "transport"),
        ("import openai; openai.OpenAI()", None),
        ("import smtplib; smtplib.SMTP()", None),
        ("import smtplib; smtplib.SMTP().connect(host)", "transport"),
        ("client.chat.completions.create(model='m')", "transport"),
    ],
)
def test_arguments_decide(project, code, kind):
    assert project.found(IMPORTS + code) == ([(2, kind)] if kind else [])


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        ("import os; print(os.environ['HOME'])", "environment"),
        ("import pathlib; print(pathlib.Path.cwd())", "environment"),
        ("import socket; print(socket.gethostname())", "environment"),
        ("print(moment.astimezone())", "environment"),
        ("print(list({'b': 1, 'a': 2}))", "dict-order"),
        ("import datetime", "import"),
    ],
)
def test_some_kinds_need_strict(project, code, kind):
    project.write("agent.py", code)
    assert project.findings() == []
    assert [each["kind"] for each in project.findings("--strict")] == [kind]


@pytest.mark.parametrize(
    ("code", "is_stray"),
    [
        ("import time", True),
        ("import os, random as chance", True),
        ("def f():\n    from secrets import choice", True),
        ("from uuid import UUID\nkey = UUID(text)", True),
        ("from uuid import UUID\ndef f(key: UUID): ...", False),
        ("import random\ndef f(rng: 'random.Random'): ...", False),
        ("from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    import random", False),
        ("from . import time", False),
        ("from datetime import time", False),
    ],
)
def test_stray_imports(project, code, is_stray):
    project.write("agent.py", code)
    assert [each["kind"] for each in project.findings()] == ["import"] * is_stray


def test_a_source_that_another_module_renames_is_found_where_it_is_called(project):
    project.write("compat.py", "from os import urandom as noise")
    assert project.found("import compat\ncompat.noise(4)") == [(2, "rng")]
