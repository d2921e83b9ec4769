import json
import random
import sys
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Generic, TypeVar

import pytest

from arcops.errors import TapeError
from arcops.tape.delta import apply_delta, common_prefix, make_delta
from arcops.tape.difference import differences
from arcops.tape.values import DEPTH_MAX, Unencodable, decode, encode, to_text
from tests.tape.samples import HASHABLE, OTHERS, Order, random_value

T = TypeVar("T")


def through_json(value):
    return decode(json.loads(to_text(encode(value)), parse_constant=pytest.fail))


@pytest.mark.parametrize("value", HASHABLE + OTHERS, ids=lambda value: ascii(value)[:30])
def test_each_kind_of_value_comes_back_whole(value):
    assert (type(through_json(value)), repr(through_json(value))) == (type(value), repr(value))


def test_random_values_come_back_whole_and_differ_only_where_they_differ():
    rng = random.Random(0)
    for _ in range(2000):
        one, other = random_value(rng), random_value(rng)
        assert repr(through_json(one)) == repr(one)
        assert not list(differences(encode(one), encode(through_json(one))))
        found = list(differences(encode(one), encode(other)))
        assert found or repr(one) == repr(other) or one == other
        assert all(shown.encode() for difference in found for shown in difference.shown())


def test_an_integer_too_long_to_print_comes_back():
    assert through_json([10**9000]) == [10**9000]


def test_a_zoned_time_keeps_its_daylight_saving():
    zoneinfo = pytest.importorskip("zoneinfo")
    winter = through_json(datetime(2026, 1, 1, tzinfo=zoneinfo.ZoneInfo("Europe/Paris")))
    assert (winter + timedelta(days=180)).utcoffset() == timedelta(hours=2)


def test_a_snapshot_shares_nothing_with_its_value():
    value = {"items": [Order([1])]}
    snapshot = encode(value)
    value["items"][0].items.append(2)
    assert decode(snapshot) == {"items": [Order([1])]}


class Text(str):
    pass


@dataclass
class Table(dict):
    name: str


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"rows": [1, {"client": object()}]}, r"a object at rows\[1\].client"),
        ({7: [iter([])]}, r"a list_iterator at \[7\]\[0\]"),
        (Text("a"), "Text"),
        (Table("a"), "Table"),
        (defaultdict(lambda: 1), "defaultdict"),
        (len, "builtin_function"),
    ],
)
def test_what_would_not_come_back_is_refused_with_its_path(value, message):
    with pytest.raises(Unencodable, match=message):
        encode(value)


def test_a_request_admits_what_need_not_come_back():
    request = [Text("a"), len, defaultdict(lambda: 1, a=1)]
    assert encode(request, one_way=True) == ["a", {"$": "callable", "v": "len"}, {"$": "defaultdict", "v": [["a", 1]]}]


@pytest.mark.parametrize("wrap", [lambda v: [v], lambda v: (v,), lambda v: {"a": v, 1: 0}, Order])
def test_nesting_works_up_to_the_limit_and_is_refused_past_it(wrap):
    value = 1
    for _ in range(DEPTH_MAX):
        value = wrap(value)
    assert encode(through_json(value)) == encode(value)
    with pytest.raises(Unencodable, match="nested over 100"):
        encode(wrap(value))


def test_a_value_that_contains_itself_is_refused():
    value = {}
    value["left"] = value["right"] = [value, value]
    with pytest.raises(Unencodable, match="contains itself"):
        encode(value)


@pytest.mark.parametrize(
    "data",
    [
        {"$": "dataclass", "type": "this:Zen", "v": {}},
        {"$": "dataclass", "type": "subprocess:Popen", "v": {}},
        {"$": "enum", "type": "builtins:print", "v": 1},
        {"$": "text", "type": "this:Zen", "v": ""},
        {"$": "text", "type": "fractions:Fraction", "v": "1e999999999"},
    ],
)
def test_a_tape_cannot_import_or_run_what_it_names(data):
    with pytest.raises(TapeError):
        decode(data)
    assert "this" not in sys.modules


def test_pydantic_models_come_back_equal_without_being_validated_again():
    pydantic = pytest.importorskip("pydantic")

    class Line(pydantic.BaseModel, extra="allow"):
        sku: str = pydantic.Field(alias="SKU")
        count: int = 1
        _seen: list = pydantic.PrivateAttr(default_factory=list)

        @pydantic.field_validator("sku")
        def prefixed(cls, sku):
            return f"shop-{sku}"

    class Page(pydantic.BaseModel, Generic[T], frozen=True):
        rows: list[T]

    line = Line(SKU="A", colour="red")
    line._seen.append(1)
    for model in (line, Page[Line](rows=[line]), pydantic.RootModel[list[int]]([1])):
        copy = through_json(model)
        assert copy == model and copy.model_dump(exclude_unset=True) == model.model_dump(exclude_unset=True)
    assert through_json(line)._seen == [1]
    assert type(decode(encode(Page[Line](rows=[])) | {"type": f"{Page.__module__}:{Page.__qualname__}[a.B]"})) is Page


def edited(rng, text):
    for _ in range(rng.randint(0, 5)):
        start, other = rng.randint(0, len(text)), rng.randint(0, len(text))
        inserted = rng.choice(["", rng.randbytes(rng.randint(1, 200)).hex(), text[other : other + 300], "a" * 100])
        text = text[:start] + inserted + text[start + rng.choice([0, 1, 500]) :]
    return text


def test_a_delta_rebuilds_its_text():
    rng = random.Random(0)
    for _ in range(2000):
        base = rng.choice([rng.randbytes(rng.randint(0, 1500)).hex(), "ab" * rng.randint(0, 500)])
        text = edited(rng, base)
        assert apply_delta(base, make_delta(base, text)) == text
        shared = next((at for at, (a, b) in enumerate(zip(base, text, strict=False)) if a != b), None)
        assert common_prefix(base, 0, text, 0) == (min(len(base), len(text)) if shared is None else shared)


def test_a_delta_holds_only_what_is_new_when_a_window_slides():
    history = random.Random(0).randbytes(20_000).hex()
    parts = make_delta(f"[{history[:30_000]}]", f"[{history[500:30_500]}]")
    assert sum(len(part) for part in parts if isinstance(part, str)) == 502
