"""How close a reply came to being another one, read from its token log-probabilities."""

import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from arcops.wire.shapes import Json, mapping, mappings, parsed, string

_JSON_ATOM = re.compile(r'"((?:[^"\\]|\\.)*+)"(\s*:)?|-?\d[\d.eE+-]*|true|false|null')


class _Value(NamedTuple):
    """A stretch of the reply that carries a decision, and the texts that a schema allows there (if it lists them)."""

    start: int
    end: int
    options: list[str]


def margin_of(tokens: list[Json], schema: Any = None) -> float | None:
    """The chosen token's lead over its best rival in nats, at the closest point of the reply. None is unknown.

    In JSON only the values count: keys, spacing and a code fence decide nothing. The margin is 0 when
    a rival was ahead, as happens under sampling.
    """
    pieces = [string(token.get("token")) or "" for token in tokens]
    text = "".join(pieces)
    leads: list[float] = []
    index = start = 0
    for value in _values(text, schema):
        while start + len(pieces[index]) <= value.start:
            start += len(pieces[index])
            index += 1
        at, offset = index, start
        while at < len(tokens) and offset < value.end:
            lead = _lead_among_options(tokens[at], text, offset, value) if value.options else _lead(tokens[at])
            if lead is None:
                return None
            leads.append(lead)
            offset += len(pieces[at])
            at += 1
    closest = min(leads, default=math.inf)
    return max(closest, 0.0) if closest < math.inf else None


def _values(text: str, schema: Any) -> Iterator[_Value]:
    if parsed(text) == text.strip():
        if text:
            yield _Value(0, len(text), [])
        return
    options, key = _options_by_key(schema), ""
    for atom in _JSON_ATOM.finditer(text):
        if atom[2]:
            key = atom[1]
        elif atom[1] is None:
            yield _Value(atom.start(), atom.end(), [])
        else:
            # The closing quote is included: it is what tells "refund" from "refund_part".
            listed = options.get(key, [])
            yield _Value(atom.start(1), atom.end(), listed if atom[1] + '"' in listed else [])


def _options_by_key(root: Any) -> dict[str, list[str]]:
    options: dict[str, list[str]] = {}
    pending = [("", mapping(root))]
    while pending:
        key, schema = pending.pop()
        listed = schema["enum"] if isinstance(schema.get("enum"), list) else [schema.get("const")]
        options.setdefault(key, []).extend([option + '"' for option in listed if isinstance(option, str)])
        pending += [(name, mapping(inner)) for name, inner in mapping(schema.get("properties")).items()]
        inside = [schema.get("items"), *mappings(schema.get("anyOf")), *mappings(schema.get("oneOf"))]
        pending += [(key, inner) for inner in mappings(inside)]
    return options


def _lead(token: Json) -> float | None:
    own, listed = _alternatives(token)
    # Servers that constrain output list what the model wanted before the constraint, which may not be permitted.
    if own is None or listed.pop(string(token.get("token")) or "", None) is None or not listed:
        return None
    return own - max(listed.values())


def _lead_among_options(token: Json, text: str, offset: int, value: _Value) -> float | None:
    """Infinite where nothing else could have been written."""
    before, written = text[offset : value.start], text[value.start : offset]
    chosen = text[value.start : value.end]
    others = [option for option in value.options if option != chosen and option.startswith(written)]
    if not others:
        return math.inf
    own, listed = _alternatives(token)
    if own is None:
        return None
    starts = {written + rival[len(before) :]: logprob for rival, logprob in listed.items() if rival.startswith(before)}
    rivals = [
        logprob
        for start, logprob in starts.items()
        if not _leads_to(chosen, start) and any(_leads_to(other, start) for other in others)
    ]
    if rivals:
        return own - max(rivals)
    # Every permitted rival lies below the end of the list, which bounds the lead from below.
    return own - min(listed.values()) if string(token.get("token")) in listed and len(listed) > 1 else None


def _alternatives(token: Json) -> tuple[float | None, dict[str, float]]:
    """The chosen token's log-probability, and those of the tokens listed beside it."""
    listed = {
        entry["token"]: float(entry["logprob"])
        for entry in reversed(mappings(token.get("top_logprobs")))
        if isinstance(entry.get("token"), str) and _is_logprob(entry.get("logprob"))
    }
    return float(token["logprob"]) if _is_logprob(token.get("logprob")) else None, listed


def _leads_to(option: str, start: str) -> bool:
    return option.startswith(start) or start.startswith(option)


def _is_logprob(value: Any) -> bool:
    """OpenAI writes -9999 for a token outside its top twenty."""
    return type(value) in (int, float) and -9999 < value < 1
