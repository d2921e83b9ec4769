import json
import pickle
import subprocess
import urllib.error
from dataclasses import dataclass

import pytest

from arcops.tape.exceptions import decode_exception, encode_exception
from arcops.tape.values import to_text


def through_json(error):
    return decode_exception(json.loads(to_text(encode_exception(error))))


class OutOfStock(LookupError):
    def __init__(self, sku, *, left):
        super().__init__(f"{sku}: {left} left")
        self.left = left


class Slotted(Exception):
    __slots__ = ("code",)

    def __init__(self, code):
        self.code = code


@dataclass(frozen=True)
class Declined(Exception):
    reason: str


class Unprintable(Exception):
    def __str__(self):
        return self.missing


@pytest.mark.parametrize(
    ("error", "attributes"),
    [
        (OutOfStock("A", left=0), ["left"]),
        (Slotted(7), ["code"]),
        (Declined("expired"), ["reason"]),
        (KeyError(("a", 1)), ["args"]),
        (FileNotFoundError(2, "No such file", "a.txt"), ["errno", "strerror", "filename"]),
        (OSError(18, "Cross-device link", "a", None, "b"), ["filename2"]),
        (TimeoutError(), ["args"]),
        (UnicodeDecodeError("utf-8", b"\xff", 0, 1, "invalid"), ["object", "start", "reason"]),
        (json.JSONDecodeError("Expecting value", "{", 1), ["pos", "lineno", "msg"]),
        (subprocess.CalledProcessError(2, ["ls"], b"out"), ["returncode", "cmd", "stdout"]),
        (SyntaxError("invalid syntax", ("a.py", 1, 2, "x x")), ["lineno", "text"]),
        (ModuleNotFoundError("No module named 'a'", name="a"), ["name"]),
        (StopIteration(3), ["value"]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_an_exception_comes_back_with_its_class_message_and_attributes(error, attributes):
    copy = through_json(error)
    assert (type(copy), str(copy)) == (type(error), str(error))
    assert [getattr(copy, name) for name in attributes] == [getattr(error, name) for name in attributes]


def test_causes_reasons_and_groups_come_back():
    error = urllib.error.URLError(ConnectionRefusedError(111, "Refused"))
    error.__cause__ = ExceptionGroup("both", [OutOfStock("A", left=1), ValueError(error)])
    copy = through_json(error)
    assert (type(copy.reason), copy.reason.errno, str(copy)) == (ConnectionRefusedError, 111, str(error))
    assert copy.__cause__.subgroup(OutOfStock).exceptions[0].left == 1


def test_a_class_that_is_not_loaded_is_stood_in_for_by_its_nearest_base():
    data = encode_exception(OutOfStock("A", left=0))
    data["types"][0] = "shop.errors:SoldOut"
    copy = decode_exception(data)
    assert (type(copy).__name__, isinstance(copy, LookupError), str(copy), copy.left) == (
        "SoldOut",
        True,
        "A: 0 left",
        0,
    )


def test_live_objects_and_a_broken_message_do_not_hide_the_failure():
    error = Unprintable(pickle, 1)
    error.connection = object()
    copy = through_json(error)
    assert (type(copy), copy.connection, copy.args[1]) == (Unprintable, None, 1)


def test_a_validation_error_is_caught_as_one_and_reads_the_same():
    pydantic = pytest.importorskip("pydantic")
    from pydantic_core import PydanticCustomError

    class Refund(pydantic.BaseModel):
        order: int
        amount: int = pydantic.Field(gt=0)
        reason: str
        note: str
        code: str

        @pydantic.field_validator("note", "code")
        def refused(cls, text):
            raise ValueError("too rude") if text == "!" else PydanticCustomError("code", "no {code}", {"code": text})

    with pytest.raises(pydantic.ValidationError) as caught:
        Refund(order="seven", amount=-1, note="!", code="X")
    copy = through_json(caught.value)
    assert (type(copy), str(copy), copy.json()) == (pydantic.ValidationError, str(caught.value), caught.value.json())
