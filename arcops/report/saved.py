"""Reading back what `--json` printed."""

import os

from arcops.errors import ArcopsError
from arcops.files import parse_json, read_text
from arcops.report.kinds import KINDS, result_type
from arcops.results import Result

_REMEDY = "Save a result with --json, as in `arcops score trials.csv --json > score.json`."
_OTHER_FILES = "For a tape use `arcops show`, for trials `arcops score`, and for a probe log `arcops drift`."


def load_result(path: str | os.PathLike[str]) -> Result:
    text = read_text(path)
    if not text.strip():
        raise ArcopsError(f"{path} is empty. The command that was to write it may have failed; run it again.")
    data = parse_json(text, str(path), f"{_REMEDY} {_OTHER_FILES}")
    stated = data.get("format") if isinstance(data, dict) else None
    if not isinstance(stated, str) or not stated.startswith("arcops."):
        raise ArcopsError(f"{path} is not an arcops result. {_REMEDY} {_OTHER_FILES}")
    if (kind := stated.removeprefix("arcops.")) not in KINDS:
        raise ArcopsError(
            f"{path} has the format {stated!r:.60}, which is not a result that this arcops knows. "
            f"Upgrade arcops, or give a result of: {', '.join(KINDS)}."
        )
    return result_type(kind).from_json(data, str(path))
