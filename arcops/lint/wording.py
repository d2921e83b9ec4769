"""Why a draw is a finding, and what to write instead."""

from arcops.lint.checks.draws import Draw
from arcops.lint.checks.order import DEFAULT_REPR
from arcops.lint.checks.races import CALLBACK, SHARED_WRITE
from arcops.lint.sources import STRAY_IMPORTS, STRICT_IMPORTS

_DOOR_CALLS = {"clock": 'door.now("{site}")', "rng": 'door.rng("{site}")', "id": 'door.request_id("{site}")'}
_THROUGH_CALL = 'door.call("{site}", {short}, ...)'
_GATHER = 'Return each result and collect them with door.fan_out("{site}", function, items), or store them by index.'

_BY_KIND = {
    "clock": ("`{name}` reads the clock.", _DOOR_CALLS["clock"]),
    "rng": ("`{name}` draws from a shared or unseeded generator.", _DOOR_CALLS["rng"] + ", or a generator with a seed"),
    "id": ("`{name}` makes a name that is new in each run.", _DOOR_CALLS["id"]),
    "identity": ("`{name}` differs between processes.", _DOOR_CALLS["id"] + ", or a hashlib digest of the content"),
    "process": ("`{name}` is a fact about this process.", _THROUGH_CALL),
    "set-order": (
        "The order of a set is observed, and it differs between processes.",
        'door.order("{site}", items), or sorted(items) with a key that cannot tie',
    ),
    "fs-order": (
        "The order of a directory listing is observed, and it differs between file systems.",
        'door.order("{site}", names), or sorted(names)',
    ),
    "scheduling": ("`{name}` makes a result depend on what finishes first.", 'door.arrivals("{site}", work)'),
    "transport": (
        "`{name}` calls out without the door, so it is not recorded and a replay would go live.",
        _THROUGH_CALL + ', or door.model("{site}", complete, request) for a model',
    ),
    "environment": ("`{name}` reads the environment.", _THROUGH_CALL + ", or take the value as an argument"),
    "dict-order": ("The insertion order of a dict is observed.", 'door.order("{site}", keys), or sorted(keys)'),
}
_BY_NAME = {
    DEFAULT_REPR: (
        "An object with no __repr__ is shown as text, address included.",
        "Define __repr__, or show a name.",
    ),
    SHARED_WRITE: ("Concurrent work changes shared state in the order in which it finishes.", _GATHER),
    CALLBACK: ("A callback changes shared state in the order in which work finishes.", 'door.arrivals("{site}", work)'),
}
_FINISHED = ("The order of a set of finished work is observed.", _BY_KIND["scheduling"][1])


def explain(draw: Draw, scope: str) -> tuple[str, str]:
    """The message and the fix. `scope` names the function or module, to suggest a site from."""
    name = draw.name.removeprefix("builtins.").removeprefix("?").replace(".naive()", ".datetime()")
    name = name.replace(".relative()", ".Path()")
    if draw.kind == "import":
        call = _DOOR_CALLS[(STRAY_IMPORTS | STRICT_IMPORTS)[name]].format(site="site")
        return f"`{name}` is imported outside the door.", f"{call}; an import for annotations alone is fine"
    by_kind = _FINISHED if draw.kind == "scheduling" and not name else _BY_KIND[draw.kind]
    message, fix = _BY_NAME.get(draw.name, by_kind)
    short = name.rpartition(".")[2] if name and draw.name not in _BY_NAME else "order"
    words = {"name": name, "short": short if draw.called else "lambda: ...", "site": f"{scope}.{short.strip('_')}"}
    return message.format(**words), fix.format(**words).replace("lambda: ..., ...", "lambda: ...")
