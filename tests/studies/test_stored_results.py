import json
from pathlib import Path

import pytest

import arcops
from arcops.report.text import render_text
from arcops.studies.compare_result import CompareResult
from arcops.studies.drift_result import DriftResult
from arcops.studies.probe_result import ProbeResult
from arcops.studies.repeat_result import RepeatResult
from arcops.studies.rules.evaluate_result import EvaluateResult
from arcops.studies.rules.learn_result import LearnResult
from arcops.studies.scan.result import ScanResult
from arcops.studies.score_result import ScoreResult

FIXTURES = Path(__file__).parents[1] / "fixtures" / "results"
KINDS = [ScoreResult, CompareResult, DriftResult, ProbeResult, RepeatResult, ScanResult, LearnResult, EvaluateResult]


@pytest.mark.parametrize("kind", KINDS)
def test_a_first_version_result_opens_and_its_report_ends_with_the_verdict(kind):
    stored = json.loads((FIXTURES / f"{kind.KIND}-v1.json").read_text(encoding="utf-8"))
    result = kind.from_json(stored)
    assert result.to_json() == stored
    assert " ".join(render_text(result).split()).endswith(stored["verdict"])


def test_first_version_rows_are_scored():
    result = arcops.score(FIXTURES.parent / "rows-v1.jsonl")
    assert (result.tasks, result.runs, result.mean.estimate) == (2, 4, 0.5)
