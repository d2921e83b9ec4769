from datetime import date
from typing import Annotated, Literal, NotRequired, TypedDict

import pytest

from arcops import Agent, ArcopsError, tool
from arcops.kernel.tools import is_strict, violation
from tests.kernel.scripted import Scripted


class Address(TypedDict):
    city: str
    floor: NotRequired[int]


@tool(writes=True)
def ship(
    order: Annotated[int, "The order's number"],
    to: Address,
    speed: "Literal['slow', 'fast']",
    idempotency_key: str,
    weights: list[float] | None = None,
):
    """Send a parcel."""
    return order, speed


GOOD = {"order": 7, "to": {"city": "Oslo"}, "speed": "fast"}


def test_the_schema_follows_the_annotations_and_hides_the_key():
    assert (ship.name, ship.description, ship.writes) == ("ship", "Send a parcel.", True)
    assert ship.parameters["required"] == ["order", "to", "speed"]
    assert ship.parameters["properties"] == {
        "order": {"type": "integer", "description": "The order's number"},
        "to": {
            "type": "object",
            "properties": {"city": {"type": "string"}, "floor": {"type": "integer"}},
            "required": ["city"],
            "additionalProperties": False,
        },
        "speed": {"type": "string", "enum": ["slow", "fast"]},
        "weights": {"anyOf": [{"type": "array", "items": {"type": "number"}}, {"type": "null"}]},
    }


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"weights": [1, 2.5]}, None),
        ({"weights": None}, None),
        ({"order": True}, "a.order must be of type integer"),
        ({"speed": "soon"}, 'a.speed must be one of ["slow", "fast"]'),
        ({"to": {}}, "a.to lacks city"),
        ({"weights": [1, "2"]}, "a.weights[1] must be of type number"),
        ({"idempotency_key": "mine"}, "a has no field idempotency_key"),
    ],
)
def test_arguments_are_checked(change, words):
    assert violation(ship.parameters, GOOD | change, "a") == words


def test_bound_arguments_are_out_of_the_models_reach():
    bound = ship.bind(order=7, to={"city": "Oslo"}, weights=None)
    assert violation(bound.parameters, {"speed": "fast", "order": 8}, "a") == "a has no field order"
    assert bound(speed="slow", idempotency_key="k") == (7, "slow")
    assert is_strict(bound.parameters)
    assert not is_strict(ship.parameters)
    with pytest.raises(ArcopsError, match="no free parameter colour"):
        ship.bind(colour="red")


def untyped(order): ...
def variadic(*orders: int): ...
def dated(day: date): ...


@pytest.mark.parametrize(
    ("function", "words"), [(untyped, "no type"), (variadic, "by name"), (dated, "carry date"), (lambda: 1, "name=")]
)
def test_a_function_that_cannot_be_a_tool_is_refused_at_once(function, words):
    with pytest.raises(ArcopsError, match=words):
        tool(function)


@pytest.mark.parametrize(("tools", "words"), [([dated], "not a tool"), ([ship, ship], "Two tools"), (set(), "a list")])
def test_a_bad_list_of_tools_is_refused(tools, words):
    with pytest.raises(ArcopsError, match=words):
        Agent(Scripted(), tools)
