"""The simulated shop: 24 tickets, their orders, and the services that the support desk calls.

The tickets are invented, and their expected outcomes are model-labelled. Like real services, these take their time,
fail now and then, and serve stale data. Their entropy is their own, as a remote server's is, so it does not come from
the door.
"""

from typing import NamedTuple

from arcops.entropy import system
from arcops.kernel.tools import tool

_LATENCY_S_MAX = 0.0004
_FAULT_RATE = 0.02
_STALE_RATE = 0.05
_RESERVED_RATE = 0.2


class Order(NamedTuple):
    age_days: int
    price: int
    tracking: str
    stock: int


# The desk's policy: billing, and anything over $300, goes to a person. Past 30 days, or with a parcel still on its
# way, it explains. Otherwise it replaces what is in stock, unless the customer wants the money.
_CASES = [
    ("The mug arrived cracked. Please send another.", Order(3, 14, "delivered", 40), "reship"),
    ("My lamp came broken and I want my money back.", Order(5, 45, "delivered", 12), "refund"),
    ("The vase was smashed in a crushed box. Terrible!", Order(2, 60, "delivered", 0), "refund"),
    ("The TV screen is cracked. I need it fixed today!", Order(1, 620, "delivered", 6), "escalate"),
    ("The kettle stopped working, it seems broken.", Order(75, 35, "delivered", 20), "explain"),
    ("The jacket is torn and too small. Replace it or refund me.", Order(9, 80, "delivered", 1), "reship"),
    ("Where is my parcel? No rush, thanks.", Order(2, 22, "in transit", 30), "explain"),
    ("Still waiting for my boots. I need them tomorrow!", Order(12, 95, "lost", 8), "reship"),
    ("My order never arrived. This is unacceptable, refund me.", Order(20, 40, "lost", 15), "refund"),
    ("The laptop has not arrived and I am worried.", Order(10, 900, "lost", 3), "escalate"),
    ("The gift is late and the birthday is tomorrow.", Order(6, 30, "in transit", 9), "explain"),
    ("Still waiting for the book. Can you help?", Order(15, 18, "lost", 0), "refund"),
    ("You sent the wrong colour. Please send the blue one.", Order(4, 25, "delivered", 18), "reship"),
    ("I got a toaster instead of a blender.", Order(3, 70, "delivered", 0), "refund"),
    ("Wrong size again! Terrible. I want my money back.", Order(7, 55, "delivered", 25), "refund"),
    ("I just noticed that you sent the wrong cable.", Order(48, 9, "delivered", 60), "explain"),
    ("I changed my mind and would like to return the scarf.", Order(8, 28, "delivered", 14), "refund"),
    ("Can I return these shoes? They are too small.", Order(41, 85, "delivered", 7), "explain"),
    ("I want to return the camera, thanks.", Order(12, 480, "delivered", 4), "escalate"),
    ("I ordered the wrong model by mistake. Can I return it?", Order(6, 65, "delivered", 1), "refund"),
    ("I was charged twice. Fix it today!", Order(2, 50, "delivered", 22), "escalate"),
    ("The invoice shows the wrong price.", Order(11, 120, "delivered", 5), "escalate"),
    ("I was charged but the parcel is late. I want my money back.", Order(9, 38, "in transit", 11), "explain"),
    ("The box was crushed and one plate is missing.", Order(29, 42, "delivered", 1), "reship"),
]

ORDERS = {str(number): order for number, (_, order, _) in enumerate(_CASES, 101)}
INPUTS = [
    {"input": f"Order {number}: {text}", "expected": expected} for number, (text, _, expected) in enumerate(_CASES, 101)
]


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
