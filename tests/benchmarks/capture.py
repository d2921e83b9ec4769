"""Recording and replaying a growing chat on the OpenAI SDK, beside vcrpy, agent-rewind and reeltime.

    pip install openai vcrpy agent-rewind reeltime
    python -m tests.benchmarks.capture [TURNS...]

Time is the CPU time of the whole command, start-up included and the mock endpoint left out. The tools run at
once, so that they meet the same load. A short chat is run three times, and the least is taken.
"""

import importlib.util
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.mock_endpoint import MockEndpoint

ROOT = Path(__file__).parents[2]
ROUNDS, FEW_TURNS, LIMIT_S = 3, 100, 150
CHAT = """
import sys
from openai import OpenAI

def chat():
    client, messages = OpenAI(), []
    for turn in range(int(sys.argv[1])):
        messages.append({"role": "user", "content": " ".join(f"ask{turn:04}-{word}" for word in range(20))})
        reply = client.chat.completions.create(model="mock", messages=messages)
        messages.append({"role": "assistant", "content": reply.choices[0].message.content})
    print(messages[-1]["content"])

if __name__ == "__main__":
    chat()
"""
VCR = "vcr.use_cassette('tapes/run.yaml', match_on=['method', 'uri', 'body'], record_mode={!r})"
PEERS = {  # The module, and what to record and to replay inside.
    "agent-rewind": ("rewind; rewind.patch_openai()", "rewind.record('tapes/run')", "rewind.replay('tapes/run')"),
    "reeltime": (
        "reeltime",
        "reeltime.session(run_id='run', tape_dir='tapes')",
        "reeltime.session('replay', replay='run', tape_dir='tapes', strictness='strict')",
    ),
    "vcrpy": ("vcr", VCR.format("once"), VCR.format("none")),
}


def answer(request):
    return " ".join(f"say{len(request['messages']):04}-{word}" for word in range(20))


class Forgetful(MockEndpoint):
    """A thousand whole histories would fill the memory."""

    calls = 0

    def answer(self, request):
        self.calls += 1
        self.requests.clear()
        return super().answer(request)


def commands():
    program = ["--", sys.executable, "chat.py"]
    yield "live", [["chat.py"]]
    yield "arcops", [["-m", "arcops", *words, "tapes/run", *program] for words in (["run", "--tape"], ["replay"])]
    for name, (module, *blocks) in PEERS.items():
        if importlib.util.find_spec(module.partition(";")[0]):
            yield name, [["-c", f"import chat, {module}\nwith {block}: chat.chat()"] for block in blocks]
        else:
            print(f"{name} is not installed")


def cpu_s(words, turns, folder, endpoint):
    """Infinite if the command was stopped at the limit."""
    environment = {"PYTHONPATH": str(ROOT), "OPENAI_BASE_URL": endpoint.base_url, "OPENAI_API_KEY": "sk-mock"}
    command = ["sh", "-c", f'ulimit -t {LIMIT_S}; exec "$@" >output 2>&1', "sh", sys.executable, *words, str(turns)]
    with subprocess.Popen(command, cwd=folder, env=os.environ | environment) as process:
        _, status, usage = os.wait4(process.pid, 0)
    used, output = usage.ru_utime + usage.ru_stime, Path(folder, "output").read_text()
    if status and used > LIMIT_S - 5:
        return float("inf")
    assert not status and f"say{2 * turns - 1:04}-19" in output, output[-2000:]
    return used


def one_round(steps, turns):
    """Seconds to record, seconds to replay, and the bytes kept."""
    with tempfile.TemporaryDirectory() as folder, Forgetful(answer) as endpoint:
        Path(folder, "chat.py").write_text(CHAT)
        Path(folder, "tapes").mkdir()
        recording = cpu_s(steps[0], turns, folder, endpoint)
        replaying = cpu_s(steps[1], turns, folder, endpoint) if steps[1:] and recording < LIMIT_S else float("nan")
        assert endpoint.calls <= turns, "the replay went live"
        return recording, replaying, sum(file.stat().st_size for file in Path(folder, "tapes").rglob("*"))


def best_round(steps, turns):
    rounds = [one_round(steps, turns) for _ in range(ROUNDS if turns <= FEW_TURNS else 1)]
    return [min(column) for column in zip(*rounds, strict=True)]


def main(*sizes):
    tools = dict(commands())
    for turns in map(int, sizes or (100, 1000)):
        with ThreadPoolExecutor(len(tools)) as pool:
            figures = zip(tools, pool.map(best_round, tools.values(), [turns] * len(tools)), strict=True)
            live_s = next(figures)[1][0]
            print(f"{turns:,} turns, {live_s:.2f} s live. Times are multiples of that; inf is over {LIMIT_S} s.")
            for name, (recording, replaying, size) in figures:
                print(f"  {name:13} record {recording / live_s:6.2f}  replay {replaying / live_s:6.2f}  {size:13,} B")


if __name__ == "__main__":
    main(*sys.argv[1:])
