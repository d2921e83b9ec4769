"""Where two encoded values differ, as paths such as `messages[2].content`."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Final

from arcops.tape.delta import common_prefix
from arcops.tape.values import plain, to_text

ABSENT: Final = object()
_SHOWN_LENGTH = 160


@dataclass(frozen=True)
class Difference:
    """With `key_order`, the objects at `path` have the same keys in another order, and the values list them."""

    path: str
    before: Any
    after: Any
    key_order: bool = False

    def shown(self) -> tuple[str, str]:
        """Both values, cut down to the stretch where they part."""
        before, after = _display(self.before), _display(self.after)
        if before == after:
            before, after = to_text(self.before), to_text(self.after)  # Only their types differ.
        start = 0
        if max(len(before), len(after)) > _SHOWN_LENGTH:
            start = max(0, common_prefix(before, 0, after, 0) - _SHOWN_LENGTH // 3)
        return _excerpt(before, start), _excerpt(after, start)


def _display(value: Any) -> str:
    if value is ABSENT:
        return "(absent)"
    return json.dumps(plain(value), ensure_ascii=False).encode(errors="backslashreplace").decode()  # Lone surrogates.


def _excerpt(text: str, start: int) -> str:
    end = start + _SHOWN_LENGTH
    return ("..." if start else "") + text[start:end] + ("..." if end < len(text) else "")


def differences(before: Any, after: Any, path: str = "") -> Iterator[Difference]:
    """In document order. Key order counts, since it is part of a prompt, and 1, 1.0 and true all differ."""
    if type(before) is dict and type(after) is dict and _tag(before) == _tag(after):
        if "$" in before and type(before.get("v")) not in (dict, list):
            if before != after:
                yield Difference(path, before, after)
        elif "$" in before:
            yield from differences(before["v"], after.get("v"), path)
        else:
            yield from _object_differences(before, after, path)
    elif type(before) is list and type(after) is list:
        for at in range(max(len(before), len(after))):
            pair = (items[at] if at < len(items) else ABSENT for items in (before, after))
            yield from differences(next(pair), next(pair), f"{path}[{at}]")
    elif type(before) is not type(after) or before != after:
        yield Difference(path, before, after)


def _tag(value: dict[str, Any]) -> tuple[Any, str] | None:
    """Without the module, which differs when a script is imported instead of run."""
    return (value["$"], str(value.get("type")).rpartition(":")[2]) if "$" in value else None


def _object_differences(before: dict[str, Any], after: dict[str, Any], path: str) -> Iterator[Difference]:
    for key in before | after:
        yield from differences(before.get(key, ABSENT), after.get(key, ABSENT), key_path(path, key))
    shared_before, shared_after = [key for key in before if key in after], [key for key in after if key in before]
    if shared_before != shared_after:
        yield Difference(path, shared_before, shared_after, key_order=True)


def key_path(path: str, key: str) -> str:
    return f"{path}.{key}".lstrip(".") if re.fullmatch(r"[\w$-]+", key) else f"{path}[{json.dumps(key)}]"


def path_pattern(rule: str) -> re.Pattern[str]:
    """Matches the path in `rule` and everything under it. `*` stands for one key or index."""
    return re.compile(re.escape(rule.removeprefix("$.")).replace(r"\*", r"[^.\[\]]*") + r"(?:$|[.\[])")
