"""The tools of every agent here. AGENT_MESSY lists the entropy that they add: clock, uuid, rng, set."""

import os
import random
import time
import uuid
from datetime import datetime


def messy(source: str) -> bool:
    return source in os.environ.get("AGENT_MESSY", "").split(",")


def instructions() -> str:
    return "You ship orders." + (f" It is {datetime.now().isoformat()}." if messy("clock") else "")


def lookup_order(order_id: str) -> str:
    """Look up an order.

    Args:
        order_id: The order number.
    """
    skus = ["SKU-A", "SKU-B", "SKU-C"]
    text = f"Order {order_id} contains " + ", ".join(set(skus) if messy("set") else skus)
    if messy("uuid"):
        text += f"; ticket {uuid.uuid4()}"
    return text


def check_stock(sku: str) -> str:
    """Check the stock of one SKU.

    Args:
        sku: The SKU.
    """
    time.sleep(0.005)
    return f"{sku} in stock" + (f": {random.randint(1, 10**6)}" if messy("rng") else "")
