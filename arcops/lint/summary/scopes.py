"""What each name stands for at each point of a walk through one file: which assignment it has, and what the tests
passed on the way there tell about its value.
"""

import ast
from collections.abc import Iterator, Sequence

from arcops.lint.observers import SET_TYPES
from arcops.lint.summary import terms as t
from arcops.lint.summary.terms import MODULE_LEVEL, Mark, Module, Term, Use

Changes = dict[str, int]

_SCALAR_TYPES = ("str", "bytes", "int", "float", "bool")
_CONTAINERS = {"dict": t.DICT, "Mapping": t.DICT, "list": t.LIST, "Sequence": t.LIST, "tuple": t.TUPLE}
_AT_MOST_ONE = {
    True: ((ast.Eq, 1), (ast.LtE, 1), (ast.Lt, 2), (ast.Eq, 0)),
    False: ((ast.NotEq, 1), (ast.Gt, 1), (ast.GtE, 2)),
}
_ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)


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


def facts(test: ast.expr, holds: bool) -> Iterator[tuple[ast.expr, str]]:
    """Expressions, each with "set" if it is one, or with what it is not: "None", "unordered", "dict" and so on."""
    if type(test) is ast.Compare:
        left, operator, right = test.left, type(test.ops[0]), test.comparators[0]
        if type(right) is not ast.Constant:
            return
        if right.value is None and operator is (ast.IsNot if holds else ast.Is):
            yield left, "None"
        elif _is_call(left, "len", 1) and (operator, right.value) in _AT_MOST_ONE[holds]:
            yield left.args[0], "unordered"  # type: ignore[attr-defined]
    elif type(test) is ast.UnaryOp and type(test.op) is ast.Not:
        yield from facts(test.operand, not holds)
    elif type(test) is ast.BoolOp and holds == (type(test.op) is ast.And):
        for value in test.values:
            yield from facts(value, holds)
    elif type(test) is ast.Call and _is_call(test, "isinstance", 2):
        types = [last_name(node) for node in _alternatives(test.args[1])]
        if holds and all(name in _SCALAR_TYPES for name in types):
            yield test.args[0], "compound"
        elif holds != any(name in SET_TYPES for name in types):
            yield test.args[0], "unordered"
        elif holds:
            yield test.args[0], "set"
        yield from [(test.args[0], tag) for tag in _containers_ruled_out(types, holds)]


def _containers_ruled_out(types: list[str], holds: bool) -> Sequence[str]:
    if not holds:
        return [_CONTAINERS[name] for name in types if name in _CONTAINERS]
    return (t.DICT, t.LIST, t.TUPLE) if SET_TYPES.issuperset(types) else ()


def subject_of(test: ast.expr) -> tuple[ast.expr, bool]:
    """What a test asks about, such as `seed` in `seed is None`, and whether the test holds when that is true."""
    if type(test) is ast.UnaryOp and type(test.op) is ast.Not:
        subject, when = subject_of(test.operand)
        return subject, not when
    if type(test) is ast.Compare and type(test.ops[0]) in (ast.Is, ast.IsNot):
        match test.comparators:
            case [ast.Constant(value)]:
                return test.left, bool(value) == (type(test.ops[0]) is ast.Is)
    return test, True


def _is_call(node: ast.expr, name: str, arguments: int) -> bool:
    return type(node) is ast.Call and len(node.args) == arguments and last_name(node) == name


def _alternatives(types: ast.expr) -> list[ast.expr]:
    if type(types) is ast.BinOp:
        return [*_alternatives(types.left), types.right]
    return types.elts if type(types) is ast.Tuple else [types]


def running_extreme(node: ast.If) -> str | None:
    """The name `best` in `if value > best: best = value`, which ends the same in any order."""
    test = node.test.values[-1] if type(node.test) is ast.BoolOp else node.test
    match test, node.body:
        case ast.Compare(left, [operator], [right]), [ast.Assign([ast.Name(best)], value), *_]:
            for one, other in ((left, right), (right, left)):
                if type(operator) in _ORDERINGS and last_name(one) == best and ast.dump(other) == ast.dump(value):
                    return best
    return None
