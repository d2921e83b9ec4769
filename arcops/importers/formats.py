"""Records that hold many trials, unfolded into one flat record a trial."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from arcops.errors import ArcopsError
from arcops.importers.cells import Columns, dig, plain_name
from arcops.importers.probe_log import ProbeResult
from arcops.results import to_plain

Record = dict[str, Any]

_TRIAL_LISTS = ("trials", "runs", "attempts")
_RECORD_LISTS = ("results", "rows", "records", "samples", "data", "tasks", "items", "rounds")
_OWN_ROLES = ("passed", "trial", "tokens", "steps", "seconds", "error", "status")
_TRIAL_COLUMN = re.compile(r"(?:run|trial|round|attempt|epoch|repeat|rep|r|t)_?(\d+)")
_DEPTH_MAX = 4


def trial_columns(keys: Iterable[str]) -> dict[str, str]:
    """For a sheet with a column for each run: those columns and their numbers."""
    return {key: found[1] for key in keys if (found := _TRIAL_COLUMN.fullmatch(plain_name(key)))}


class Unfolder:
    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self._probes: Counter[str] = Counter()

    def is_flat(self, keys: Mapping[str, Any], first: Record) -> bool:
        """A quick look at a batch, so that plain rows skip `unfold`."""
        verdicts = self._columns.among("passed", keys)
        nested = any(isinstance(first.get(key), list) for key in (*verdicts[:1], *_TRIAL_LISTS))
        return bool(verdicts and self._columns.among("task", keys)) and not nested

    def unfold(self, record: Record, place: str, depth: int = 0) -> Iterator[Record]:
        if str(record.get("format")).startswith("arcops."):
            yield from self._own_result(record, place)
        elif isinstance(record.get("simulations"), list):
            yield from (_tau2(run, record.get("info")) for run in record["simulations"])
        elif isinstance(record.get("eval"), dict) and isinstance(record.get("samples"), list):
            yield from (_inspect(sample, record) for sample in record["samples"])
        elif depth < _DEPTH_MAX and not self.is_flat(record, record) and (parts := self._parts(record)) is not None:
            for part in parts:
                yield from self.unfold(part, place, depth + 1)
        else:
            yield record

    def _parts(self, record: Record) -> list[Record] | None:
        columns = self._columns
        verdict = columns.names("passed")[0] if columns.names("passed") else "passed"
        has_task = bool(columns.among("task", record))
        for key in (*_TRIAL_LISTS, *columns.among("passed", record)[:1], *_RECORD_LISTS, "scores", "rewards"):
            items = record.get(key)
            if not isinstance(items, list):
                continue
            shared = self._shared(record, with_task=key in _TRIAL_LISTS or not self._have("task", items))
            numbered = has_task and not self._have("task", items) and not self._have("trial", items)
            return [
                shared | ({"trial": at} if numbered else {}) | (item if isinstance(item, dict) else {verdict: item})
                for at, item in enumerate(items, 1)
            ]
        if has_task and (wide := trial_columns(record)):
            shared = self._shared(record, with_task=True)
            return [shared | {"trial": number, verdict: record[key]} for key, number in wide.items()]
        if record and not has_task and all(isinstance(value, list) for value in record.values()):
            return [{columns.names("task")[0]: task, "trials": trials} for task, trials in record.items()]
        return None

    def _have(self, role: str, items: list[Any]) -> bool:
        return any(isinstance(item, dict) and self._columns.among(role, item) for item in items[:1])

    def _shared(self, record: Record, *, with_task: bool) -> Record:
        """What a record says of all its parts. Its own totals say nothing about any one of them."""
        roles = _OWN_ROLES if with_task else (*_OWN_ROLES, "task")
        own = [key for role in roles for key in self._columns.among(role, record)]
        return {key: value for key, value in record.items() if key not in own and not isinstance(value, list)}

    def _own_result(self, record: Record, place: str) -> Iterator[Record]:
        kind = record["format"].removeprefix("arcops.")
        if kind == "probe":
            probe = ProbeResult.from_json(record, place)
            self._probes[probe.endpoint] += 1
            yield from _probe_round(probe, self._probes[probe.endpoint])
        elif kind == "repeat" and isinstance(record.get("rows"), list):
            yield from (row for row in record["rows"] if isinstance(row, dict))
        else:
            raise ArcopsError(f"{place} is a {kind} result, which holds no trials. Give the file it was made from.")


def _probe_round(probe: ProbeResult, round_number: int) -> Iterator[Record]:
    shared = to_plain(probe.conditions) | {"endpoint": probe.endpoint, "round": round_number}
    for prompt in probe.prompts:
        for trial, reply in enumerate(prompt.replies):
            yield shared | {
                "task": prompt.id,
                "trial": trial,
                "error": reply.error is not None or reply.cached,
                "text": reply.text,
                "answer": reply.decision,
                "tokens": reply.tokens,
                "seconds": None if reply.concurrent else reply.seconds,  # Overlapping requests wait for each other.
            }


def _tau2(run: Any, info: Any) -> Record:
    reward, messages = dig(run, "reward_info", "reward"), dig(run, "messages")
    steps = [each for each in messages if dig(each, "role") == "assistant"] if isinstance(messages, list) else []
    tokens = [dig(step, "usage", "completion_tokens") for step in steps]
    return {
        "task": dig(run, "task_id"),
        "trial": dig(run, "trial"),
        "passed": reward >= 1 - 1e-6 if isinstance(reward, int | float) else reward,
        "status": dig(run, "termination_reason"),
        "messages": messages,
        "steps": len(steps),
        "tokens": _total(tokens),
        "seconds": dig(run, "duration"),
        "model": dig(info, "agent_info", "llm"),
        "parameters": _sampling(dig(info, "agent_info", "llm_args")),
        "commit": dig(info, "git_commit"),
        "date": dig(run, "start_time"),
    }


def _inspect(sample: Any, log: Record) -> Record:
    scores, usage, messages = dig(sample, "scores"), dig(sample, "model_usage"), dig(sample, "messages")
    first = next(iter(scores.values()), None) if isinstance(scores, dict) else None
    value = dig(first, "value")
    replies = [each for each in messages if dig(each, "role") == "assistant"] if isinstance(messages, list) else []
    return {
        "task": dig(sample, "id"),
        "trial": dig(sample, "epoch"),
        "passed": {"C": 1, "P": 0.5, "I": 0, "N": 0}.get(value, value) if isinstance(value, str) else value,
        "scores": scores,
        "metadata": dig(sample, "metadata"),
        "answer": dig(first, "answer"),
        "text": dig(replies[-1], "content") if replies else None,
        "messages": messages,
        "steps": len(replies),
        "tokens": _total([dig(each, "output_tokens") for each in usage.values()]) if isinstance(usage, dict) else None,
        "seconds": dig(sample, "total_time"),
        "model": dig(log, "eval", "model"),
        "parameters": _sampling(dig(log, "plan", "config")),
        "commit": dig(log, "eval", "revision", "commit"),
        "date": dig(log, "eval", "created"),
    }


def _total(counts: list[Any]) -> int | None:
    known = [count for count in counts if isinstance(count, int)]
    return sum(known) if known else None


def _sampling(settings: Any) -> Record | None:
    """Settings that shape a reply. The rest may hold keys and addresses."""
    names = ("temperature", "top_p", "top_k", "max_tokens", "seed", "reasoning_effort")
    return {name: settings[name] for name in names if dig(settings, name) is not None} or None
