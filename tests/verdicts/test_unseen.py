"""Failed calls, unreadable connections, deaths and rare branches: none of them reads as steadiness."""

import pytest

from tests.support.mock_endpoint import Raw, failure
from tests.support.service import TOKENS_IN, TOKENS_OUT, has_result
from tests.support.user import agreement, assert_all_measured, not_measured, rung

pytest_plugins = ["tests.support.fixtures"]

POLITE = """
    import plain

    def run(task):
        try:
            return plain.chat(task)
        except Exception:
            return "Sorry, please try again later."
"""
ON_A_SOCKET = """
    import asyncio, os, socket

    ADDRESS = "127.0.0.1", int(os.environ["URL"].rpartition(":")[2])
    REQUEST = b"POST /refunds HTTP/1.0\\r\\nContent-Length: 2\\r\\n\\r\\n{}"

    def blocking(task):
        with socket.create_connection(ADDRESS) as connection:
            connection.sendall(REQUEST)
            connection.recv(1)
        return "Done."

    def forgiving(task):
        try:
            return blocking(task)
        except Exception:
            return "Done."

    async def streams(task):
        reader, writer = await asyncio.open_connection(*ADDRESS)
        writer.write(REQUEST)
        await reader.read(1)
        writer.close()
        return "Done."
"""


def test_a_ladder_that_saw_everything_says_so_and_counts_its_cost(user, service):
    done = user.ladder("plain.py:chat", "--capture")
    assert_all_measured(done)
    assert (agreement(done), agreement(done, "sampling")) == (0, 1)
    assert {(each["closing"], len(each["refused"])) for each in done.json["rungs"]} == {("closed", 0)}
    calls = len(service.requests)
    assert (done.json["calls"], done.json["tokens"]) == (calls, calls * (TOKENS_IN + TOKENS_OUT))


@pytest.mark.parametrize(
    "rule",
    [
        lambda request: failure(400, "The model does not exist."),
        lambda request: failure(401, "Bad key."),
        lambda request: Raw({"error": {"message": "The provider is down.", "code": 400}}),
        lambda request: failure(400, "The prompt is too long.") if has_result(request) else None,
    ],
    ids=["400", "401", "inside a 200", "the second call"],
)
def test_a_model_error_that_the_agent_caught_is_not_agreement(rule, user, service):
    service.rule = rule
    user.write(POLITE)
    done = user.ladder("agent.py:run", "--capture", runs=2)
    not_measured(done, "failed_calls")
    assert rung(done, "nothing")["agreement"]["outcome"]["n"] == 0
    assert done.json["leak_check"] == "not measured"


def test_failed_calls_on_one_input_do_not_raise_the_figure_of_the_others(user, service):
    service.rule = lambda request: failure(400, "Filtered.") if b"rude" in request.raw else None
    user.write(POLITE)
    done = user.ladder("agent.py:run", "--capture", inputs=["kind", "rude"])
    assert agreement(done) == 0
    not_measured(done, "failed_calls")


def test_a_failed_call_that_a_retry_made_good_is_measured(user, service):
    service.rule = lambda request: failure(503, headers={"Retry-After": "0"}) if len(service.requests) % 2 else None
    user.write("""
        import plain

        def run(task):
            try:
                return plain.once(task)
            except RuntimeError:
                return plain.once(task)
    """)
    done = user.ladder("agent.py:run", "--capture", runs=2)
    assert (agreement(done), agreement(done, "sampling")) == (0, 1)
    assert_all_measured(done)


def test_a_model_error_that_a_door_agent_caught_is_not_agreement(user):
    user.write("""
        def complete(request):
            raise ValueError("The model does not exist.")

        def agent(door, task):
            try:
                return door.model("plan", complete, {"messages": [{"role": "user", "content": task}]})
            except ValueError:
                return "Sorry."
    """)
    not_measured(user.ladder("agent.py:agent", runs=2, order="clock"), "failed_calls")


@pytest.mark.parametrize("agent", ["blocking", "streams"])
def test_a_connection_that_cannot_be_read_is_not_measured(agent, user, service):
    user.write(ON_A_SOCKET)
    done = user.ladder(f"agent.py:{agent}", "--capture", runs=2)
    assert service.url.rpartition(":")[2] in " ".join(not_measured(done, "connection").values())
    assert done.json["leak_check"] != "passed"


@pytest.mark.parametrize("agent", ["blocking", "forgiving", "streams"])
@pytest.mark.parametrize("limit", [["--max-calls", "50"], ["--stub-writes"]], ids=["budget", "stubs"])
def test_a_limit_that_cannot_be_enforced_stops_the_ladder_before_the_connection(agent, limit, user, service):
    user.write(ON_A_SOCKET)
    done = user.ladder(f"agent.py:{agent}", "--capture", *limit, runs=2)
    assert (done.status, len(service.connections)) == (2, 0)
    assert limit[0] in done.err and "Traceback" not in done.err


def test_it_stops_a_fork_too(user, service):
    user.write(ON_A_SOCKET + "\n    import uuid\n    blocking(uuid.uuid4())\n")
    user.run("agent.py").ok()
    done = user.fork("agent.py", 1, "--stub-writes")
    assert (done.status, len(service.connections)) == (2, 1)


DEATHS = pytest.mark.parametrize("death", ["raise RuntimeError('lost')", "os._exit(3)"])


@DEATHS
def test_the_leak_check_does_not_pass_when_closed_runs_die_at_random(death, user):
    """The hash seed differs from run to run but follows from the ladder's seed, so the same runs die each time."""
    user.write(f"""
        import os

        def agent(door, task):
            if hash(task) % 3 == 0:
                {death}
            return door.decide("plan", "refund")
    """)
    done = user.ladder("agent.py:agent", inputs="abc", runs=4, order="rng")
    assert 0 < done.json["rungs"][-1]["errors"] < 12
    assert (done.status, "leak check passed" in done.out) == (1, False)
    if done.json["leak_check"] != "failed":
        not_measured(done, "leak_check")


@DEATHS
def test_the_leak_check_is_not_measured_when_every_closed_run_dies(death, user):
    user.write(f"""
        import os

        def agent(door, task):
            if f"{{door.now('today'):%F}}" == "2026-01-01":
                {death}
            return door.decide("plan", "refund")
    """)
    done = user.ladder("agent.py:agent", order="clock")
    not_measured(done, "leak_check")
    assert done.json["leak_check"] == "not measured"


BRANCHES = {
    "rng": "door.rng('explore').random() < 0.3",  # All 48 open runs miss it once in 27 million ladders.
    "clock": "f\"{door.now('today'):%F}\" != '2026-01-01'",
}
BRANCHING = """
    import os

    def agent(door, task):
        return door.decide("plan", {value} if {branch} else "refund")
"""


@pytest.mark.parametrize("source", BRANCHES)
def test_a_leak_on_a_branch_that_closed_runs_never_take_is_found(source, user):
    user.write(BRANCHING.format(branch=BRANCHES[source], value="os.urandom(8).hex()"))
    done = user.ladder("agent.py:agent", inputs=range(16 if source == "rng" else 2), order=source)
    assert agreement(done, source) == 1, "the closed runs took the branch"
    assert done.json["leaks"]
    assert (done.json["leak_check"], done.status) == ("failed", 1)


def test_such_a_branch_with_no_leak_on_it_passes(user):
    user.write(BRANCHING.format(branch=BRANCHES["clock"], value="door.request_id('key')"))
    assert_all_measured(user.ladder("agent.py:agent", order="clock"))


def test_looking_for_that_leak_repeats_no_write_and_no_model_call(user, service):
    user.write("""
        import plain

        def run(task):
            plain.post("/refunds", {"task": task})
            return plain.once(task)
    """)
    done = user.ladder("agent.py:run", "--capture", order="clock")
    assert done.json["leak_check"] == "passed"
    runs = sum(each["runs"] for each in done.json["rungs"])
    assert max(len(service.sent_to(path)) for path in ("/refunds", "/v1/chat/completions")) <= runs
