"""What one cell means. Each reader gives None for an empty cell, or raises a ValueError that says what is wrong."""

import hashlib
import json
import math
import re
import unicodedata
from typing import Any

from arcops.studies.trials.columns import dig

_EMPTY = {"", "-", "--", "\u2013", "\u2014", "?", "na", "n/a", "#n/a", "nan", "null", "none", "nil", "<na>"}
_PASSES = {"true", "t", "yes", "y", "pass", "passed", "success", "succeeded", "correct", "c", "ok", "solved"}
_PASSES |= {"resolved", "\u2713", "\u2714", "\u2705"}
_FAILS = {"false", "f", "no", "n", "fail", "failed", "failure", "incorrect", "wrong", "i", "unsolved", "unresolved"}
_FAILS |= {"\u2717", "\u2718", "\u274c", "max_steps"}
_NO_VERDICT = re.compile(
    r"(infra\w*|api|server|network|connection|provider|http)?[ _-]?(err|error|errored)|outage|no[ _]result|missing|"
    r"skip(ped)?|cancell?ed|time[d _]*out|rate[ _]limit(ed)?"
)
_OUTAGE = re.compile(
    r"outage|infra|time[d _]*out|rate[ _-]?limit|connection|network|unavailable|overloaded|(api|server)[ _]?error|"
    r"bad gateway|too many requests|quota|^(429|5\d\d)\b|(http|status|code|error)\W+(429|5\d\d)\b",
    re.IGNORECASE,
)
_GROUPED = re.compile(r"[1-9]\d{0,2}(?P<mark>[,. '])\d{3}(?:(?P=mark)\d{3})*(?:(?!(?P=mark))[.,](?P<part>\d+))?")
_NUMBER_MAX = 1e15


def keyword(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().rstrip(".\ufe0f").casefold()


def is_empty(value: Any) -> bool:
    return value is None or value != value or (isinstance(value, str) and keyword(value) in _EMPTY)


def says_no_verdict(text: str) -> bool:
    return bool(_NO_VERDICT.fullmatch(keyword(text)))


def canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True, ensure_ascii=False, default=str)


def digest(value: Any) -> str:
    return hashlib.sha256(canonical(value).encode(errors="surrogatepass")).hexdigest()[:12]


def label(value: Any) -> str | None:
    """A name. A spreadsheet's `12.0` is `12`, and an accent is the same however it is stored."""
    if value is None or value != value:
        return None
    is_json = isinstance(value, bool | dict | list | tuple)  # Rows in memory also hold dates and NumPy's numbers.
    text = canonical(value) if is_json else unicodedata.normalize("NFC", str(value)).strip()
    return (text[:-2] if text.endswith(".0") and text[:-2].isdigit() else text) or None


def content(value: Any) -> str | None:
    """Replies are only ever compared, so a digest stands for each."""
    return None if value is None else digest(value)


def answer(value: Any) -> str | None:
    return content(label(value))


def number(value: Any, *, whole: bool = False) -> float | None:
    """`whole` says that the column holds counts, in which 1,200 can only be twelve hundred."""
    if is_empty(value):
        return None
    if isinstance(value, str):
        value = _spelled_number(keyword(value), whole)
    try:
        found = float(value)
    except (TypeError, ValueError, OverflowError):
        found = math.inf
    if not abs(found) < _NUMBER_MAX:
        raise ValueError("not a number. Correct it, or empty the cell")
    return found


def _spelled_number(text: str, whole: bool) -> float:
    digits = text.removesuffix("%").strip()
    if grouped := _GROUPED.fullmatch(digits):
        mark, part = grouped["mark"], grouped["part"]
        lone = mark in ",." and part is None and digits.count(mark) == 1
        if lone and whole == (mark == "."):
            raise ValueError(f"where {mark!r} could mark thousands or decimals. Save numbers as 1234.5")
        if not lone or whole:
            digits = digits[: -len(part) - 1 if part else None].replace(mark, "") + f".{part or 0}"
    try:
        return float(digits.replace(",", ".")) / (100 if text.endswith("%") else 1)
    except ValueError:
        return math.inf


def amount(value: Any, *, whole: bool = True) -> float | None:
    """Tokens, steps or seconds. A list of steps counts as its length."""
    found = len(value) if isinstance(value, list | tuple) else number(value, whole=whole)
    if found is not None and found < 0:
        raise ValueError("below zero. Correct it, or empty the cell")
    return found


def verdict(value: Any, threshold: float | None) -> bool | None:
    if isinstance(value, bool):
        return value
    if isinstance(value, str):
        word = keyword(value)
        if word in _PASSES or word in _FAILS:
            return word in _PASSES
        if says_no_verdict(word):
            return None
    try:
        score = number(value)
    except ValueError:
        raise ValueError("not a verdict. Write true or false, 1 or 0, or nothing for an outage") from None
    if score is None:
        return None
    if threshold is not None:
        return score >= threshold
    if min(abs(score), abs(score - 1)) > 1e-6:
        raise ValueError("neither 0 nor 1. Give the lowest score that passes with --threshold")
    return score > 0.5


def outage(value: Any) -> bool | None:
    """Whether an error or a status says that the run never got a fair try. None if it reports nothing."""
    if not value or is_empty(value):
        return None
    text = keyword(value) if isinstance(value, str) else canonical(value)
    if text in _FAILS or text == "0":
        return None
    return text in ("true", "1", "yes") or says_no_verdict(text) or bool(_OUTAGE.search(text[:1000]))


def calls(value: Any) -> tuple[str, ...] | None:
    """The tool calls of a trajectory, each as its name and key-sorted arguments. Call ids and spacing are left out."""
    value = _decoded(value)
    if not isinstance(value, list | tuple):
        return None
    found = []
    for item in value:
        if isinstance(item, dict) and "role" in item:
            found += _calls_in_message(item) if item["role"] == "assistant" else []
        else:
            found.append(item)
    return tuple(map(_call, found))


def _calls_in_message(message: dict[str, Any]) -> list[Any]:
    if isinstance(message.get("tool_calls"), list) and message["tool_calls"]:
        return list(message["tool_calls"])
    blocks = message.get("content")
    return [block for block in blocks if dig(block, "type") == "tool_use"] if isinstance(blocks, list) else []


def _call(call: Any) -> str:
    if not isinstance(call, dict):
        return call if isinstance(call, str) else canonical(call)
    call = call["function"] if isinstance(call.get("function"), dict) else call
    name = call.get("name") or call.get("function") or call.get("tool")
    if name is None:
        return canonical(call)
    arguments = next((call[key] for key in ("arguments", "input", "args", "kwargs") if key in call), None)
    return digest([name, _decoded(arguments)])


def _decoded(value: Any) -> Any:
    try:
        return json.loads(value) if isinstance(value, str) else value
    except ValueError:
        return value
