"""What the rungs share, what that saves, and that it leaves each rung's figure as it was."""

import itertools
import math
import statistics
from pathlib import Path

import pytest

import arcops
from arcops.ladder.result import LadderResult
from arcops.report import render_text
from tests.ladder import known
from tests.ladder.synthetic import measured
from tests.support.mock_endpoint import MockEndpoint, failure

ONLY_THE_MODEL_VARIES = """
    import os, arcops
    def run(door, task):
        door.now("log.time"), door.rng("jitter").random(), door.request_id("log.id")
        door.order("log.tags", {"a", "b", "c"}), door.call("stock", lambda: 3)
        client, said = arcops.Client(os.environ["ARCOPS_BASE_URL"], "mock"), task
        for step in ("plan", "act"):
            reply = door.model(step, client.complete, {"messages": [{"role": "user", "content": said}]})
            said = door.decide(step + ".said", reply["choices"][0]["message"]["content"])
        return said
"""
CALLS_A_RUN = 2


def endpoint_that(kind):
    """Each varying answer is new, so two runs agree only if they were given the same one."""
    numbers = itertools.count()

    def answer(body):
        if kind == "refuses temperature" and "temperature" in body:
            return failure(400, "Unsupported parameter: 'temperature'")
        if kind == "refuses both" and (refused := [name for name in ("temperature", "seed") if name in body]):
            return failure(400, f"Unsupported parameter: '{refused[0]}'")
        return "steady" if kind == "is steady at 0" and body.get("temperature") == 0 else f"answer {next(numbers)}"

    return MockEndpoint(answer)


def on(endpoint):
    return "--base-url", endpoint.base_url, "--model", "mock", "--jobs", 1


@pytest.mark.parametrize("kind", ["is steady at 0", "varies at 0", "refuses temperature", "refuses both"])
def test_where_only_the_model_varies_the_default_ladder_costs_two_rungs(kind, ladder):
    with endpoint_that(kind) as endpoint:
        done = ladder(ONLY_THE_MODEL_VARIES, *on(endpoint), runs=6, order=None, views="layers")
    assert done.json["calls"] == len(endpoint.requests) <= 2.2 * 6 * CALLS_A_RUN


def test_a_rung_that_changes_no_request_is_free_and_gains_exactly_nothing(ladder):
    with endpoint_that("is steady at 0") as endpoint:
        result = LadderResult.from_json(ladder(ONLY_THE_MODEL_VARIES, *on(endpoint), runs=4, order=None).json)
    for rung in result.rungs[1:6]:
        assert (rung.model_calls, rung.no_effect_in) == (0, 4)
        assert {(each.gain.estimate, each.gain.low, each.gain.high) for each in rung.changes.values()} == {(0, 0, 0)}
    assert (result.rungs[6].name, result.rungs[6].no_effect_in) == ("sampling", 0)
    assert "no effect in 4 paired runs" in render_text(result)


@pytest.mark.parametrize("inputs", ["a", "aa"], ids=["repeats", "equal inputs"])
def test_nothing_is_shared_across_repeats(inputs, ladder):
    with endpoint_that("varies at 0") as endpoint:
        done = ladder(ONLY_THE_MODEL_VARIES, *on(endpoint), inputs=inputs, runs=3, order=None)
    assert [rung["agreement"]["decisions"]["estimate"] for rung in done.json["rungs"]] == [0] * 7 + [1]
    assert done.json["rungs"][0]["model_calls"] == len(inputs) * 3 * CALLS_A_RUN


def test_a_request_that_is_made_twice_in_a_run_gets_two_answers(ladder):
    source = """
        import os
        def run(door, task):
            votes = {door.model("vote", lambda _: os.urandom(8).hex(), {"messages": []}) for _ in range(2)}
            return door.decide("votes", len(votes))
    """
    done = ladder(source, order="clock")
    assert [(rung["model_calls"], rung["no_effect_in"]) for rung in done.json["rungs"][:2]] == [(4, 0), (0, 2)]


def test_a_write_is_made_once_for_the_rungs_that_ask_for_the_same_one(ladder):
    source = """
        def write(): open("effects", "a").write("x")
        def run(door, task): door.effect("pay", write); return door.decide("plan", "paid")
    """
    ladder(source, "--jobs", 1, runs=3, order=None)
    assert Path("effects").read_text() == "xxx"


@pytest.mark.parametrize(("budget", "jobs"), [(0, 1), (1, 1), (5, 2), (7, 1)])
def test_the_budget_is_exact_and_refused_calls_count(budget, jobs, ladder):
    with endpoint_that("refuses temperature") as endpoint:
        flags = (*on(endpoint), "--jobs", jobs, "--max-calls", budget)
        done = ladder(ONLY_THE_MODEL_VARIES, *flags, runs=3, order="clock,sampling")
    assert (len(endpoint.requests), done.json["calls"], done.json["complete"]) == (budget, budget, False)


HIDDEN = """
    def run(door, task):
        return door.decide("plan", [door.rng("dice").random() if {dice} else 0, door.request_id("key")])
"""


def test_the_advice_gives_the_gain_of_closing_one_thing_alone(ladder):
    """The dice matter on two inputs of eight, and there they hide the id."""
    done = ladder(HIDDEN.format(dice="task < 2"), "--jobs", 1, inputs=range(8), runs=4, order="rng,id")
    assert (done.json["rungs"][2]["gain"]["estimate"], done.json["alone"]["gain"]["estimate"]) == (1, 0.75)
    assert done.json["advice"][0].startswith("Close id first: alone, it raises agreement on decisions by +75.0 points")


def test_it_does_not_say_to_close_first_what_gains_nothing_alone(ladder):
    done = ladder(HIDDEN.format(dice="True"), "--jobs", 1, inputs=range(2), runs=6, order="rng,id")
    assert done.json["advice"][0].startswith("Closing id alone gains only +0.0 points")


def test_the_budget_covers_the_runs_that_close_one_thing_alone(ladder):
    source = """
        def run(door, task):
            prompt = f"{door.rng('dice').random()} {door.request_id('key')}"
            return door.decide("plan", door.model("ask", lambda request: prompt, {"prompt": prompt}))
    """
    flags = {"runs": 6, "order": "rng,id"}
    whole = ladder(source, "--jobs", 1, **flags).json
    assert whole["alone"]["model_calls"] == 6
    cut = ladder(source, "--jobs", 1, "--max-calls", whole["calls"] - 2, **flags).json
    assert (cut["calls"], cut["complete"], cut["alone"]) == (whole["calls"] - 2, True, None)
    assert "Its gain alone was not measured." in cut["advice"][0]


def test_a_star_beside_an_interval_that_holds_zero_is_explained():
    """With two runs an input the interval is wide, but ten inputs rose and none fell."""

    def behaviour(variant, position, repeat):
        return [("pick", "ab"[variant.name == "nothing" and position < 10 and repeat == 0])]

    result = measured(behaviour, inputs=60, runs=2)
    change = result.rungs[1].changes["decisions"]
    assert (change.measurable, change.on_these_inputs.excludes_zero) == (True, False)
    assert "input after input moved the same way" in result.advice[0]
    assert "One whose interval holds zero has it because" in " ".join(render_text(result).split())


def test_each_rung_keeps_its_agreement():
    """Open draws cannot be seeded, so this allows five standard errors. tests/benchmarks/coupling.py looks closer."""
    result = arcops.run_ladder(known.agent, range(40), runs=3, order=known.ORDER, views="none", jobs=1)
    for rung in result.rungs:
        truth, shares = known.TRUTH[rung.name], [agreeing / pairs for agreeing, pairs in rung.pairs]
        # Of three runs with two actions, a third of the pairs agree or all do.
        error = math.sqrt((truth - 1 / 3) * (1 - truth) / len(shares))
        assert statistics.fmean(shares) == pytest.approx(truth, abs=5 * error), rung.name
