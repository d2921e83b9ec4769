"""Finding the class that a tape names among those already loaded. A tape never causes an import."""

import sys
import weakref

# Classes made inside functions can share a name, so the one last recorded is the best guess.
_recorded: weakref.WeakValueDictionary[str, type] = weakref.WeakValueDictionary()


def name_class(cls: type) -> str:
    name = f"{cls.__module__}:{cls.__qualname__}"
    _recorded[name] = cls
    return name


def find_class(name: str) -> type | None:
    module, _, qualified = name.partition(":")
    found: object = sys.modules.get(module)
    for part in qualified.split("."):
        # Not getattr: a module's __getattr__ may import.
        found = getattr(found, "__dict__", {}).get(part)
    if isinstance(found, type):
        return found
    if cls := _recorded.get(name) or _search(module, qualified):
        return cls
    # A generic model, such as ParsedChatCompletion[Plan], is made by the live call that a replay skips.
    return find_class(name.partition("[")[0]) if "[" in name else None


def _search(module: str, qualified: str) -> type | None:
    """The newest class of that name. A script is `__main__` in one run and has its own name in another."""
    seen, queue, found = {id(object)}, [object], None
    for cls in queue:
        if cls.__qualname__ == qualified and (cls.__module__ == module or "__main__" in (module, cls.__module__)):
            found = cls
        for child in type.__subclasses__(cls):
            if id(child) not in seen:
                seen.add(id(child))
                queue.append(child)
    return found
