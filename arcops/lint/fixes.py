"""Edits to a user's source. Each changes nothing else in the file, comments and line ends included."""

import ast
import difflib

_TAKE_ANY_ITERABLE = ("list", "tuple", "iter", "enumerate", "zip", "map", "filter", "join", "fromkeys", "extend")


def with_sorted(source: str, tree: ast.Module, node: ast.expr) -> str | None:
    """`source` with `sorted(...)` round a set. None where a list would not do in its place, as before `.pop()`."""
    parent = next((each for each in ast.walk(tree) if node in ast.iter_child_nodes(each)), None)
    callee = parent.func if isinstance(parent, ast.Call) and node in parent.args else None
    is_iterated = isinstance(parent, ast.Starred) or getattr(parent, "iter", None) is node
    if not (is_iterated or (getattr(callee, "id", None) or getattr(callee, "attr", None)) in _TAKE_ANY_ITERABLE):
        return None
    lines = source.encode().splitlines(keepends=True)  # Columns count bytes.
    assert node.end_lineno is not None
    for line, column, text in (
        (node.end_lineno, node.end_col_offset, b")"),
        (node.lineno, node.col_offset, b"sorted("),
    ):
        lines[line - 1] = lines[line - 1][:column] + text + lines[line - 1][column:]
    return b"".join(lines).decode()


def as_diff(path: str, before: str, after: str) -> str:
    """A patch for `git apply` or `patch -p1`."""
    lines = difflib.unified_diff(
        before.splitlines(keepends=True), after.splitlines(keepends=True), f"a/{path}", f"b/{path}", n=1
    )
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)
