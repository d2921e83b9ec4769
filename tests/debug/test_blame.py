import asyncio
import contextlib
import itertools
import statistics
import threading

import pytest

import arcops
from arcops.debug.results import Place
from arcops.debug.search import Attempt, Search
from tests.debug.planted import DRAWS, Planted
from tests.debug.support import TAPES, chat, cut_short, prompt_of, sites
from tests.support.mock_endpoint import calls


def blamed(world, agent, **options):
    return arcops.blame(*world.record(agent), agent, **options)


def test_a_rerun_that_stops_in_a_thread_does_not_leave_the_agent_waiting(world):
    gave_up = []

    def agent(door, site="stock"):
        answered = threading.Event()

        def work():
            with contextlib.suppress(arcops.ReplayMismatch):
                world.read(door, site, 1, 2)
                answered.set()

        threading.Thread(target=work).start()
        gave_up.append(not answered.wait(60))

    with pytest.raises(arcops.ReplayMismatch, match="shelf"):
        arcops.blame(*world.record(agent), lambda door: agent(door, "shelf"))
    assert not any(gave_up)


@pytest.mark.parametrize(("shape", "count"), [("together", 1), ("together", 2), ("together", 3), ("apart", 3)])
def test_planted_causes_are_named_exactly(tmp_path, shape, count):
    reruns = []
    for seed in range(2):
        agent = Planted(seed, count, shape)
        result = arcops.blame(*agent.record_both(tmp_path), agent)
        assert sorted((draw.site, draw.n) for draw in result.draws) == agent.expected
        assert (result.candidates, result.minimal) == (DRAWS, True)
        reruns.append(result.reruns)
    assert statistics.median(reruns) <= 40 * count


def test_the_search_claims_minimal_only_for_a_set_that_is():
    """Over every way that three draws could act, with every mixture either answered or not."""
    places = [Place(f"site{at}", "rng", "", 0, "") for at in range(3)]
    everything = frozenset(range(3))
    mixtures = [frozenset(part) for size in (1, 2) for part in itertools.combinations(everything, size)]
    for outcomes in itertools.product((True, False, None), repeat=len(mixtures)):
        truth = dict(zip(mixtures, outcomes, strict=True)) | {everything: True, frozenset(): False}
        search = Search(places, everything, lambda taken, truth=truth: Attempt(truth[taken]))
        search.run()
        assert truth[search.best]
        assert search.minimal == all(truth[part] is False for part in truth if part < search.best)


def test_the_cause_comes_with_its_line_both_values_and_the_flip(world):
    def agent(door):
        door.request_id("log.id")
        late = door.now("plan.today").hour > 12
        door.decide("greet", "hello")
        return door.decide("plan", "wait" if late else "ship")

    result = blamed(world, agent)
    (draw,) = result.draws
    assert (draw.site, draw.source, draw.needed) == ("plan.today", "clock", True)
    assert draw.at.endswith(f"test_blame.py:{agent.__code__.co_firstlineno + 2}")
    assert (draw.a, draw.b) == ("2026-03-02T09:15:07+00:00", "2026-03-05T18:40:51+00:00")
    assert (result.flip.step, result.flip.a, result.flip.b) == ("plan", "ship", "wait")
    assert result.minimal
    assert result.verdict.startswith("One draw changed the decision at 'plan': 'plan.today' (clock, ")


def test_either_of_two_sufficient_causes_is_enough(world):
    def agent(door):
        flags = [world.read(door, site, False, True) for site in ("first", "second")]
        door.decide("plan", any(flags))

    result = blamed(world, agent)
    assert (sites(result), result.minimal) == (["first"], True)


def test_one_cause_is_preferred_to_two_that_act_together(world):
    def agent(door):
        x, y, z = (world.read(door, site, False, True) for site in "xyz")
        door.decide("plan", (x and y) or z)

    assert sites(blamed(world, agent)) == ["z"]


def test_a_different_answer_to_the_same_request_blames_the_endpoint(world):
    def agent(door):
        door.now("log.time")
        door.decide("plan", door.model("ask", lambda _: world.note() or world.pick("ship", "wait"), chat("Well?")))

    result = blamed(world, agent, live=50)
    assert [(draw.site, draw.source, draw.a, draw.b) for draw in result.draws] == [("ask", "serving", "ship", "wait")]
    assert result.minimal
    assert result.verdict.startswith("The model itself changed the decision at 'plan'")
    assert world.calls == []


def test_an_answer_is_never_attached_to_another_request(world):
    seen = []

    def agent(door):
        prompt = " ".join(world.read(door, site, f"{site}0", f"{site}1") for site in "xy")
        answer = door.model("ask", lambda request: world.note() or prompt_of(request).upper(), chat(prompt))
        seen.append((prompt, answer))
        door.decide("plan", "X1" in answer)

    result = blamed(world, agent)
    assert set(seen) == {("x0 y0", "X0 Y0"), ("x1 y1", "X1 Y1")}
    assert world.calls == []
    assert (sites(result), result.minimal, result.unresolved) == (["x", "y"], False, 2)
    assert not any(draw.needed for draw in result.draws)
    assert "most often at 'ask'" in result.notes[0]
    assert "--live N" in result.notes[0]


def test_call_ids_that_only_share_a_request_with_the_cause_are_not_named(world):
    def agent(door):
        reply = door.model("first", lambda _: calls(("stock", {})), chat("Check"))
        request = chat(world.read(door, "stock", "ship", "wait"), before=reply)
        door.decide("plan", door.model("second", prompt_of, request))

    result = blamed(world, agent)
    assert (sites(result), result.minimal) == (["stock"], True)


def test_draws_that_only_meet_in_a_request_are_dropped_together(world):
    def agent(door):
        door.effect("audit", world.note, door.now("audit.time"), door.request_id("audit.id"))
        door.decide("plan", world.read(door, "stock", "ship", "wait"))

    result = blamed(world, agent)
    assert (sites(result), result.minimal, world.calls) == (["stock"], True, [])


def test_what_is_drawn_after_the_last_changed_decision_is_not_blamed(world):
    def agent(door):
        plan = door.decide("plan", world.read(door, "stock", "ship", "wait"))
        door.decide("close", door.model("sum_up", lambda _: "done", chat(f"{plan} at {door.now('today')}")))

    result = blamed(world, agent)
    assert (sites(result), result.minimal) == (["stock"], True)
    assert "were not rerun on this set" in result.notes[0]


def test_a_draw_that_keeps_a_later_decision_the_same_is_needed(world):
    def agent(door):
        x, y = (world.read(door, site, 0, 1) for site in "xy")
        door.decide("first", x)
        door.decide("second", x - y)

    result = blamed(world, agent)
    assert (sites(result), result.minimal, result.notes) == (["x", "y"], True, ())


def test_step_limits_the_question_to_the_decisions_up_to_it(world):
    def agent(door):
        for site in "xy":
            door.decide(f"after.{site}", world.read(door, site, 0, 1))

    assert sites(blamed(world, agent)) == ["x", "y"]
    assert sites(arcops.blame(*TAPES, agent, step="after.x")) == ["x"]
    with pytest.raises(arcops.ArcopsError, match=r"They differ at 'after\.x' and 'after\.y'"):
        arcops.blame(*TAPES, agent, step="after")


@pytest.mark.parametrize("counts", [(1, 3), (3, 1), (0, 2), (2, 0)])
def test_runs_of_different_lengths(world, counts):
    def agent(door):
        door.request_id("log.id")
        for _ in range(world.read(door, "pages", *counts)):
            door.call("fetch", world.note, door.request_id("page.id"))
            door.decide("turn", "next")

    result = blamed(world, agent)
    assert (sites(result), result.minimal) == (["pages"], True)


def test_with_the_same_decisions_the_output_is_explained(world):
    def agent(door):
        door.request_id("log.id")
        return f"{door.decide('plan', 'ship')} on {door.now('today'):%A}"

    result = blamed(world, agent)
    assert sites(result) == ["today"]
    assert (result.flip.step, result.flip.a, result.flip.b) == ("output", "ship on Monday", "ship on Thursday")


def test_a_crash_is_explained(world):
    def agent(door):
        door.now("log.time")
        return 1 / world.read(door, "count", 1, 0)

    with pytest.raises(ZeroDivisionError):
        world.record(agent)
    result = arcops.blame(*TAPES, agent)
    assert (sites(result), result.minimal) == (["count"], True)
    assert "ZeroDivisionError" in result.flip.b["error"]


def test_a_fault_that_one_run_retried_is_blamed(world):
    def lookup():
        if world.side and not world.calls:
            world.note()
            raise TimeoutError

    def agent(door):
        for attempt in range(3):
            with contextlib.suppress(TimeoutError):
                door.call("lookup", lookup)
                return door.decide("plan", "apologise" if attempt else "answer")
            door.sleep("backoff", door.rng("jitter").random())
        return None

    (draw,) = blamed(world, agent).draws
    assert (draw.site, draw.n, draw.a) == ("lookup", 0, None)
    assert "TimeoutError" in draw.b["error"]


def test_completion_order_is_one_draw(world):
    async def agent(door):
        async def work(at):
            for _ in range(20 * world.pick(at, 2 - at)):
                await asyncio.sleep(0)
            door.request_id("work.id")
            return at

        door.decide("first", (await door.fan_out("all", work, range(3)))[0])

    result = blamed(world, agent)
    assert [(draw.source, draw.a, draw.b) for draw in result.draws] == [("arrival", [0, 1, 2], [2, 1, 0])]
    assert result.minimal


def test_a_cause_in_one_of_many_threads_is_named_with_its_scope(world):
    def agent(door):
        def work(name):
            own = door.scope(name)
            own.request_id("id")
            own.decide("check", world.read(own, "stock", 1, int(name != "c")))

        threads = [threading.Thread(target=work, args=(name,)) for name in "abcd"]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    result = blamed(world, agent)
    assert [(draw.site, draw.scope) for draw in result.draws] == [("stock", "c")]


def test_runs_that_ended_alike_have_nothing_to_blame(world):
    result = blamed(world, lambda door: bool(door.request_id("log.id")))
    assert (result.draws, result.flip, result.minimal) == ((), None, False)
    assert "nothing to blame" in result.verdict


def test_both_tapes_must_replay_first(world):
    world.record(lambda door: door.decide("plan", world.read(door, "stock", "ship", "wait")))
    with pytest.raises(arcops.ReplayMismatch, match=r"b\.tape does not replay on this agent"):
        arcops.blame(*TAPES, lambda door: door.decide("plan", world.read(door, "stock", 0, 0) and "ship"))


def test_a_changed_request_is_named_with_advice_that_applies(world):
    world.record(lambda door: door.model("ask", prompt_of, chat("Well?")))
    with pytest.raises(arcops.ReplayMismatch, match=r'messages\[0\]\.content:\n.*\n  this run: "So\?"\nUse the code'):
        arcops.blame(*TAPES, lambda door: door.model("ask", prompt_of, chat("So?")))


def test_entropy_outside_the_door_gives_no_verdict(world):
    runs = itertools.count()

    def agent(door):
        stock = world.read(door, "stock", "ship", "wait")
        door.decide("plan", stock if next(runs) < 4 else "wait")

    with pytest.raises(arcops.ReplayMismatch, match="goes round the door"):
        blamed(world, agent)


def test_at_the_limit_of_reruns_the_set_holds_the_cause_and_is_not_called_minimal(tmp_path):
    agent = Planted(0, 1, "together")
    result = arcops.blame(*agent.record_both(tmp_path), agent, max_reruns=7)
    assert (result.reruns, result.minimal) == (7, False)
    assert set(agent.expected) < {(draw.site, draw.n) for draw in result.draws}
    assert "Raise --max-reruns" in result.notes[0]


def test_an_interruption_says_what_was_found_so_far(world):
    runs = itertools.count()

    def agent(door):
        if next(runs) == 7:
            raise KeyboardInterrupt
        door.decide("plan", [world.read(door, site, 0, 1) for site in "xyz"])

    with pytest.raises(KeyboardInterrupt, match="among the draws at 'x', 'y' and 'z'"):
        blamed(world, agent)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"live": -1}, "not a count"), ({"live": True}, "not a count"), ({"allow_writes": True}, "--live N")],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(arcops.ArcopsError, match=message):
        arcops.blame(*TAPES, print, **options)


def test_tapes_that_cannot_be_compared_are_refused():
    def agent(door, task):
        return door.decide("plan", task)

    for tape in TAPES:
        arcops.record(agent, tape, tape=tape)
    with pytest.raises(arcops.ArcopsError, match="different inputs"):
        arcops.blame(*TAPES, agent)
    cut_short("b.tape", 2)
    with pytest.raises(arcops.TapeError, match=r"b\.tape is truncated"):
        arcops.blame(*TAPES, agent)
