"""Lint findings as SARIF 2.1.0, for code scanning services and editors."""

import json
import os
from collections import Counter
from pathlib import Path
from typing import Any
from urllib.parse import quote

import arcops
from arcops.lint.result import Finding, LintResult
from arcops.lint.sources import KINDS

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"


def render(result: LintResult) -> str:
    rules = [{"id": kind, "shortDescription": {"text": KINDS[kind]}} for kind in result.kinds]
    notifications = [
        {"level": "error", "message": {"text": error.message}, "locations": [_location(error.path, error.line)]}
        for error in result.errors
    ]
    seen: Counter[tuple[str, str]] = Counter()
    results = []
    for finding in result.findings:
        seen[finding.path, finding.fingerprint] += 1
        results.append(_result(finding, result.kinds.index(finding.kind), seen[finding.path, finding.fingerprint]))
    run = {
        "tool": {"driver": {"name": "arcops", "version": arcops.__version__, "rules": rules}},
        "invocations": [{"executionSuccessful": not result.errors, "toolExecutionNotifications": notifications}],
        "columnKind": "unicodeCodePoints",
        "results": results,
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2)


def _result(finding: Finding, rule: int, occurrence: int) -> dict[str, Any]:
    return {
        "ruleId": finding.kind,
        "ruleIndex": rule,
        "level": "error",
        "message": {"text": f"{finding.message} Fix: {finding.fix}"},
        "locations": [_location(finding.path, finding.line, startColumn=finding.column)],
        "relatedLocations": [
            {"id": number, "message": {"text": step.note}, **_location(step.path, step.line)}
            for number, step in enumerate(finding.chain, 1)
        ],
        "partialFingerprints": {"arcops/v1": f"{finding.fingerprint}:{occurrence}"},
    }


def _location(path: str, line: int, **region: int) -> dict[str, Any]:
    absolute = Path(os.path.abspath(path))
    inside = absolute.is_relative_to(Path.cwd())
    uri = quote(os.fsencode(absolute.relative_to(Path.cwd()).as_posix())) if inside else absolute.as_uri()
    physical: dict[str, Any] = {"artifactLocation": {"uri": uri}}
    if line:
        physical["region"] = {"startLine": line, **region}
    return {"physicalLocation": physical}
