"""Whether an endpoint gives the same reply to the same request, one at a time and under load."""

import dataclasses
import os
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from arcops.conditions import Conditions, current_conditions
from arcops.entropy import system
from arcops.errors import ArcopsError
from arcops.importers.cells import digest
from arcops.importers.probe_log import Phase, Pin, ProbedPrompt, ProbedReply, ProbeResult, append_round, check_log
from arcops.importers.trials import merged_settings
from arcops.models.client import Client
from arcops.models.faults import ModelError
from arcops.progress import Progress
from arcops.stats.agreement import pair_agreement
from arcops.stats.estimate import Estimate
from arcops.stats.intervals import median_interval, task_interval, zero_bound
from arcops.stats.wording import counted, listed, percent
from arcops.studies.actions import ActionReader
from arcops.studies.requests import Prompts, read_requests
from arcops.tape.redaction import redact
from arcops.wire.base import Reply
from arcops.wire.formats import read_reply
from arcops.wire.shapes import text_of

# Replies part where two tokens are nearly tied, so a brief exchange has few chances to show it.
_PROMPT_CHARACTERS_MIN = 80
_REPLY_TOKENS_MIN = 32
_UNSEEN_FLIP_RATE_MAX = 0.1
_EXCERPT_CHARACTERS = 60


def probe(
    client: Client,
    prompts: Prompts,
    *,
    repeats: int = 5,
    jobs: int = 4,
    decision: str | None = None,
    log: str | os.PathLike[str] | None = None,
    max_calls: int | None = None,
) -> ProbeResult:
    """Send each prompt `repeats` times one at a time, then as often again `jobs` at a time (unless `jobs` is 1).

    `prompts` is a file, a tape, or a list of texts, conversations or requests. The temperature is 0 unless the client
    or the request sets it. `decision` is a regular expression whose last match in a reply is its decision. `log` is a
    file to append the result to, for `drift`. Nothing is sent if that would take more than `max_calls` requests.
    """
    requests = {name: _as_probed(request, client) for name, request in read_requests(prompts).items()}
    if repeats < 1 or jobs < 1:
        raise ArcopsError(f"Cannot probe with repeats={repeats} and jobs={jobs}. Give 1 or more for each.")
    order = list(requests) * repeats  # Prompts take turns, as they do in real traffic.
    total = len(order) * min(jobs, 2)
    if max_calls is not None and total > max_calls:
        raise ArcopsError(f"This probe takes {total:,} requests, over --max-calls {max_calls}. Lower --repeats.")
    if log is not None:
        check_log(log)
    with Progress("requests", total) as progress:
        sender = _Sender(client, requests, ActionReader(decision), progress)
        sent = [sender.send(name, first=not at) for at, name in enumerate(order)]
        sent += sender.send_together(order, jobs) if jobs > 1 else []
    result = _summarise(client, requests, sent, repeats, jobs)
    if log is not None:
        append_round(log, result)
    return result


def _as_probed(request: dict[str, Any], client: Client) -> dict[str, Any]:
    """The client's parameters are the user's latest word, so here they outrank those stored with a prompt."""
    return {name: value for name, value in ({"temperature": 0} | request).items() if name not in client.parameters}


@dataclasses.dataclass(frozen=True)
class _Sent:
    prompt: str
    probed: ProbedReply
    reply: Reply | None = None


@dataclasses.dataclass(frozen=True)
class _Sender:
    client: Client
    requests: dict[str, dict[str, Any]]
    reading: ActionReader
    progress: Progress

    def send(self, name: str, *, concurrent: bool = False, first: bool = False) -> _Sent:
        started = system.monotonic()
        try:
            # arcops: ignore[transport] -- a probe measures the live endpoint
            reply = read_reply(self.client.complete(self.requests[name]))
        except ModelError as error:
            if first and not error.retryable:
                raise  # A wrong key, name or parameter would fail every request alike.
            return _Sent(name, ProbedReply(concurrent, error=redact(str(error))))
        finally:
            self.progress.advance()
        seconds = round(system.monotonic() - started, 4)
        if reply.cache_hit:
            return _Sent(name, ProbedReply(concurrent, cached=True), reply)
        text = digest([reply.text, reply.refusal, [(call.name, call.arguments) for call in reply.tool_calls]])
        decided = digest(self.reading.action(reply))
        return _Sent(name, ProbedReply(concurrent, text, decided, reply.completion_tokens, seconds), reply)

    def send_together(self, names: Sequence[str], jobs: int) -> list[_Sent]:
        pool = ThreadPoolExecutor(jobs)
        try:
            # arcops: ignore[scheduling] -- only the progress line is shared
            return list(pool.map(lambda name: self.send(name, concurrent=True), names))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


def _summarise(client: Client, requests: dict[str, Any], sent: list[_Sent], repeats: int, jobs: int) -> ProbeResult:
    by_prompt: dict[str, list[ProbedReply]] = {name: [] for name in requests}
    for each in sent:
        by_prompt[each.prompt].append(each.probed)
    prompts = tuple(_prompt(name, requests[name], replies) for name, replies in by_prompt.items())
    replies = [each.reply for each in sent if each.reply is not None]
    providers, fingerprints = _reported(replies, "provider"), _reported(replies, "fingerprint")
    serial, concurrent = _phase(prompts, concurrent=False), _phase(prompts, concurrent=True)
    pins: tuple[Pin, ...] = ("broken", "unverified", "held")
    pin = next((pin for pin in pins if pin in _reported(replies, "pin")), "unverified" if client.provider else None)
    doubts = list(_doubts(prompts, requests, concurrent))
    varied = any(prompt.texts > 1 for prompt in prompts)
    result = ProbeResult(
        endpoint=_endpoint_name(client),
        repeats=repeats,
        jobs=jobs,
        serial=serial,
        concurrent=concurrent,
        errors=serial.errors + concurrent.errors,
        cache_hits=serial.cache_hits + concurrent.cache_hits,
        deterministic=False if varied else None if doubts else True,
        pin=pin,
        providers=providers,
        fingerprints=fingerprints,
        prompts=prompts,
        conditions=_conditions(client, requests, replies),
        notes=(),
        verdict="",
    )
    measured = serial.agreement or concurrent.agreement
    notes = (*(doubts if measured else ()), *_notes(result))
    return dataclasses.replace(result, notes=notes, verdict=" ".join(_verdict(result)))


def _endpoint_name(client: Client) -> str:
    via = f" via {client.provider}" if client.provider else ""
    return f"{client.model} at {client.base_url.partition('?')[0].strip().rstrip('/')}{via}"  # A query may hold a key.


def _reported(replies: list[Reply], field: str) -> tuple[str, ...]:
    return tuple(sorted({value for reply in replies if (value := getattr(reply, field))}))


def _conditions(client: Client, requests: dict[str, Any], replies: list[Reply]) -> Conditions:
    payloads = [client.payload(request) for request in requests.values()]
    not_settings = ("model", "messages", "system", "tools", "response_format", "output_config")
    stated = {field: listed(_reported(replies, field)) or None for field in ("provider", "fingerprint")}
    return current_conditions(
        model=listed(_reported(replies, "model")) or client.model,
        parameters=merged_settings([{k: v for k, v in each.items() if k not in not_settings} for each in payloads]),
        **stated,
    )


def _prompt(name: str, request: dict[str, Any], replies: list[ProbedReply]) -> ProbedPrompt:
    usable = [reply for reply in replies if reply.text is not None]
    tokens = [reply.tokens for reply in usable if reply.tokens is not None]
    return ProbedPrompt(
        id=name,
        excerpt=" ".join(redact(text_of(request["messages"][-1].get("content"))).split())[:_EXCERPT_CHARACTERS],
        texts=len({reply.text for reply in usable}),
        decisions=len({reply.decision for reply in usable}),
        tokens_min=min(tokens, default=None),
        tokens_max=max(tokens, default=None),
        replies=tuple(replies),
    )


def _phase(prompts: Sequence[ProbedPrompt], *, concurrent: bool) -> Phase:
    asked = [[reply for reply in prompt.replies if reply.concurrent == concurrent] for prompt in prompts]
    usable = [[reply for reply in replies if reply.text is not None] for replies in asked]
    tokens = [found for replies in usable if (found := [each.tokens for each in replies if each.tokens is not None])]
    spreads = [max(counts) - min(counts) for counts in tokens if len(counts) > 1]

    def agreement(field: str) -> Estimate | None:
        classes = [Counter(getattr(reply, field) for reply in replies) for replies in usable if len(replies) > 1]
        return task_interval([pair_agreement(each.values()) for each in classes]) if classes else None

    return Phase(
        requests=sum(map(len, asked)),
        replies=sum(map(len, usable)),
        errors=sum(reply.error is not None for replies in asked for reply in replies),
        cache_hits=sum(reply.cached for replies in asked for reply in replies),
        agreement=agreement("text"),
        decisions=agreement("decision"),
        tokens=median_interval([statistics.median(counts) for counts in tokens]) if tokens else None,
        token_spread=task_interval(spreads, high=max(map(max, tokens))) if spreads else None,
    )


def _pairs(prompts: Sequence[ProbedPrompt]) -> int:
    """Disjoint pairs of usable replies, which alone are independent."""
    return sum(sum(reply.text is not None for reply in prompt.replies) // 2 for prompt in prompts)


def _doubts(prompts: Sequence[ProbedPrompt], requests: dict[str, Any], concurrent: Phase) -> Iterator[str]:
    """Reasons why equal replies would not show that the endpoint is deterministic."""
    if (bound := zero_bound(_pairs(prompts))) > _UNSEEN_FLIP_RATE_MAX:
        yield (
            f"There are too few repeats to show determinism: {counted(_pairs(prompts), 'pair')} of replies could all "
            f"agree with a flip rate of {bound:.0%}. Raise --repeats, or add prompts."
        )
    lengths = [sum(len(text_of(each.get("content"))) for each in request["messages"]) for request in requests.values()]
    if max(lengths) < _PROMPT_CHARACTERS_MIN:
        yield (
            f"The prompts are too short to show determinism: the longest has {counted(max(lengths), 'character')}. "
            "Short prompts often repeat where long ones do not. Probe with prompts from your real work, or a tape."
        )
    if concurrent.agreement is None:
        yield "Agreement under load was not measured, and batching is the usual cause of variation."


def _notes(result: ProbeResult) -> Iterator[str]:
    longest = max((prompt.tokens_max or 0 for prompt in result.prompts), default=0)
    if 0 < longest < _REPLY_TOKENS_MIN and result.deterministic is not False:
        yield f"No reply was over {counted(longest, 'token')}, so this says little about longer ones."
    if result.conditions.parameters.get("temperature") != 0:
        yield "Temperature 0 was not sent with every request, so this measures the endpoint's sampling as well."
    if len(result.fingerprints) > 1:
        yield f"The replies came from {len(result.fingerprints)} backends: {listed(result.fingerprints)}."
    errors = Counter(reply.error for prompt in result.prompts for reply in prompt.replies if reply.error)
    for message, count in errors.most_common(3):
        yield f"{counted(count, 'error')}: {message}"


def _verdict(result: ProbeResult) -> Iterator[str]:
    phases = {"one at a time": result.serial, f"{result.jobs} at a time": result.concurrent}
    agreed = [f"{percent(phase.agreement)} {how}" for how, phase in phases.items() if phase.agreement]
    if result.deterministic is False:
        varied = sum(prompt.texts > 1 for prompt in result.prompts)
        decided = sum(prompt.decisions > 1 for prompt in result.prompts)
        yield f"Not deterministic: {varied:,} of {counted(len(result.prompts), 'prompt')} got more than one text,"
        yield f"and {decided:,} more than one decision."
        if agreed:
            yield f"Pairs of texts agreed {', and '.join(agreed)}."
    elif not agreed:
        yield "No verdict: no prompt got two usable replies in a phase."
    else:
        pairs = _pairs(result.prompts)
        yield "Deterministic on these prompts:" if result.deterministic else "Unproven, for the reasons in the notes:"
        yield f"no reply varied in {counted(pairs, 'pair')}, which puts the flip rate under {zero_bound(pairs):.1%}."
    if result.errors or result.cache_hits:
        yield f"Left out, as they are no evidence: {counted(result.errors, 'error')}"
        yield f"and {counted(result.cache_hits, 'cache hit')}."
    if result.pin:
        served = f"served by {listed(result.providers)}" if result.providers else "no reply named its provider"
        yield f"Provider pin {result.pin}: {served}."
