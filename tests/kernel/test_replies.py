"""What the kernel takes for an answer, and what it gives back to a model that reasons."""

import pytest

from arcops import Agent, Client, Entropy, Guard, ModelError, tool
from tests.kernel.scripted import Scripted
from tests.support.mock_endpoint import MockEndpoint, Raw, calls, completion


@tool(writes=True)
def refund(order: int) -> str:
    return "paid"


def ending(reason, text="The refund will"):
    body = completion(text)
    body["choices"][0]["finish_reason"] = reason
    return body


def signature(text):
    return {"google": {"thought_signature": text}}


def signed(mark, *orders, call_id=None):
    """As Gemini does it: of parallel calls, only the first is signed."""
    body = calls(*(("refund", {"order": order}) for order in orders))
    message = body["choices"][0]["message"]
    message["reasoning_content"] = f"thought {mark}"
    message["tool_calls"][0]["extra_content"] = signature(mark)
    for call in message["tool_calls"] if call_id is not None else ():
        call["id"] = call_id
    return body


def sent_back(model):
    return next(message for message in model.requests[-1]["messages"] if message["role"] == "assistant")


class Forcing(Entropy):
    def decide(self, step, action, *, margin=None):
        return [{"name": "refund", "arguments": {"order": 8}}] if step == "agent.1" else action


@pytest.mark.parametrize(
    "reason",
    ["length", "pause_turn", "model_context_window_exceeded", "content_filter", "model_length", "abort", "tool_calls"],
)
def test_unfinished_text_is_never_an_answer(reason):
    with pytest.raises(ModelError, match=r"agent\.model: the reply"):
        Agent(Scripted(ending(reason)))(Entropy(), "Refund order 7")
    with pytest.raises(ModelError, match="the reply"):
        Agent(Scripted(ending(reason, '{"choice": "a"}'))).choose(Entropy(), "pick", "Which?", ["a", "b"])


@pytest.mark.parametrize("reason", ["pause_turn", "model_context_window_exceeded", "refusal", "max_tokens"])
def test_anthropics_unfinished_replies_are_no_answers_either(reason):
    body = {"type": "message", "content": [{"type": "text", "text": "I will"}], "stop_reason": reason}
    with MockEndpoint([Raw(body)]) as endpoint, pytest.raises(ModelError, match="the reply"):
        Agent(Client(endpoint.base_url, "m", api="anthropic"))(Entropy(), "Refund order 7")


@pytest.mark.parametrize("reason", ["stop", "STOP", "end_turn", "stop_sequence", "eos", "eos_token", None, ""])
def test_each_servers_word_for_finished_is_accepted(reason):
    assert Agent(Scripted(ending(reason, "Done.")))(Entropy(), "Refund order 7") == "Done."


def test_with_no_reason_given_a_reply_that_used_every_token_is_unfinished():
    with pytest.raises(ModelError, match="token limit"):
        Agent(Scripted(ending(None)), parameters={"max_tokens": 3})(Entropy(), "Refund order 7")


@pytest.mark.parametrize("call_id", [None, ""])
def test_a_signature_goes_back_with_its_call_even_if_the_ids_must_be_replaced(call_id):
    model = Scripted(signed("A", 7, 9, call_id=call_id), "Done.")
    Agent(model, [refund])(Entropy(), "Refund both")
    message = sent_back(model)
    assert [call.get("extra_content") for call in message["tool_calls"]] == [signature("A"), None]
    assert (message["reasoning_content"], len({call["id"] for call in message["tool_calls"]})) == ("thought A", 2)


def test_a_forced_call_carries_the_reasoning_that_the_service_asks_for():
    model = Scripted(signed("A", 7, 9), "Done.")
    Agent(model, [refund])(Forcing(), "Refund both")
    message = sent_back(model)
    [call] = message["tool_calls"]
    assert (call["function"]["arguments"], call["extra_content"]) == ('{"order": 8}', signature("A"))
    assert message["reasoning_content"] == "thought A"


def test_a_signature_kept_in_the_call_id_survives_a_forced_call():
    model = Scripted(signed("A", 7, call_id="call_1__thought__CiQB"), "Done.")
    Agent(model, [refund])(Forcing(), "Refund order 7")
    assert sent_back(model)["tool_calls"][0]["id"] == "call_1__thought__CiQB"


def test_a_call_forced_in_place_of_an_answer_keeps_the_thinking_and_not_the_answer():
    body, thinking = completion("No refund."), [{"type": "thinking", "thinking": "hm", "signature": "Eq"}]
    body["choices"][0]["message"] |= {"thinking_blocks": thinking, "extra_content": signature("A")}
    model = Scripted(body, "Done.")
    Agent(model, [refund])(Forcing(), "Refund order 7")
    message = sent_back(model)
    assert (message["content"], message["thinking_blocks"]) == (None, thinking)
    assert message["tool_calls"][0]["extra_content"] == signature("A")


def test_a_vote_that_replaces_a_call_brings_its_own_signature():
    model = Scripted(signed("A", 7, call_id=""), signed("B", 8, call_id=""), signed("C", 8, call_id=""), "Done.")
    Agent(model, [refund], guard=Guard(votes=3))(Entropy(), "Refund it")
    message = sent_back(model)
    assert (message["tool_calls"][0]["extra_content"], message["reasoning_content"]) == (signature("B"), "thought B")
