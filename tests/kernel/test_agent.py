import threading
from dataclasses import dataclass
from datetime import date

import pytest

import arcops
from arcops import Agent, Client, Entropy, ModelError, tool
from tests.kernel.scripted import Scripted, json_call
from tests.models import samples
from tests.support.mock_endpoint import MockEndpoint, Raw, calls, completion, failure


@tool
def track(order: int) -> dict:
    """Where an order is."""
    return {"order": order, "status": "lost"}


def draws(tape, site):
    return [draw for draw in arcops.read_tape(tape).draws if draw.site == site]


def test_a_run_with_a_fault_and_a_write_replays_with_no_server_and_no_effect(tmp_path):
    paid, tape = [], tmp_path / "run.tape"

    @tool(writes=True)
    def refund(order: int, idempotency_key: str) -> str:
        paid.append(order)
        return "paid"

    script = [failure(503), calls(("track", {"order": 7})), calls(("refund", {"order": 7})), "Refunded."]
    with MockEndpoint(script) as endpoint:
        agent = Agent(Client(endpoint.base_url, "m"), [track, refund], instructions="Help.", backoff_s=0.001)
        run = arcops.record(agent, "Order 7?", tape=tape)
    assert run.decisions == (
        ("agent.1", [{"name": "track", "arguments": {"order": 7}}]),
        ("agent.2", [{"name": "refund", "arguments": {"order": 7}}]),
        ("agent.3", "Refunded."),
    )
    assert endpoint.requests[2].body["messages"][-1]["content"] == '{"order": 7, "status": "lost"}'
    assert arcops.replay(agent, "Order 7?", tape=tape).output == "Refunded."
    assert paid == [7]
    assert [draws(tape, site)[0].writes for site in ("tool.track", "tool.refund")] == [False, True]
    assert draws(tape, "agent.model")[1].value["system_fingerprint"] == "fp_mock"


def test_the_loop_runs_on_anthropic_messages():
    @tool
    def reserve(sku: str, count: int) -> str:
        return f"{count} of {sku}"

    done = {"type": "message", "content": [{"type": "text", "text": "Done."}], "stop_reason": "end_turn"}
    with MockEndpoint([Raw(samples.ANTHROPIC), Raw(done)]) as endpoint:
        assert Agent(Client(endpoint.base_url, "m", api="anthropic"), [reserve])(Entropy(), "Two.") == "Done."
    _, said, result = endpoint.requests[1].body["messages"]
    assert said["content"] == samples.ANTHROPIC["content"]
    assert result["content"] == [{"type": "tool_result", "tool_use_id": "call_1", "content": "2 of é-1"}]


def test_reads_overlap_but_report_in_request_order_and_a_write_waits_for_them():
    second_done, log = threading.Event(), []

    @tool
    def read(name: str) -> str:
        if name == "slow":
            assert second_done.wait(10)
        log.append(name)
        second_done.set()
        return name

    @tool(writes=True)
    def write() -> str:
        log.append("write")
        return "written"

    model = Scripted(calls(("read", {"name": "slow"}), ("read", {"name": "fast"}), ("write", {})), "Done.")
    arcops.record(Agent(model, [read, write]), "Go.")
    assert (log, model.results()) == (["fast", "slow", "write"], ["slow", "fast", "written"])


def test_waits_honour_retry_after_and_double(tmp_path):
    busy = ModelError("busy", retryable=True, retry_after_s=30.0)
    arcops.record(Agent(Scripted(busy, busy, busy, "Hi")), "Go.", tape=tmp_path / "t", close=["clock"])
    waits = [draw.request["sleep"] - 30 for draw in draws(tmp_path / "t", "agent.model.backoff")]
    assert all(limit / 2 <= wait <= limit for wait, limit in zip(waits, (1, 2, 4), strict=True))


@pytest.mark.parametrize(
    ("error", "attempts"),
    [
        (ModelError("busy", retryable=True), 4),
        (ModelError("bad key"), 1),
        (ModelError("tomorrow", retryable=True, retry_after_s=86400.0), 1),
    ],
)
def test_retries_end(error, attempts):
    model = Scripted(error)
    with pytest.raises(ModelError, match=str(error)):
        Agent(model, backoff_s=0)(Entropy(), "Go.")
    assert len(model.requests) == attempts


def test_a_write_is_repeated_only_with_a_key_and_then_with_the_same_one():
    keys, unkeyed = [], []

    @tool(writes=True)
    def pay(idempotency_key: str) -> str:
        keys.append(idempotency_key)
        if len(keys) == 1:
            raise TimeoutError
        return "paid"

    @tool(writes=True)
    def mail() -> str:
        unkeyed.append(1)
        raise TimeoutError("no answer")

    model = Scripted(calls(("pay", {}), ("pay", {}), ("mail", {})), "Done.")
    Agent(model, [pay, mail], backoff_s=0)(Entropy(), "Go.")
    assert keys[0] == keys[1] != keys[2]
    assert (unkeyed, model.results()) == ([1], ["paid", "paid", "Error: TimeoutError: no answer"])


def test_mistakes_go_back_to_the_model_and_replay(tmp_path):
    class NoSuchOrder(Exception):
        pass

    @tool
    async def find(order: int) -> str:
        raise NoSuchOrder(order)

    reply = calls(("trace", {}), ("track", {"order": "7"}), ("track", {}), ("find", {"order": 7}))
    reply["choices"][0]["message"]["tool_calls"][2]["function"]["arguments"] = '{"order": '
    model = Scripted(reply, "Sorry.")
    arcops.record(Agent(model, [track, find]), "Go.", tape=tmp_path / "t")
    assert model.results() == [
        "Error: there is no tool 'trace'; the tools are track, find.",
        "Error: arguments.order must be of type integer.",
        "Error: arguments must be of type object.",
        "Error: NoSuchOrder: 7",
    ]
    assert arcops.replay(Agent(Scripted(), [track, find]), "Go.", tape=tmp_path / "t").output == "Sorry."


def test_calls_without_ids_are_given_some():
    reply = calls(("track", {"order": 1}), ("track", {"order": 2}))
    for call in reply["choices"][0]["message"]["tool_calls"]:
        call["id"] = ""
    model = Scripted(reply, "Done.")
    Agent(model, [track])(Entropy(), "Go.")
    _, said, *results = model.requests[1]["messages"]
    assert (
        [call["id"] for call in said["tool_calls"]] == [r["tool_call_id"] for r in results] == ["call_1_0", "call_1_1"]
    )


def test_the_step_budget_ends_a_loop():
    model = Scripted(calls(("track", {"order": 7})))
    with pytest.raises(RuntimeError, match="in 3 steps"):
        Agent(model, [track], steps_max=3)(Entropy(), "Go.")
    assert len(model.requests) == 3


def test_a_reply_cut_by_the_token_limit_is_not_an_answer():
    reply = completion("The refund is not")
    reply["choices"][0]["finish_reason"] = "length"
    with pytest.raises(ModelError, match="token limit"):
        Agent(Scripted(reply))(Entropy(), "Go.")


def test_a_final_tool_gives_the_output_and_nothing_runs_after_it():
    later = []
    tools = [tool(track.function, final=True), tool(lambda: later.append(1), name="later", writes=True)]
    model = Scripted(calls(("track", {"order": 7}), ("later", {})))
    assert Agent(model, tools)(Entropy(), "Go.") == {"order": 7, "status": "lost"}
    assert (later, model.requests[0]["tool_choice"]) == ([], "required")


def test_json_calls_stand_in_for_native_ones_and_have_margins(tmp_path):
    model = Scripted(
        "Let me see.",
        json_call("track", {"order": 7}, rival="answer", margin=1.5),
        json_call("answer", {"text": "Lost."}),
    )
    run = arcops.record(Agent(model, [track], native_tools=False), "Go.", tape=tmp_path / "t")
    assert run.output == "Lost."
    assert "tools" not in model.requests[0]
    assert "track(order: integer): Where an order is." in model.requests[0]["messages"][0]["content"]
    assert "Error" in model.requests[1]["messages"][-1]["content"]
    assert '"lost"' in model.requests[2]["messages"][-1]["content"]
    assert [draws(tmp_path / "t", f"agent.{step}")[0].margin for step in (2, 3)] == [1.5, None]


def test_choose_is_one_named_decision():
    agent = Agent(Scripted('```json\n{"choice": "b"}\n```', "Neither."))
    assert arcops.record(agent.choose, "pick", "Which?", ["a", "b"]).decisions == (("pick", "b"),)
    with pytest.raises(ModelError, match=r"'Neither\.', which is not one of a, b"):
        agent.choose(Entropy(), "pick", "Which?", ["a", "b"])


def test_guidelines_are_injected_once_a_run():
    class Advice:
        def inject(self, messages, task):
            return [{"role": "system", "content": f"About {task}"}, *messages]

    model = Scripted(calls(("track", {"order": 7})), "Done.")
    Agent(model, [track], guidelines=Advice())(Entropy(), "parcels")
    assert [m["content"] for m in model.requests[1]["messages"] if m["role"] == "system"] == ["About parcels"]


@pytest.mark.parametrize(
    "forced", [[{"name": "track", "arguments": {"order": 8}}], {"name": "track", "arguments": {"order": 8}}]
)
def test_a_forced_decision_is_what_runs_and_what_the_history_says(forced):
    class Forcing(Entropy):
        def decide(self, step, action, *, margin=None):
            return forced if step == "agent.1" else action

    model = Scripted(calls(("track", {"order": 7})), "Done.")
    Agent(model, [track])(Forcing(), "Go.")
    assert model.requests[1]["messages"][1]["tool_calls"][0]["function"]["arguments"] == '{"order": 8}'
    assert model.results() == ['{"order": 8, "status": "lost"}']


def test_a_set_in_a_result_reaches_the_prompt_sorted():
    @dataclass
    class Customer:
        tags: set
        since: date

    model = Scripted(calls(("customer", {})), "Done.")
    Agent(model, [tool(lambda: Customer(set("edcba"), date(2020, 1, 2)), name="customer")])(Entropy(), "Go.")
    assert model.results() == ['{"tags": ["a", "b", "c", "d", "e"], "since": "2020-01-02"}']
