"""The members of the project's classes, through their bases and subclasses."""

import functools
from collections import defaultdict
from typing import TYPE_CHECKING

from arcops.lint.flow.library import fields_of
from arcops.lint.flow.values import METHOD, UNORDERED, Value, known, new_set, unless_generic
from arcops.lint.observers import COMMON_METHODS
from arcops.lint.summary import terms as t
from arcops.lint.summary.terms import Module, Place, Term

if TYPE_CHECKING:
    from arcops.lint.flow.solver import Solver

_FAMILY_MAX = 24
ClassKey = tuple[Module, int]


class Classes:
    def __init__(self, solver: "Solver") -> None:
        self._solver = solver
        self._by_base: defaultdict[str, list[ClassKey]] = defaultdict(list)
        for module in solver.project.modules:
            for index, summary in enumerate(module.classes):
                for name in summary.base_names:
                    self._by_base[name].append((module, index))
        self.lineage, self.descendants = functools.cache(self._lineage), functools.cache(self._descendants)
        self._owners = functools.cache(_owners_by_member)

    def _lineage(self, module: Module, index: int) -> tuple[list[ClassKey], list[str]]:
        """A class and its bases in the project, then the names of the others, with "?" for any that is unknown."""
        own, foreign = [(module, index)], []
        for home, each in own:
            for base in home.classes[each].bases:
                values = self._solver.of(home, base[1] if t.tag_of(base) == t.ITEM else base)
                for value in values:
                    if value.tag != t.CLASS:
                        foreign.append(value.name if value.tag == t.LIBRARY else "?")
                    elif value[2:4] not in own and len(own) < _FAMILY_MAX:
                        own.append(value[2:4])
                if not values:
                    foreign.append("?")
        return own, foreign

    def _descendants(self, module: Module, index: int) -> list[ClassKey]:
        found = [(module, index)]
        for home, each in found:
            for child in self._by_base.get(home.classes[each].name, ())[: _FAMILY_MAX * 4]:
                if len(found) < _FAMILY_MAX and child not in found and (home, each) in self.lineage(*child)[0]:
                    found.append(child)
        return found[1:]

    def is_set(self, made: Value) -> bool:
        own, foreign = self.lineage(made.module, made.inner)
        is_set = any(name in ("builtins.set", "builtins.frozenset") for name in foreign)
        return is_set and not any("__iter__" in home.classes[index].members for home, index in own)

    def instances(self, made: Value, module: Module, place: Place) -> list[Value]:
        instance = Value(t.INSTANCE, "", made.module, made.inner)
        return [instance, new_set(module, None, place)] if self.is_set(made) else [instance]

    def member(self, owner: Value, name: str, *, bound: bool) -> list[Value]:
        if name == "__dict__":
            return [*self._solver.of(owner.module, fields_of(known(owner)))]
        own, foreign = self.lineage(owner.module, owner.inner)
        found: list[Value] = []
        defined = False
        for home, index in own[owner.name == "super" :]:
            summary = home.classes[index]
            if name in summary.fields:
                found += self._solver.of(home, summary.fields[name])
            if name in summary.members and not defined:
                found += self._defined(home, index, name, bound)
                defined = True
        for home, index in self.descendants(owner.module, owner.inner) if owner.name == "or subclass" else ():
            found += self._solver.of(home, home.classes[index].fields.get(name))
            if name in home.classes[index].members:
                found += self._defined(home, index, name, bound)
        if any(name in home.sorted_fields for home, _ in own):
            found = [value for value in found if value.tag != UNORDERED]
        if found or defined:
            return unless_generic(found)
        if owner.name == "super" and name in ("__repr__", "__str__") and set(foreign) <= {"builtins.object"}:
            return self._solver.library(f"builtins.object.{name}")
        inherited = [known(Value(t.LIBRARY, f"{base}()")) for base in foreign if self._solver.catalog.knows(base)]
        return self._solver.either(owner.module, [(t.ATTRIBUTE, base, name) for base in inherited])

    def _defined(self, home: Module, index: int, name: str, bound: bool) -> list[Value]:
        summary, found = home.classes[index], []
        for value in self._solver.of(home, summary.members[name]):
            function = value.module.functions[value.inner] if value.tag == t.FUNCTION else None
            if function is None or "staticmethod" in function.decorators:
                found.append(value)
            elif "property" in function.decorators or "cached_property" in function.decorators:
                found += self._solver.of(value.module, function.returns)
            else:
                found.append(value._replace(tag=METHOD) if bound or "classmethod" in function.decorators else value)
        if name in summary.declared and "__init__" not in summary.members:
            position = None if len(self.lineage(home, index)[0]) > 1 else summary.declared.index(name)
            for caller, call, _ in self._solver.callers.of_class(home, index):
                found += self._solver.of(caller, call.argument(position, name))
        return found

    def item(self, owner: Value, key: Term) -> list[Value]:
        if methods := self.member(owner, "__getitem__", bound=True):
            return [*self._solver.of(owner.module, (t.RESULT, known(*methods), 0))]
        if key in t.INDEXES:
            return self.element(owner, key[2])
        # A TypedDict's keys are its members, and so are those of `vars(owner)`.
        summary = owner.module.classes[owner.inner]
        names = [key] if type(key) is str else [*summary.declared, *summary.fields] if key is None else []
        return [value for name in names for value in self.member(owner, name, bound=True)]

    def element(self, owner: Value, position: int | None) -> list[Value]:
        summary = owner.module.classes[owner.inner]
        if "NamedTuple" in summary.base_names:
            names = summary.declared if position is None else summary.declared[position : position + 1]
            return [value for name in names for value in self.member(owner, name, bound=True)]
        iterator = (t.RESULT, known(*self.member(owner, "__iter__", bound=True)), 0)
        return [*self._solver.of(owner.module, (t.ELEMENT, iterator, None))]

    def only_member(self, module: Module, name: str) -> list[Value]:
        """A guess for an object of unknown type: the one class in this module that has such a member."""
        owners = () if name in COMMON_METHODS or name.startswith("__") else self._owners(module).get(name, ())
        return self.member(Value(t.INSTANCE, "", module, owners[0]), name, bound=True) if len(owners) == 1 else []


def _owners_by_member(module: Module) -> dict[str, list[int]]:
    owners: dict[str, list[int]] = {}
    for index, summary in enumerate(module.classes):
        for name in summary.members | summary.fields:
            owners.setdefault(name, []).append(index)
    return owners
