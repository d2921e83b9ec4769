"""What the outcome of a test tells about a variable."""

import ast
from collections.abc import Iterator, Sequence

from arcops.lint.observers import SET_TYPES
from arcops.lint.summary import terms as t
from arcops.lint.summary.scopes import last_name

_SCALAR_TYPES = ("str", "bytes", "int", "float", "bool")
_CONTAINERS = {"dict": t.DICT, "Mapping": t.DICT, "list": t.LIST, "Sequence": t.LIST, "tuple": t.TUPLE}
_AT_MOST_ONE = {
    True: ((ast.Eq, 1), (ast.LtE, 1), (ast.Lt, 2), (ast.Eq, 0)),
    False: ((ast.NotEq, 1), (ast.Gt, 1), (ast.GtE, 2)),
}
_ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)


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
