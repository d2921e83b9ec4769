"""Scan, learn and evaluate on a real model: python -m tests.benchmarks.guidelines FOLDER --base-url URL --model NAME

Twelve tickets are scanned and learned from, and twelve more are held out. With --toward majority no label is used in
learning. With --toward recorded, a ticket's trajectory is its first right run in five, if it has one.
One rule is tried a step. If none is kept, the rejected ones are evaluated, which shows what their test threw away.
Tapes, samples and results stay in FOLDER, and a second run goes on from there.
"""

import argparse
import json
import os
from pathlib import Path

import arcops
from arcops.cli.endpoint import add_endpoint_options, client_from
from arcops.guidelines.file import Rule, with_added
from arcops.models.environment import environment_of
from arcops.report import render_text
from arcops.studies.learn import LearnResult
from tests.benchmarks import triage

TRIES = 5
WRITER_PARAMETERS = {"max_tokens": 60}
TICKETS = {f"ticket-{at}.tape": ticket for at, ticket in enumerate(triage.SEEN)}


def trajectory(ticket, tape, toward):
    for _ in range(0 if tape.exists() else TRIES):
        run = arcops.record(triage.agent, ticket["input"], tape=tape)
        if toward == "majority" or triage.is_right(ticket, run.output):
            break
        tape.unlink()
    return tape if tape.exists() else None


def saved(result, path):
    path.write_text(json.dumps(result.to_json(), indent=2) + "\n", encoding="utf-8")
    print(render_text(result), end="\n\n", flush=True)


def learn(client, writer, toward):
    tapes = [trajectory(ticket, Path(tape), toward) for tape, ticket in TICKETS.items()]
    scans = [arcops.scan(client, tape, out="samples.jsonl") for tape in tapes if tape]
    print(f"Scanned {len(scans)} trajectories in {sum(scan.calls for scan in scans)} calls.")
    options = {"writer": writer, "toward": toward, "attempts": 1, "out": "samples.jsonl"}
    saved(arcops.learn_guidelines(client, scans, "rules.toml", **options), Path("learn.json"))


def rules_to_evaluate():
    learned = LearnResult.from_json(json.loads(Path("learn.json").read_bytes()))
    if learned.kept:
        return "rules.toml"
    rules = [Rule(rule.text, TICKETS[rule.source]["input"]) for rule in learned.rules]
    Path("rejected.toml").write_text(with_added("", rules), encoding="utf-8")
    return "rejected.toml"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--toward", choices=("majority", "recorded"), default="majority")
    parser.add_argument("--runs", type=int, default=3, help="runs a ticket in each arm of the evaluation")
    add_endpoint_options(parser)
    args = parser.parse_args()
    client = client_from(args)
    os.environ.update(environment_of(client))
    args.folder.mkdir(exist_ok=True)
    os.chdir(args.folder)
    if not Path("learn.json").exists():
        writer = arcops.Client(args.base_url, args.model, api_key_env=args.api_key_env, parameters=WRITER_PARAMETERS)
        learn(client, writer, args.toward)
    if not Path("evaluate.json").exists():
        options = {"held_out": triage.HELD_OUT, "scorer": triage.is_right, "runs": args.runs, "out": "runs.jsonl"}
        agent = f"{triage.__file__}:agent"
        result = arcops.evaluate_guidelines(agent, triage.SEEN, rules_to_evaluate(), jobs=4, **options)
        saved(result, Path("evaluate.json"))


if __name__ == "__main__":
    main()
