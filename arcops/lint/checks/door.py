"""What already goes through the door.

Code that runs only inside a door call is no leak, since its draws belong to that call. The door's own calls are listed
as draw sites, with their names.
"""

from collections.abc import Iterator
from typing import NamedTuple

from arcops.lint.flow.solver import Solver
from arcops.lint.flow.uses import Uses
from arcops.lint.flow.values import METHOD, MODULE, TEXT
from arcops.lint.sources import DOOR, DOOR_METHODS, DOOR_WRAPPERS
from arcops.lint.summary import terms as t
from arcops.lint.summary.terms import Call, Function, Module, Place, Term, Use

_Place = tuple[Module, int]  # A function, or a module's top level.


class Reach:
    def __init__(self, uses: Uses, doors: list[Module]) -> None:
        """`doors` are the modules that are themselves the door."""
        self._uses, self._solver, self._doors = uses, uses.solver, doors
        self._inside: dict[_Place, bool] = {}

    def source_of(self, module: Module, call: Call) -> str | None:
        """The source that a call draws from, if it is a call of the door."""
        if call.name not in DOOR_METHODS or f"{DOOR}.{call.name}" not in self._solver.names(module, call.callee):
            return None
        classes = [value for value in self._solver.of(module, call.receiver) if value.tag == t.INSTANCE]
        only_a_namesake = classes and not any(value.module in self._doors for value in classes)
        return None if only_a_namesake and not self._is_typed(module, call) else DOOR_METHODS[call.name]

    def _is_typed(self, module: Module, call: Call) -> bool:
        classes = self._solver.classes
        values = [value for value in self._solver.of(module, call.receiver) if value.tag == t.INSTANCE]
        return any(
            value.module.classes[value.inner].name == "Entropy" or "arcops.Entropy" in classes.lineage(*value[2:4])[1]
            for value in values
        )

    def is_inside(self, module: Module, function: int) -> bool:
        """Whether the function is reached, and every way to it starts at a door call."""
        if (module, function) not in self._inside:
            self._inside[module, function] = self._search((module, function))
        return self._inside[module, function]

    def _search(self, start: _Place) -> bool:
        found, seen, entered = [start], {start}, False
        for module, index in found:
            if module in self._doors or (index != t.MODULE_LEVEL and self._is_wrapped(module, module.functions[index])):
                entered = True
                continue
            ways = [] if index == t.MODULE_LEVEL else self._ways_into(module, index)
            if not ways:
                return False
            entered |= None in ways
            for way in ways:
                if way is not None and way not in seen:
                    seen.add(way)
                    found.append(way)
        return entered

    def _is_wrapped(self, module: Module, function: Function) -> bool:
        for term in function.decorators.values():
            decorator = module.calls[term[1]].callee if t.tag_of(term) == t.CALL else term
            if any(name in DOOR_WRAPPERS for name in self._solver.names(module, decorator)):
                return True
        return False

    def _ways_into(self, module: Module, index: int) -> list[_Place | None]:
        """The functions that call this one or hand it on, with None for each time that it is given to the door."""
        function = module.functions[index]
        ways: list[_Place | None] = [
            (home, call.function) for home, call, _ in self._solver.callers.possibly_of(module, index)
        ]
        for home, (_, _, use, around) in self._uses.references_to(module, index):
            if t.tag_of(use) != t.OWNER:
                ways.append(None if self.goes_to_door(home, use) else (home, around))
        if function.name == "__call__" and function.owner is not None:
            for home, call, _ in self._solver.callers.of_class(module, function.owner):
                ways.append(None if self.goes_to_door(home, call.use) else (home, call.function))
        return ways

    def goes_to_door(self, module: Module, use: Use) -> bool:
        """Whether a callable ends up at a door call, and nowhere else."""
        found, entered = [(module, use)], False
        for home, each in found:
            if t.tag_of(each) == t.ARGUMENT and self._runs_inside(home, home.calls[each[1]]):
                entered = True
            elif (onward := self._onward(home, each)) is None:
                return False
            else:
                found += [step for step in dict.fromkeys(onward) if step not in found]
        return entered

    def _runs_inside(self, module: Module, call: Call) -> bool:
        wraps = any(name in DOOR_WRAPPERS for name in self._solver.names(module, call.callee))
        return wraps or self.source_of(module, call) in ("reply", "model")

    def _onward(self, module: Module, use: Use) -> list[tuple[Module, Use]] | None:
        """Where a callable goes next, or None if it may be called."""
        tag = t.tag_of(use)
        if type(use) is int:
            return [(module, later) for later in module.uses[use]]
        if use in (t.BLIND, t.COMPARED, t.WRITTEN) or (tag == t.OWNER and use[1].startswith("__")):
            return []
        if tag == t.HELD:
            return [(module, use[1])]
        if tag == t.FIELD:
            called = self._solver.callers.named(use[1])
            return None if called else [(home, each[2]) for home, each in self._uses.references(use[1])]
        if tag == t.CALLED:
            return [] if self._inside.get((module, module.calls[use[1]].function)) else None
        return self._passed_on(module, module.calls[use[1]], use[2]) if tag == t.ARGUMENT else None

    def _passed_on(self, module: Module, call: Call, position: int | str) -> list[tuple[Module, Use]] | None:
        if "functools.partial" in self._solver.names(module, call.callee):
            return [(module, call.use)]
        found: list[tuple[Module, Use]] = []
        for target in self._solver.functions(module, call.callee):
            function = target.module.functions[target.inner]
            found.append((target.module, function.parameter(position, bound=target.tag == METHOD)))
        return found or None


class DrawSite(NamedTuple):
    module: Module
    place: Place
    function: int
    source: str
    names: list[str]  # Empty if any of them is not literal. A prefix ends in `*`.


def draw_sites(solver: Solver, reach: Reach, module: Module) -> Iterator[DrawSite]:
    for call in module.calls:
        if call.name in DOOR_METHODS and (source := reach.source_of(module, call)):
            names = dict.fromkeys(_names(solver, module, call.argument(0, "site")))
            literal = [] if "*" in names or "" in names else list(names)
            yield DrawSite(module, call.place, call.function, source, literal)


def _names(solver: Solver, module: Module, site: Term) -> Iterator[str]:
    """Every name that the term may be. Unlike the solver, this keeps what it does not know, as a bare `*`."""
    work, seen = [(module, site, False)], set()
    for home, term, is_prefix in work:
        tag = t.tag_of(term)
        if (home, term, is_prefix) in seen:
            continue
        seen.add((home, term, is_prefix))
        if type(term) is str:
            yield term.partition("{")[0] + "*" if is_prefix else term
        elif tag == t.PREFIX or (tag == t.OPERATION and term[1] == "+"):
            work.append((home, term[1] if tag == t.PREFIX else term[2], True))
        elif tag == t.CALL and home.calls[term[1]].name == "format":
            work.append((home, home.calls[term[1]].receiver, True))
        elif options := _options(solver, home, term):
            work += [(*option, is_prefix) for option in options]
        else:
            yield "*"


def _options(solver: Solver, module: Module, term: Term) -> list[tuple[Module, Term]]:
    tag = t.tag_of(term)
    if type(term) is int or tag == t.EITHER:
        parts = module.cells[term] if type(term) is int else term[1]
        return [(module, part) for part in parts if t.tag_of(part) != t.HINT]
    if tag == t.WITHOUT:
        return [(module, term[1])]
    if tag == t.PARAMETER:
        passed = [(home, argument) for home, argument, _ in solver.callers.arguments(module, term[1], term[2])]
        return passed or [(module, module.functions[term[1]].defaults.get(term[2]))]
    if tag == t.CALL:
        targets = solver.functions(module, module.calls[term[1]].callee)
        return [(each.module, each.module.functions[each.inner].returns) for each in targets]
    if tag in (t.ELEMENT, t.ITEM):
        return [(module, value.name if value.tag == TEXT else None) for value in solver.of(module, term)]
    found: list[tuple[Module, Term]] = []
    for owner in solver.of(module, term[1]) if tag == t.ATTRIBUTE else ():
        if owner.tag == MODULE:
            found.append((owner.module, owner.module.names.get(term[2])))
        elif owner.tag in (t.CLASS, t.INSTANCE):
            for home, index in solver.classes.lineage(owner.module, owner.inner)[0]:
                cells = (home.classes[index].members.get(term[2]), home.classes[index].fields.get(term[2]))
                found += [(home, cell) for cell in cells if cell is not None]
    return found
