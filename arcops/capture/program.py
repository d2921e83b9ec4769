"""Starting a script, a module or `-c` code as `__main__`, the way the interpreter does."""

import builtins
import importlib.util
import os
import runpy
import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

from arcops.capture import importing
from arcops.capture.ownership import OWN_CODE
from arcops.capture.rewrite import rewrite
from arcops.errors import ArcopsError


class Program:
    def __init__(self, words: list[str]) -> None:
        self._kind, self._name, *self._arguments = words
        self._folder = os.getcwd()
        if self._kind == "script":
            if not os.path.exists(self._name):
                raise ArcopsError(f"Cannot run {self._name}: there is no such file. Check the path.")
            is_source = os.path.isfile(self._name) and not self._name.endswith((".zip", ".pyz"))
            self._folder = os.path.dirname(os.path.realpath(self._name)) if is_source else os.path.abspath(self._name)
            self._kind = "script" if is_source else "folder"
        self.module = self._name if self._kind == "-m" else Path(self._name).stem if self._kind == "script" else ""
        self.roots = [Path.cwd(), Path(self._folder)]

    def enter(self, modules_at_start: list[str]) -> None:
        sys.argv = [self._kind if self._kind.startswith("-") else self._name, *self._arguments]
        if self._kind == "folder" or not sys.flags.safe_path:
            sys.path.insert(0, "" if self._kind == "-c" else self._folder)
            # arcops has loaded modules such as `secrets`, and the program may have its own of that name.
            for name in list(sys.modules):
                top = name.partition(".")[0]
                if top not in modules_at_start and top != "arcops" and self._has_module(top):
                    del sys.modules[name]

    def check_exists(self) -> None:
        """Before a tape is replaced. Only the top-level name, since finding a submodule would run its package."""
        top = self._name.partition(".")[0]
        if self._kind == "-m" and not (top and importlib.util.find_spec(top)):
            raise ArcopsError(f"Cannot run -m {self._name}: there is no such module. Check the name and the folder.")

    def _has_module(self, name: str) -> bool:
        stem = os.path.join(self._folder, name)
        return os.path.isfile(f"{stem}.py") or os.path.isfile(os.path.join(stem, "__init__.py"))

    def run(self) -> None:
        main = sys.modules["__main__"] = ModuleType("__main__")
        vars(main).update(__builtins__=builtins, __annotations__={})
        if self._kind == "-m":
            runpy._run_module_as_main(self._name)  # type: ignore[attr-defined]
        elif self._kind == "folder":
            runpy._run_module_as_main("__main__", alter_argv=False)  # type: ignore[attr-defined]
        elif self._kind == "-c":
            code = compile(self._name, "<string>", "exec", dont_inherit=True)
            OWN_CODE.files["<string>"] = None
            result = rewrite(self._name.encode(), "<string>", "main")
            exec(code if result is None else result.code, vars(main))
        else:
            file = os.path.abspath(self._name)
            vars(main).update(__file__=file, __cached__=None, __loader__=SourceFileLoader("__main__", file))
            code = compile(Path(file).read_bytes(), file, "exec", dont_inherit=True)
            result = importing.rewritten("__main__", file)
            exec(code if result is None else result.code, vars(main))
