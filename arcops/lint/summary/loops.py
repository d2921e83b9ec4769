"""Read loops, noting what could show the order in which their passes ran."""

import ast
from collections.abc import Callable, Iterator
from typing import Any

from arcops.lint.summary import terms as t
from arcops.lint.summary.expressions import Expressions
from arcops.lint.summary.scopes import last_name
from arcops.lint.summary.terms import Loop, Place, Term, Use

_BLOCKS: dict[type, tuple[str, ...]] = {
    **dict.fromkeys((ast.If, ast.For, ast.AsyncFor, ast.While), ("body", "orelse")),
    **dict.fromkeys((ast.With, ast.AsyncWith, ast.ExceptHandler, ast.match_case), ("body",)),
    **dict.fromkeys((ast.Try, ast.TryStar), ("body", "handlers", "orelse", "finalbody")),
    ast.Match: ("cases",),
}


class Loops(Expressions):
    def __init__(self, path: str, place: Callable[[Any], Place]) -> None:
        super().__init__(path, place)
        self.drains: dict[ast.stmt, Use] = {}  # Statements that take the next item of a `while` loop.

    def block(self, body: list[ast.stmt]) -> bool:
        raise NotImplementedError

    def run_for(self, node: ast.For | ast.AsyncFor) -> None:
        loop, use = self.new_loop()
        if _steers_walk(node):
            use = t.BLIND
        iterable = self.term(node.iter, use)
        self.observe("iterated", iterable, node.iter, use)
        if type(node) is ast.AsyncFor:
            self.waits(iterable, node.iter)
        self._repeat(node, loop, lambda: self.assign(node.target, (t.ELEMENT, iterable, None)))

    run_asyncfor = run_for

    def run_while(self, node: ast.While) -> None:
        loop, use = self.new_loop()
        match node.body[0]:
            case ast.Assign(value=ast.Call(ast.Attribute(work, "pop" | "popleft"))):
                if last_name(work) == last_name(node.test):
                    self.drains[node.body[0]] = use  # `while work: item = work.pop()` is a loop over the work.
        self._repeat(node, loop, lambda: self.term(node.test, t.BLIND))

    def _repeat(self, node: ast.For | ast.AsyncFor | ast.While, loop: Loop, begin: Callable[[], object]) -> None:
        """Read a loop's body once. A name that it assigns gets a cell that also takes the last pass's value."""
        scope, carried = self.scope, {}
        for name in _assigned(node.body):
            if name in scope.names and name not in carried:
                carried[name] = cell = self.cell()
                self.flow(scope.names[name], cell)
                scope.bind(name, cell)
        mark, loop.start = len(scope.journal), self.mark()
        self.loops.append(loop)
        begin()
        self.block(node.body)
        self.loops.pop()
        loop.end, variables = self.mark(), []
        for name, last in scope.undo(mark).items():
            if name in carried:
                self.flow(last, carried[name])
            after = self.cell()  # A cell of its own tells the uses after the loop from those in it.
            self.flow(last, after)
            if name in scope.names:
                self.flow(scope.names[name], after)
            scope.bind(name, after)
            variables.append((carried.get(name), last, after))
        loop.variables += tuple(variables)
        self.block(node.orelse)

    def run_break(self, node: ast.Break) -> None:
        if self.loops:
            self.loops[-1].exits += (t.OTHER,)

    def leave(self, node: ast.expr | None, term: Term, use: Use) -> None:
        """Note a `return`, or with no use a `raise`, in each loop that it ends."""
        names = [part.id for part in ast.walk(node) if type(part) is ast.Name] if node else []
        newest = max([self.scope.names.get(name, 0) for name in names], default=-1)
        for loop in self.loops:
            if newest >= loop.start[2]:
                loop.outputs += ((use, "pick"),)
            elif use:
                loop.exits += (term,)


def _statements(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Those of a block and of the blocks in it, but not of the functions and classes that it defines."""
    found = list(body)
    for node in found:
        for block in _BLOCKS.get(type(node), ()):
            found += getattr(node, block)
    return iter(found)


def _assigned(body: list[ast.stmt]) -> Iterator[str]:
    for node in _statements(body):
        if type(node) is ast.Assign:
            for target in node.targets:
                yield from [part.id for part in getattr(target, "elts", (target,)) if type(part) is ast.Name]
        elif (type(node) is ast.AugAssign or type(node) is ast.AnnAssign) and type(node.target) is ast.Name:
            yield node.target.id


def _steers_walk(loop: ast.For | ast.AsyncFor) -> bool:
    """Sorting the folders of os.walk in place fixes the order in which it descends."""
    parts = getattr(loop.target, "elts", [])
    if len(parts) < 3 or "walk" not in last_name(loop.iter):
        return False
    for node in _statements(loop.body):
        match node:
            case ast.Expr(ast.Call(ast.Attribute(folders, "sort" | "clear"))) | ast.Assign(
                [ast.Subscript(folders)], ast.Call(ast.Name("sorted"))
            ) if last_name(folders) == last_name(parts[1]):
                return True
    return False
