"""When two values are the same. Every command that compares decisions or outputs does so by these keys.

A key is short enough to print, and equal for two values only if they are equal. It keeps types: 1, 1.0 and true
differ, as do a list and a tuple, and two classes with the same fields. The order of a mapping's keys is no difference.
A value that cannot be seen whole has no key. It is Unknown, which is equal to nothing.
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from arcops.tape.redaction import REDACTED
from arcops.tape.values import BOUND_METHOD, Unencodable, encode, subclasses_in

_LENGTH_MAX = 200
_NO_PART_OF_A_VALUE = ("$", "v", "type", "set", "private", "attributes", "factory")
_MAPPINGS = ("dict", "defaultdict", "Counter")


@dataclass(frozen=True, eq=False)
class Unknown:
    """`seen` is the key of as much as could be seen. `why` follows "it", as in "it holds a secret"."""

    seen: str
    why: str


ValueKey = str | Unknown


def key_of(value: Any) -> ValueKey:
    try:
        return key_of_stored(encode(value, one_way=True), subclasses_in(value))
    except Unencodable as error:
        return Unknown(type(value).__qualname__, f"holds {error}, which is not data")


def key_of_stored(data: Any, classes: Sequence[str] = (), main: str = "") -> ValueKey:
    """For a value as a tape holds it. `main` is the name of the module that was run as a script."""
    hidden: list[str] = []
    text = _compact(data)
    if '"$"' in text or text.startswith('[{"arguments":'):
        text = _written(data, main, hidden)
    if classes:
        text += f" as {', '.join(_class_name(name, main) for name in classes)}"
    if any(name.endswith(BOUND_METHOD) for name in classes):
        hidden.append("holds a method, whose object a tape does not keep")
    if REDACTED in text:
        hidden.append("holds a secret, which a tape does not keep")
    key = text if len(text) <= _LENGTH_MAX else f"{text[: _LENGTH_MAX - 16]}... {digest(text)}"
    return Unknown(key, hidden[0]) if hidden else key


def seen(key: ValueKey) -> str:
    """For showing a key, and for finding differences. That two of these are equal does not make two values equal."""
    return key.seen if isinstance(key, Unknown) else key


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:12]


def _compact(data: Any) -> str:
    return json.dumps(data, sort_keys=True, ensure_ascii=False, separators=(",", ":"))


def _written(data: Any, main: str, hidden: list[str]) -> str:
    if type(data) is list:
        return f"[{','.join(_written(item, main, hidden) for item in data)}]"
    if type(data) is not dict:
        return _compact(data)
    if "$" not in data:
        # A call's name comes first, so that it survives the cut.
        names = ["name", "arguments"] if data.keys() == {"name", "arguments"} else sorted(data)
        return "{" + ",".join(f"{_compact(name)}:{_written(data[name], main, hidden)}" for name in names) + "}"
    tag, content = str(data["$"]), data.get("v")
    if tag == "callable" and "<" in str(content):
        hidden.append("holds a function that has no name of its own")
    if tag in (*_MAPPINGS, "set", "frozenset") and type(content) is list:
        inner = ",".join(sorted(_written(item, main, hidden) for item in content))
    else:
        inner = _written(content, main, hidden)
    more = "".join(f",{name}={_compact(data[name])}" for name in sorted(data) if name not in _NO_PART_OF_A_VALUE)
    return f"{_class_name(str(data.get('type', tag)), main)}({inner}{more})"


def _class_name(name: str, main: str) -> str:
    """A script's classes are the same whether it is run or imported."""
    return (name.replace("__main__:", f"{main}:") if main else name).replace(":", ".")
