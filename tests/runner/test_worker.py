import sys
from pathlib import Path

import pytest

from arcops import ArcopsError
from arcops.runner.jobs import hash_seed_of
from arcops.runner.targets import Target
from arcops.runner.worker import RunLost, Worker

JOB = "agent:job"
PREAMBLE = """
import os, random, sys, threading, time
def job(agent, argument): return eval(argument)
def run(door, task): pass
seen = []
imported_in = os.getpid()
"""


@pytest.fixture(params=["fork", "spawn"])
def worker(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ARCOPS_NO_FORK", "1" if request.param == "spawn" else "")

    def start(source="", hash_seed=1):
        Path("agent.py").write_text(PREAMBLE + source)
        return Worker(Target("agent.py:run"), hash_seed)

    start.forks = request.param == "fork" and sys.platform == "linux"
    return start


def test_no_state_reaches_the_next_job(worker):
    with worker() as one:
        assert [one.run(JOB, "seen.append(1) or seen") for _ in range(2)] == [[1], [1]]
        assert one.run(JOB, "random.random()") != one.run(JOB, "random.random()")
        assert one.run(JOB, "imported_in != os.getpid()") == worker.forks


def test_a_seed_set_on_import_holds(worker):
    with worker("random.seed(5)") as one:
        assert one.run(JOB, "random.random()") == one.run(JOB, "random.random()")


def test_a_worker_keeps_its_hash_seed_through_a_time_out_and_a_death(worker):
    with worker(hash_seed=7) as one, worker(hash_seed=8) as other:
        before = one.run(JOB, "hash('text')")
        with pytest.raises(RunLost, match="timed out"):
            one.run(JOB, "time.sleep(600)", 0.1)
        with pytest.raises(RunLost, match=r"signal 9\. last words"):
            one.run(JOB, "print('last words', file=sys.stderr, flush=True) or os.kill(os.getpid(), 9)")
        assert before == one.run(JOB, "hash('text')") != other.run(JOB, "hash('text')")


def test_a_thread_started_on_import_is_there_in_every_job(worker):
    with worker("pool = __import__('concurrent.futures').futures.ThreadPoolExecutor(1); pool.submit(int)") as one:
        assert [one.run(JOB, "pool.submit(abs, -3).result()", 60) for _ in range(2)] == [3, 3]


def test_a_library_that_a_job_imports_is_kept_warm(worker):
    with worker() as one:
        warm = [one.run(JOB, "['wave' in sys.modules, __import__('wave')][0]") for _ in range(2)]
    assert warm == [False, worker.forks]


def test_a_file_that_starts_a_ladder_on_import_is_refused(worker):
    with worker("import arcops; arcops.run_ladder(run, ['a'])") as one, pytest.raises(ArcopsError, match="__main__"):
        one.run(JOB, "1")


def test_a_file_in_a_package_may_import_its_neighbours(tmp_path):
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop/__init__.py").write_text("PRICE = 3")
    (tmp_path / "shop/desk.py").write_text("from . import PRICE\n" + PREAMBLE)
    with Worker(Target(f"{tmp_path}/shop/desk.py:run")) as one:
        assert one.run("shop.desk:job", "PRICE") == 3


def test_no_two_repeats_share_a_hash_seed():
    assert len({hash_seed_of(0, repeat) for repeat in range(10_000)} - {0}) == 10_000
