"""What recording costs: a clock draw against a logging line, and the size of a growing chat's tape."""

import logging
import random
import sys
import tempfile
import time
from pathlib import Path

import arcops

DRAWS = 5000
ROUNDS = 15
TURN_BYTES = 100


def cpu_s(work, *args, **options):
    started = time.process_time()
    work(*args, **options)
    return time.process_time() - started


def read_clock(door):
    for _ in range(DRAWS):
        door.now("plan.today")


def log_lines(path):
    logger, handler = logging.Logger("benchmark"), logging.FileHandler(path)
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logger.addHandler(handler)
    for _ in range(DRAWS):
        logger.info("drew %s", "plan.today")
    handler.close()


def clock_costs_us(folder):
    """The best of alternating rounds, for a recorded draw, a logging line and a production draw."""
    rounds = [
        (
            cpu_s(arcops.record, read_clock, tape=folder / f"clock-{number}.tape"),
            cpu_s(log_lines, folder / f"{number}.log"),
            cpu_s(read_clock, arcops.Entropy()),
        )
        for number in range(ROUNDS)
    ]
    return [min(costs) / DRAWS * 1e6 for costs in zip(*rounds, strict=True)]


def chat(door, turns):
    """Each turn sends the whole history, and adds a question and an answer of random text, which cannot be shared."""
    texts, messages = random.Random(0), []
    for _ in range(turns):
        question, answer = (texts.randbytes(TURN_BYTES // 4).hex() for _ in range(2))
        messages.append({"role": "user", "content": question})
        reply = {"choices": [{"message": {"role": "assistant", "content": answer}}]}
        reply = door.model("chat.turn", lambda _, reply=reply: reply, {"model": "mock", "messages": messages})
        messages.append(reply["choices"][0]["message"])


def main():
    with tempfile.TemporaryDirectory() as name:
        recorded, logged, production = clock_costs_us(Path(name))
        print(f"clock draw {recorded:.1f} us, logging line {logged:.1f} us: {recorded / logged:.2f} (at most 1)")
        print(f"clock draw in production {production:.1f} us")
        sizes = {}
        for turns in (100, 1000):
            tape = Path(name, f"chat-{turns}.tape")
            record_s, replay_s = (cpu_s(run, chat, turns, tape=tape) for run in (arcops.record, arcops.replay))
            sizes[turns] = tape.stat().st_size
            print(f"{turns} turns: {sizes[turns]:,} bytes, recorded in {record_s:.2f} s, replayed in {replay_s:.2f} s")
        print(f"1,000 turns against 100: {sizes[1000] / sizes[100]:.1f} (at most 12)")
    return 0 if recorded <= logged and sizes[1000] <= min(1_500_000, 12 * sizes[100]) else 1


if __name__ == "__main__":
    sys.exit(main())
