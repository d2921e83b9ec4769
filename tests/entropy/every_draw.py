"""The agent on tests/fixtures/tapes/every-draw-v1.tape. Changing it means that the fixture no longer replays."""

import asyncio
import contextlib
import random

from tests.tape.samples import HASHABLE, OTHERS


class OutOfStock(LookupError):
    pass


class World:
    def values(self):
        return [*HASHABLE, *OTHERS, 2**5000]

    def look_up(self, sku):
        if sku == "gone":
            raise OutOfStock(sku) from ExceptionGroup("depots", [OSError(2, "No such file", "a")])
        return random.randint(1, 9)

    def chunks(self, *skus):
        yield from map(self.look_up, skus)

    def complete(self, request):
        call = {"id": f"call_{random.getrandbits(40):010x}", "function": {"name": "track", "arguments": "{}"}}
        return {"choices": [{"message": {"role": "assistant", "tool_calls": [call]}}]}

    async def alook_up(self, sku):
        await asyncio.sleep(60 if sku == "hang" else 0)
        return self.look_up(sku)

    async def achunks(self, *skus):
        for sku in skus:
            yield await self.alook_up(sku)


def agent(door, task, world):
    seen = [door.now("plan.today"), door.rng("plan.rng").random(), door.order("plan.tools", {"refund", "track"})]
    door.sleep("plan.wait", 0.001)
    seen += [door.scope("job").request_id("refund.key"), door.effect("refund", world.look_up, {"api_key": "made-up"})]
    seen.append(door.call("values", world.values))
    with contextlib.suppress(OutOfStock):
        seen.append(door.call("stock", world.look_up, "gone"))
    seen += door.stream("whole", world.chunks, "a", "b")
    with door.stream("left", world.chunks, "a", "b") as stream:
        seen.append(next(stream))
    with contextlib.suppress(OutOfStock):
        seen += door.stream("cut", world.chunks, "a", "gone")
    messages = [{"role": "system", "content": "Be fair. " * 60}, {"role": "user", "content": task}]
    for _ in range(2):
        messages.append(door.model("plan.choose", world.complete, {"messages": messages})["choices"][0]["message"])
    seen += door.model_stream("plan.say", lambda request: [world.complete(request)], {"messages": messages})
    seen.append(door.decide("plan", ("track", 7), margin=1.5))
    return seen


def concurrent_agent(door, task, world):
    async def concurrently():
        found = await door.fan_out("tasks", look_up, "ab")
        for pending in (door.call("hang", world.alook_up, "hang"), anext(door.stream("stall", world.achunks, "hang"))):
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(0.01):
                    await pending
        return found

    async def look_up(sku):
        return await door.call("task.stock", world.alook_up, sku)

    threaded = door.fan_out("threads", lambda sku: door.call("thread.stock", world.look_up, sku), "ab")
    return [*agent(door, task, world), *threaded, *asyncio.run(concurrently())]
