"""Marking a local tool, so that a run records its result and a replay does not run it."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

from arcops.capture.place import described
from arcops.entropy import calls
from arcops.entropy.question import Question
from arcops.entropy.session import JsonText, Session, ambient
from arcops.errors import ArcopsError
from arcops.tape.format import Notes
from arcops.tape.values import to_text

_F = TypeVar("_F", bound=Callable[..., Any])


def effect(function: _F) -> _F:
    """Mark a function, sync or async, that changes the world. Outside a run it is called as before.

    In a run it is one draw, whatever it does inside. Its result has to be data; its arguments need not be.
    """
    if not callable(function) or inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise ArcopsError(
            f"@arcops.effect cannot mark {function!r:.80}. Put it directly above a function that returns its result."
        )
    site = _site_of(function)

    def ask(session: Session, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Question:
        request: dict[str, Any] = {"args": [described(value) for value in args]}
        if kwargs:
            request["kwargs"] = {name: described(value) for name, value in kwargs.items()}
        return session.ask("reply", site, JsonText(to_text(request)), Notes(writes=True))

    def marked(*args: Any, **kwargs: Any) -> Any:
        if (session := ambient()) is None:
            return function(*args, **kwargs)
        return calls.call(session, ask(session, args, kwargs), lambda: function(*args, **kwargs))

    async def marked_async(*args: Any, **kwargs: Any) -> Any:
        if (session := ambient()) is None:
            return await function(*args, **kwargs)
        return await calls.acall(session, ask(session, args, kwargs), lambda: function(*args, **kwargs))

    return cast(_F, functools.wraps(function)(marked_async if inspect.iscoroutinefunction(function) else marked))


def _site_of(function: Any) -> str:
    """The same whether its file is run as a script or imported."""
    named = function if hasattr(function, "__qualname__") else type(function)
    module, scope = named.__module__, getattr(inspect.unwrap(named), "__globals__", {})
    if module == "__main__" and "__file__" in scope:
        module = scope["__spec__"].name if scope.get("__spec__") else Path(scope["__file__"]).stem
    return f"{module}.{named.__qualname__.replace('<locals>.', '')}"
