"""State that outlives a run is named, and no innocent source gets the credit for it.

Only the first run of each input refunds. That run falls on the first rung, so the next rung looks like a cure.
"""

import pytest

from tests.support.mock_endpoint import Raw
from tests.support.user import agreement, assert_all_measured, not_measured

pytest_plugins = ["tests.support.fixtures"]

AGENT = """
import json, logging, os, pathlib, sqlite3, tempfile, time
import plain

def is_new(task):
{}

def agent(door, task):
    door.now("log.time")
    return door.decide("plan", "refund" if is_new(task) else "already refunded")

def run(task):
    time.time()
    return "refund" if is_new(task) else "already refunded"
"""
REMEMBERED = {
    "done.json": """
    path = pathlib.Path("done.json")
    done = json.loads(path.read_text()) if path.exists() else []
    path.write_text(json.dumps(sorted({*done, task})))
    return task not in done""",
    "ledger.txt": """
    with open("ledger.txt", "a+") as file:
        file.seek(0)
        done = file.read().split()
        print(task, file=file)
    return task not in done""",
    ".marker": """
    new = not os.path.exists(task + ".marker")
    if new:
        open(task + ".marker", "w").close()
    return new""",
    "renamed.txt": """
    done = open("renamed.txt").read().split() if os.path.exists("renamed.txt") else []
    with open("draft", "w") as file:
        print(*done, task, file=file)
    os.replace("draft", "renamed.txt")
    return task not in done""",
    "orders.db": """
    with sqlite3.connect("orders.db") as db:
        db.execute("pragma synchronous = off")
        db.execute("create table if not exists done (task primary key)")
        return db.execute("insert or ignore into done values (?)", [task]).rowcount""",
}
HARMLESS = {
    "a log": """
    with open("agent.log", "a") as file:
        print(task, file=file)""",
    "logging": """
    logging.basicConfig(filename="agent.log", force=True)
    logging.warning(task)""",
    "a database that is only written": """
    with sqlite3.connect("audit.db") as db:
        db.execute("pragma synchronous = off")
        db.execute("create table if not exists audit (task)")
        db.execute("insert into audit values (?)", [task])""",
    "a file that is only read": """
    pathlib.Path("inputs.txt").read_text()""",
    "a file that is written before it is read": """
    pathlib.Path("scratch.txt").write_text(task)
    pathlib.Path("scratch.txt").read_text()""",
    "a temporary folder": """
    with tempfile.TemporaryDirectory() as folder:
        pathlib.Path(folder, "note").write_text(task)
        pathlib.Path(folder, "note").read_text()""",
}


def climb(user, target="agent", *flags):
    return user.ladder(f"agent.py:{target}", *flags, inputs=range(8), runs=3, order="clock")


def assert_nothing_is_credited(done):
    rungs = done.json["rungs"]
    assert [each["name"] for each in rungs if any(change["measurable"] for change in each["changes"].values())] == []
    assert "Close clock" not in " ".join([*done.json["advice"], done.json["verdict"]])


@pytest.mark.parametrize("name", REMEMBERED)
def test_state_in_a_file_is_named(name, user):
    user.write(AGENT.format(REMEMBERED[name]))
    done = climb(user)
    assert_nothing_is_credited(done)
    assert name in not_measured(done, "state")["cause"]


@pytest.mark.parametrize("name", ["done.json", "orders.db"])
def test_it_is_named_under_capture_too(name, user):
    user.write(AGENT.format(REMEMBERED[name]))
    done = climb(user, "run", "--capture")
    assert_nothing_is_credited(done)
    assert name in not_measured(done, "state")["cause"]


def test_state_behind_an_http_tool_is_not_put_down_to_the_clock(user, service):
    service.other = lambda request: Raw({"new": [each.body for each in service.requests].count(request.body) == 1})
    user.write(AGENT.format('    return plain.post("/refunds", {"task": task})["new"]'))
    done = climb(user, "run", "--capture")
    assert_nothing_is_credited(done)
    not_measured(done, "state")


def test_a_cache_of_replies_is_not_a_steady_model(user, service):
    user.write("""
        import pathlib, plain

        def run(task):
            kept = pathlib.Path(f"reply-{task}.cache")
            if not kept.exists():
                kept.write_text(plain.say([{"role": "user", "content": task}])["content"])
            return kept.read_text()
    """)
    service.say = lambda request: f"Refund {service.pick(request)}."
    done = user.ladder("agent.py:run", "--capture")
    assert len(service.requests) == 2
    assert ".cache" in not_measured(done, "state")["cause"]


@pytest.mark.parametrize("kind", HARMLESS)
def test_what_no_later_run_reads_is_not_state(kind, user):
    user.write(AGENT.format(HARMLESS[kind]))
    done = user.ladder("agent.py:agent", order="clock")
    assert agreement(done) == 1
    assert_all_measured(done)


def test_a_real_cause_is_still_credited_beside_a_log(user):
    user.write("""
        def agent(door, task):
            with open("agent.log", "a") as file:
                print(task, file=file)
            return door.decide("plan", door.request_id("plan.key"))
    """)
    done = user.ladder("agent.py:agent", inputs=range(8), order="id")
    assert done.json["rungs"][1]["changes"]["decisions"]["measurable"]
    assert_all_measured(done)
