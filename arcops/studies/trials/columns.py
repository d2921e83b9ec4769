"""The roles that a column can play, and the names that each usually goes by."""

import functools
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from arcops.errors import ArcopsError

# The likeliest name comes first. A dot steps into a nested object.
_USUAL = {
    "task": "task_id task task_name instance_id problem_id question_id sample_id case_id test_id item_id example_id "
    "doc_id prompt_id input_id problem test_case case item test scenario id name question prompt input sample",
    "trial": "trial trial_index trial_id trial_number trial_no run_index run run_number run_no repeat repetition rep "
    "replicate attempt epoch sample_index iteration run_id",
    "passed": "passed pass success is_success successful succeeded correct is_correct resolved solved ok pass_fail "
    "reward reward_info.reward score verdict outcome result grade exact_match accuracy acc status",
    "error": "error exception error_message info.error",
    "status": "termination_reason status outcome exit_status",
    "round": "round round_id round_index round_number week",
    "date": "date day run_date timestamp created_at started_at start_time datetime conditions.date",
    "arm": "arm",
    "endpoint": "endpoint base_url",
    "cluster": "cluster",
    "tokens": "completion_tokens output_tokens usage.completion_tokens usage.output_tokens tokens_out tokens",
    "steps": "steps n_steps num_steps step_count turns actions",
    "seconds": "seconds duration duration_s duration_seconds duration_ms latency latency_s latency_ms elapsed "
    "elapsed_s elapsed_ms time_s time_ms wall_time total_time",
    "calls": "traj trajectory messages tool_calls calls decisions actions",
    "answer": "prediction predicted parsed_answer extracted_answer model_answer decision answer",
    "text": "text raw_text output response completion reply",
    "model": "model model_name model_id conditions.model",
    "provider": "provider conditions.provider",
    "quantization": "quantization quantisation quant conditions.quantization",
    "fingerprint": "fingerprint system_fingerprint conditions.fingerprint",
    "parameters": "parameters params conditions.parameters",
    "temperature": "temperature",
    "commit": "commit git_commit git_sha code_commit conditions.commit",
    "image_digest": "image_digest docker_image conditions.image_digest",
    "simulated": "simulated conditions.simulated",
}
USUAL_NAMES = {role: tuple(names.split()) for role, names in _USUAL.items()}

KeyPath = tuple[str, ...]


@functools.lru_cache(maxsize=4096)
def plain_name(name: object) -> str:
    """`Task ID`, `taskId` and `task-id` are all `task_id`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", str(name)))
    return "_".join(re.findall(r"[^\W_]+", words.casefold()))


class Columns:
    """Finds each role's column. `named` maps a role to the user's name for it, or to "" to leave the role out."""

    def __init__(self, named: Mapping[str, str] | None = None) -> None:
        self.named = {"passed" if role == "pass" else role: name for role, name in (named or {}).items()}
        for role in self.named:
            if role not in USUAL_NAMES:
                raise ArcopsError(f"There is no column role {role!r}. The roles are {', '.join(USUAL_NAMES)}.")

    def names(self, role: str) -> Sequence[str]:
        if role in self.named:
            return [self.named[role]] if self.named[role] else []
        return [name for name in USUAL_NAMES[role] if name not in self.named.values()]

    def among(self, role: str, keys: Iterable[str]) -> list[str]:
        """The keys that could play the role, likeliest first."""
        by_name = {plain_name(key): key for key in keys}
        return [by_name[name] for name in map(plain_name, self.names(role)) if name in by_name]

    def find(self, role: str, keys: Iterable[str], records: Sequence[Mapping[str, Any]]) -> KeyPath | None:
        return find_path(self.names(role), keys, records)


def find_path(names: Sequence[str], keys: Iterable[str], records: Sequence[Mapping[str, Any]]) -> KeyPath | None:
    """The keys that lead to the first of `names` that any record has."""
    by_name = {plain_name(key): key for key in keys}
    for name in names:
        if plain_name(name) in by_name:
            return (by_name[plain_name(name)],)
        first, *rest = name.split(".")
        if rest and plain_name(first) in by_name:
            path = (by_name[plain_name(first)], *rest)
            if any(value is not None for value in values_at(path, records)):
                return path
    return None


def values_at(path: KeyPath, records: Sequence[Mapping[str, Any]]) -> list[Any]:
    first, *rest = path
    values = [record.get(first) for record in records]
    for key in rest:
        values = [value.get(key) if isinstance(value, dict) else None for value in values]
    return values


def dig(value: Any, *path: str) -> Any:
    """What lies at the end of the keys, or None if the data has another shape."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value
