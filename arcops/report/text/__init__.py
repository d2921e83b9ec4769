"""Results as terminal text: one module a kind of result, each with `render(result)`."""

import importlib

from arcops.printable import printable
from arcops.results import Result


def render_text(result: Result) -> str:
    return printable(importlib.import_module(f"{__name__}.{result.KIND}").render(result))
