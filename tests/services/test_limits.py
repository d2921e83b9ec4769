"""Retries, budgets and stubs, and which requests are model calls."""

import time

import pytest

from tests.support.mock_endpoint import Raw, failure
from tests.support.service import TOKENS_IN, TOKENS_OUT
from tests.support.user import agreement, assert_all_measured, model_draws, rung

pytest_plugins = ["tests.support.fixtures"]

WIRES = ["chat", "responses", "anthropic", "gemini", "bedrock", "ollama", "completions"]
POSTING = """
    import plain

    def run(task):
        plain.post({path!r}, {body!r})
        return "Done."

    if __name__ == "__main__":
        run("mug")
"""
UNKNOWN_FORMATS = {
    "prompt": ("/v2/generate", {"model": "mock", "prompt": "My mug is broken."}),
    "messages": ("/v2/chat", {"model": "mock", "messages": [{"role": "user", "content": "My mug is broken."}]}),
}
ORDINARY_WRITES = {
    "messages": ("/support/messages", {"model": "kettle-3000", "to": "customer 7", "text": "It is on its way."}),
    "v1 messages": ("/crm/v1/messages", {"model": "kettle-3000", "to": "customer 7", "body": "It is on its way."}),
    "responses": ("/survey/responses", {"model": "kettle-3000", "rating": 5}),
    "a model and no prompt": ("/orders", {"model": "kettle-3000", "quantity": 2}),
    "own logs": ("/v1/logs", {"order": 7, "note": "refunded"}),
}


def reusing(user):
    return user.run("plain.py once", "--close", "reply,serving", "--reuse", "kept")


@pytest.mark.parametrize("header", [{"Retry-After": "1"}, {"retry-after-ms": "1000"}], ids=["seconds", "milliseconds"])
def test_a_retry_waits_as_long_as_it_was_asked_to(header, user, service):
    """A slow machine only waits longer."""
    arrivals = []

    def limited(request):
        arrivals.append(time.monotonic())
        return failure(429, "Rate limit reached.", header) if arrivals[-1] < arrivals[0] + 0.99 else None

    service.rule = limited
    reusing(user).ok()
    assert len(service.requests) == 2


@pytest.mark.parametrize("status", [400, 401, 404, 422])
def test_a_request_that_is_wrong_is_not_retried(status, user, service):
    service.rule = lambda request: failure(status)
    assert (reusing(user).status, len(service.requests)) == (1, 1)


@pytest.mark.parametrize("wire", WIRES)
class TestEveryWire:
    def test_is_measured_and_closed_and_never_stubbed(self, wire, user, service):
        done = user.ladder(f"plain.py:{wire}", "--capture", "--stub-writes", runs=2)
        assert [each["errors"] for each in done.json["rungs"]] == [0, 0, 0]
        assert (agreement(done), agreement(done, "sampling"), service.refused) == (0, 1, [])
        assert_all_measured(done)
        assert (f"http.{wire}", "serving") in {(site["site"], site["source"]) for site in done.json["sites"]}
        calls = len(service.requests)
        assert (done.json["calls"], done.json["tokens"]) == (calls, calls * (TOKENS_IN + TOKENS_OUT))

    def test_counts_against_the_budget(self, wire, user, service):
        done = user.ladder(f"plain.py:{wire}", "--capture", "--max-calls", 5)
        assert (len(service.requests), done.status, done.json["complete"]) == (5, 1, False)


@pytest.mark.parametrize("attempt", ["retried", "refused"])
def test_the_budget_counts_every_attempt(attempt, user, service):
    """Both kinds of attempt are made by arcops, and the agent sees neither."""

    def rule(request):
        if attempt == "refused":
            return failure(400, "Unsupported parameter: 'seed'.") if "seed" in request.body else None
        return failure(503, headers={"Retry-After": "0"}) if "seed" in request.body else None

    service.rule = rule
    done = user.ladder("plain.py:once", "--capture", "--max-calls", 7, inputs="abcd", order="sampling+serving")
    assert service.refused
    assert len(service.requests) == done.json["calls"] == 7


@pytest.mark.parametrize("name", UNKNOWN_FORMATS)
class TestAnUnknownFormatWithAModelAndAPrompt:
    @pytest.fixture(autouse=True)
    def agent(self, name, user):
        path, body = UNKNOWN_FORMATS[name]
        user.write(POSTING.format(path=path, body=body))

    def test_is_a_model_call_that_replays(self, user, service):
        user.run("agent.py").ok()
        assert [draw["site"] for draw in model_draws(user.show())] == ["http.model"]
        service.stop()
        user.replay("agent.py").ok()

    def test_counts_against_the_budget(self, user, service):
        user.ladder("agent.py:run", "--capture", "--max-calls", 2)
        assert len(service.requests) == 2

    def test_is_not_stubbed_or_edited_and_has_its_reply_compared(self, name, user, service):
        done = user.ladder("agent.py:run", "--capture", "--stub-writes", runs=2)
        assert agreement(done, on="text") == 0
        assert all(request.body == UNKNOWN_FORMATS[name][1] for request in service.requests)
        assert rung(done, "sampling")["closing"] == "not closed"


@pytest.mark.parametrize("name", ORDINARY_WRITES)
class TestAnOrdinaryPost:
    @pytest.fixture(autouse=True)
    def agent(self, name, user, service):
        path, body = ORDINARY_WRITES[name]
        user.write(POSTING.format(path=path, body=body))
        service.rule = lambda request: Raw({"ok": True})

    def test_is_a_write_on_the_tape_and_is_not_edited(self, name, user, service):
        user.run("agent.py", "--close", "sampling").ok()
        assert [request.body for request in service.requests] == [ORDINARY_WRITES[name][1]]
        assert [(draw["source"], draw["marks"]) for draw in user.show()["draws"]] == [("reply", ["writes"])]

    def test_is_stubbed(self, user, service):
        done = user.ladder("agent.py:run", "--capture", "--stub-writes", inputs="a", runs=2)
        assert (service.requests, agreement(done)) == ([], 1)


def test_real_telemetry_still_stays_off_the_tape(user, service):
    user.write(POSTING.format(path="/v1/logs", body={"resourceLogs": [{"scopeLogs": []}]}))
    user.run("agent.py").ok()
    assert (len(service.requests), user.show()["draws"]) == (1, [])
