"""One order for a collection that holds in every process, so that any other can be recorded as a permutation of it."""

import contextlib
from collections.abc import Callable
from typing import Any

from arcops.errors import ArcopsError
from arcops.tape.values import Unencodable, encode, to_text


def canonical_order(site: str, items: list[Any], key: Callable[[Any], Any] | None) -> tuple[list[int], list[str]]:
    """The items' positions in sorted order, and a JSON label for each in that order."""
    keys = items if key is None else [key(item) for item in items]
    positions = list(range(len(items)))
    try:
        labels = _labels(keys)
        if key is not None and len(set(labels)) < len(labels):
            labels = _labels([[value, item] for value, item in zip(keys, items, strict=True)])
    except Unencodable as error:
        return _by_comparison(site, keys, error)
    # By label first: items that tie, or that are only partly ordered as sets are, would keep their native order.
    positions.sort(key=labels.__getitem__)
    with contextlib.suppress(TypeError):
        positions = sorted(positions, key=keys.__getitem__)
    return positions, [labels[at] for at in positions]


def _labels(values: list[Any]) -> list[str]:
    return [to_text(encode(value, one_way=True)) for value in values]


def _by_comparison(site: str, keys: list[Any], error: Unencodable) -> tuple[list[int], list[str]]:
    """Objects that are not data can still be ordered if each is less than the next."""
    with contextlib.suppress(TypeError):
        positions = sorted(range(len(keys)), key=keys.__getitem__)
        if all(keys[positions[at - 1]] < keys[positions[at]] for at in range(1, len(keys))):
            return positions, [to_text(type(keys[at]).__name__ + f" {rank}") for rank, at in enumerate(positions)]
    raise ArcopsError(
        f"Cannot order the items at '{site}': they hold {error.args[0]}, and nothing tells them apart. "
        "Pass a key= that is different for each item, such as key=lambda item: item.name."
    )
