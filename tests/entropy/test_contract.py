"""What every helper of the door promises, checked in every mode and from every kind of caller."""

import asyncio
import functools
import inspect
import random
import threading
import uuid
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import timedelta

import pytest

import arcops

CONTRACTS = []


def contract(check):
    CONTRACTS.append(check)
    return check


class Refused(Exception):
    pass


class World:
    """Everything live. It counts its calls, so that a replay can be shown to make none."""

    def __init__(self):
        self.calls = []

    def look_up(self, sku, *, site="depot"):
        self.calls.append(sku)
        if sku == "gone":
            raise Refused(sku, 410)
        return {"sku": sku, "site": site, "stock": (random.random(), b"\xff")}

    async def alook_up(self, sku):
        await asyncio.sleep(0)
        return self.look_up(sku)

    def chunks(self, *skus):
        yield from map(self.look_up, skus)

    async def achunks(self, *skus):
        for sku in skus:
            yield await self.alook_up(sku)

    def complete(self, request):
        self.calls.append(request)
        call = {"id": f"call_{uuid.uuid4().hex[:12]}", "function": {"name": "track"}}
        return {"choices": [{"message": {"content": request["messages"][0], "tool_calls": [call]}}]}

    async def acomplete(self, request):
        return self.complete(request)


@contract
def now(door, world):
    first, second = door.now("t.now"), door.now("t.now")
    assert first.utcoffset() == timedelta() and first <= second
    return first, second


@contract
def sleep(door, world):
    before = door.now("t.before")
    assert door.sleep("t.sleep", 0.002) is None
    assert door.now("t.after") - before >= timedelta(seconds=0.0019)
    with pytest.raises(ValueError, match="Cannot sleep"):
        door.sleep("t.sleep", float("nan"))


@contract
async def asleep(door, world):
    before = door.now("t.before")
    assert await door.asleep("t.sleep", 0.002) is None
    assert door.now("t.after") - before >= timedelta(seconds=0.0019)


@contract
def rng(door, world):
    source, things, deck = door.rng("t.rng"), [object(), object()], list(range(9))
    source.shuffle(deck)
    assert isinstance(source, random.Random) and sorted(deck) == list(range(9))
    assert source.choices(things, [0, 1], k=2) == [things[1]] * 2
    assert 1 <= source.randint(1, 3) <= 3 and len(source.randbytes(5)) == 5 and source.random() != source.random()
    with pytest.raises(IndexError):
        source.choice([])
    return deck, things.index(source.choice(things)), source.sample("abc", 2), source.gauss(), source.getrandbits(999)


@contract
def order(door, world):
    class Tool:
        def __init__(self, name):
            self.name = name

    mixed, tools = {"b", "a", 3, None, (1, 2)}, {Tool("x"), Tool("y"), Tool("z")}
    ordered, by_name = door.order("t.mixed", mixed), door.order("t.tools", tools, key=lambda tool: tool.name)
    assert (len(ordered), set(ordered), set(by_name), door.order("t.none", set())) == (5, mixed, tools, [])
    return ordered, [tool.name for tool in by_name]


@contract
def request_id(door, world):
    ids = [door.request_id("t.id"), door.request_id("t.id"), door.request_id("t.other")]
    ids += [door.scope(ids[0]).request_id("t.id"), door.scope(ids[0]).scope("b").request_id("t.id")]
    assert len(set(ids)) == 5 and all(uuid.UUID(each).version == 4 for each in ids)
    return ids


@contract
def call_and_effect(door, world):
    found = [helper("t.call", world.look_up, "A", site="shop") for helper in (door.call, door.effect)]
    assert [(each["sku"], each["site"], type(each["stock"])) for each in found] == [("A", "shop", tuple)] * 2
    with pytest.raises(Refused) as caught:
        door.effect("t.call", world.look_up, "gone")
    assert caught.value.args == ("gone", 410)
    return found


@contract
async def async_call(door, world):
    found = [await door.call("t.call", world.alook_up, "A"), await door.effect("t.call", lambda: world.alook_up("B"))]
    assert [each["sku"] for each in found] == ["A", "B"]
    with pytest.raises(Refused):
        await door.effect("t.call", world.alook_up, "gone")
    return found


@contract
def draws_inside_a_call(door, world):
    def tool():
        return door.request_id("t.id"), door.call("t.inner", world.look_up, "A")

    inner, outer = door.call("t.outer", tool), door.request_id("t.id")
    assert inner[0] != outer
    return inner, outer


@contract
def stream(door, world):
    whole = list(door.stream("t.stream", world.chunks, "A", "B"))
    with door.stream("t.stream", world.chunks, "C", "D") as left:
        first = next(left)
    cut = door.stream("t.stream", world.chunks, "E", "gone")
    assert [chunk["sku"] for chunk in (*whole, first, next(cut))] == ["A", "B", "C", "E"]
    with pytest.raises(Refused):
        next(cut)
    assert list(cut) == list(left) == []
    return whole, first


@contract
async def async_stream(door, world):
    whole = [chunk async for chunk in door.stream("t.stream", world.achunks, "A", "B")]
    async with door.stream("t.stream", world.achunks, "C", "D") as left:
        first = await anext(left)
    cut = door.stream("t.stream", world.achunks, "E", "gone")
    assert [chunk["sku"] for chunk in (*whole, first, await anext(cut))] == ["A", "B", "C", "E"]
    with pytest.raises(Refused):
        await anext(cut)
    return whole, first


@contract
def model(door, world):
    request = {"messages": ["Hi"], "temperature": 1}
    replies = [door.model("t.model", world.complete, request)]
    replies += door.model_stream("t.model", lambda sent: [world.complete(sent)], request)
    messages = [reply["choices"][0]["message"] for reply in replies]
    assert [message["content"] for message in messages] == ["Hi", "Hi"] and request["temperature"] == 1
    assert len({message["tool_calls"][0]["id"] for message in messages}) == 2
    return replies


@contract
async def async_model(door, world):
    async def chunks(request):
        yield world.complete(request)

    replies = [await door.model("t.model", world.acomplete, {"messages": ["Hi"]})]
    replies += [chunk async for chunk in door.model_stream("t.model", chunks, {"messages": ["Ho"]})]
    assert [reply["choices"][0]["message"]["content"] for reply in replies] == ["Hi", "Ho"]
    return replies


@contract
def fan_out(door, world):
    def look_up(sku):
        return door.effect("t.call", world.look_up, sku), door.request_id("t.id")

    found = door.fan_out("t.all", look_up, "ABCD")
    assert sorted(each["sku"] for each, _ in found) == list("ABCD") and door.fan_out("t.none", look_up, []) == []
    with pytest.raises(Refused):
        door.fan_out("t.all", look_up, ["A", "gone"])
    return found


@contract
async def async_fan_out(door, world):
    async def look_up(sku):
        return await door.effect("t.call", world.alook_up, sku), door.request_id("t.id")

    found = await door.fan_out("t.all", look_up, "ABCD")
    assert sorted(each["sku"] for each, _ in found) == list("ABCD") and await door.fan_out("t.none", look_up, []) == []
    with pytest.raises(Refused):
        await door.fan_out("t.all", look_up, ["A", "gone"])
    return found


@contract
def arrivals(door, world):
    with ThreadPoolExecutor(3) as pool:
        pending = [pool.submit(door.call, "t.call", world.look_up, sku) for sku in "ABC"]
        finished = [future for future in door.arrivals("t.all", pending) if future.done()]
    assert set(finished) == set(pending)
    with pytest.raises(TimeoutError):
        list(door.arrivals("t.never", [Future()], timeout=0.001))
    return [future.result() for future in finished]


@contract
async def async_arrivals(door, world):
    pending = [door.call("t.call", world.alook_up, sku) for sku in "ABC"]
    found = [task.result() async for task in door.arrivals("t.all", pending)]
    assert sorted(each["sku"] for each in found) == list("ABC")
    with pytest.raises(TimeoutError):
        await anext(aiter(door.arrivals("t.never", [asyncio.Future()], timeout=0.001)))
    return found


@contract
def decide(door, world):
    action = {"tool": "refund"}
    assert door.decide("plan", action, margin=float("inf")) is action
    assert door.decide("plan", None, margin=float("nan")) is None


@contract
def a_site_needs_a_name(door, world):
    with pytest.raises(arcops.ArcopsError, match="needs a name"):
        door.call(world.look_up, "A")
    with pytest.raises(arcops.ArcopsError, match="not a function"):
        door.call("t.call", {"already": "called"})


def directly(work):
    return asyncio.run(work()) if inspect.iscoroutinefunction(work) else work()


def in_pool_jobs(work):
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(directly, [work] * 3))


def in_threads(work):
    futures = [Future(), Future()]

    def run(future):
        try:
            future.set_result(directly(work))
        except BaseException as error:
            future.set_exception(error)

    for future in futures:
        threading.Thread(target=run, args=(future,)).start()
    return [future.result() for future in futures]


def in_tasks(work):
    async def both():
        start = work if inspect.iscoroutinefunction(work) else lambda: asyncio.to_thread(work)
        return await asyncio.gather(start(), start())

    return asyncio.run(both())


@pytest.fixture(params=[directly, in_pool_jobs, in_threads, in_tasks])
def caller(request):
    return request.param


@pytest.fixture(params=CONTRACTS)
def agent(request, caller):
    return lambda door, world: caller(functools.partial(request.param, door, world))


@pytest.mark.parametrize("close", [(), "all"])
def test_in_production(agent, close, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    agent(arcops.Entropy(close=close), World())
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("close", [(), "all"])
def test_recorded_and_then_replayed_with_nothing_live(agent, close, tape):
    recorded, world = arcops.record(agent, World(), tape=tape, close=close), World()
    replayed = arcops.replay(agent, world, tape=tape)
    assert (replayed.output, replayed.decisions, world.calls) == (recorded.output, recorded.decisions, [])


def test_all_closed_gives_the_same_run_twice(agent, tmp_path):
    first, second = (arcops.record(agent, World(), close="all", reuse=tmp_path) for _ in range(2))
    assert first == second
