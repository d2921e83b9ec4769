"""Skipping the sleep that a library takes after a fault which came from a tape.

Libraries are not rewritten, so the sleep functions are replaced, but only between such a fault and the next attempt.
"""

import functools
import sys
import threading
from collections.abc import Callable
from typing import Any

from arcops.entropy import scopes
from arcops.entropy.scopes import Scope

_SLEEPERS = ("time", "asyncio", "anyio")

_lock = threading.RLock()
_expected: dict[Scope, None] = {}
_originals: dict[str, Callable[..., Any]] = {}


def expect(scope: Scope) -> None:
    with _lock:
        for name in _SLEEPERS if not _expected else ():
            if (module := sys.modules.get(name)) is not None:
                _originals[name] = module.sleep
                vars(module)["sleep"] = functools.partial(_sleep, module.sleep)
        _expected[scope] = None


def forget(scope: Scope | None) -> None:
    if not _expected:
        return
    with _lock:
        for each in [each for each in _expected if each is scope or each.owner.finished]:
            del _expected[each]
        while _originals and not _expected:
            name, original = _originals.popitem()
            if is_replacement(sys.modules[name].sleep):  # Or someone has put their own there since.
                vars(sys.modules[name])["sleep"] = original


def is_replacement(function: Any) -> bool:
    return type(function) is functools.partial and function.func is _sleep


def _sleep(original: Callable[..., Any], delay: Any, *args: Any, **kwargs: Any) -> Any:
    scope = scopes.current()
    # arcops's own sleeps are time-outs, not back-offs.
    if scope in _expected and delay and not sys._getframe(1).f_globals.get("__name__", "").startswith("arcops."):
        delay = 0
        forget(scope)
    return original(delay, *args, **kwargs)
