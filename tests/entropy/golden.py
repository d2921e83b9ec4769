"""Closed values, which must never change. `python -m tests.entropy.golden` prints them, and needs no pytest."""

import asyncio
import json

import arcops


def draws(door, task):
    rng, deck = door.rng("retry.jitter"), list(range(6))
    rng.shuffle(deck)
    clock = [door.now("plan.today").isoformat(), door.sleep("wait", 90), door.now("plan.today").isoformat()]
    reply = {"choices": [{"message": {"tool_calls": [{"id": "call_abcdefghijkl"}]}}]}

    async def in_task(_):
        return door.request_id("refund.key")

    return {
        "clock": clock,
        "integers": [rng.getrandbits(70), rng.randint(1, 1000), rng.randrange(0, 99, 3), rng.randbytes(4).hex()],
        "floats": [rng.random(), rng.uniform(1, 2), round(rng.gauss(), 12), round(rng.expovariate(2), 12)],
        "choices": [deck, rng.choice("abcdef"), rng.sample("abcdef", 3), rng.choices("abc", [1, 2, 3], k=4)],
        "order": [door.order("plan.tools", {"track", "refund", "Ship"}), door.order("mixed", {10, 9, "a", None})],
        "ids": [door.request_id("refund.key"), door.request_id("refund.key"), door.scope("a").request_id("refund.key")],
        "threads": door.fan_out("threads", lambda _: door.request_id("refund.key"), [0, 1]),
        "tasks": asyncio.run(door.fan_out("tasks", in_task, [0, 1])),
        "model": door.model("plan.choose", lambda sent: reply | {"sent": sent}, {"messages": [task], "temperature": 1}),
    }


def closed_values():
    return {
        "seed 0": arcops.record(draws, "refund order 7", close="all").output,
        "seed 7, namespace job": arcops.record(draws, "refund order 7", close="all", seed=7, namespace="job").output,
        "production": draws(arcops.Entropy(close="all", namespace="job"), "refund order 7"),
    }


if __name__ == "__main__":
    print(json.dumps(closed_values(), indent=1))
