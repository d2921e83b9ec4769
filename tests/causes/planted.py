"""A simulated model for desk.py, whose decisions hang on chosen parts of its prompt."""

import hashlib
import random
import re
from pathlib import Path
from typing import NamedTuple

from tests.support.mock_endpoint import Raw
from tests.support.service import Call, sampling_of

SITES = {
    "desk.today.now": "today",
    "desk.session.uuid4": "session",
    "desk.tone.choice": "tone",
    "desk.tools.set": "tools",
}


class Plant(NamedTuple):
    """At `step`, a refund is `effect` more likely when `leans` holds for the signs of `parts`."""

    parts: tuple[str, ...]
    step: int = 1
    effect: float = 1.0
    leans: object = all


def sign_of(part, body):
    """A fair coin that the part's value decides."""
    if part == "tools":
        names = [tool["function"]["name"] for tool in body["tools"]]
        return names.index("refund") < names.index("reship")
    value = re.search(f"{'Time' if part == 'today' else part.title()}: (.*)", body["messages"][0]["content"])[1]
    return value == "warm" if part == "tone" else hashlib.sha256(value.encode()).digest()[0] < 128


def plant(user, service, *plants, steps=2, tickets=4, affected=None, slip=0.0, seed=0):
    """Make `service` the model, and put the desk in the user's folder. `slip` is the chance of a stray step."""
    chance = random.Random(seed)

    def say(request):
        body = request.body
        step = 1 + sum(message["role"] == "tool" for message in body["messages"])
        roll = 0.5 if sampling_of(request).get("temperature") == 0 else chance.random()
        for each in plants:
            if each.step == step and (affected is None or int(body["messages"][1]["content"].split()[1]) in affected):
                leans = each.leans([sign_of(part, body) for part in each.parts])
                return [Call("refund" if roll < 0.5 + (each.effect if leans else -each.effect) / 2 else "reship", {})]
        return [Call("escalate" if roll < slip else "look_up", {})]

    service.say, service.other = say, lambda _: Raw({"level": chance.randrange(10**6)})
    user.copy(Path(__file__).with_name("desk.py"))
    user.write("".join(f"Ticket {number}\n" for number in range(tickets)), "inputs.txt")
    user.env["STEPS"] = str(steps)


def why(user, *flags, target="desk.py:run"):
    return user.arcops("why", target, "--inputs", "inputs.txt", "--json", *flags)


def named(result):
    """The parts that were named, without the model's own variation."""
    causes = [cause for cause in result["causes"] if cause["source"] not in ("sampling", "serving")]
    return sorted(SITES.get(cause["site"]) or str(cause["request"]).removeprefix("GET /") for cause in causes)


def calls_to(service):
    return len(service.sent_to("/v1/chat/completions"))
