import dataclasses
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import arcops

# Deterministic, given the hash seeds, and yet it flips.
AGENT = """
import os, pathlib, time
HERE = pathlib.Path(__file__).parent
def run(door, task):
    if task == "c" and (HERE / "hold").exists():
        (HERE / "holding").touch()
        while (HERE / "hold").exists():
            time.sleep(0.01)
    return door.decide("first", door.order("names", {task + "1", task + "2", task + "3"})[0])

def check(task, output):
    return output.startswith(task)
"""
SETTINGS = {"inputs": list("abcd"), "runs": 3, "order": "all", "views": "none", "out": "out", "overwrite": True}


@pytest.fixture
def target():
    Path("spread_agent.py").write_text(AGENT)
    return f"{Path('spread_agent.py').absolute()}:run"


def figures(result):
    assert result.rungs[0].flip_set
    assert Path(result.rungs[0].flip_set[0].pair.b.tape).stat().st_mode & 0o077 == 0
    return dataclasses.replace(result, conditions=None)


def test_any_executor_gives_the_local_result(target):
    local = figures(arcops.run_ladder(target, jobs=1, **SETTINGS))
    with ThreadPoolExecutor(2) as executor:
        assert figures(arcops.run_ladder(target, executor=executor, jobs=3, **SETTINGS)) == local


def test_a_lost_part_is_reported_and_only_it_is_run_again(target):
    class LosesTheFirst(ThreadPoolExecutor):
        submitted = 0

        def submit(self, function, *args):
            self.submitted += 1
            return super().submit(function, *args) if self.submitted > 1 else super().submit(lambda: 1 / 0)

    settings = SETTINGS | {"overwrite": False, "runs": 2}
    with LosesTheFirst(2) as executor:
        with pytest.raises(arcops.ArcopsError, match="lost a part"):
            arcops.run_ladder(target, executor=executor, **settings)
        assert arcops.run_ladder(target, executor=executor, **settings).complete
    assert executor.submitted == 5


@pytest.mark.parametrize(("body", "message"), [("return 3", "not a concurrent"), ("raise OSError('down')", "down")])
def test_a_bad_executor_is_named(ladder, body, message, tmp_path):
    (cluster := tmp_path / f"cluster_{len(body)}.py").write_text(f"def make(): {body}")
    done = ladder("def run(door, task): pass", "--executor", f"{cluster}:make")
    assert (done.status, message in done.err) == (2, True)


def test_a_dask_cluster_that_loses_a_worker_gives_the_local_result(target):
    distributed = pytest.importorskip("distributed")
    local = figures(arcops.run_ladder(target, jobs=1, **SETTINGS))
    cluster = distributed.LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    killed = []

    def kill_a_busy_worker():
        while not Path("holding").exists():
            time.sleep(0.01)
        busy = next(address for address, tasks in client.processing().items() if tasks)
        killed.append(client.run(os.getpid, workers=[busy])[busy])
        os.kill(killed[0], signal.SIGKILL)
        Path("hold").unlink()

    with cluster, distributed.Client(cluster) as client:
        Path("hold").touch()
        threading.Thread(target=kill_a_busy_worker, daemon=True).start()
        remote = arcops.run_ladder(target, executor=client.get_executor(), **SETTINGS)
        scorer = target.replace(":run", ":check")
        repeated = arcops.repeat(target, ["a", "b"], scorer=scorer, runs=2, executor=client.get_executor())
    assert killed
    assert figures(remote) == local
    assert [row["passed"] for row in repeated.rows] == [True] * 4
