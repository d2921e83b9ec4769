"""Reading back what `--json` printed."""

import importlib
import os

from arcops.errors import ArcopsError
from arcops.files import parse_json, read_text
from arcops.results import Result

# A file's `format` only chooses among these, so it never names code to import.
KINDS = {
    "blame": "arcops.debug.results:BlameResult",
    "compare": "arcops.studies.compare:CompareResult",
    "diff": "arcops.debug.results:DiffResult",
    "drift": "arcops.studies.drift:DriftResult",
    "evaluate": "arcops.studies.evaluate:EvaluateResult",
    "fork": "arcops.debug.results:ForkResult",
    "ladder": "arcops.ladder.result:LadderResult",
    "learn": "arcops.studies.learn:LearnResult",
    "lint": "arcops.lint.result:LintResult",
    "probe": "arcops.importers.probe_log:ProbeResult",
    "repeat": "arcops.studies.repeat_result:RepeatResult",
    "scan": "arcops.studies.scan:ScanResult",
    "score": "arcops.studies.score:ScoreResult",
    "show": "arcops.debug.results:ShowResult",
}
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
    if (home := KINDS.get(stated.removeprefix("arcops."))) is None:
        raise ArcopsError(
            f"{path} has the format {stated!r:.60}, which is not a result that this arcops knows. "
            f"Upgrade arcops, or give a result of: {', '.join(KINDS)}."
        )
    module, name = home.split(":")
    kind: type[Result] = getattr(importlib.import_module(module), name)
    return kind.from_json(data, str(path))
