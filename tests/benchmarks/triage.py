"""A one-decision agent that a very small model can afford: which kind of ticket is this? Labels are model-labelled."""

import os

import arcops
from arcops.examples.shop import INPUTS
from arcops.models.environment import client_from_environment

KINDS = ["damaged", "late", "wrong", "return", "billing"]
TEMPERATURE = 0.7

_LABELS = ["damaged"] * 6 + ["late"] * 6 + ["wrong"] * 4 + ["return"] * 4 + ["billing"] * 3 + ["damaged"]
_TICKETS = [{"input": entry["input"], "expected": kind} for entry, kind in zip(INPUTS, _LABELS, strict=True)]
SEEN, HELD_OUT = _TICKETS[::2], _TICKETS[1::2]


def agent(door, task):
    clerk = arcops.Agent(
        client_from_environment(os.environ),
        instructions="You sort a shop's support tickets.",
        parameters={"temperature": TEMPERATURE},
    )
    return clerk.choose(door, "kind", f"{task}\nWhich kind of ticket is this?", KINDS)


def is_right(ticket, output):
    return output == ticket["expected"]
