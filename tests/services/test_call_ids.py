"""With `id` closed the agent sees the same ids in every run, and a server that needs its own gets them back."""

import itertools

import pytest

from tests.support.mock_endpoint import failure
from tests.support.service import response_id
from tests.support.user import assert_all_measured

pytest_plugins = ["tests.support.fixtures"]

SHAPES = {
    "kimi": "functions.refund:{}",
    "a thought signature": "call_Ab3dEf9hIjK{}__thought__CiQBsig+/=",
}


def keeps_history(request):
    for item in request.body["input"] if isinstance(request.body["input"], list) else []:
        if response_id([item["call_id"]]) != request.body["previous_response_id"]:
            return failure(400, f"No tool call found for function call output with call_id {item['call_id']}.")
    return None


def ids_sent(request):
    messages = request.body["messages"]
    calls = [call["id"] for message in messages for call in message.get("tool_calls", [])]
    return calls + [message["tool_call_id"] for message in messages if message["role"] == "tool"]


@pytest.mark.parametrize("agent", ["responses", "custom_tool"])
def test_a_server_that_keeps_the_history_gets_its_own_ids(agent, user, service):
    service.rule = keeps_history
    done = user.ladder(f"plain.py:{agent}", "--capture", runs=2, order="id,sampling")
    assert ([each["errors"] for each in done.json["rungs"]], service.refused) == ([0] * 4, [])
    assert_all_measured(done)


def test_such_a_run_replays(user, service):
    service.rule = keeps_history
    user.run("plain.py responses", "--close", "id").ok()
    service.stop()
    assert user.replay("plain.py responses").ok().out == "Done.\n"


@pytest.mark.parametrize("shape", SHAPES)
def test_an_id_that_carries_meaning_goes_back_whole(shape, user, service):
    service.new_id = map(SHAPES[shape].format, itertools.count()).__next__
    user.run("plain.py chat", "--close", "id").ok()
    assert ids_sent(service.requests[1]) == service.ids * 2
    service.stop()
    user.replay("plain.py chat").ok()


@pytest.mark.parametrize(
    "shape",
    ["call_00_{0}AbCdEfGhIjKlMnOpQrStUvW", "chatcmpl-tool-{0}" + "a" * 31, "toolu_{0}x_{0}AbCdEfGh", "{0}b3dEf9hI"],
)
def test_no_random_part_of_an_id_reaches_the_agent(shape, user, service):
    service.new_id = map(shape.format, itertools.count(1)).__next__
    user.write("import plain\nplain.chat('mug', lambda call: print(call['id']) or plain.RESULT)")
    first, second = (user.run("agent.py", "--close", "id").ok().out.strip() for _ in range(2))
    assert first == second and first not in service.ids
    if "_" not in shape and "-" not in shape:  # Mistral takes nine letters or digits, and nothing else.
        assert all(each.isalnum() and len(each) == 9 for each in ids_sent(service.requests[-1]))


def test_every_kind_of_call_in_a_response_has_its_id_closed(user, service):
    kinds = ["function_call", "custom_tool_call", "shell_call", "apply_patch_call", "computer_call"]
    user.write(f"""
        import uuid, arcops

        def complete(request):
            output = [{{"type": kind, "call_id": "call_" + uuid.uuid4().hex, "name": "x"}} for kind in {kinds}]
            return {{"object": "response", "status": "completed", "output": output}}

        with arcops.recording(close="id") as door:
            print(*(item["call_id"] for item in door.model("plan", complete, {{"input": "mug"}})["output"]))
    """)
    first, second = (user.python("agent.py").ok().out.split() for _ in range(2))
    assert first == second and len(set(first)) == len(kinds)
