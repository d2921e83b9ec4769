"""Which assignment each name stands for, at each point of a walk through one file."""

import ast
from collections.abc import Sequence

from arcops.lint.summary.terms import MODULE_LEVEL, Mark, Module, Term, Use

Changes = dict[str, int]


def last_name(node: ast.AST) -> str:
    if type(node) is ast.Call:
        node = node.func
    return node.id if type(node) is ast.Name else node.attr if type(node) is ast.Attribute else ""


class Scope:
    """The names of a module, class or function. A journal lets a branch be undone in the time that it took to make."""

    __slots__ = ("ever", "function", "is_class", "journal", "names", "outer", "parent", "prefix")

    def __init__(self, parent: "Scope | None", function: int, prefix: str, *, is_class: bool = False) -> None:
        self.parent, self.function, self.prefix, self.is_class = parent, function, prefix, is_class
        self.names: dict[str, int] = {}
        self.ever: dict[str, int] = {}  # Also holds names bound only on paths that have ended.
        self.outer: dict[str, Scope] = {}  # Names declared global or nonlocal, and their homes.
        self.journal: list[tuple[str, int | None]] = []

    def bind(self, name: str, cell: int) -> None:
        self.journal.append((name, self.names.get(name)))
        self.names[name] = self.ever[name] = cell

    def undo(self, mark: int) -> Changes:
        """Take back the bindings made since the journal had this length, and return them."""
        changes: Changes = {}
        while len(self.journal) > mark:
            name, before = self.journal.pop()
            changes.setdefault(name, self.names[name])
            if before is None:
                del self.names[name]
            else:
                self.names[name] = before
        return changes

    def find(self, name: str) -> int | None:
        """Functions are read after the scope around them, so they see its names as it left them."""
        scope: Scope | None = self
        while scope is not None:
            if name in scope.ever and (scope is self or not scope.is_class):
                if name in scope.names:
                    return scope.names[name]
                if scope.parent is not None or scope is not self:
                    return scope.ever[name]
            scope = scope.parent
        return None


class Bindings:
    """Cells and their names. The base of the classes that read a file."""

    def __init__(self, path: str) -> None:
        self.module = Module(path)
        self.top = self.scope = Scope(None, MODULE_LEVEL, "")
        self.cells: list[list[Term]] = []
        self.uses: list[list[Use]] = []

    def cell(self, *terms: Term) -> int:
        self.cells.append([*terms])
        self.uses.append([])
        return len(self.cells) - 1

    def mark(self) -> Mark:
        return len(self.module.calls), len(self.module.writes), len(self.cells)

    def flow(self, source: int, target: int) -> None:
        self.module.continued.add(target)
        self.cells[target].append(source)
        self.uses[source].append(target)

    def bind(self, name: str, cell: int) -> None:
        scope = self.scope
        if name in scope.outer:
            home = scope.outer[name]
            if name not in home.names:
                home.bind(name, self.cell())
            self.cells[home.names[name]].append(cell)
            self.uses[cell].append(home.names[name])
        scope.bind(name, cell)

    def join(self, branches: Sequence[Changes]) -> None:
        """Continue after branches that meet again."""
        for name in {name: None for changes in branches for name in changes}:
            before = self.scope.names.get(name)
            cells = [cell for changes in branches if (cell := changes.get(name, before)) is not None]
            joined = cells[0]
            if len(cells) > 1:
                joined = self.cell()
                for cell in dict.fromkeys(cells):
                    self.flow(cell, joined)
            self.scope.bind(name, joined)
