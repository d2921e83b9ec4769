import math

import pytest

import arcops
from arcops import Agent, ArcopsError, Entropy, Guard, ModelError, tool
from tests.kernel.scripted import Scripted, json_call
from tests.support.mock_endpoint import calls


@pytest.fixture
def paid():
    return []


@pytest.fixture
def tools(paid):
    @tool(writes=True)
    def refund(customer: str, amount: int) -> str:
        paid.append(amount)
        return "paid"

    return [refund.bind(customer="c-1"), tool(lambda: "lost", name="track")]


def refund_of(amount):
    return calls(("refund", {"amount": amount}))


def verdicts(tape):
    return [draw.value for draw in arcops.read_tape(tape).draws if draw.site == "agent.guard"]


@pytest.mark.parametrize(
    ("amounts", "expected", "verdict"),
    [
        ([5, 5, 5], [5], "allowed"),
        ([9, 5, 5, 5], [5], "replaced"),
        ([9, 5, 9, 5, 9], [9], "allowed"),
        ([1, 2, 3, 4], [], "blocked"),
    ],
)
def test_a_vote_stops_once_settled_and_its_outcome_replays(tools, paid, tmp_path, amounts, expected, verdict):
    model, tape = Scripted(*map(refund_of, amounts), "Done."), tmp_path / "t"
    run = arcops.record(Agent(model, tools, guard=Guard(votes=5)), "Go.", tape=tape)
    assert (paid, verdicts(tape), len(model.requests)) == (expected, [verdict], len(amounts) + 1)
    assert arcops.replay(Agent(Scripted(), tools, guard=Guard(votes=5)), "Go.", tape=tape).decisions == run.decisions
    assert paid == expected


def test_the_decision_is_the_votes_so_guarded_runs_can_agree(tools):
    def decisions(*amounts):
        return arcops.record(Agent(Scripted(*map(refund_of, amounts), "Done."), tools, guard=Guard(votes=3)), "Go.")

    assert decisions(9, 5, 5).decisions == decisions(5, 5).decisions


def test_a_vote_may_choose_not_to_write(tools, paid):
    agent = Agent(Scripted(refund_of(5), "No."), tools, guard=Guard(votes=3))
    assert (agent(Entropy(), "Go."), paid) == ("No.", [])


@pytest.mark.parametrize(
    ("margin", "band", "checked"), [(0.5, 1, True), (3, 1, False), (3, math.inf, True), (None, 0, True)]
)
def test_only_doubtful_writes_are_checked(tools, margin, band, checked):
    asked = []
    write = json_call("refund", {"amount": 5}, rival=margin and "track", margin=margin or 0)
    model = Scripted(json_call("track", {}), write, json_call("answer", {"text": "Done."}))
    Agent(model, tools, native_tools=False, guard=Guard(band=band, approve=asked.append))(Entropy(), "Go.")
    assert asked == [{"name": "refund", "arguments": {"amount": 5, "customer": "c-1"}}] * checked


def test_an_approval_covers_those_exact_arguments_and_is_not_asked_again_in_replay(tools, paid, tmp_path):
    asked = []

    def approve(call):
        asked.append(call["arguments"].pop("amount"))
        return asked[-1] == 5

    model = Scripted(refund_of(5), refund_of(500), "Done.")
    agent = Agent(model, tools, guard=Guard(approve=approve))
    run = arcops.record(agent, "Go.", tape=tmp_path / "t")
    arcops.replay(agent, "Go.", tape=tmp_path / "t")
    assert (asked, paid, verdicts(tmp_path / "t")) == ([5, 500], [5], ["allowed", "blocked"])
    assert run.decisions[1] == ("agent.2", {"blocked": [{"name": "refund", "arguments": {"amount": 500}}]})
    assert model.results()[1].startswith("Not run: refund was not approved")


@pytest.mark.parametrize("answer", ["no", 1, None, False])
def test_only_true_lets_a_write_through(tools, paid, answer):
    for guard in (Guard(approve=lambda call: answer), Guard(verify=lambda door, messages, call: answer)):
        Agent(Scripted(refund_of(5), "Done."), tools, guard=guard)(Entropy(), "Go.")
    assert paid == []


def test_the_verifier_sees_the_votes_winner_and_spares_the_person(tools, paid):
    seen = []

    def verify(door, messages, call):
        seen.append((messages[0]["content"], call["arguments"]["amount"]))
        return False

    guard = Guard(votes=3, verify=verify, approve=seen.append)
    Agent(Scripted(*map(refund_of, (9, 5, 5)), "Done."), tools, guard=guard)(Entropy(), "Go.")
    assert (seen, paid) == ([("Go.", 5)], [])


def test_an_endpoint_that_fails_during_the_vote_writes_nothing(tools, paid):
    with pytest.raises(ModelError):
        Agent(Scripted(refund_of(5), ModelError("down")), tools, guard=Guard(votes=3))(Entropy(), "Go.")
    assert paid == []


@pytest.mark.parametrize("settings", [{}, {"votes": 1}, {"votes": 3, "band": math.nan}])
def test_a_guard_that_cannot_work_is_refused(settings):
    with pytest.raises(ArcopsError, match="Guard"):
        Guard(**settings)
