import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# The fifth run waits for as long as the file "hold" exists.
AGENT = """
import os, time
def run(door, task):
    with open("started", "a") as log:
        log.write(f"{os.getpid()}\\n")
        number = len(os.popen("cat started").readlines()) + 1  # Unseen, or this would be state to check by replays.
    while os.path.exists("hold") and number == 5:
        time.sleep(0.01)
    return task
"""


def start(*words):
    command = [sys.executable, "-m", "arcops.ladder", "agent.py:run", "--inputs", "tasks.txt", "--json", "--jobs", "1"]
    command += ["--runs", "2", "--order", "all", "--views", "none", *words]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.Popen(
        command,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job would ignore it.
    )


def started():
    return Path("started").read_text().split() if Path("started").exists() else []


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_alive(process_id):
    state = subprocess.run(["ps", "-o", "stat=", "-p", process_id], capture_output=True, text=True).stdout.strip()
    return state[:1] not in ("", "Z")


@pytest.fixture
def held():
    Path("agent.py").write_text(AGENT)
    Path("tasks.txt").write_text("a\nb\n")
    Path("hold").touch()
    with start("--out", "out") as process:
        wait_until(lambda: len(started()) == 5)
        yield process
        process.kill()
    Path("hold").unlink()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_no_finished_run_is_made_again(held, stop):
    held.send_signal(stop)
    message = held.communicate()[1]
    if stop == signal.SIGINT:
        assert (held.returncode, "the same command resumes" in message, "Traceback" in message) == (130, True, False)
    wait_until(lambda: not is_alive(started()[4]))
    with Path("out/work/input-0/runs.jsonl").open("a") as journal:
        journal.write('{"variant":0,"rep')
    out, err = start("--out", "out").communicate()
    assert "4 finished runs" in err
    assert [rung["runs"] for rung in json.loads(out)["rungs"]] == [4, 4]
    assert len(started()) == 9


def test_a_running_ladder_and_one_of_older_code_are_left_alone(held):
    assert "Another ladder is running" in start("--out", "out").communicate()[1]
    held.kill()
    Path("agent.py").write_text(AGENT + "# edited")
    assert "other code or settings" in start("--out", "out").communicate()[1]
