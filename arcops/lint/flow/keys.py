"""What a key does to an order: whether it lets items tie in a sort or a dict, and whether its hash is salted."""

from collections.abc import Sequence

from arcops.lint.flow.solver import Solver
from arcops.lint.flow.values import METHOD
from arcops.lint.sources import expand
from arcops.lint.summary import terms as t
from arcops.lint.summary.terms import Call, Module, Term

# Attributes and dict keys that name an item, and functions that keep distinct items distinct.
_IDENTIFIERS = ("name", "path", "stem", "parts", "id", "value", "key", "index", "position", "__name__", "__qualname__")
_FAITHFUL = frozenset(
    expand("""str repr sorted tuple list int float encode dumps index fspath as_posix basename
    relative_to resolve sha256 md5 sha1 blake2b hexdigest digest""")
)
_LOSSY_CALLS = ("len", "round", "type", "splitext", "dirname", "count", "bool")
_CUTTERS = ("split", "rsplit", "partition", "rpartition", "removeprefix", "group", "search", "match", "findall")
_CASE_FOLDS = ("lower", "casefold")
_WHOLE = -1


def can_tie(solver: Solver, module: Module, call: Call, *, first_is_unique: bool = False) -> bool:
    """`first_is_unique` says that the items are pairs whose first parts differ, as a dict's items are."""
    key = call.argument(None, "key", t.NONE)
    if key == t.NONE or (call.name in ("min", "max") and _is_only_measured(module, call, key)):
        return False
    parts = _parts_kept(solver, module, key)
    return not (_WHOLE in parts or (0 in parts and (first_is_unique or 1 in parts)))


def _is_only_measured(module: Module, call: Call, key: Term) -> bool:
    """As in `len(min(words, key=len))`, where the items that tie give the same answer."""
    return key is not None and t.tag_of(call.use) == t.ARGUMENT and module.calls[call.use[1]].callee == key


def _parts_kept(solver: Solver, module: Module, key: Term) -> list[int]:
    if t.tag_of(key) == t.CALL and (getter := module.calls[key[1]]).name in ("itemgetter", "attrgetter"):
        return [part for argument in getter.arguments for part in _selected(argument)]
    for value in solver.functions(module, key)[:1]:
        function = value.module.functions[value.inner]
        for name in function.positional[value.tag == METHOD :][:1]:
            results = (t.EITHER, value.module.cells[function.returns])
            return _kept(solver, value.module, results, function.parameters[name], depth=12)
    name = key[-1] if t.tag_of(key) in (t.ATTRIBUTE, t.BUILTIN) else "".join(solver.names(module, key))
    is_ranking = name in ("get", "__getitem__") and _is_ranking(solver, module, key[1])
    return [_WHOLE] if is_ranking or name.rpartition(".")[2] in _FAITHFUL else []


def _is_ranking(solver: Solver, module: Module, table: Term) -> bool:
    """Whether the table gives each key a number of its own."""
    numbers = solver.of(module, (t.ITEM, table, None))
    return bool(numbers) and all(number.inner == t.DISTINCT for number in numbers)


def _selected(selector: Term) -> list[int]:
    if type(selector) is str:
        return [_WHOLE] if selector in _IDENTIFIERS or selector.endswith(("_id", "_name", "_index")) else []
    return [selector[2]] if selector in t.INDEXES else []


def _kept(solver: Solver, module: Module, term: Term, item: int, depth: int) -> list[int]:
    """The positions within the item, or `_WHOLE`, that the term preserves."""
    if term == item:
        return [_WHOLE]
    tag = t.tag_of(term)
    parts: Sequence[Term] = ()
    if tag == t.ITEM and _is_ranking(solver, module, term[1]):
        parts = [term[2]]
    elif tag in (t.ATTRIBUTE, t.ITEM, t.ELEMENT):
        whole = _WHOLE in _kept(solver, module, term[1], item, depth - 1)
        return [] if not whole or term[2] is None else [term[2]] if tag == t.ELEMENT else _selected(term[2])
    elif type(term) is int and term > item:
        parts = module.cells[term]
    elif tag in (t.TUPLE, t.EITHER):
        parts = term[1]
    elif tag in (t.LIST, t.PREFIX):
        parts = [term[1]]
    elif tag == t.CALL and (call := module.calls[term[1]]).name in _FAITHFUL:
        if call.name == "int" and _is_cut_from_text(module, call.argument(0, "")):
            return [_WHOLE]  # The number in a name, as in `step_12.json`.
        parts = [call.receiver, *call.arguments[:1]]
    elif tag == t.CALL and call.name in _CASE_FOLDS and t.tag_of(call.receiver) == t.ATTRIBUTE:
        parts = [call.receiver]  # Words differ by case alone, but the names of things seldom do.
    return [kept for part in parts if depth > 0 for kept in _kept(solver, module, part, item, depth - 1)]


def _is_cut_from_text(module: Module, term: Term) -> bool:
    whole = term[1] if t.tag_of(term) == t.ITEM else term
    is_cut = t.tag_of(whole) == t.CALL and module.calls[whole[1]].name in _CUTTERS
    return is_cut or (whole is not term and term[2] == t.SLICE)


def hashes_alike(solver: Solver, module: Module, term: Term, depth: int = 3) -> bool:
    """Numbers, and tuples of them, have the same hash in every process."""
    values = solver.of(module, term)
    return bool(values and depth) and all(
        all(hashes_alike(solver, value.module, part, depth - 1) for part in value.inner)
        if value.tag == t.TUPLE
        else value[:2] in (t.INT, t.FLOAT, t.TRUE, t.FALSE)
        for value in values
    )


def is_lossy(module: Module, key: Term, first_cell: int) -> bool:
    """Whether a key made in a loop is plainly shared by different items, as a length or a first letter is."""
    if type(key) is int:
        terms = module.cells[key]
        return key < first_cell or (len(terms) == 1 and terms[0] is not None and is_lossy(module, terms[0], first_cell))
    tag = t.tag_of(key)
    if tag == t.CALL:
        call = module.calls[key[1]]
        if call.name in _CASE_FOLDS and type(call.receiver) is int:
            return True
        return call.name in _LOSSY_CALLS or (t.tag_of(call.receiver) == t.ITEM and is_lossy(module, call.receiver, 0))
    if tag == t.ITEM:
        return type(key[1]) is int and (key[2] == t.SLICE or key[2] in t.INDEXES)
    return t.is_constant(key) or (bool(tag) and (key[:2] == (t.OPERATION, "%") or key[::2] == (t.ATTRIBUTE, "suffix")))
