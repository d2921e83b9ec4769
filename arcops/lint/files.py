"""Which files the paths on a command line stand for."""

import functools
import os
from collections.abc import Sequence

from arcops.lint.project import INSTALL_FOLDERS
from arcops.lint.result import Unread
from arcops.lint.settings import Settings

_INSTALLED = (*INSTALL_FOLDERS, "node_modules", "__pycache__")
_DATA = (".ipynb", ".json", ".jsonl")  # JSON parses as Python, and so would pass unread.
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


class Files:
    """A path that is named is always linted. Inside folders, links are followed and each file is taken once."""

    def __init__(self, paths: Sequence[str], settings: Settings) -> None:
        self.shown: dict[str, str] = {}  # By absolute path, as the user would write it.
        self.errors: list[Unread] = []
        self._settings = settings
        self._seen: set[str] = set()
        self._real_folder = functools.cache(os.path.realpath)
        for path in map(os.path.normpath, paths):
            if os.path.isdir(path):
                self._add_folder(path)
            else:
                self._add_file(path)
        if not self.shown and not self.errors:
            self.errors.append(
                Unread(" ".join(paths), 0, "There is no Python file here. Check the path and `exclude`.")
            )

    def _absolute(self, path: str) -> str:
        return os.path.join(self._real_folder(os.path.dirname(path)), os.path.basename(path))

    def _is_new(self, path: str) -> bool:
        count = len(self._seen)
        self._seen.add(os.path.realpath(path) if os.path.isdir(path) or os.path.islink(path) else self._absolute(path))
        return len(self._seen) > count

    def _add_file(self, path: str) -> None:
        if not os.path.isfile(path):
            cause = (
                "It is not a regular file, or its link is broken." if os.path.lexists(path) else "It does not exist."
            )
            self.errors.append(Unread(_shown(path), 0, f"{cause} Check the path."))
        elif path.lower().endswith(_DATA):
            self.errors.append(Unread(_shown(path), 0, "It is not Python source. Export a notebook as a script first."))
        elif self._is_new(path):
            self.shown[self._absolute(path)] = _shown(path)

    def _add_folder(self, top: str) -> None:
        linked = [top]  # Links come last, so that a file goes by its own path if it has one.
        for start in linked:
            if not os.path.isdir(start):
                self._add_file(start)
                continue
            for folder, folders, names in os.walk(start, onerror=self._cannot_list):
                if not self._is_new(folder):
                    folders.clear()
                    continue
                folders.sort()
                folders[:] = [name for name in folders if self._wanted(os.path.join(folder, name))]
                files = [os.path.join(folder, name) for name in sorted(names) if name.endswith(".py")]
                for path in (*filter(self._wanted, files), *(os.path.join(folder, name) for name in folders)):
                    if os.path.islink(path):
                        linked.append(path)
                    elif not os.path.isdir(path):
                        self._add_file(path)

    def _wanted(self, path: str) -> bool:
        name = os.path.basename(path)
        if name.startswith(".") or name in _INSTALLED or self._settings.excludes(self._absolute(path)):
            return False
        return name.endswith(".py") or not any(os.path.exists(os.path.join(path, mark)) for mark in _ENVIRONMENT_MARKS)

    def _cannot_list(self, error: OSError) -> None:
        self.errors.append(
            Unread(_shown(error.filename), 0, f"Cannot list it: {error.strerror}. Check its permissions.")
        )


def _shown(path: str) -> str:
    return os.path.normpath(path).replace(os.sep, "/")
