"""A stand-in for a model endpoint. It is no language model, and its replies say so in their `model` field.

Each line of the prompt adds a term to each option's score. No flip is scripted; flips come from three mechanisms:
- a term depends slightly on all the text before it, so that any change in the prompt moves the scores a little;
- terms are summed in bfloat16, split as the server's load dictates, so that equal prompts can give unequal sums;
- above temperature 0, the answer is sampled.
"""

# arcops: ignore-file[dict-order] -- scores follow the order of the request's options, as a real model's would

import itertools
import math
import re
import zlib
from collections.abc import Sequence

from arcops.entropy import system
from arcops.models.faults import ModelError
from arcops.wire.shapes import Json

# All that the model knows: for each option, the phrases that speak for or against it, in nats.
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


_BATCH_SIZE_MAX = 8
_FAULT_RATE = 0.01
_CONTEXT_NATS = 0.1  # The most that the wording before a line can add or take.
_RECENCY = 0.1  # The last line weighs this much more than the first.
_NOTE = re.compile(r"(?!options)[a-z-]+: ")  # A cue in an instruction or a list of options is no evidence.
_SPLITTER = 2.0 ** (53 - 8) + 1


class SimulatedModel:
    """Answers the two kinds of request that the support desk makes: a choice, and a call under a JSON schema."""

    model = "simulated-desk"

    def complete(self, request: Json) -> Json:
        server = system.fresh_rng()
        if server.random() < _FAULT_RATE:
            raise ModelError("The simulated model is overloaded. Try again later.", status=503, retryable=True)
        before, options, after = _form(request["response_format"]["json_schema"]["schema"])
        prompt = "\n".join(message["content"] for message in request["messages"])
        scores = score_options(prompt, options, batch_size=server.randint(1, _BATCH_SIZE_MAX))
        sampler = system.seeded_rng(f"{request['seed']}{prompt}") if "seed" in request else server
        choice = _sample(scores, request.get("temperature", 1.0), sampler)
        total = math.log(sum(map(math.exp, scores.values())))
        listed = {option: {"token": option, "logprob": round(score - total, 4)} for option, score in scores.items()}
        tokens = [{"token": before}, listed[choice] | {"top_logprobs": list(listed.values())}, {"token": after}]
        message = {"role": "assistant", "content": before + choice + after}
        return {
            "model": self.model,
            "choices": [{"index": 0, "message": message, "finish_reason": "stop", "logprobs": {"content": tokens}}],
            "usage": {"prompt_tokens": len(prompt.split()), "completion_tokens": len(tokens)},
        }


def score_options(prompt: str, options: Sequence[str], batch_size: int) -> dict[str, float]:
    lines = prompt.lower().split("\n")
    contexts = list(itertools.accumulate((line.encode(errors="replace") for line in lines), _extend, initial=0))[1:]
    notes = "\n".join([line if _NOTE.match(line) else "" for line in lines])
    scores = {}
    for option in options:
        direction = zlib.crc32(option.encode()) | 1
        terms = [_CONTEXT_NATS * (context * direction % 2**32 / 2**31 - 1) for context in contexts]
        for phrase, weight in CUES.get(option, {}).items():
            if (found := notes.rfind(phrase)) >= 0:
                position = notes.count("\n", 0, found)
                terms[position] += weight * (1 + _RECENCY * position / len(lines))
        # A small batch leaves cores idle, so a kernel splits each sum among more of them.
        splits = _BATCH_SIZE_MAX // batch_size
        scores[option] = _low_precision_sum([_low_precision_sum(terms[start::splits]) for start in range(splits)])
    return scores


def _extend(context: int, line: bytes) -> int:
    return zlib.crc32(line, context)


def _low_precision_sum(terms: Sequence[float]) -> float:
    """Round to bfloat16's eight significant bits after every addition, by Veltkamp's splitting."""
    total = 0.0
    for term in terms:
        exact = total + term
        scaled = exact * _SPLITTER
        total = scaled - (scaled - exact)
    return total


def _sample(scores: dict[str, float], temperature: float, rng: system.Random) -> str:
    best = max(scores, key=scores.__getitem__)
    if temperature == 0:
        return best
    return rng.choices(list(scores), [math.exp((score - scores[best]) / temperature) for score in scores.values()])[0]


def _form(schema: Json) -> tuple[str, list[str], str]:
    """The text before the option, the options, and the text after it."""
    if choice := schema["properties"].get("choice"):
        return '{"choice":"', choice["enum"], '"}'
    names = [call["properties"]["name"]["enum"][0] for call in schema["properties"]["call"]["anyOf"]]
    return '{"call":{"name":"', names, '","arguments":{}}}'
