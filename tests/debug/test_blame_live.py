"""Blame with a budget of live calls."""

import random

import pytest

import arcops
from tests.debug.planted import Desk, Planted
from tests.debug.support import TAPES, sites


def test_live_calls_tell_apart_draws_that_share_a_prompt(world):
    result = arcops.blame(*TAPES, Desk(world), live=100)
    assert (sites(result), result.minimal, result.notes) == (["y"], True, ())
    sampling = result.sampling
    assert (sampling.with_a.estimate, sampling.with_b.estimate, sampling.with_blamed.estimate) == (0, 1, 1)
    assert world.calls == [("asked",)] * sampling.calls


def test_planted_causes_are_found_through_a_model(tmp_path):
    agent = Planted(1, 2, "model")
    result = arcops.blame(*agent.record_both(tmp_path), agent, live=200)
    assert sorted((draw.site, draw.n) for draw in result.draws) == agent.expected


@pytest.mark.parametrize("seed", range(3))
def test_the_cause_is_found_through_noise(world, seed):
    desk, rng = Desk(world), random.Random(seed)
    desk.answer = lambda moved: rng.random() < (0.9 if moved else 0.1)
    assert sites(arcops.blame(*TAPES, desk, live=300)) == ["y"]


@pytest.mark.parametrize("seed", range(3))
def test_an_endpoint_that_flips_whatever_the_prompt_clears_the_draws(world, seed):
    desk, rng = Desk(world), random.Random(seed)
    desk.answer = lambda _: rng.random() < 0.5
    result = arcops.blame(*TAPES, desk, live=300)
    assert result.sampling.noise
    assert [(draw.site, draw.source) for draw in result.draws] == [("ask", "serving")]
    assert not result.minimal
    assert "no draw was shown to matter" in result.verdict


@pytest.mark.parametrize("budget", [1, 7, 12])
def test_the_budget_is_never_passed(world, budget):
    result = arcops.blame(*TAPES, Desk(world), live=budget)
    assert len(world.calls) == result.sampling.calls == budget
    assert "y" in sites(result)
    assert not (result.minimal or result.sampling.noise)
    assert "Raise --live" in result.notes[0]


@pytest.mark.parametrize("on_error", [None, "ship", "wait"], ids=["crashes", "decides as A", "decides as B"])
@pytest.mark.parametrize("good_calls", [0, 6, 10, 11, 13, 15])
def test_an_endpoint_that_fails_midway_loses_no_sample_and_gives_no_false_verdict(world, on_error, good_calls):
    def answer(moved):
        if len(world.calls) > good_calls:
            raise ConnectionError("The server went away.")
        return moved

    desk = Desk(world, on_error)
    desk.answer = answer
    result = arcops.blame(*TAPES, desk, live=100)
    controls = [rate for rate in (result.sampling.with_a, result.sampling.with_b) if rate]
    assert sum(rate.n for rate in controls) == min(good_calls, 10)
    assert [rate.estimate for rate in controls] in ([], [0, 1])
    assert "y" in sites(result)
    assert [draw.site for draw in result.draws if draw.needed] in ([], ["y"])
    assert not result.sampling.noise
    assert result.minimal == (sites(result) == ["y"])
    assert "kept failing: 'ask' gave ConnectionError: The server went away." in result.notes[0]
    assert any(gap.kind == "noise" for gap in result.not_measured) == (good_calls < 10)


def test_a_passing_fault_is_sampled_again(world):
    def answer(moved):
        if len(world.calls) % 3 == 0:
            raise ConnectionError
        return moved

    desk = Desk(world, on_error="wait")
    desk.answer = answer
    result = arcops.blame(*TAPES, desk, live=100)
    assert (sites(result), result.minimal, result.sampling.with_a.estimate) == (["y"], True, 0)


def test_a_tool_that_fails_as_it_did_on_a_tape_is_no_outage(world):
    def lookup(x, _y):
        return {0: "found"}[x]

    def agent(door):
        try:
            door.decide("plan", door.call("lookup", lookup, *(world.read(door, site, 0, 1) for site in "xy")))
        except KeyError:
            door.decide("plan", "give up")

    result = arcops.blame(*world.record(agent), agent, live=50)
    assert (sites(result), result.minimal) == (["x"], True)


@pytest.mark.parametrize("nested", [False, True])
def test_a_tool_that_writes_runs_only_when_told_to(world, nested):
    def agent(door):
        def reserve(x, y):
            return door.effect("reserve", lambda *_: world.note("wrote") or x, x, y)

        values = [world.read(door, site, 0, 1) for site in "xy"]
        door.decide("plan", door.call("outer", reserve, *values) if nested else reserve(*values))

    result = arcops.blame(*world.record(agent), agent, live=50)
    assert (sites(result), result.minimal, world.calls) == (["x", "y"], False, [])
    assert "--allow-writes" in result.notes[0]
    result = arcops.blame(*TAPES, agent, live=50, allow_writes=True)
    assert (sites(result), result.minimal) == (["x"], True)
    assert set(world.calls) == {("wrote",)}
