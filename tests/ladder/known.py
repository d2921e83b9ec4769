"""An agent whose agreement at each rung follows from arithmetic.

It escalates if its dice or its tool raise an alarm in the prompt, or if its model's sampling or serving slips. Closed,
the dice raise none. The tool's reply is frozen at its first, so inputs on which that was an alarm always escalate.
"""

import random

DICE, TOOL, SAMPLING, SERVING = 0.3, 0.2, 0.25, 0.1
ORDER = "harness,transport,sampling,serving"
_world = random.SystemRandom()


def _model(request):
    sampled = request.get("temperature") != 0 and _world.random() < SAMPLING
    alarmed = "alarm" in request["messages"][0]["content"]
    return "escalate" if alarmed or sampled or _world.random() < SERVING else "refund"


def agent(door, task):
    dice = door.rng("dice").random() < DICE
    tool = door.call("risk", lambda: _world.random() < TOOL)
    prompt = f"{task}: {'alarm' if dice or tool else 'calm'}"
    return door.decide("plan", door.model("ask", _model, {"messages": [{"role": "user", "content": prompt}]}))


def _agreement(*slips):
    refund = 1.0
    for slip in slips:
        refund *= 1 - slip
    return refund**2 + (1 - refund) ** 2


TRUTH = {
    "nothing": _agreement(DICE, TOOL, SAMPLING, SERVING),
    "harness": _agreement(TOOL, SAMPLING, SERVING),
    "transport": TOOL + (1 - TOOL) * _agreement(SAMPLING, SERVING),
    "sampling": TOOL + (1 - TOOL) * _agreement(SERVING),
    "serving": 1.0,
}
