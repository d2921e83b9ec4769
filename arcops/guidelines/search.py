"""Ranked text search: the cosine between TF-IDF vectors, which runs from 0 to 1 and so can have a threshold."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # Thai, kana, Han and Hangul.
_WORD = re.compile(f"([{_UNSPACED}]+)|[^\\W_{_UNSPACED}]+")
_ENDING = re.compile(r"(?<=\w{3})(?:ing|ed|es|e|(?<!s)s)$")
_COMMON = frozenset(
    re.findall(
        r"\w+",
        "a an and any are as at be been but by can could d did do does for from had has have he hello her hi his how "
        "i if in into is it its just like ll m me my of on or our please re s she should so t than thanks that the "
        "their them then there these they this to us ve was we were what when which who will with would you your",
    )
)


def terms(text: str) -> Counter[str]:
    """Words without their commonest English endings; pairs of characters in scripts that have no spaces."""
    found: Counter[str] = Counter()
    for match in _WORD.finditer(unicodedata.normalize("NFKC", text).casefold()):
        if run := match[1]:
            found.update(run[at : at + 2] for at in range(max(1, len(run) - 1)))
        elif match[0] not in _COMMON:
            found[_ENDING.sub("", match[0])] += 1
    return found


class Index:
    def __init__(self, documents: Sequence[str]) -> None:
        counted = [terms(document) for document in documents]
        holders = Counter(term for counts in counted for term in counts)
        self._rarity = {term: 1 + math.log(len(counted) / count) for term, count in holders.items()}
        self._postings: dict[str, list[tuple[int, float]]] = {}
        for position, counts in enumerate(counted):
            for term, weight in self._unit_vector(counts).items():
                self._postings.setdefault(term, []).append((position, weight))

    def similarities(self, query: str) -> dict[int, float]:
        """For each document that shares a term with `query`, by position."""
        scores: dict[int, float] = {}
        for term, weight in self._unit_vector(terms(query)).items():
            for position, own_weight in self._postings.get(term, ()):
                scores[position] = scores.get(position, 0.0) + weight * own_weight
        return scores

    def _unit_vector(self, counts: Counter[str]) -> dict[str, float]:
        weights = {term: (1 + math.log(count)) * self._rarity.get(term, 1.0) for term, count in counts.items()}
        length = math.hypot(*weights.values())
        return {term: weight / length for term, weight in weights.items()}
