"""Which places on a leaderboard are more than noise."""

import bisect
import os
from collections.abc import Mapping, Sequence
from typing import Any

from arcops.errors import ArcopsError
from arcops.studies.score_result import Standing
from arcops.studies.trials import cells
from arcops.studies.trials.columns import find_path, plain_name
from arcops.studies.trials.files import read_batches

Leaderboard = str | os.PathLike[str] | Mapping[str, float | str] | Sequence[float | str]

_NAMES = ("name", "model", "system", "agent", "entry", "submission")
_SCORES = ("score", "mean", "accuracy", "pass_rate", "success_rate", "resolved", "pass_1")


def standings(leaderboard: Leaderboard, gap: float) -> tuple[Standing, ...]:
    scores = _fractions(_entries(leaderboard))
    ranked = sorted(scores, key=lambda entry: -entry[1])
    rising = sorted(score for _, score in scores)
    return tuple(
        Standing(
            name,
            score,
            ahead_of_next=score - ranked[place][1] > gap if place < len(ranked) else None,
            rank_best=len(rising) - bisect.bisect_right(rising, score + gap) + 1,
            rank_worst=len(rising) - bisect.bisect_left(rising, score - gap),
        )
        for place, (name, score) in enumerate(ranked, 1)
    )


def _entries(leaderboard: Leaderboard) -> list[tuple[str, Any]]:
    if isinstance(leaderboard, Mapping):
        return [(str(name), score) for name, score in leaderboard.items()]
    if not isinstance(leaderboard, str | os.PathLike):
        return [(f"entry {place}", score) for place, score in enumerate(leaderboard, 1)]
    batches = read_batches(
        leaderboard, lambda row: len(row) > 1 and any(plain_name(each) in _SCORES for each in row), []
    )
    records = [record for batch in batches for record in batch.records]
    if not all(isinstance(record, dict) for record in records):
        return _entries(records)
    keys = records[0] if records else {}
    name, score = find_path(_NAMES, keys, records), find_path(_SCORES, keys, records)
    if name and score:
        return [
            (cells.label(record.get(name[0])) or f"entry {place}", record.get(score[0]))
            for place, record in enumerate(records, 1)
        ]
    if len(records) == 1:
        return _entries(records[0])
    raise ArcopsError(f"{leaderboard} is not a leaderboard. Give it a header with the columns name and score.")


def _fractions(entries: list[tuple[str, Any]]) -> list[tuple[str, float]]:
    """Scores are percentages if any is above 1."""
    scores = []
    for name, written in entries:
        try:
            score = cells.number(written)
        except ValueError:
            score = None
        if score is None or not 0 <= score <= 100:
            raise ArcopsError(f"The leaderboard gives {name!r} the score {written!r:.40}. Write it as 0.71 or 71.")
        scores.append(score)
    if len(scores) < 2:
        raise ArcopsError("A leaderboard needs two scores or more, as in --leaderboard ours=71.2,theirs=69.8.")
    scale = 100 if max(scores) > 1 else 1
    return [
        (name, score if str(written).strip().endswith("%") else score / scale)
        for (name, written), score in zip(entries, scores, strict=True)
    ]
