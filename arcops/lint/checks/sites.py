"""Draws that do go through the door, and their names."""

from collections.abc import Iterator
from typing import NamedTuple

from arcops.lint.flow.reach import Reach
from arcops.lint.flow.solver import Solver
from arcops.lint.flow.values import MODULE, TEXT
from arcops.lint.sources import DOOR_METHODS
from arcops.lint.summary import terms as t
from arcops.lint.summary.terms import Module, Place, Term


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
