import pytest

from arcops.wire.formats import read_reply
from tests.support.mock_endpoint import calls, completion

OPEN, CLOSE = {'{"choice": "': -0.7, '{"pick": "': -0.7}, {'"}': 0.0, '",': -9.0}


def margin(*tokens, options=None):
    body = completion("".join(next(iter(token)) for token in tokens), tokens=tokens)
    schema = {"properties": {"choice": {"enum": options}}}
    return read_reply(body, options and {"response_format": {"json_schema": {"schema": schema}}}).margin


def test_text_is_as_close_as_its_closest_token():
    assert margin({"Yes": -0.1, "No": -3.1}, {".": -0.5, "!": -1.0}) == 0.5


def test_fences_and_keys_decide_nothing():
    assert margin({"```json\n": -1.0, "{": -1.0}, OPEN, {"track": -0.5, "refund": -2.5}, CLOSE) == 2


def test_a_sampled_underdog_has_no_margin_left():
    assert margin(OPEN, {"track": -2.0, "refund": -0.2}, CLOSE) == 0


def test_only_rivals_that_the_schema_permits_count():
    token = {"track": -3.0, "ticket": -0.1, "tr": -3.1, "ref": -4.5}
    assert margin(OPEN, token, CLOSE, options=["track", "refund"]) == 1.5


def test_options_with_one_beginning_part_at_a_later_token():
    tokens = [OPEN, {"refund": -0.1, "x": -8.1}, {'"}': -0.5, "_half": -0.75}]
    assert margin(*tokens, options=["refund", "refund_half", "track"]) == 0.25


def test_rivals_below_the_list_give_a_lower_bound():
    assert margin(OPEN, {"track": -1.0, "ticket": -5.0}, CLOSE, options=["track", "refund"]) == 4


@pytest.mark.parametrize("options", [None, ["track", "refund"]])
def test_a_choice_forced_from_outside_the_list_is_unknown(options):
    body = completion('{"choice": "track"}', tokens=[OPEN, {"track": -9.0, "ticket": -0.1, "1": -3.0}, CLOSE])
    del body["choices"][0]["logprobs"]["content"][1]["top_logprobs"][0]
    schema = {"properties": {"choice": {"enum": options}}}
    assert read_reply(body, {"response_format": {"json_schema": {"schema": schema}}}).margin is None


def test_confident_text_says_nothing_of_the_tool_call_beside_it():
    assert read_reply(calls(("refund", {}), tokens=[{"Sure": -0.01, "No": -9.0}])).margin is None


@pytest.mark.parametrize("token", [{"Yes": -0.1}, {"Yes": -9999.0, "No": -1.0}])
def test_no_rival_or_a_placeholder_is_unknown(token):
    assert margin(token) is None
