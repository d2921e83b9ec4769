"""Imports of the modules that only the door should need."""

from collections.abc import Iterator

from arcops.lint.checks.draws import Draw
from arcops.lint.project import Project
from arcops.lint.sources import STRAY_IMPORTS, STRICT_IMPORTS
from arcops.lint.summary.terms import MODULE_LEVEL, Module


def stray_imports(project: Project, module: Module, *, strict: bool) -> Iterator[Draw]:
    for name, cells, place in module.imports:
        if (name in STRAY_IMPORTS or (strict and name in STRICT_IMPORTS)) and not project.shadows(module, name):
            only_annotates = bool(cells) and all(cell in module.annotating and not module.uses[cell] for cell in cells)
            if not only_annotates:
                yield Draw(place, "import", name, MODULE_LEVEL)
