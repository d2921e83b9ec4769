"""What a result was measured under."""

import os
import subprocess
from dataclasses import dataclass, field
from typing import Any

from arcops.entropy import system


@dataclass(frozen=True)
class Conditions:
    """None means unknown."""

    date: str | None = None
    model: str | None = None
    provider: str | None = None
    quantization: str | None = None
    fingerprint: str | None = None
    parameters: dict[str, Any] = field(default_factory=dict)
    commit: str | None = None
    image_digest: str | None = None
    simulated: bool = False


def current_conditions(**known: Any) -> Conditions:
    """The conditions of a measurement made here and now, with what the caller knows of the model."""
    here: dict[str, Any] = {
        "date": system.utc_now().isoformat(timespec="seconds"),
        "commit": _commit(),
        # No endpoint reports these two reliably, so the user states them.
        "quantization": os.environ.get("ARCOPS_QUANTIZATION"),
        "image_digest": os.environ.get("ARCOPS_IMAGE_DIGEST"),
    }
    return Conditions(**here | {name: value for name, value in known.items() if value is not None})


def _commit() -> str | None:
    command = ["git", "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=5, check=True).stdout.strip()
    except (OSError, subprocess.SubprocessError):
        return None
