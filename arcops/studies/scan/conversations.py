"""A trajectory kept as messages: a list of them, a request, or one row among the results of tau-bench or tau2."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from arcops.errors import ArcopsError
from arcops.models.prompts import messages_of
from arcops.studies.trials.cells import label
from arcops.studies.trials.table import listed
from arcops.wire.reply import tool_calls_of
from arcops.wire.shapes import Json, mapping, mappings, parsed

_HISTORY_KEYS = ("traj", "messages", "trajectory", "input")
_NAMING_KEYS = ("task_id", "trial", "id")
_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_RESPONSES_ITEMS = ("call", "call_output", "reasoning")  # How the types of its items without a role end.
_JSON_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}
_NEXT_VALUE = re.compile(r"\S")
_FORMS = 'Give a tape, a JSON list of messages, {"messages": [...]}, or a tau-bench row.'


def json_values(text: str, name: str) -> list[Any]:
    """One JSON value, or several in a row as in JSON Lines."""
    values, position, decoder = [], 0, json.JSONDecoder()
    try:
        while start := _NEXT_VALUE.search(text, position):
            value, position = decoder.raw_decode(text, start.start())
            values.append(value)
    except RecursionError:
        raise ArcopsError(f"{name} is nested too deeply to read. Flatten it.") from None
    except ValueError as error:
        raise ArcopsError(f"{name} is not valid JSON ({error}). Correct it there.") from None
    return values


def rows_in(data: Any, name: str) -> list[Json]:
    """Each trajectory in `data`, with its history under "messages"."""
    if isinstance(data, Mapping):
        data = data.get("simulations", [dict(data)])
    if not isinstance(data, list | tuple) or not data:
        raise ArcopsError(f"{name} holds no trajectory. {_FORMS}")
    items = [{"messages": item} if isinstance(item, list) else item for item in data]
    if any("role" in item for item in mappings(items)):
        return [{"messages": list(data)}]
    rows = []
    for number, row in enumerate(map(mapping, items), 1):
        key = next((key for key in _HISTORY_KEYS if isinstance(row.get(key), list)), None)
        if key is None:
            raise ArcopsError(f"{name}{f', row {number},' if len(items) > 1 else ''} holds no messages. {_FORMS}")
        rows.append(row | {"messages": row[key]})
    return rows


def chosen_row(rows: list[Json], where: Mapping[str, object], name: str) -> Json:
    """`where` may also give `row`, the position from 1."""
    numbered = [{"row": number} | row for number, row in enumerate(rows, 1)]
    found = [row for row in numbered if all(label(row.get(key)) == label(value) for key, value in where.items())]
    if len(found) == 1:
        return found[0]
    sample = (found or numbered)[0]
    keys = [key for key in _NAMING_KEYS if key in sample]
    names = [[label(row.get(key)) for key in keys] for row in numbered]
    keys = keys if names.count(names[numbered.index(sample)]) == 1 and keys else ["row"]
    example = " ".join(f"--where {key}={label(sample[key])}" for key in keys)
    wanted = f" with {listed([f'{key}={value}' for key, value in where.items()])}" if where else ""
    raise ArcopsError(f"{name} holds {len(found) or 'no'} trajectories{wanted}. Choose one, as with {example}.")


def conversation_of(row: Json, name: str) -> list[Json]:
    """Chat-style messages, without the bookkeeping that harnesses add and endpoints refuse."""
    history = []
    for number, item in enumerate(row["messages"], 1):
        role = mapping(item).get("role")
        if role not in _ROLES and not (role is None and str(mapping(item).get("type")).endswith(_RESPONSES_ITEMS)):
            raise ArcopsError(f"{name}, message {number}, has the role {role!r:.40}. Use {', '.join(_ROLES[:5])}.")
        history.append({"tool_call_id": item.get("id")} | item if role == "tool" else item)
    return [_bare(message) for message in messages_of(row | {"messages": history})]


def _bare(message: Json) -> Json:
    kept = {key: message[key] for key in ("name", "tool_call_id", "refusal", "function_call") if message.get(key)}
    calls = tool_calls_of({"tool_calls": message.get("tool_calls")})
    return (
        {"role": message["role"], "content": message.get("content")} | kept | ({"tool_calls": calls} if calls else {})
    )


def inferred_tools(rows: list[Json]) -> list[Json]:
    """Definitions for the tools that these trajectories call, with the names and types of the arguments seen."""
    seen: dict[str, list[Json]] = {}
    for function in _functions_called(rows):
        seen.setdefault(function["name"], []).append(mapping(parsed(function["arguments"])))
    return [
        {"type": "function", "function": {"name": name, "parameters": _schema(calls)}} for name, calls in seen.items()
    ]


def _functions_called(rows: list[Json]) -> Iterator[Json]:
    for row in rows:
        for message in messages_of({"messages": row["messages"]}):
            yield from (call["function"] for call in tool_calls_of(message))


def _schema(values: list[Any], depth_left: int = 8) -> Json:
    kinds = list(dict.fromkeys(_JSON_TYPES[type(value)] for value in values if value is not None))
    if len(kinds) != 1 or not depth_left:
        return {}
    if kinds == ["array"]:
        return {"type": "array", "items": _schema([item for value in values for item in value or ()], depth_left - 1)}
    if kinds != ["object"]:
        return {"type": kinds[0]}
    objects, fields = mappings(values), dict[str, list[Any]]()
    for each in objects:
        for key, value in each.items():
            fields.setdefault(key, []).append(value)
    properties = {key: _schema(found, depth_left - 1) for key, found in fields.items()}
    required = [key for key, found in fields.items() if len(found) == len(objects)]
    return {"type": "object", "properties": properties, "required": required}
