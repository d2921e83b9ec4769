"""All that the simulated model knows: for each option, the phrases that speak for or against it, in nats."""

CUES: dict[str, dict[str, float]] = {
    # Intent
    "damaged": {"cracked": 4, "broken": 4, "smashed": 4, "torn": 3, "crushed": 2, "stopped working": 2},
    "late": {"where is": 4, "waiting": 4, "never arrived": 4, "not arrived": 4, "is late": 3, "missing": 2},
    "wrong": {"wrong": 3, "instead of": 4, "you sent": 1, "too small": 1},
    "return": {"return": 3, "changed my mind": 3, "too small": 2, "money back": 1},
    "billing": {"charged": 3, "twice": 2, "invoice": 3, "price": 1},
    # Mood
    "calm": {"ticket": 1, "thanks": 2, "please": 1, "no rush": 2, "can i": 1},
    "upset": {"!": 2, "terrible": 2, "unacceptable": 3, "worried": 2, "money back": 1, "still waiting": 1},
    # Urgency
    "normal": {"ticket": 1.5, "no rush": 3, "mood: calm": 0.5, "intent: return": 1},
    "high": {"today": 3, "tomorrow": 3, "mood: upset": 1, "intent: billing": 1, "intent: late": 0.5},
    # Fault
    "shop": {"intent: wrong": 3, "intent: billing": 3, "intent: damaged": 2, "you sent": 1, "not found": 1},
    "carrier": {"intent: late": 3, "parcel: lost": 2, "crushed": 2, "arrived": 1, "in transit": 1},
    "customer": {"intent: return": 3, "by mistake": 2, "changed my mind": 2, "past 30 days": 1.5},
    # Cover
    "covered": {"within 30 days": 3, "fault: shop": 1, "parcel: lost": 1},
    "excluded": {"past 30 days": 4, "in transit": 4, "fault: customer": 1, "not found": 4},
    # Proof
    "photo": {"intent: damaged": 1.5, "high value": 2, "fault: carrier": 1, "cover: covered": 0.5},
    "trust": {"low value": 1, "member": 0.5, "verified": 0.5, "cover: excluded": 2},
    # Goodwill
    "voucher": {"mood: upset": 2, "fault: shop": 1, "urgency: high": 1, "member": 0.5},
    "nothing": {"ticket": 1.5, "fault: customer": 2, "cover: excluded": 1, "mood: calm": 1},
    # Contact
    "call": {"urgency: high": 2, "high value": 2, "mood: upset": 1},
    "email": {"ticket": 1.5, "mood: calm": 1, "newsletter": 0.5},
    # Resolution
    "refund": {"cover: covered": 2, "money back": 2, "refund me": 2, "sold out": 2, "intent: return": 2},
    "reship": {"cover: covered": 2, "available": 1, "please send": 1, "replace it": 1, "need them": 1, "sold out": -2},
    "escalate": {"intent: billing": 5, "high value": 5, "contact: call": 0.5, "not found": 5},
    "explain": {"cover: excluded": 4, "in transit": 1},
}
