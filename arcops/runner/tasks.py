"""What an agent is given, and what it is expected to return."""

import json
import os
from collections.abc import Iterable
from typing import Any

from arcops.errors import ArcopsError
from arcops.files import read_inputs

Inputs = str | os.PathLike[str] | Iterable[Any]

_WRAPPER_KEYS = ("input", "expected", "id")


def load_inputs(inputs: Inputs) -> list[Any]:
    """From a file or a list. They cross to other processes, so they have to be JSON."""
    values = read_inputs(inputs) if isinstance(inputs, str | os.PathLike) else list(inputs)
    if not values:
        raise ArcopsError("There are no inputs. Give at least one.")
    for position, value in enumerate(values):
        try:
            json.dumps(value)
        except (TypeError, ValueError, RecursionError) as error:
            raise ArcopsError(f"Input {position} is not JSON data ({error}). Build it inside the agent.") from None
    return values


def has_expected(value: Any) -> bool:
    return isinstance(value, dict) and "expected" in value


def task_of(value: Any) -> Any:
    """`{"input": ..., "expected": ...}` wraps a task, so that the agent does not see the answer. All else is a task."""
    wrapped = has_expected(value) and "input" in value and all(key in _WRAPPER_KEYS for key in value)
    return value["input"] if wrapped else value


def is_expected(output: Any, expected: Any) -> bool:
    """Text is compared without regard to letter case or the space around it."""
    if isinstance(output, str) or isinstance(expected, str):
        return str(output).strip().casefold() == str(expected).strip().casefold()
    return bool(output == expected)
