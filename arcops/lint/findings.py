"""Run every check over a project, and describe what they find."""

import functools
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from arcops.lint.checks.draws import Draw, direct_draws
from arcops.lint.checks.imports import stray_imports
from arcops.lint.checks.order import listing_draws, order_draws
from arcops.lint.checks.races import race_draws
from arcops.lint.checks.sites import DrawSite, draw_sites
from arcops.lint.flow.reach import Reach
from arcops.lint.flow.solver import Solver
from arcops.lint.flow.uses import Uses
from arcops.lint.flow.values import Link
from arcops.lint.project import Project, source_of
from arcops.lint.result import Finding, Site, Step
from arcops.lint.settings import Settings
from arcops.lint.sources import Catalog
from arcops.lint.summary.terms import MODULE_LEVEL, Module, Place, line_of, offset_of
from arcops.lint.wording import explain


class Inspection:
    def __init__(self, modules: list[Module], shown: dict[str, str], settings: Settings) -> None:
        """`shown` gives the path to print for each module's absolute one."""
        self._shown, self._settings, self._kinds = shown, settings, settings.checked_kinds()
        project = Project(modules, [str(settings.root), str(settings.root / "src")])
        self._doors = doors = [
            module for module in modules if settings.door and settings.is_door(project.names_of(module))
        ]
        self._solver = Solver(project, Catalog(settings.sources))
        self._uses = Uses(self._solver)
        self._reach = Reach(self._uses, doors)
        self._outside = {module: None for module in modules if module not in doors}
        self._sites = [site for module in self._outside for site in draw_sites(self._solver, self._reach, module)]
        self._has_door = bool(self._sites or doors) or any(map(_imports_arcops, modules))
        self._lines = functools.lru_cache(8)(lambda path: source_of(path).split("\n"))

    def missing_doors(self) -> list[str]:
        """Those that the settings name but that cannot be found, such as by a typing slip."""
        project = self._solver.project
        given = {name for module in self._doors for name in project.names_of(module)}
        importer = Module(str(self._settings.root / "pyproject.toml"))
        return [
            door
            for door in self._settings.door
            if not any(f"{name}.".startswith(f"{door}.") for name in given) and not project.imported(importer, door, 0)
        ]

    def sites(self) -> list[Site]:
        return [
            Site(name, site.source, self._shown[site.module.path], *self._position(site.module, site.place))
            for site in self._sites
            for name in site.names or ["*"]
        ]

    def findings(self) -> list[Finding]:
        found: dict[tuple[Module, Place, str], Finding] = {}
        for checked in self._outside:
            for module, draw in self._draws(checked):
                key = (module, draw.place, draw.kind)
                is_wanted = draw.kind in self._kinds and module in self._outside and key not in found
                if is_wanted and not self._is_inside(module, draw):
                    found[key] = self._finding(module, draw, *explain(draw, _scope_name(module, draw)))
        return [*found.values(), *(self._misnamed_sites() if "site" in self._kinds else ())]

    def _draws(self, module: Module) -> Iterator[tuple[Module, Draw]]:
        uses = self._uses
        draws = [
            *stray_imports(self._solver.project, module, strict=self._settings.strict),
            *direct_draws(uses, module),
        ]
        draws += order_draws(uses, module, dicts="dict-order" in self._kinds)
        observed = {link.place for draw in draws for link in draw.chain[-1:] if link.module is module}
        draws += [draw for draw in listing_draws(uses, module) if draw.place not in observed]
        yield from [(module, draw) for draw in draws]
        yield from race_draws(uses, module)

    def _is_inside(self, module: Module, draw: Draw) -> bool:
        if not self._has_door:
            return False
        return self._reach.is_inside(module, draw.function) or self._reach.goes_to_door(module, draw.use)

    def _misnamed_sites(self) -> Iterator[Finding]:
        first: dict[str, DrawSite] = {}
        for site in self._sites:
            draw = Draw(site.place, "site", "", site.function)
            if not site.names:
                fix = 'Start the name with a literal, as in "tool.lookup" or f"tool.{name}".'
                yield self._finding(site.module, draw, "This draw site has no literal name.", fix)
            for name in site.names:
                earlier = first.setdefault(name, site)
                if earlier.source != site.source and not name.endswith("*"):
                    link = Link(earlier.module, earlier.place, f"it names a draw of {earlier.source} here")
                    message = f"The site `{name}` serves two sources, {earlier.source} and {site.source}."
                    yield self._finding(site.module, draw._replace(chain=(link,)), message, "Rename one of them.")

    def _position(self, module: Module, place: Place) -> tuple[int, int]:
        """The parser counts columns in bytes of UTF-8, and editors in characters."""
        before = self._text(module, place).encode()[: offset_of(place)]
        return line_of(place), len(before.decode(errors="ignore")) + 1

    def _text(self, module: Module, place: Place) -> str:
        return "".join(self._lines(module.path)[line_of(place) - 1 : line_of(place)])

    def _finding(self, module: Module, draw: Draw, message: str, fix: str) -> Finding:
        function, (line, column) = module.qualified(draw.function), self._position(module, draw.place)
        notes = {(link.module, line_of(link.place)): link.note for link in draw.chain if link.place}
        chain = [
            Step(self._shown.get(home.path) or _relative(home.path), at, note)
            for (home, at), note in notes.items()
            if (home, at) != (module, line)
        ]
        code = "".join(self._text(module, draw.place).partition("  #")[0].split()).replace("'", '"')
        fingerprint = hashlib.sha256(f"{draw.kind} {draw.name} {function} {code}".encode()).hexdigest()[:16]
        return Finding(
            self._shown[module.path], line, column, draw.kind, message, fix, function, tuple(chain), fingerprint
        )


def _scope_name(module: Module, draw: Draw) -> str:
    is_named = draw.function != MODULE_LEVEL and module.functions[draw.function].name.isidentifier()
    return module.functions[draw.function].name.strip("_") if is_named else Path(module.path).stem


def _imports_arcops(module: Module) -> bool:
    return any(each.module.partition(".")[0] == "arcops" for each in module.imports)


def _relative(path: str) -> str:
    return Path(os.path.relpath(path)).as_posix()
