"""The values that an annotation promises."""

from typing import TYPE_CHECKING

from arcops.lint.flow.values import MODULE, Value, new_set
from arcops.lint.observers import LIST_TYPES, MAPPING_TYPES, SET_TYPES
from arcops.lint.summary import terms as t
from arcops.lint.summary.terms import Module, Place, Term

if TYPE_CHECKING:
    from arcops.lint.flow.solver import Solver

_TRANSPARENT = ("Optional", "Annotated", "Final", "ClassVar", "Required", "NotRequired", "ReadOnly", "Awaitable")
_SCALARS = ("builtins.int", "builtins.float", "builtins.str")


def instances_of(solver: "Solver", module: Module, hint: Term, place: Place) -> list[Value]:
    tag = t.tag_of(hint)
    parameters: list[Term] = [None]
    if tag == t.OPERATION:
        return solver.either(module, [(t.HINT, side, place) for side in hint[2:]])
    if tag == t.EITHER:
        return solver.either(module, [(t.HINT, side, place) for side in hint[1]])
    if tag == t.ITEM:
        listed = hint[2][1] if t.tag_of(hint[2]) == t.TUPLE and hint[2][1] else (hint[2],)
        hint, parameters = hint[1], [(t.HINT, part, place) for part in listed]
    if alias := _alias(solver, module, hint):
        return [*solver.of(alias[0], (t.HINT, alias[1], alias[2] or place))]
    found: list[Value] = []
    for value in solver.of(module, hint):
        if value.tag == t.CLASS:
            made = solver.classes.instances(value, module, place)
            found += [made[0]._replace(name="or subclass"), *made[1:]]
        elif value.tag == t.LIBRARY:
            found += _library_type(solver, module, value.name, parameters, place)
    return found


def _alias(solver: "Solver", module: Module, hint: Term) -> tuple[Module, Term, Place] | None:
    """What a name such as `Tags = set[str]` stands for."""
    term = module.cells[hint][0] if type(hint) is int and module.cells[hint] else hint
    if t.tag_of(term) == t.ATTRIBUTE:
        for value in solver.of(module, term[1]):
            if value.tag == MODULE and term[2] in value.module.names:
                return value.module, value.module.names[term[2]], value.module.places.get(term[2], 0)
    return (module, term, 0) if t.tag_of(term) in (t.ITEM, t.OPERATION, t.EITHER) else None


def _library_type(solver: "Solver", module: Module, name: str, parameters: list[Term], place: Place) -> list[Value]:
    leaf = name.rpartition(".")[2]
    if leaf in SET_TYPES:
        return [new_set(module, parameters[0], place)]
    if leaf in MAPPING_TYPES:
        return [Value(t.DICT, "", module, ((parameters[0],), (parameters[-1],)))]
    if leaf in LIST_TYPES:
        return [Value(t.LIST, "list", module, parameters[0])]
    if leaf in ("tuple", "Tuple"):
        return [Value(t.TUPLE, "", module, tuple(parameters))]
    if leaf == "Union" or leaf in _TRANSPARENT:
        return solver.either(module, parameters if leaf == "Union" else parameters[:1])
    if name in _SCALARS:
        return [Value(t.SCALAR, leaf)]
    return solver.library(f"{name}()") if solver.catalog.knows(name) and leaf != "object" else []
