"""The shop's simulated services. Like real ones they take their time, fail now and then, and serve stale data.

Their entropy is their own, as a remote server's is, so it does not come from the door.
"""

from arcops.entropy import system
from arcops.examples.tickets import ORDERS
from arcops.kernel.tools import tool

_LATENCY_S_MAX = 0.0004
_FAULT_RATE = 0.02
_STALE_RATE = 0.05
_RESERVED_RATE = 0.2


def _serve() -> system.Random:
    rng = system.fresh_rng()
    system.pause(rng.uniform(0, _LATENCY_S_MAX))
    if rng.random() < _FAULT_RATE:
        raise ConnectionError("the service dropped the connection")
    return rng


def order_summary(order_id: str) -> str:
    _serve()
    if (order := ORDERS.get(order_id)) is None:
        return "Order: not found"
    age, value = "within" if order.age_days <= 30 else "past", "high" if order.price > 300 else "low"
    return f"Order: {age} 30 days, {value} value"


def tracking(order_id: str) -> str:
    stale = _serve().random() < _STALE_RATE  # A replica that has not seen the last scan.
    if (order := ORDERS.get(order_id)) is None:
        return "Parcel: unknown"
    return f"Parcel: {'in transit' if stale else order.tracking}"


def stock(order_id: str) -> str:
    reserved = _serve().random() < _RESERVED_RATE  # One unit may be in another shopper's basket.
    order = ORDERS.get(order_id)
    return f"Stock: {'available' if order and order.stock > reserved else 'sold out'}"


def customer_tags(order_id: str) -> set[str]:
    tags = ("member", "mobile", "newsletter", "verified", "local")
    left_out = sum(order_id.encode()) % len(tags)
    return {tag for position, tag in enumerate(tags) if (position - left_out) % len(tags) > 1}


@tool(writes=True, final=True)
def refund(order_id: str, idempotency_key: str) -> str:
    """Pay the money back."""
    _serve()
    return "refund"


@tool(writes=True, final=True)
def reship(order_id: str, idempotency_key: str) -> str:
    """Send a replacement."""
    _serve()
    return "reship"


@tool(writes=True, final=True)
def escalate(order_id: str, idempotency_key: str) -> str:
    """Pass it to a person."""
    _serve()
    return "escalate"


@tool(final=True)
def explain(order_id: str) -> str:
    """Reply, and do no more."""
    return "explain"
