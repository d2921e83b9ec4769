"""The `random.Random` interface over the door. Each call is one draw, recorded as its result."""

import random
from collections.abc import Callable, MutableSequence, Sequence
from typing import Any, NoReturn, TypeVar

_T = TypeVar("_T")
_NUMBER_METHODS = (
    *("random", "getrandbits", "randbytes", "randrange", "randint", "uniform", "triangular", "gauss"),
    *(name for name in vars(random.Random) if name.endswith("variate")),
)

Take = Callable[[list[Any], Callable[[random.Random], Any]], Any]


class DoorRandom(random.Random):
    """Choices among items are drawn as positions, so the items themselves need not be data."""

    def __init__(self, take: Take) -> None:
        self._take = take

    def seed(self, *_: Any, **__: Any) -> None:
        """Does nothing, as with SystemRandom: the door's seed decides."""

    def getstate(self) -> NoReturn:
        raise NotImplementedError("A door's rng has no state of its own. Close `rng` with a seed instead.")

    def setstate(self, state: Any) -> NoReturn:
        self.getstate()

    def _draw(self, method: str, *args: Any, **kwargs: Any) -> Any:
        request = [method, *args, kwargs] if kwargs else [method, *args]
        return self._take(request, lambda source: getattr(source, method)(*args, **kwargs))

    def _positions(self, method: str, count: int, *args: Any, **kwargs: Any) -> Any:
        options = {name: value for name, value in kwargs.items() if value is not None}
        request = [method, count, *args, options] if options else [method, count, *args]
        return self._take(request, lambda source: getattr(source, method)(range(count), *args, **options))

    def choice(self, seq: Any) -> Any:
        return seq[self._positions("choice", len(seq))]

    def choices(self, population: Any, weights: Any = None, *, cum_weights: Any = None, k: int = 1) -> list[Any]:
        drawn = self._positions("choices", len(population), weights=_list(weights), cum_weights=_list(cum_weights), k=k)
        return [population[at] for at in drawn]

    def sample(self, population: Sequence[_T], k: int, *, counts: Any = None) -> list[_T]:
        if not isinstance(population, Sequence):
            raise TypeError("Population must be a sequence. For a set, use door.order(site, items) first.")
        return [population[at] for at in self._positions("sample", len(population), k, counts=_list(counts))]

    def shuffle(self, x: MutableSequence[Any]) -> None:
        for position, item in enumerate([x[at] for at in self._positions("sample", len(x), len(x))]):
            x[position] = item


def is_possible(request: list[Any], drawn: Any) -> bool:
    """Whether a supplied answer to a choice names items that are there."""
    if request[0] not in ("choice", "choices", "sample"):
        return True
    positions = [drawn] if request[0] == "choice" else drawn
    return type(positions) is list and all(type(at) is int and 0 <= at < request[1] for at in positions)


def _list(numbers: Any) -> list[Any] | None:
    return None if numbers is None else [number if type(number) is int else float(number) for number in numbers]


def _number_method(name: str) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: self._draw(name, *args, **kwargs)


for _name in _NUMBER_METHODS:
    setattr(DoorRandom, _name, _number_method(_name))
