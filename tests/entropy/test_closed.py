import hashlib
import json
import random
import uuid
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import pytest

import arcops
from tests.entropy.golden import closed_values


def harness(door, task=""):
    return {
        "clock": door.now("a.now"),
        "rng": door.rng("a.rng").random(),
        "id": door.request_id("a.id"),
        "other id": door.request_id("b.id"),
    }


def stable(*runs):
    return {name for name in runs[0] if all(run[name] == runs[0][name] for run in runs)}


def test_closed_values_are_the_golden_ones():
    golden = Path(__file__).parents[1] / "fixtures/tapes/closed-values.json"
    assert closed_values() == json.loads(golden.read_text())


def test_closed_values_follow_from_sha_256_as_documented():
    drawn = arcops.record(harness, "Hi", close="harness", seed=3, namespace="n").output
    seed = hashlib.sha256(b'[3,0,"rng","","a.rng",0]').digest()
    identity = hashlib.sha256(rb'[3,0,"id","n","[\"Hi\"]","","a.id",0]').digest()
    assert drawn["rng"] == random.Random(int.from_bytes(seed)).random()
    assert drawn["id"] == str(uuid.UUID(bytes=identity[:16], version=4))


@pytest.mark.parametrize(
    ("close", "closed"),
    [
        ((), set()),
        ("harness", {"clock", "rng", "id", "other id"}),
        (["clock", "rng"], {"clock", "rng"}),
        ("clock, a.id", {"clock", "id"}),
        ({"a.*"}, {"clock", "rng", "id"}),
        (["transport", "model"], set()),
    ],
)
def test_close_takes_layers_sources_sites_and_patterns(close, closed):
    assert stable(*(arcops.record(harness, close=close).output for _ in range(2))) == closed
    assert stable(*(harness(arcops.Entropy(close=close)) for _ in range(2))) == closed


def test_what_seed_input_and_namespace_each_change():
    def run(task="a", **options):
        return arcops.record(harness, task, close="harness", **options).output

    assert stable(run(), run(seed=1)) == {"clock"}
    assert stable(run(), run("b")) == stable(run(), run(namespace="b")) == {"clock", "rng"}


def test_an_extra_draw_shifts_no_other_site():
    def with_extra(door):
        door.rng("new.rng").random()
        door.request_id("new.id")
        return harness(door)

    assert arcops.record(with_extra, close="harness").output == arcops.record(harness, close="harness").output


def test_the_closed_clock_starts_where_told_and_sleeps_without_waiting():
    door = arcops.Entropy(close="clock", clock_start=datetime(2030, 1, 1, 2, tzinfo=timezone(timedelta(hours=2))))
    door.sleep("wait", 86400)
    assert door.now("now").isoformat() == datetime(2030, 1, 2, tzinfo=UTC).isoformat()


@pytest.mark.parametrize(
    ("given", "added"),
    [
        ({"messages": []}, {"seed": 5}),
        ({"messages": [], "model": "claude-x"}, {}),
        ({"input": "Hi"}, {}),
    ],
)
def test_closed_sampling_sends_a_seed_only_where_one_is_accepted(given, added):
    sent = arcops.Entropy(close="sampling", seed=5).model("m", lambda request: request, given | {"temperature": 1})
    assert sent == given | {"temperature": 0} | added


def test_the_provider_pin_is_merged_with_the_callers_routing():
    sent = arcops.Entropy(close="sampling", provider="p").model("m", dict, {"provider": {"quantizations": ["fp8"]}})
    assert (sent["provider"]["quantizations"], sent["provider"]["only"]) == (["fp8"], ["p"])


def test_closed_replies_are_reused_in_their_order_and_faults_never_are(tmp_path):
    answers = [ConnectionError(), "pending", "done"]

    def status():
        if isinstance(answer := answers.pop(0), Exception):
            raise answer
        return answer

    def poll(door):
        return [door.call("job.status", status) for _ in range(2)]

    runs = [arcops.record(poll, close="reply", reuse=tmp_path).output for _ in range(2)]
    assert runs == [["pending", "done"]] * 2


def test_a_failed_effect_is_not_tried_again(tmp_path):
    attempts = []
    with pytest.raises(ZeroDivisionError):
        arcops.record(lambda door: door.effect("pay", lambda: attempts.append(1) or 1 / 0), close="all", reuse=tmp_path)
    assert attempts == [1]


def test_a_reuse_folder_that_cannot_be_used_is_named(tmp_path):
    def agent(door):
        return door.call("look.up", random.random)

    arcops.record(agent, close="reply", reuse=tmp_path)
    (kept,) = tmp_path.iterdir()
    kept.write_text("{")
    with pytest.raises(arcops.TapeError, match="is damaged"):
        arcops.record(agent, close="reply", reuse=tmp_path)
    with pytest.raises(arcops.TapeError, match="Cannot keep replies in"):
        arcops.record(agent, close="reply", reuse=kept)


def test_a_door_with_its_own_closure_joins_a_run_and_keeps_its_values(tape):
    def agent(_):
        door = arcops.Entropy(close="harness", seed=4, namespace="job")
        return harness(door), door.call("look.up", random.random)

    drawn, found = arcops.record(agent, tape=tape).output
    assert stable(drawn, harness(arcops.Entropy(close="harness", seed=4, namespace="job"))) >= {"clock", "rng"}
    assert arcops.replay(agent, tape=tape).output == (drawn, found)


def test_some_sources_can_be_replayed_while_the_rest_stay_open(tape):
    first = arcops.record(harness, tape=tape).output
    assert stable(first, arcops.record(harness, replay=["rng", "b.id"], replay_from=tape).output) == {"rng", "other id"}
    with pytest.raises(arcops.ArcopsError, match=r"Did you mean .b\.id"):
        arcops.record(harness, replay="b.ids", replay_from=tape)
