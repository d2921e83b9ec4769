"""The agent that blame and fork run. The user always names it: a tape never does."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from arcops.capture.gaps import STANDARD_INPUT
from arcops.capture.launch import launch
from arcops.capture.setups import placeholder_keys
from arcops.debug import experiment
from arcops.entropy.lifecycle import check_agent
from arcops.errors import ArcopsError
from arcops.runner.targets import Function, Target
from arcops.runner.worker import RunLost, Worker
from arcops.tape.format import Tape
from arcops.tape.redaction import redact
from arcops.wire.shapes import Json

Agent = Function | str | Sequence[str]  # A function that takes the door, a TARGET, or a command.
_LAST_WORDS_LENGTH = 400
_REFUSED = 2
_HASH_SEED_MAX = 2**32 - 1
_NOT_DATA = ("opaque", "callable")


class Subject:
    """A function runs in this process. A TARGET or a command gets a process for each run, with a tape's hash seed."""

    def __init__(self, agent: Agent, args: tuple[Any, ...], tape: Tape, timeout_s: float | None) -> None:
        self._agent, self._args, self._timeout_s = agent, args, timeout_s
        self._include = _names(tape.header.get("include"))
        self._capture = tape.header.get("capture") is True or "command" in tape.header
        self._keys = placeholder_keys(tape)
        self._workers: dict[str | None, Worker] = {}
        self._stack = contextlib.ExitStack()
        self._in_process = not isinstance(agent, str | list | tuple)
        self._check(tape)
        self._input = [] if args or isinstance(agent, list | tuple) else _input_of(tape)
        self._piped = _piped_input(tape) if isinstance(agent, list | tuple) else b""

    def _check(self, tape: Tape) -> None:
        agent, is_command = self._agent, isinstance(self._agent, list | tuple)
        if self._args and not self._in_process:
            raise ArcopsError("Arguments go with a function. A TARGET gets the tape's input, and a command its own.")
        if "command" in tape.header and not is_command:
            raise ArcopsError(f"{tape.path} was recorded from a command. Give that command after `--`, not a TARGET.")
        if is_command and "input" in tape.header:
            raise ArcopsError(f"{tape.path} was recorded from a function. Name it as TARGET, such as agent.py:run.")
        if isinstance(agent, list | tuple) and not (agent and all(isinstance(w, str | os.PathLike) for w in agent)):
            raise ArcopsError(f"{agent!r:.80} is not a command. Give its words, such as ['python', 'agent.py'].")
        if self._in_process:
            check_agent(agent)
            if self._capture:
                raise ArcopsError(f"{tape.path} was captured, which takes a process. Name the agent as 'file.py:run'.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def run(self, order: Json, like: Tape) -> Json:
        """The experiment's report. Raises RunLost if its process died or ran out of time."""
        agent, order, seed = self._agent, order | {"input": self._input}, _hash_seed(like)
        if callable(agent):
            return experiment.conduct(agent, order, self._args)
        if not isinstance(agent, str):
            return self._run_command(list(map(os.fspath, agent)), order, seed)
        if seed not in self._workers:
            worker = Worker(Target(agent, self._capture, self._include), seed, self._keys)
            self._workers[seed] = self._stack.enter_context(worker)
        report: Json = self._workers[seed].run(experiment.conduct, order | {"whole_process": True}, self._timeout_s)
        return report

    def _run_command(self, command: list[str], order: Json, seed: str | None) -> Json:
        # arcops: ignore[id] -- a scratch folder, whose name only the child process is told
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "report.json")
            setup = f"{experiment.__name__}:{experiment.in_program.__name__}"
            order = order | {"report": str(path), "environment": self._keys}
            try:
                done = launch(
                    command,
                    setup,
                    order,
                    include=self._include,
                    hash_seed=seed,
                    quiet_input=self._piped,
                    timeout_s=self._timeout_s,
                )
            except subprocess.TimeoutExpired:
                raise RunLost(f"The run timed out after {self._timeout_s:g} s.", timed_out=True) from None
            if not path.exists():
                last_words = redact(done.stderr.decode(errors="replace").strip().removeprefix("arcops: "))[
                    -_LAST_WORDS_LENGTH:
                ]
                if done.returncode == _REFUSED:
                    raise ArcopsError(last_words)
                raise RunLost(f"The program ended early with status {done.returncode}. {last_words}", timed_out=False)
            report: Json = json.loads(path.read_bytes())
        if "refused" in report:
            raise ArcopsError(report["refused"])
        return report


def _names(value: Any) -> tuple[str, ...]:
    return tuple(name for name in value if isinstance(name, str)) if isinstance(value, list) else ()


def _piped_input(tape: Tape) -> bytes:
    """Read only for a program that read its own, since an idle pipe would never end."""
    has_read = any(gap.startswith(STANDARD_INPUT) for gap in _names((tape.end or {}).get("uncontrolled")))
    return sys.stdin.buffer.read() if has_read and sys.stdin is not None and not sys.stdin.isatty() else b""


def _hash_seed(tape: Tape) -> str | None:
    seed = str(tape.header.get("hash_seed"))
    return seed if seed.isascii() and seed.isdigit() and len(seed) <= 10 and int(seed) <= _HASH_SEED_MAX else None


def _input_of(tape: Tape) -> list[Any]:
    given = tape.header.get("input", [])
    if not isinstance(given, list) or any(isinstance(each, dict) and each.get("$") in _NOT_DATA for each in given):
        raise ArcopsError(
            f"The input on {tape.path} is not data, so it cannot be rebuilt. "
            "Call arcops.blame or arcops.fork with the function and its arguments."
        )
    return given
