"""Faults that users of other recorders reported."""

import asyncio
import gzip
import itertools
import queue
import threading
import time
import urllib.error
import urllib.request
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

import arcops
from arcops.tape import reader
from arcops.tape.exceptions import decode_exception
from arcops.tape.writer import write_tape
from tests.support.mock_endpoint import MockEndpoint, Raw


def never(*_):
    pytest.fail("A replay went live.")


def test_one_changed_word_fails_with_its_path_and_both_values_despite_retries(tape):
    def agent(door, task, complete):
        for _ in range(3):
            try:
                return door.model("plan.choose", complete, {"messages": [{"role": "user", "content": task}]})
            except Exception:
                continue
        return None

    arcops.record(agent, "refund order 7", lambda _: "ok", tape=tape)
    with pytest.raises(arcops.ReplayMismatch) as caught:
        arcops.replay(agent, "cancel order 7", never, tape=tape)
    assert (caught.value.site, caught.value.path) == ("plan.choose", "messages[0].content")
    assert 'recorded: "refund order 7"\n  this run: "cancel order 7"' in str(caught.value)


def test_a_fresh_id_replays_through_the_door_and_otherwise_takes_a_rule(tmp_path):
    def agent(door, new_id):
        return door.model("chat", len, {"messages": [{"metadata": {"id": new_id(door)}} for _ in range(2)]})

    def through_door(door):
        return door.request_id("message.id")

    def directly(_):
        return str(uuid.uuid4())

    arcops.record(agent, through_door, tape=tmp_path / "a")
    assert arcops.replay(agent, through_door, tape=tmp_path / "a").ignored == {}
    arcops.record(agent, directly, tape=tmp_path / "b")
    with pytest.raises(arcops.ReplayMismatch, match=r"at messages\[0\].metadata.id"):
        arcops.replay(agent, directly, tape=tmp_path / "b")
    rules = ["messages[*].metadata.id", "unused"]
    assert arcops.replay(agent, directly, tape=tmp_path / "b", ignore=rules).ignored == {rules[0]: 2, "unused": 0}


def test_eight_pool_threads_each_get_their_own_answers_back(tape):
    def agent(door, look_up, delays):
        def job(number):
            time.sleep(delays[number])
            return [door.call("look.up", look_up, "same" if turn % 2 else number) for turn in range(50)]

        with ThreadPoolExecutor(8) as pool:
            return list(pool.map(job, range(8)))

    counter, delays = itertools.count(), [number / 500 for number in range(8)]
    recorded = arcops.record(agent, lambda _: time.sleep(0) or next(counter), delays, tape=tape)
    assert sorted(draw.value for draw in arcops.read_tape(tape).draws) == list(range(400))
    assert arcops.replay(agent, never, delays[::-1], tape=tape).output == recorded.output


def test_a_stream_is_not_buffered_and_keeps_a_split_character(tape):
    seen = threading.Semaphore(0)

    def withheld():
        yield b"caf\xc3"
        if seen.acquire(timeout=10):
            yield b"\xa9"

    def fetch(url):
        with urllib.request.urlopen(url, b"{}") as response:
            yield from iter(response.read1, b"")

    def agent(door, url):
        chunks = door.stream("fetch", fetch, url)
        first = next(chunks)
        seen.release()
        return [first, *chunks]

    with MockEndpoint(lambda _: Raw(withheld())) as endpoint:
        plain, recorded = agent(arcops.Entropy(), endpoint.base_url), arcops.record(agent, endpoint.base_url, tape=tape)
    assert (
        plain == recorded.output == arcops.replay(agent, endpoint.base_url, tape=tape).output == [b"caf\xc3", b"\xa9"]
    )


@pytest.mark.parametrize("other_key", ["another4MadeUpKey77", "x", ""])
def test_a_key_reaches_no_file_or_message_and_replay_works_with_another(tape, tmp_path, other_key):
    key = f"madeUp{uuid.uuid4().hex}"

    def fail(url, headers):
        error = urllib.error.HTTPError(url, 401, f"bad key {key}", None, None)
        error.body = gzip.compress(f"bad key {key}".encode())
        raise error

    def agent(door, key, task="a"):
        headers = {"Authorization": f"Bearer {key}", "Cookie": f"session={key}"}
        with pytest.raises(urllib.error.HTTPError) as caught:
            door.call("send", fail, f"https://shop.test/{task}?key={key}", headers)
        door.call("log.in", lambda _: {"set-cookie": f"id={key}; Path=/"}, key)
        list(door.stream("bytes", lambda: [key[:9].encode(), key[9:].encode()]))
        list(door.stream("deltas", lambda: [{"text": key[:9]}, {"text": key[9:]}]))
        door.decide("use", f"use {key}")
        return gzip.decompress(caught.value.body).startswith(b"bad key")

    assert arcops.record(agent, key, tape=tape).output is True
    write_tape(tmp_path / "rewritten", reader.read_tape(tape))
    assert arcops.replay(agent, other_key, tape=tape).output is True
    with pytest.raises(arcops.ReplayMismatch, match=r"shop\.test/b") as caught:
        arcops.replay(agent, key, "b", tape=tape)
    body = gzip.decompress(first_error(tape).body).decode()
    for text in (tape.read_text(), (tmp_path / "rewritten").read_text(), str(caught.value), body):
        assert key[9:] not in text


def first_error(tape):
    return decode_exception(reader.read_tape(tape).draws[0].outcome.error)


def test_a_closed_clock_leaves_async_sleeps_timeouts_and_polling_working(tape):
    async def agent(door):
        start = door.now("poll.start")
        await door.asleep("long.wait", 3600)
        await asyncio.sleep(0.001)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(door.call("hang", asyncio.Event().wait), 0.01)
        polls = 0
        while door.now("poll.now") < start + timedelta(hours=2):
            await asyncio.wait_for(door.asleep("poll.wait", 600), 30)
            polls += 1
        return polls

    assert arcops.record(agent, tape=tape, close="clock").output == arcops.replay(agent, tape=tape).output == 6


def test_gathered_tasks_are_matched_by_task_and_position(tape):
    async def agent(door, look_up, delays):
        async def task(delay):
            await asyncio.sleep(delay)
            return [await door.call("look.up", look_up), await door.call("look.up", look_up)]

        return await asyncio.gather(*map(task, delays))

    async def live():
        return uuid.uuid4().hex

    recorded = arcops.record(agent, live, [0, 0.01, 0.02], tape=tape)
    assert arcops.replay(agent, never, [0.02, 0.01, 0], tape=tape).output == recorded.output


@pytest.mark.parametrize("form", ["gather", "arrivals"])
def test_replay_sees_the_fast_task_first(tape, form):
    async def agent(door):
        notes, fast_noted = [], asyncio.Event()

        async def fetch(name):
            if name == "slow":
                await fast_noted.wait()
            return name

        async def note(name):
            notes.append(await door.call("fetch", fetch, name))
            fast_noted.set()
            return name

        if form == "gather":
            await asyncio.gather(note("slow"), note("fast"))
        else:
            notes = [task.result() async for task in door.arrivals("all", [note("slow"), note("fast")])]
        return door.model("answer", lambda request: request["notes"], {"notes": notes})

    assert arcops.record(agent, tape=tape).output == arcops.replay(agent, tape=tape).output == ["fast", "slow"]


def test_threads_replay_in_their_arrival_order_and_close_to_request_order(tape):
    def agent(door):
        def fetch(name):
            return door.call("fetch", time.sleep, 0.3 * (name == "slow")) or name

        return door.fan_out("all", fetch, ["slow", "fast"])

    assert arcops.record(agent, tape=tape).output == arcops.replay(agent, tape=tape).output == ["fast", "slow"]
    assert arcops.record(agent, close="arrival").output == ["slow", "fast"]


@pytest.mark.parametrize("close", [(), "id"])
def test_a_named_scope_follows_a_job_whichever_worker_takes_it(tape, close):
    def agent(door, workers):
        jobs, keys = queue.SimpleQueue(), {}
        for job in [*"abcd", *[None] * workers]:
            jobs.put(job)

        def work():
            for job in iter(jobs.get, None):
                keys[job] = door.scope(job).request_id("key")
                time.sleep(0.001)

        with ThreadPoolExecutor(workers) as pool:
            for _ in range(workers):
                pool.submit(work)
        return sorted(keys.items())

    recorded = arcops.record(lambda door: agent(door, 3), tape=tape, close=close).output
    assert arcops.replay(agent, 1, tape=tape).output == recorded
    assert (arcops.record(lambda door: agent(door, 2), close=close).output == recorded) == bool(close)
