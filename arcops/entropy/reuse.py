"""Closed `reply` and `serving`: the first good answer to a request is kept in a folder, and later runs are given it.

One run uses a folder at a time. If two raced, the quicker and so shorter answer would win more often than it occurs.
"""

import hashlib
import json
import os
import threading
from collections import Counter
from pathlib import Path
from typing import Any

from arcops.entropy.question import Question
from arcops.entropy.sources import Selection
from arcops.errors import TapeError
from arcops.tape.format import VERSION, Draw
from arcops.tape.redaction import REDACTED
from arcops.tape.values import to_text

_ATTEMPTS_MAX = 12
_BACK_OFF_FROM_ATTEMPT = 6
_BACK_OFF_S = 0.02


class ReuseStore:
    def __init__(self, folder: str | os.PathLike[str], closed: Selection) -> None:
        self._folder, self._closed = Path(folder), closed
        self._good_replies: Counter[str] = Counter()
        self._lock = threading.Lock()
        self.faults: list[str] = []  # The sites where a fault reached the agent although they were closed.

    def claim(self, question: Question) -> Draw | None:
        """The nth identical request gets the nth reply, or an agent that polls would never see a change."""
        if not question.closed:
            return None
        request = _request_digest(question)
        with self._lock:
            question.reuse_key = f"{request}-{self._good_replies[request]}"
            self._good_replies[request] += 1
        path = self._folder / question.reuse_key
        try:
            kept = json.loads(path.read_bytes())
            return question.answered(dict(kept["outcome"]), **kept["notes"], reused=True)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise self._unusable(error) from None
        except (ValueError, KeyError, TypeError):
            raise TapeError(f"The kept reply {path} is damaged. Delete it, and it will be asked for again.") from None

    def _unusable(self, error: OSError) -> TapeError:
        return TapeError(f"Cannot keep replies in {self._folder}: {error.strerror}. Name a folder that you can write.")

    def keep(self, question: Question, draw: Draw) -> None:
        if question.reuse_key is None:
            return
        if is_fault(question, draw.outcome):
            with self._lock:
                self._good_replies[question.reuse_key.rpartition("-")[0]] -= 1
                self.faults.append(question.site)
            return
        text = to_text({"outcome": draw.outcome, "notes": {"async": True} if draw.notes.get("async") else {}})
        # A tool's redacted reply, such as an access token, would be useless to the next run.
        if question.source == "serving" or REDACTED not in text:
            self._write(question.reuse_key, text)

    def retry_delay_s(self, question: Question, attempt: int) -> float | None:
        """How long to wait before asking again after a fault, or None to pass the fault to the agent.

        Otherwise the run that met a passing fault would differ from all those that reuse the good reply. A request
        that keeps failing is marked, and later runs try it once. A call that writes is never repeated.
        """
        if question.notes.get("writes") or not (question.closed or "reply" in self._closed.sources):
            return None
        mark = f"{_request_digest(question)}-fails"
        if (self._folder / mark).exists():
            return None
        if attempt >= _ATTEMPTS_MAX:
            self._write(mark, "")
            return None
        return _BACK_OFF_S * max(0, attempt - _BACK_OFF_FROM_ATTEMPT)

    def _write(self, name: str, text: str) -> None:
        partial = self._folder / f"{name}.{os.getpid()}.part"
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            partial.write_text(text, encoding="ascii")
            partial.replace(self._folder / name)
        except OSError as error:
            raise self._unusable(error) from None


def is_fault(question: Question, outcome: dict[str, Any]) -> bool:
    if "error" in outcome or outcome.get("ended") == "cancelled":
        return True
    return question.is_fault is not None and question.is_fault(outcome)


def _request_digest(question: Question) -> str:
    identity = to_text([VERSION, question.scope, question.site, question.notes.get("sent")]) + question.request_text
    return hashlib.sha256(identity.encode()).hexdigest()[:32]
