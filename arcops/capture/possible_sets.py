"""Places that would show the order of a set, if they were given one.

The linter's resolver reads one module at a time, so it cannot know what another module or a library passes in.
"""

import ast
from collections.abc import Iterator

from arcops.lint.resolve import DrawPlace

POSSIBLE_SET = "possible-set"

_SHOW_ORDER = ("list", "tuple", "iter", "enumerate", "zip", "map", "filter", "str", "repr", "print")
_METHODS_THAT_SHOW_ORDER = ("join", "format", "fromkeys")
_HIDE_ORDER = ("sorted", "set", "frozenset", "len", "any", "all", "sum", "min", "max")
_GIVE_NO_SET = (*_SHOW_ORDER, "range", "sorted", "reversed", "len", "open", "items", "keys", "values", "split")
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def possible_sets(node: ast.AST, scope: tuple[str, ...] = (), *, hidden: bool = False) -> Iterator[DrawPlace]:
    """`hidden` says that `node` is the argument of a call that is blind to its order."""
    if isinstance(node, ast.Assert):  # pytest would explain the added call in each failure.
        return
    if isinstance(node, _SCOPES):
        if any(word in ast.unparse(each) for each in node.decorator_list for word in ("jit", "vectorize")):
            return  # Numba and its like compile the bytecode, and refuse a call into Python.
        scope = (*scope, node.name)
    for operand in () if hidden else filter(_may_be_a_set, _shown_by(node)):
        yield DrawPlace(operand, POSSIBLE_SET, "", ".".join(scope), False)
    for child in ast.iter_child_nodes(node):
        yield from possible_sets(child, scope, hidden=_callee(node) in _HIDE_ORDER)


def _shown_by(node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.For():
            return [node.iter]
        case ast.ListComp() | ast.DictComp() | ast.GeneratorExp():
            return [loop.iter for loop in node.generators if not loop.is_async]
        case ast.FormattedValue():
            return [node.value]
        case ast.List() | ast.Tuple() if isinstance(node.ctx, ast.Load):
            return [item.value for item in node.elts if isinstance(item, ast.Starred)]
        case ast.Call(func=ast.Name(id=name)) if name in _SHOW_ORDER:
            return node.args
        case ast.Call(func=ast.Attribute(attr=name)) if name in _METHODS_THAT_SHOW_ORDER:
            return [*node.args, *(keyword.value for keyword in node.keywords)]
    return []


def _may_be_a_set(node: ast.expr) -> bool:
    if isinstance(node, ast.BinOp):
        return isinstance(node.op, ast.BitOr | ast.BitAnd | ast.BitXor | ast.Sub)
    kinds = ast.Name | ast.Attribute | ast.Subscript | ast.Call | ast.Await | ast.BoolOp | ast.IfExp
    return isinstance(node, kinds) and _callee(node) not in _GIVE_NO_SET


def _callee(node: ast.AST) -> str:
    function = node.func if isinstance(node, ast.Call) else None
    return getattr(function, "id", None) or getattr(function, "attr", "")
