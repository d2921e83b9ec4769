"""Seeded damage to every kind of result gives a report or one message, and never a traceback."""

import argparse
import json
import random
from collections import Counter

import pytest

from arcops.cli.report import REPORT
from arcops.errors import ArcopsError
from arcops.report.kinds import KINDS
from tests.report.support import stored

MUTATIONS_A_KIND = -(-10_000 // len(KINDS))
ODD_VALUES = {
    int: [0, 1, -1, 7, 10**6, 10**29, 10**400],
    float: [0.0, 1.0, -0.5, 5e-324, 1e29, -1e29, 1e308, float("nan"), float("inf")],
    str: ["", " ", "\ud800", "{0}", "nothing", "[" * 2000, "x" * 3000],
    bool: [False, True],
    list: [[], [None], [[]]],
    dict: [{}, {"": None}, {"$": "?"}],
    type(None): [None, json.loads("[" * 400 + "]" * 400)],
}


def shortened(value):
    """Long lists of like objects only slow each trial."""
    if isinstance(value, dict):
        return {key: shortened(item) for key, item in value.items()}
    of_objects = isinstance(value, list) and value and isinstance(value[0], dict)
    return [shortened(item) for item in value[:2]] if of_objects else value


def slots(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(item, dict | list):
            yield from slots(item)


def mutated(text, rng):
    if rng.random() < 0.15:
        data, at = text.encode(), rng.randrange(len(text))
        return rng.choice([data[:at], data[:at] + rng.randbytes(1) + data[at + 1 :], data[:at] + data[at + 20 :]])
    result = json.loads(text)
    holder, key = rng.choice(list(slots(result)))
    how = rng.random()
    if how < 0.15:
        del holder[key]
    elif how < 0.25 and isinstance(holder, list):
        holder.insert(key, holder[key])
    else:  # A value of the right type gets past loading, which is where the faults are.
        holder[key] = rng.choice(ODD_VALUES[type(holder[key]) if how < 0.8 else rng.choice(list(ODD_VALUES))])
    return json.dumps(result).encode()


@pytest.mark.parametrize("kind", KINDS)
def test_damage_gives_a_report_or_a_message(kind, tmp_path, capsys):
    text, rng, outcomes = json.dumps(shortened(stored(kind).to_json())), random.Random(kind), Counter()
    path = tmp_path / "damaged.json"
    for trial in range(MUTATIONS_A_KIND):
        path.write_bytes(mutated(text, rng))
        html = tmp_path / "page.html" if trial % 4 else None
        try:
            outcomes[REPORT.run(argparse.Namespace(results=[path], html=html, show_prompts=trial % 2))] += 1
        except ArcopsError as error:
            assert str(error).startswith(f"{path} ")
            outcomes["message"] += 1
    assert min(outcomes[0], outcomes["message"]) > MUTATIONS_A_KIND / 10
