"""What a vote before writes does to agreement, accuracy and model calls: python -m tests.benchmarks.guard --help

The support desk's last step is run on fixed case notes, so the model is the only source open. Arms are interleaved.
Without --base-url and --model, the model is simulated.
"""

import argparse
import math
import statistics
import tempfile
from collections import Counter
from pathlib import Path

import arcops
from arcops.cli.endpoint import add_endpoint_options, optional_client_from
from arcops.examples import shop, support_desk
from arcops.examples.simulated_model import SimulatedModel
from arcops.report.text import interval, table
from arcops.stats.agreement import pair_agreement
from arcops.stats.intervals import task_interval

GUARDS = {
    "no guard": None,
    "5 votes, band 1": arcops.Guard(votes=5),
    "5 votes, every write": arcops.Guard(votes=5, band=math.inf),
}


class Counting:
    def __init__(self, client):
        self.client, self.model, self.calls = client, client.model, 0

    def complete(self, request):
        body = self.client.complete(request)
        self.calls += 1
        return body


def last_prompt(task):
    """The instructions and case notes with which one closed run of the desk reached its last step."""
    with tempfile.TemporaryDirectory() as folder:
        tape = Path(folder) / "run.tape"
        arcops.record(support_desk.agent, task, tape=tape, close=["harness", "arrival", "sampling"])
        request = next(draw.request for draw in arcops.read_tape(tape).draws if draw.site == "resolve.model")
    return request["messages"][0]["content"].partition("\n")[0], request["messages"][-1]["content"]


def outcome(agent, notes):
    try:
        return agent(arcops.Entropy(), notes)
    except RuntimeError:
        return object()  # Out of steps, which agrees with nothing.


def measure(client, entry, runs, temperature, arms):
    """Each arm's agreement, accuracy and calls a run on one ticket."""
    instructions, notes = last_prompt(entry["input"])
    tools = [tool.bind(order_id="") for tool in (shop.escalate, shop.explain, shop.refund, shop.reship)]
    settings = {"instructions": instructions, "parameters": {"temperature": temperature}, "backoff_s": 0.001}
    clients, outcomes = {arm: Counting(client) for arm in arms}, {arm: Counter() for arm in arms}
    for _ in range(runs):
        for arm in arms:
            agent = arcops.Agent(clients[arm], tools, native_tools=False, steps_max=4, guard=GUARDS[arm], **settings)
            outcomes[arm][outcome(agent, notes)] += 1
    return {
        arm: (pair_agreement(seen.values()), seen[entry["expected"]] / runs, clients[arm].calls / runs)
        for arm, seen in outcomes.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inputs", type=int, default=24, help="how many tickets, evenly spread")
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--temperature", type=float, default=0.2)
    add_endpoint_options(parser, required=False)
    args = parser.parse_args()
    endpoint = optional_client_from(args)
    client, arms = endpoint or SimulatedModel(), list(GUARDS)[: 2 if endpoint else 3]
    entries = support_desk.INPUTS[:: len(support_desk.INPUTS) // args.inputs][: args.inputs]
    tickets = [measure(client, entry, args.runs, args.temperature, arms) for entry in entries]
    rows = []
    for arm in arms:
        agreement, accuracy, calls = zip(*(ticket[arm] for ticket in tickets), strict=True)
        gains = [ticket[arm][0] - ticket[arms[0]][0] for ticket in tickets]
        gain = interval(task_interval(gains, low=-1), signed=True) if GUARDS[arm] else ""
        means = [f"{statistics.mean(values):.2f}" for values in (accuracy, calls)]
        rows.append([arm, interval(task_interval(agreement)), gain, *means])
    print(f"{client.model}, temperature {args.temperature}, {len(entries)} tickets x {args.runs} runs an arm")
    print(table(["guard", "agreement", "gain", "accuracy", "calls a run"], rows))


if __name__ == "__main__":
    main()
