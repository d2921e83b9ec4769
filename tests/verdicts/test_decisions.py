"""What counts as a run's decisions, and what is said when none can be found."""

import pytest

from tests.support.service import has_result
from tests.support.user import agreement, assert_all_measured, not_measured, rung

pytest_plugins = ["tests.support.fixtures"]

WRITTEN = {
    "react": 'Thought: {thought}\nAction: refund\nAction Input: {{"amount": {amount}}}',
    "react, by name": "Thought: {thought}\nAction: refund_{amount}\nAction Input: {{}}",
    "react, in brackets": "Thought 1: {thought}\nAction: refund[{amount}]",
    "tool_call": '{thought}\n<tool_call>\n{{"name": "refund", "arguments": {{"amount": {amount}}}}}\n</tool_call>',
    "tool_calls": '{thought}\n<tool_calls>[{{"name": "refund", "arguments": {{"amount": {amount}}}}}]</tool_calls>',
    "python": "{thought}\n```python\nrefund(amount={amount})\n```",
    "shell": "{thought}\n```bash\n./refund --amount {amount}\n```",
}
OUR_OWN = "{thought} DO>>refund {amount}<<"
PATTERN = "DO>>(.*?)<<"


def writes_calls(service, form, varying):
    def say(request):
        if has_result(request):
            return "Done."
        fields = {"thought": 0, "amount": 0} | {varying: service.pick(request)}
        return form.format(thought=f"I have {fields['thought']} doubts.", amount=fields["amount"])

    service.say = say


@pytest.mark.parametrize("form", WRITTEN)
def test_a_call_written_as_text_is_a_decision(form, user, service):
    writes_calls(service, WRITTEN[form], "amount")
    done = user.ladder("plain.py:text", "--capture", runs=2)
    assert (agreement(done), agreement(done, on="outcome"), agreement(done, "sampling")) == (0, 1, 1)
    assert_all_measured(done)


@pytest.mark.parametrize("form", ["react", "tool_call", "python"])
def test_the_words_beside_it_are_not(form, user, service):
    writes_calls(service, WRITTEN[form], "thought")
    done = user.ladder("plain.py:text", "--capture", runs=2)
    assert (agreement(done), agreement(done, on="text")) == (1, 0)
    assert_all_measured(done)


def test_a_loop_whose_replies_differ_in_an_unknown_way_is_not_measured(user, service):
    writes_calls(service, OUR_OWN, "amount")
    assert "--decision" in not_measured(user.ladder("plain.py:text", "--capture", runs=2), "decision")["remedy"]


@pytest.mark.parametrize(("varying", "expected"), [("amount", 0), ("thought", 1)])
def test_a_pattern_names_the_decision_in_the_ladder(varying, expected, user, service):
    writes_calls(service, OUR_OWN, varying)
    done = user.ladder("plain.py:text", "--capture", "--decision", PATTERN, runs=2)
    assert agreement(done) == expected
    assert_all_measured(done)


@pytest.mark.parametrize("varying", ["amount", "thought"])
def test_a_pattern_names_the_decision_in_diff_and_blame(varying, user, service):
    writes_calls(service, OUR_OWN, varying)
    for tape in "ab":
        user.run("plain.py text", tape=tape).ok()
    differences = user.arcops("diff", "a", "b", "--decision", PATTERN, "--json").json
    blamed = user.arcops("blame", "a", "b", "--decision", PATTERN, "--json", program="plain.py text").json
    assert (differences["decision_changed"], differences["not_measured"]) == (varying == "amount", [])
    if varying == "amount":
        assert [(draw["site"], draw["source"]) for draw in blamed["draws"]] == [("http.chat", "serving")]
        assert "refund 1" in str(blamed["flip"]["a"])
    else:
        assert [each["change"] for each in blamed["decisions"] if each["change"] != "same"] == []


def test_the_library_takes_the_pattern_too(user, service):
    writes_calls(service, OUR_OWN, "amount")
    for tape in "ab":
        user.run("plain.py text", tape=tape).ok()
    user.write(f"""
        import sys, arcops
        small = dict(capture=True, runs=2, order="sampling", views="none", jobs=1)
        ladder = arcops.run_ladder("plain.py:text", ["mug"], decision={PATTERN!r}, **small)
        blamed = arcops.blame("a", "b", [sys.executable, "plain.py", "text"], decision={PATTERN!r})
        print(ladder.rungs[0].agreement.decisions.estimate == 0, len(blamed.draws))
        print(arcops.diff("a", "b", decision={PATTERN!r}).decision_changed)
    """)
    assert user.python("agent.py").ok().out.split() == ["True", "1", "True"]


def test_a_pattern_that_matches_nothing_is_not_measured(user, service):
    writes_calls(service, OUR_OWN, "amount")
    not_measured(user.ladder("plain.py:text", "--capture", "--decision", "NEVER (.*)", runs=2), "decision")
    user.run("plain.py text").ok()
    differences = user.arcops("diff", "run.tape", "run.tape", "--decision", "NEVER (.*)", "--json").json
    assert (differences["same"], [entry["kind"] for entry in differences["not_measured"]]) == (False, ["decision"])


def test_a_bad_pattern_is_refused_before_any_call(user, service):
    done = user.ladder("plain.py:text", "--capture", "--decision", "DO>>(")
    assert (done.status, service.requests) == (2, [])
    assert "DO>>(" in done.err and "unrecognized" not in done.err and "Traceback" not in done.err


def test_one_input_that_decides_does_not_hide_the_outputs_of_the_others(user):
    user.write("""
        def agent(door, task):
            if task == "c":
                door.decide("step", "fixed")
            return door.rng("coin").random()
    """)
    done = user.ladder("agent.py:agent", inputs="abc", order="rng")
    assert agreement(done) == pytest.approx(1 / 3)
    assert {step["input"] for step in rung(done, "nothing")["flip_set"]} == {0, 1}


def test_one_input_that_decides_does_not_hide_the_tool_calls_of_the_others(user):
    user.write("""
        import arcops, plain

        def run(task):
            return arcops.Entropy().decide("step", "fixed") if task == "c" else plain.chat(task)
    """)
    assert agreement(user.ladder("agent.py:run", "--capture", inputs="abc", runs=2)) == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    "value", ['{"api_key": door.request_id("key")}', '"sk-" + door.request_id("key").replace("-", "")']
)
def test_values_that_redaction_made_alike_are_not_called_the_same(value, user):
    user.write(f"""
        import arcops

        def agent(door, task):
            door.decide("plan", {value})

        if __name__ == "__main__":
            arcops.record(agent, "task", tape="a"), arcops.record(agent, "task", tape="b")
    """)
    not_measured(user.ladder("agent.py:agent", order="id"), "incomparable")
    user.python("agent.py").ok()
    differences = user.arcops("diff", "a", "b", "--json")
    assert (differences.status, differences.json["same"]) == (1, False)
    assert [entry["kind"] for entry in differences.json["not_measured"]] == ["incomparable"]
