"""Settings, suppressions and the baseline."""

import json
import shutil
from pathlib import Path

import pytest

LEAK = "import os\n\ndef key():\n    return os.urandom(4)\n"
BASELINE = ("--baseline", "base.json")


def configure(project, table):
    project.write("pyproject.toml", f"[tool.arcops.lint]\n{table}\n")


def paths(project, *words):
    return [each["path"] for each in project.findings(*words)]


@pytest.mark.parametrize("door", ['["app.door"]', '"app.door"', '["src/app/door.py"]', r"['.\src\app\door.py']"])
def test_a_door_module_is_exempt(project, door):
    configure(project, f"door = {door}")
    for name in ("__init__", "door", "doorstep"):
        project.write(f"src/app/{name}.py", LEAK * (name != "__init__"))
    assert paths(project) == ["src/app/doorstep.py"]


def test_a_door_that_matches_nothing_is_noted(project):
    configure(project, 'door = ["app.dor"]')
    project.write("app/door.py", LEAK)
    assert "`app.dor`" in project.lint().out


@pytest.mark.parametrize("pattern", ["tests", "tests/", "./tests", "tests/*", "tests/**", "**/test_*.py", "test_*.py"])
def test_excludes(project, pattern):
    configure(project, f'exclude = ["{pattern}"]')
    project.write("agent.py", LEAK)
    project.write("tests/unit/test_agent.py", LEAK)
    assert paths(project) == ["agent.py"]
    assert paths(project, "tests/unit/test_agent.py") == ["tests/unit/test_agent.py"]


def test_environments_and_hidden_folders_are_skipped(project):
    for name in ("agent.py", "env/lib/x.py", "conda/x.py", ".tox/x.py", "lib/site-packages/x.py"):
        project.write(name, LEAK)
    project.write("env/pyvenv.cfg", "")
    project.write("conda/conda-meta/history", "")
    assert paths(project) == ["agent.py"]


def test_kinds_and_strict(project):
    configure(project, 'kinds = ["clock"]\nstrict = true')
    assert project.found("import os, time\nos.urandom(1), time.time()\nos.getcwd()") == [
        (2, "clock"),
        (3, "environment"),
    ]


@pytest.mark.parametrize("entry", ['"acme.ids.fresh" = "id"', 'acme.ids.fresh = "id"', '"acme.*.fresh()" = "id"'])
def test_extra_sources(project, entry):
    configure(project, f'[tool.arcops.lint.sources]\n{entry}\n"acme.Store().keys" = "set-order"')
    source = "from acme import ids, Store\nids.fresh()\nprint(sorted(Store().keys()))\nprint(list(Store().keys()))"
    assert project.found(source) == [(2, "id"), (4, "set-order")]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("excludes = []", "Did you mean `exclude`?"),
        ('kinds = ["set_order"]', "Did you mean `set-order`?"),
        ("kinds = []", "nothing would be checked"),
        ('strict = "yes"', "Give true or false"),
        ("door = [1]", "Give a list"),
        ('sources = {now = "clock"}', "Give a dotted name"),
        ('sources = {"a.b" = "site"}', "not a kind of source"),
        ("door = [", "is not TOML"),
    ],
)
def test_a_bad_setting_is_named(project, table, message):
    configure(project, table)
    project.write("agent.py", "")
    outcome = project.lint()
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err


@pytest.mark.parametrize(
    "source",
    [
        "key = os.urandom(4)  # arcops: ignore[rng] -- a salt",
        "key = os.urandom(4)  # noqa: S311  # arcops:ignore[RNG] a salt",
        "# arcops: ignore[rng] -- a salt\nkey = os.urandom(4)",
        "key = [\n    os.urandom(4),\n]  # arcops: ignore[rng] -- a salt",
        "key = os.urandom(4), str(os.getpid())  # arcops: ignore[rng, process] -- a salt",
        "# arcops: ignore-file[rng] -- makes salts\nx = 1\nkey = os.urandom(4)",
        "tags = {'a', 'b'}  # arcops: ignore[set-order] -- only logged\nprint(tags)\nprint(tags)",
    ],
)
def test_a_suppression_with_a_reason_accepts_a_finding(project, source):
    assert project.found(f"import os\n{source}\n") == []
    assert project.lint("--json").json["suppressed"] >= 1


@pytest.mark.parametrize(
    ("comment", "message"),
    [
        ("ignore[rng]", "gives no reason"),
        ("ignore[rng] -- ", "gives no reason"),
        ("ignore -- a salt", "names no kind"),
        ("ignore[random] -- a salt", "`random`"),
        ("ignore[clock] -- a salt", "unused"),
    ],
)
def test_a_faulty_suppression_is_reported_and_accepts_nothing(project, comment, message):
    assert project.found(f"import os\nos.urandom(4)  # arcops: {comment}") == [(2, "rng"), (2, "suppression")]
    assert message in project.findings()[1]["message"]


def test_a_suppression_covers_neither_a_body_nor_from_a_string(project):
    source = """
        import os
        def key():  # arcops: ignore[rng] -- too far
            return os.urandom(4), "# arcops: ignore[rng] -- only text"
    """
    assert project.found(source) == [(2, "suppression"), (3, "rng")]


def test_a_suppression_of_a_kind_that_is_not_checked_is_not_unused(project):
    assert project.found("import os\nos.getcwd()  # arcops: ignore[environment] -- for a message") == []


def test_the_baseline_survives_moved_lines_and_reformatting_but_not_new_draws(project):
    project.write("agent.py", LEAK)
    assert project.lint(*BASELINE, "--update-baseline").status == 0
    project.write("agent.py", "# A title\n\n" + LEAK.replace("(4)", "( 4 )  # why"))
    assert project.lint(*BASELINE).status == 0
    project.write("agent.py", LEAK + "    return os.urandom(4)\n")
    result = project.lint(*BASELINE, "--json").json
    assert ([each["line"] for each in result["findings"]], result["baselined"]) == ([5], 1)


def test_the_baseline_works_from_any_folder_and_says_when_it_is_stale(project, monkeypatch):
    configure(project, 'baseline = "base.json"')
    project.write("app/agent.py", LEAK)
    project.lint("--update-baseline")
    monkeypatch.chdir("app")
    assert project.lint().status == 0
    project.write("agent.py", "")
    assert "1 finding not seen now" in project.lint().out


def test_updating_part_of_a_project_keeps_the_rest_of_the_baseline(project):
    project.write("a.py", LEAK)
    project.write("b.py", LEAK)
    project.lint(*BASELINE, "--update-baseline")
    project.write("a.py", "")
    project.lint("a.py", *BASELINE, "--update-baseline")
    assert [each["path"] for each in json.loads(Path("base.json").read_bytes())["findings"]] == ["b.py"]


def test_a_stored_baseline_still_matches(project):
    shutil.copy(Path(__file__).parents[1] / "fixtures" / "lint-baseline-v1.json", "base.json")
    project.write("agent.py", LEAK)
    assert project.lint(*BASELINE, "--json").json["baselined"] == 1


@pytest.mark.parametrize("content", ["print('precious')", "[]", '{"format": "other"}'])
def test_another_file_is_never_overwritten_as_a_baseline(project, content):
    project.write("agent.py", LEAK)
    project.write("base.json", content)
    outcome = project.lint(*BASELINE, "--update-baseline")
    assert (outcome.status, Path("base.json").read_text()) == (2, content)
    assert "not a lint baseline" in outcome.err


def test_a_missing_baseline_is_an_error(project):
    project.write("agent.py", "")
    outcome = project.lint(*BASELINE)
    assert outcome.status == 2
    assert "--update-baseline" in outcome.err
