"""Whether a shared generator has been seeded by the time that a call draws from it."""

import functools

from arcops.lint.flow.solver import Solver
from arcops.lint.summary import terms as t
from arcops.lint.summary.terms import Call, Guard, Module, Place, Term

_Seeds = dict[tuple[Module, int], list[Call]]  # The calls that seed, in each function.


class Seeding:
    def __init__(self, solver: Solver) -> None:
        self._solver = solver
        self._seeds = functools.cache(self._find_seeds)

    def _find_seeds(self, seeder: str) -> _Seeds:
        """A call of a helper that seeds counts as seeding."""
        solver, seeds = self._solver, _Seeds()
        named = solver.callers.named(seeder.rpartition(".")[2])
        work = [(module, call) for module, call in named if seeder in solver.names(module, call.callee)]
        helpers = set()
        for module, call in work:
            key = (module, call.function)
            if key not in helpers and call.function != t.MODULE_LEVEL and not self.may_be_skipped(module, call):
                helpers.add(key)
                work += [caller[:2] for caller in solver.callers.of(*key)]
            seeds.setdefault(key, []).append(call)
        return seeds

    def may_be_skipped(self, module: Module, seeding: Call, goal: Place = 0) -> bool:
        """Whether control can get to `goal`, or else to the function's end, round the call that seeds."""
        return any(
            t.line_of(seeding.place) in guard.lines
            and t.line_of(goal) not in guard.lines
            and not self._holds(module, guard, seeding)
            for guard in module.guards
        )

    def _holds(self, module: Module, guard: Guard, seeding: Call) -> bool:
        """A test of the seed itself is trusted as `Random(seed)` is: unless the seed is known to be missing."""
        values = [value[:2] for value in self._solver.of(module, guard.tested)]
        given = [_before_tests(module, term) for term in (*seeding.arguments, *(seeding.keywords or {}).values())]
        is_the_seed = guard.tested is not None and _before_tests(module, guard.tested) in given
        leading_in = (t.TRUE,) if guard.when else (t.FALSE, t.NONE)
        return t.NONE not in values if is_the_seed else bool(values) and all(each in leading_in for each in values)

    def precedes(self, seeder: str, module: Module, call: Call) -> bool:
        """Whether every known way to the call passes a call of `seeder` first."""
        seeds, work, seen = self._seeds(seeder), [(module, call)], set()
        for home, each in work:
            key = (home, each.function)
            earlier = (seed for seed in seeds.get(key, ()) if seed.place < each.place)
            if key in seen or any(not self.may_be_skipped(home, seed, each.place) for seed in earlier):
                continue
            seen.add(key)
            if not seeds or each.function == t.MODULE_LEVEL:
                return False
            callers = self._solver.callers.possibly_of(*key)
            if not callers and (home, t.MODULE_LEVEL) not in seeds:
                return False
            work += [caller[:2] for caller in callers]
        return True


def _before_tests(module: Module, term: Term) -> Term:
    while type(term) is int and module.cells[term] and t.tag_of(module.cells[term][0]) == t.WITHOUT:
        term = module.cells[term][0][1]
    return term
