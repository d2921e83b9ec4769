"""The reference agent: a support desk that works through a ticket in eight decisions.

It has the habits of ordinary agent code: a time and a reference in the prompt, a prompt variant under test, three
sets, and lookups noted as they arrive. Each goes through the door, so the ladder can say what it costs.
ARCOPS_BASE_URL and ARCOPS_MODEL choose a real model; without them the model is simulated. The shop always is.
"""

import functools
import os
import re
from collections.abc import Callable, Sequence

from arcops.entropy.door import Entropy
from arcops.examples import shop
from arcops.examples.shop import INPUTS
from arcops.examples.simulated_model import SimulatedModel
from arcops.kernel.agent import Agent
from arcops.kernel.guard import Guard
from arcops.kernel.toolbox import Retry
from arcops.models.environment import client_from_environment

__all__ = ["INPUTS", "agent"]

_INSTRUCTIONS = (
    "You work at a shop's support desk. Orders past 30 days or in transit are excluded from cover. Escalate billing "
    "and high value. Otherwise explain what is excluded, and reship what is available unless money is wanted."
)
_VARIANTS = ("Be fair.", "Be careful.", "Be helpful.")
_INTENTS = {"damaged", "late", "wrong", "return", "billing"}
_REMEDIES = {tool.name: tool for tool in (shop.refund, shop.reship, shop.escalate, shop.explain)}
_SERVICES = (shop.order_summary, shop.tracking, shop.stock)
_ORDER_ID = re.compile(r"\d+")
_TEMPERATURE = 0.2
_ATTEMPTS_MAX = 6
_SIMULATED_BACKOFF_S = 0.0001


def agent(door: Entropy, task: str, guard: Guard | None = None) -> str:
    """Resolve one ticket: refund, reship, escalate or explain."""
    # arcops: ignore[environment] -- chooses the model, and each request on the tape names it
    client = client_from_environment(os.environ)
    model, backoff_s = (client, 1.0) if client else (SimulatedModel(), _SIMULATED_BACKOFF_S)
    desk = functools.partial(
        Agent,
        model,
        instructions=_INSTRUCTIONS,
        parameters={"temperature": client.parameters.get("temperature", _TEMPERATURE) if client else _TEMPERATURE},
        attempts_max=_ATTEMPTS_MAX,
        backoff_s=backoff_s,
    )
    order_id = found[0] if (found := _ORDER_ID.search(task)) else ""
    notes = _assess(door, desk(), task, order_id)
    tools = [_REMEDIES[name].bind(order_id=order_id) for name in door.order("resolve.tools", set(_REMEDIES))]
    resolver = desk(tools, name="resolve", native_tools=False, steps_max=4, guard=guard)
    return str(resolver(door, "\n".join([*notes, "Resolve it."])))


def _assess(door: Entropy, clerk: Agent, task: str, order_id: str) -> list[str]:
    """The case notes. Each decision is added to them, so later ones can depend on it.

    Notes grow only at the end and questions are short, so a server has few new tokens to read at each step.
    """
    received, reference = door.now("ticket.received"), door.request_id("ticket.reference")
    notes = [f"Ticket: {task}", f"Ref {reference[-4:]} at {received:%H:%M:%S}"]
    notes.append(door.rng("prompt.variant").choice(_VARIANTS))

    def decide(step: str, options: Sequence[str]) -> str:
        choice = clerk.choose(door, step, "\n".join([*notes, f"{step.capitalize()}?"]), options)
        notes.append(f"{step.capitalize()}: {choice}")
        return choice

    intent = decide("intent", door.order("intent.options", _INTENTS))
    decide("mood", ["calm", "upset"])
    decide("urgency", ["normal", "high"])
    notes += door.fan_out("lookup.all", lambda service: _look_up(door, service, order_id), _SERVICES)
    notes.append("Tags: " + ", ".join(door.order("customer.tags", shop.customer_tags(order_id))))
    decide("fault", ["shop", "carrier", "customer"])
    decide("cover", ["covered", "excluded"])
    if intent in ("damaged", "wrong"):
        decide("proof", ["photo", "trust"])
    else:
        decide("contact", ["call", "email"])
    decide("goodwill", ["voucher", "nothing"])
    return notes


def _look_up(door: Entropy, service: Callable[[str], str], order_id: str) -> str:
    site = f"lookup.{service.__name__}"
    return Retry(_ATTEMPTS_MAX, _SIMULATED_BACKOFF_S).run(door, site, lambda: door.call(site, service, order_id))
