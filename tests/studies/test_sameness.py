"""Scan, probe, score and compare agree on when two replies are the same."""

import pytest

import arcops
from tests.kernel.scripted import Scripted
from tests.support.mock_endpoint import MockEndpoint, calls

ASK = {"role": "user", "content": "Refund order 7."}
NOTATIONS = [
    'Thought: {why}\nAction: refund\nAction Input: {{"order": {order}}}',
    '{why} <tool_call>{{"name": "refund", "arguments": {{"order": {order}}}}}</tool_call>',
    "{why}\n```python\nrefund({order})\n```",
]


def said(reply):
    return {"role": "assistant", "content": reply} if isinstance(reply, str) else reply["choices"][0]["message"]


def agree(first, second):
    """By scan, by probe and by score."""
    runs = [[ASK, said(reply), {"role": "user", "content": "Observation: paid"}] for reply in (first, second)]
    [step] = arcops.scan(Scripted(second), runs[0], samples=1).steps
    with MockEndpoint([first, second]) as endpoint:
        [prompt] = arcops.probe(arcops.Client(endpoint.base_url, "m"), [[ASK]], repeats=2, jobs=1).prompts
    scored = arcops.score([{"task": "a", "passed": True, "messages": run} for run in runs])
    return [step.flips == 0, prompt.decisions == 1, scored.trajectories.agreement.estimate == 1]


@pytest.mark.parametrize("notation", NOTATIONS)
def test_a_call_written_as_text_is_the_decision_and_the_words_round_it_are_not(notation):
    first = notation.format(why="It broke.", order=7)
    assert agree(first, notation.format(why="It is cracked.", order=7)) == [True] * 3
    assert agree(first, notation.format(why="It broke.", order=8)) == [False] * 3


@pytest.mark.parametrize(("other", "same"), [(1.0, True), (True, False), ("1", False), ([1], False)])
def test_arguments_are_compared_as_json(other, same):
    assert agree(calls(("refund", {"n": 1})), calls(("refund", {"n": other}))) == [same] * 3


def test_code_in_a_final_answer_does_not_hide_the_words_beside_it(tmp_path):
    first, second = (f"{advice}\n```sh\nrm -r build\n```" for advice in ("Run this.", "Never run this."))
    tape = arcops.record(arcops.Agent(Scripted(first)), "Clean up", tape=tmp_path / "run.tape").tape
    for run in ([ASK, said(first)], tape):
        assert arcops.scan(Scripted(second), run, samples=1).steps[0].flips == 1


def test_an_action_that_holds_a_secret_is_not_called_held(monkeypatch):
    monkeypatch.setenv("ARCOPS_API_KEY", key := "made-up-key-of-the-sameness-test")
    reply = calls(("log_in", {"key": key}))
    result = arcops.scan(Scripted(reply), [ASK, said(reply)], samples=2)
    assert (result.steps[0].fragile, [gap.kind for gap in result.not_measured]) == (None, ["incomparable"])


class Opaque:
    def __str__(self):
        return "a reply"


def rows(role, *values):
    return [{"task": task, "trial": 0, "passed": True, role: value} for task, value in enumerate(values)]


def test_replies_that_differ_only_in_type_have_changed():
    result = arcops.compare(rows("text", 1, True, "x"), rows("text", 1, 1, "x"), on="answers")
    assert result.text_flips.estimate == pytest.approx(1 / 3)


def test_answers_that_are_not_data_are_not_measured_and_never_agree():
    result = arcops.compare(rows("answer", Opaque(), "x"), rows("answer", Opaque(), "y"), on="answers")
    assert (result.tasks, result.effect.estimate) == (1, 1)
    assert result.verdict.startswith("The answer of 1 run: not measured")


def test_calls_that_are_not_data_are_not_measured():
    result = arcops.score([{"task": "a", "passed": True, "calls": [["pay", Opaque()]]} for _ in range(2)])
    assert (result.trajectories, [gap.kind for gap in result.not_measured]) == (None, ["incomparable"])


def test_a_vote_tells_true_from_one():
    paid = []

    @arcops.tool(writes=True, final=True)
    def pay(amount: int | bool) -> None:
        paid.append(amount)

    model = Scripted(*(calls(("pay", {"amount": amount})) for amount in (True, 1, 1)))
    arcops.Agent(model, [pay], guard=arcops.Guard(votes=3))(arcops.Entropy(), "Pay")
    assert repr(paid) == "[1]"
