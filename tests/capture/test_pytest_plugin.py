"""The `door` fixture and the marker, in a user's own pytest session."""

import os
from pathlib import Path

import pytest

from tests.capture.conftest import Done

AGENT = """
import dataclasses, json, os, urllib.request, uuid

@dataclasses.dataclass
class Ticket:
    id: uuid.UUID = dataclasses.field(default_factory=uuid.uuid4)

def ask(word):
    body = json.dumps({"word": word, "ticket": str(Ticket().id) if word == "hello" else ""}).encode()
    return json.load(urllib.request.urlopen(os.environ["URL"], body))["count"]
"""
TEST = """
import time, pytest
from agent import ask

@pytest.mark.arcops
def test_it(door):
    print("saw", ask("hello"), time.time(), door.request_id("key"))
"""
TAPE = Path("tapes/test_agent/test_it.tape")


@pytest.fixture
def session(project, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # So that it works whether or not arcops is installed.
    project.write(AGENT)

    def run(source=None, flags=""):
        if source is not None:
            project.write(source, "test_agent.py")
        return project.plain(f"-B -m pytest -p arcops.pytest_plugin -p no:cacheprovider -qs {flags}")

    return run


def seen(done: Done):
    assert done.status == 0, done.out + done.err
    return [line for line in done.out.splitlines() if "saw" in line]


def test_a_marked_test_records_once_then_replays_until_told_to_record_again(project, session):
    first = session(TEST)
    assert f"recorded {TAPE}" in first.out
    assert seen(session()) == seen(first) and len(project.site.requests) == 1
    changed = session(TEST.replace("hello", "goodbye"))
    assert changed.status == 1 and "body.word" in changed.out and "--arcops-record=all" in changed.out
    assert "1 failed" in changed.out and "error" not in changed.out.splitlines()[-1]
    assert seen(session(flags="--arcops-record=all"))[0].startswith("saw 2 ")


def test_a_recording_that_is_interrupted_leaves_the_tape_alone(session):
    session(TEST)
    kept = TAPE.read_bytes()
    assert session(f"{TEST}    raise KeyboardInterrupt", "--arcops-record=all").status == pytest.ExitCode.INTERRUPTED
    assert TAPE.read_bytes() == kept


def test_a_mismatch_in_a_thread_fails_the_test_that_waits_for_it(session):
    source = f"""{TEST}    import queue, threading
    answers = queue.Queue()
    threading.Thread(target=lambda: answers.put(ask("old"))).start()
    answers.get()
"""
    session(source)
    changed = session(source.replace("old", "new"))
    assert (changed.status, "1 failed" in changed.out, "body.word" in changed.out) == (1, True, True)


def test_mode_none_never_records(project, session):
    done = session(TEST, "--arcops-record=none")
    assert done.status == 1 and "There is no tape" in done.out
    assert (project.site.requests, TAPE.exists()) == ([], False)


def test_new_episodes_replays_what_it_has_and_adds_the_rest(project, session):
    source = TEST.replace('ask("hello")', 'ask("a"), ask("c")')
    assert seen(session(source))[0].startswith("saw 1 2 ")
    extended = seen(session(source.replace('ask("c")', 'ask("b"), ask("c")'), "--arcops-record=new_episodes"))
    assert extended[0].startswith("saw 1 3 2 ")
    assert seen(session(flags="--arcops-record=none")) == extended and len(project.site.requests) == 3


def test_a_failing_recording_leaves_the_good_tape_alone(session):
    seen(session(TEST))
    kept = TAPE.read_bytes()
    done = session(f"{TEST}    assert time.time() == 0", "--arcops-record=all")
    assert done.status == 1 and "assert 1" in done.out  # pytest still explains the assertion.
    assert TAPE.read_bytes() == kept and TAPE.with_suffix(".failed.tape").exists()


def test_tapes_do_not_depend_on_which_tests_ran_and_unmarked_tests_stay_live(project, session):
    source = """
        import random, pytest
        from agent import ask

        @pytest.fixture(scope="module")
        def shared():
            return random.random()

        @pytest.fixture
        def own():
            yield ask("set up")
            ask("tear down")

        @pytest.mark.arcops(close="rng")
        @pytest.mark.parametrize("word", ["a/b", "A/B"])
        def test_marked(shared, own, word):
            print("saw", own, ask(word), random.random(), list({"v", "w", "x", "y", "z"}))

        def test_unmarked(door):
            assert ask("live") > 6 and door.request_id("key") != door.request_id("key")
    """
    first = seen(session(source))
    assert len(os.listdir("tapes/test_agent")) == 2
    assert seen(session(flags="test_agent.py::test_marked[A/B] test_agent.py::test_unmarked"))[0] == first[1].lstrip(
        "."
    )
    assert len(project.site.requests) == 8


def test_an_agent_that_conftest_imported_first_is_captured_but_for_its_factories(project, session):
    project.write(f"{AGENT}\ndef fresh():\n    return uuid.uuid4()")
    project.write("import agent", "conftest.py")
    first = session(TEST.replace("import ask", "import fresh").replace('ask("hello")', "fresh()"))
    assert "uuid.uuid4 at agent.py:5, whose module was imported before capture began" in first.out
    assert seen(session()) == seen(first)


def test_a_wrong_marker_says_what_it_takes(session):
    done = session(TEST.replace("mark.arcops", "mark.arcops(mode='all')"))
    assert done.status == 1 and "It takes tape, record_mode" in done.out


def test_the_plugin_is_inert_unless_used(session):
    source = """
        import sys

        def test_it():
            loaded = sorted(name for name in sys.modules if name.startswith("arcops"))
            assert loaded == ["arcops", "arcops.pytest_plugin"]
    """
    assert session(source).status == 0
