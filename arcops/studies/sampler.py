"""Sending one request many times.

Replies that arrived are kept, whatever happens to the rest. With a sample file each is written as it arrives, so that
a stopped job loses none and the same command finishes it.
"""

import dataclasses
import json
import os
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from arcops.conditions import Conditions, current_conditions
from arcops.entropy.answerers import Budget
from arcops.errors import ArcopsError
from arcops.files import Log, read_text
from arcops.importers.cells import digest
from arcops.importers.trials import merged_settings
from arcops.kernel.agent import Model
from arcops.models.client import Client
from arcops.models.faults import ModelError
from arcops.progress import Progress
from arcops.results import NotMeasured, Usage, from_plain, to_plain
from arcops.stats.wording import counted, listed
from arcops.studies.actions import too_deep
from arcops.studies.requests import Request
from arcops.studies.sender import BAD_REQUEST, CHAT, NotSent, Sender
from arcops.tape.redaction import redact
from arcops.wire.base import Reply
from arcops.wire.formats import read_reply
from arcops.wire.shapes import Json

_HEADER = {"format": "arcops.samples", "version": 1}
_LOST_IN_A_ROW_MAX = 4
_ERRORS_SHOWN = 3
_CUT = ("length", "model_length", "model_context_window_exceeded", "pause_turn")
_LOGPROBS = {"logprobs": True, "top_logprobs": 5}


class SampleFile:
    """Replies under keys that name the endpoint, the request and the sample's number."""

    def __init__(self, path: str | os.PathLike[str], *, overwrite: bool) -> None:
        self.path, self._log = Path(path), Log(path, append_only=True)
        self.replies: dict[str, Reply] = {}
        text = read_text(path) if self.path.exists() and not overwrite else ""
        if not text:
            self._log.replace([_HEADER])
        elif text.partition("\n")[0].strip() != json.dumps(_HEADER):
            raise ArcopsError(f"{path} holds something other than samples. Name a new file, or --overwrite.")
        for row in self._log:
            with suppress(ValueError, LookupError, TypeError, RecursionError):  # What is damaged is sampled again.
                self.replies[row["key"]] = from_plain(Reply, row["reply"])

    def add(self, key: str, reply: Reply) -> None:
        self._log.add({"key": key, "reply": to_plain(reply)})


@dataclasses.dataclass(frozen=True)
class Wanted:
    """Samples of `request`, by number. `purpose` keeps apart the samples of one request that must be independent."""

    request: Request
    numbers: range
    purpose: str
    keep_cut: bool = False


class Sampler:
    """`n` is never used: many servers ignore it, and its choices share a batch. With `margins`, asks for logprobs."""

    def __init__(
        self, client: Model, budget: Budget, journal: SampleFile | None, *, jobs: int, margins: bool = False
    ) -> None:
        if jobs < 1:
            raise ArcopsError(f"Cannot sample with jobs={jobs}. Give 1 or more.")
        self._client, self._journal, self._jobs = client, journal, jobs
        self._sender = Sender(client, budget, retries_faults=True)
        self._extra = _LOGPROBS if margins and "logprobs" not in self._sender.overrides else {}
        self._lock = threading.Lock()
        self._lost_in_a_row, self._answered = 0, False
        self._refused: set[str] = set()
        self._tally: Counter[str] = Counter()
        self._errors: Counter[str] = Counter()
        self._replies: list[Reply] = []
        self._settings: list[Json] = []

    def sample(self, wanted: Sequence[Wanted], label: str, *, alternate: bool = False) -> list[list[Reply]]:
        """The usable replies to each. With `alternate` the requests take turns; without, a prompt cache helps most."""
        keys = [self._keys(each) for each in wanted]
        tasks = [(at, number) for at, each in enumerate(wanted) for number in each.numbers]
        if alternate:
            tasks.sort(key=lambda task: task[1])
        with Progress(label, len(tasks)) as progress:

            def fetch(task: tuple[int, int]) -> Reply | None:
                reply = self._usable(wanted[task[0]], keys[task[0]], task[1])
                progress.advance()
                return reply

            replies = [fetch(task) for task in tasks[:1]]  # Alone, since a wrong key or name would fail them all.
            pool = ThreadPoolExecutor(self._jobs)
            try:
                # arcops: ignore[scheduling] -- replies keep the order of their tasks; only counts and caches are shared
                replies += pool.map(fetch, tasks[1:])
            except BaseException:
                self._sender.stop("when it was interrupted")
                raise
            finally:
                pool.shutdown(wait=False, cancel_futures=True)
        grouped: list[list[Reply]] = [[] for _ in wanted]
        for (at, _), reply in zip(tasks, replies, strict=True):
            grouped[at] += [] if reply is None else [reply]
        self._replies += [replies[0] for replies in grouped if replies]
        self._settings += [self.settings(each.request) for each in wanted]
        return grouped

    def outstanding(self, wanted: Sequence[Wanted]) -> int:
        """How many of these samples the journal lacks."""
        keyed = [(each, self._keys(each)) for each in wanted]
        return sum(self._kept(each, keys, number) is None for each, keys in keyed for number in each.numbers)

    @property
    def usage(self) -> Usage:
        """Replies that were left out count, and those that the journal already held do not."""
        return self._sender.usage

    def settings(self, request: Request) -> Json:
        return self._sender.settings(request, self._extra)

    def departures(self, requests: Iterable[Request]) -> tuple[list[str], list[NotMeasured]]:
        return self._sender.departures(requests)

    def conditions(self) -> Conditions:
        reported = {
            field: listed(sorted({value for reply in self._replies if (value := getattr(reply, field))})) or None
            for field in ("model", "provider", "fingerprint")
        }
        model = reported.pop("model") or self._client.model
        settings = merged_settings(self._settings)
        return current_conditions(model=model, parameters=settings, simulated=model.startswith("simulated"), **reported)

    def notes(self) -> Iterator[str]:
        tally = self._tally
        if tally["kept"] and self._journal:
            yield f"Reused {counted(tally['kept'], 'sample')} from {self._journal.path}."
        if tally["logprobs refused"]:
            yield "The endpoint refused to give log-probabilities, so the samples were taken without them."
        if tally["cached"]:
            yield f"Left out {counted(tally['cached'], 'cache hit')}, as they are no evidence. Turn the cache off."
        if tally["cut"]:
            yield f"Left out {counted(tally['cut'], 'reply')} cut short. Raise --parameter max_tokens=N."
        if tally["pin broken"]:
            yield f"Left out {counted(tally['pin broken'], 'reply')} from a provider other than the pinned one."
        for message, count in sorted(self._errors.items(), key=lambda item: (-item[1], item[0]))[:_ERRORS_SHOWN]:
            yield f"{counted(count, 'sample')} failed: {message}"
        yield from self._sender.notes()

    def _keys(self, wanted: Wanted) -> dict[str, str]:
        """The request's name in the sample file, for each format in which it may go out."""
        where = self._client.base_url.partition("?")[0] if isinstance(self._client, Client) else None
        payloads = {each: self._sender.payload(wanted.request, each) for each in self._sender.formats(wanted.request)}
        # As text, because the order of keys is part of a prompt.
        return {format: f"{wanted.purpose}:{digest([where, repr(payload)])}" for format, payload in payloads.items()}

    def _kept(self, wanted: Wanted, keys: dict[str, str], number: int) -> Reply | None:
        for format in self._sender.formats(wanted.request):
            if self._journal and (kept := self._journal.replies.get(f"{keys[format]}#{number}")):
                self._sender.settle(wanted.request, format)
                return kept
        return None

    def _usable(self, wanted: Wanted, keys: dict[str, str], number: int) -> Reply | None:
        if kept := self._kept(wanted, keys, number):
            self._count("kept")
            return kept
        name = " ".join(keys.values())
        if name in self._refused:
            return None
        try:
            reply, format = self._reply(wanted.request)
        except NotSent:
            return None
        except ModelError as error:
            self._lose(error, name)
            return None
        self._lost_in_a_row, self._answered = 0, True
        flaws = {
            "cached": reply.cache_hit,
            "cut": is_cut(reply) and not wanted.keep_cut,
            "pin broken": reply.pin == "broken",
        }
        if flaw := next((name for name, found in flaws.items() if found), None):
            self._count(flaw)
            return None
        if self._journal:
            self._journal.add(f"{keys[format]}#{number}", reply)
        return reply

    def _reply(self, request: Request) -> tuple[Reply, str]:
        """The reply, and the format that it came in."""
        extra = {} if "logprobs" in request.body else self._extra
        try:
            answer = self._sender.send(request, extra)
        except ModelError as error:
            # They were not in the recording, so they may be what the endpoint objects to.
            suspected = not error.retryable and (not self._answered or "logprobs" in str(error))
            if not (suspected and self._sender.adds(request, extra)):
                raise
            answer = self._sender.send(request)
            self._extra = {}
            self._count("logprobs refused")
        return _read(answer.body, request.chat if answer.format == CHAT else request.body), answer.format

    def _lose(self, error: ModelError, name: str) -> None:
        if not (error.retryable or self._answered or self._errors or self._tally["kept"]):
            raise error
        with self._lock:
            self._errors[redact(str(error))] += 1
            if error.status in BAD_REQUEST:
                self._refused.add(name)
                return
            self._lost_in_a_row += 1
            if self._lost_in_a_row >= _LOST_IN_A_ROW_MAX:
                self._sender.stop(f"after {_LOST_IN_A_ROW_MAX} samples in a row had failed")

    def _count(self, event: str) -> None:
        with self._lock:
            self._tally[event] += 1


def is_cut(reply: Reply) -> bool:
    """Whether the model was stopped before it had decided."""
    return reply.finish_reason in _CUT


def _read(body: Any, request: Json) -> Reply:
    """Redacted as a recording is, so that the two compare alike."""
    reply = read_reply(body, request)
    if reply.error is not None or too_deep(body) or too_deep(reply.action):
        raise ModelError(f"The reply cannot be read: {reply.error or 'it is nested too deeply'}.")
    text = json.dumps(body, default=str)
    return reply if (cleaned := redact(text)) == text else read_reply(json.loads(cleaned), request)


def check_count(name: str, value: Any, minimum: int) -> None:
    if type(value) is not int or value < minimum:
        raise ArcopsError(f"{name} is {value!r}. Give a whole number from {minimum}.")
