"""The far side of `launch`: one run that spans the process, from the program's first line to its last exit handler."""

import atexit
import contextlib
import functools
import hashlib
import importlib
import importlib.util
import json
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from types import TracebackType
from typing import Any, NoReturn

from arcops.capture import gaps, hooks, stalls
from arcops.capture.notices import say
from arcops.capture.program import Program
from arcops.entropy import lifecycle, scopes, system
from arcops.entropy.session import Session
from arcops.errors import ArcopsError, ReplayMismatch
from arcops.tape.format import PRINTED_CHARACTERS_MAX
from arcops.tape.redaction import redact, register_credential, register_environment

_INTERRUPTED = 130
_KEY_FLAG = re.compile(
    r"--(?:[\w-]*(?:api[-_]?key|secret(?:[-_]key)?|password|(?:api|auth|access)[-_]?token)|token)[= ](\S+)",
    re.IGNORECASE,
)
_exit = os._exit


def main(job_path: str, modules_at_start: list[str]) -> NoReturn:
    job = json.loads(Path(job_path).read_bytes())
    module, _, name = job["setup"].partition(":")
    run = _Run()
    try:
        setup = getattr(importlib.import_module(module), name)
        program = Program(job["program"])
        hooks.install(program.roots, job["include"])
        program.enter(modules_at_start)
        program.check_exists()
        _check_installed(job["include"])
        if sys.flags.ignore_environment:
            gaps.note("the order of sets in libraries, since -I and -E make Python ignore PYTHONHASHSEED")
        for key in _KEY_FLAG.findall(" ".join(job["command"])):  # The command goes on the tape.
            register_credential(key)
        lifecycle.process_details |= {"command": job["command"], "include": job["include"], "main": program.module}
        run.start(setup(job["argument"]))
    except (ArcopsError, ReplayMismatch) as error:
        _fail(error)
    sys.exit(run.execute(program))


def _check_installed(include: list[str]) -> None:
    for name in include:
        if importlib.util.find_spec(name.partition(".")[0]) is None:
            raise ArcopsError(f"Cannot include {name}: {sys.executable} has no such package. Give its import name.")


class _Run:
    def __init__(self) -> None:
        self._stack, self._while_running = contextlib.ExitStack(), contextlib.ExitStack()
        self._process = system.process_id()
        self._status = 0
        self._error: BaseException | None = None
        self._printed, self._printed_digest = bytearray(), hashlib.sha256()

    def start(self, setup: contextlib.AbstractContextManager[Session]) -> None:
        self._session = self._stack.enter_context(setup)
        scopes.process_scope = self._session.root
        self._while_running.enter_context(stalls.interrupting(self._session))
        self._watch_output()
        _watch_input()
        vars(os)["_exit"] = self._exit_at_once
        atexit.register(self._finish)  # First in, so it runs after the program's threads and handlers.

    def execute(self, program: Program) -> int:
        try:
            program.run()
        except SystemExit as request:
            if not (request.code is None or isinstance(request.code, int)):
                print(request.code, file=sys.stderr)
            self._status = (request.code & 0xFF) if isinstance(request.code, int) else int(request.code is not None)
        except BaseException as error:
            self._error, self._status = error, _INTERRUPTED if isinstance(error, KeyboardInterrupt) else 1
            if self._session.failure is None:  # Otherwise that is the whole story.
                sys.excepthook(type(error), error.with_traceback(_from_program(error)), error.__traceback__)
        return self._status

    def _exit_at_once(self, status: int) -> NoReturn:
        """`os._exit` skips exit handlers, and would leave the tape without its end."""
        self._status = status & 0xFF
        self._finish()
        _exit(status)

    def _watch_output(self) -> None:
        stream = getattr(sys.stdout, "buffer", None)
        if stream is None:
            return
        original = stream.write

        def write(data: Any) -> int:
            self._printed += memoryview(data).cast("B")
            self._printed_digest.update(data)
            if len(self._printed) > 16 * PRINTED_CHARACTERS_MAX:
                del self._printed[: -8 * PRINTED_CHARACTERS_MAX]
            written: int = original(data)
            return written

        stream.write = write

    def _finish(self) -> None:
        if system.process_id() != self._process or self._session.finished:
            return
        self._while_running.close()
        _flush()
        register_environment()
        # Cut after redacting, or the cut could leave half of a key.
        output = redact(self._printed.decode(errors="replace"))[-PRINTED_CHARACTERS_MAX:]
        self._session.end |= {"exit": self._status, "output": output, "uncontrolled": gaps.listed()}
        if len(output) == PRINTED_CHARACTERS_MAX:  # Or two runs that differ only before that would look alike.
            self._session.end["output_digest"] = self._printed_digest.hexdigest()[:16]
        error = self._error
        try:
            if error is None:
                self._stack.close()
            else:
                self._stack.__exit__(type(error), error, error.__traceback__)
        except (ArcopsError, ReplayMismatch) as failure:
            if failure is not error:
                _fail(failure)
        if self._session.failure is not None:  # The stack does not raise again what it was given.
            _fail(self._session.failure)


def _watch_input() -> None:
    def read(original: Callable[..., Any], *args: Any) -> Any:
        gaps.note_here(gaps.STANDARD_INPUT)
        return original(*args)

    if (raw := getattr(getattr(sys.stdin, "buffer", None), "raw", None)) is not None:
        raw.readinto, raw.readall = functools.partial(read, raw.readinto), functools.partial(read, raw.readall)


def _from_program(error: BaseException) -> TracebackType | None:
    trace = error.__traceback__
    while trace is not None and trace.tb_frame.f_globals.get("__name__", "").startswith(("arcops.", "importlib.")):
        trace = trace.tb_next
    return trace


def _flush() -> None:
    for stream in (sys.stdout, sys.__stdout__, sys.stderr):
        with contextlib.suppress(AttributeError, OSError, ValueError):  # The program may have closed it.
            stream.flush()  # type: ignore[union-attr]


def _fail(error: BaseException) -> NoReturn:
    say(str(error), gaps.listed())
    _flush()
    _exit(1 if isinstance(error, ReplayMismatch) else 2)  # An exit handler has no other way to set the status.
