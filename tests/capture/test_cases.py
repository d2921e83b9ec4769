"""Faults that users of other record-and-replay tools reported, each tried on a program that has no door."""

import gzip
import itertools
import json
import threading
from pathlib import Path

import pytest

from arcops.wire.recorded import chunks_of
from tests.support.mock_endpoint import Raw, completion

ASK = """
import json, os, sys, urllib.request

def ask(path="/chat/completions", **fields):
    body = json.dumps({"model": "m", "messages": []} | fields).encode()
    with urllib.request.urlopen(os.environ["URL"] + path, body) as reply:
        return json.load(reply)
"""


@pytest.fixture(autouse=True)
def helper(project):
    project.write(ASK, "net.py")


def test_one_changed_word_fails_the_replay_with_its_path_and_both_values(project):
    program = "from net import ask\nask(messages=[{'role': 'user', 'content': 'refund order 7'}])"
    project.round_trip(program)
    project.write(program.replace("refund", "cancel"))
    done = project.replay()
    assert done.status == 1
    for part in ("body.messages[0].content", "refund order 7", "cancel order 7", "net.py:5"):
        assert part in done.err


def test_a_fresh_id_replays_from_own_code_and_needs_a_listed_rule_from_a_library(project):
    project.round_trip("import uuid, net\nprint(net.ask(metadata={'id': str(uuid.uuid4())}))")
    project.write("import uuid\ndef fresh(): return str(uuid.uuid4())", "site-packages/tracer.py")
    project.write("import net, tracer\nnet.ask(metadata=tracer.fresh())")
    project.run()
    strict, lenient = project.replay(), project.replay("--ignore", "body.metadata")
    assert (strict.status, lenient.status) == (1, 0)
    assert "body.metadata" in strict.err
    assert "--ignore body.metadata let 1 difference through" in lenient.err
    project.round_trip(None, "--include", "tracer")


def test_eight_threads_of_fifty_calls_each_get_their_own_answers_back(project, monkeypatch):
    project.write("""
        import os, threading
        from concurrent.futures import ThreadPoolExecutor
        from net import ask

        def work(worker):
            threading.Event().wait(abs(int(os.environ["FIRST"]) - worker) / 200)
            return [ask("/count", same=call % 2)["count"] for call in range(50)]

        with ThreadPoolExecutor(8) as pool:
            print(list(pool.map(work, range(8))))
    """)
    monkeypatch.setenv("FIRST", "0")
    recorded = project.run()
    assert sorted(itertools.chain(*json.loads(recorded.out))) == list(range(1, 401))
    assert len(project.draws("reply")) == 400
    monkeypatch.setenv("FIRST", "7")
    assert project.replay()[:2] == (0, recorded.out)


@pytest.mark.parametrize("kind", ["Queue", "LifoQueue", "PriorityQueue"])
def test_an_item_on_a_queue_keeps_its_draws_whichever_worker_takes_it(project, monkeypatch, kind):
    project.write(f"""
        import os, queue, threading, uuid
        from net import ask
        jobs, results = queue.{kind}(), {{}}
        [jobs.put(job) for job in range(6)]

        def work(share):
            for _ in range(share):
                job = jobs.get()
                results[job] = ask("/count", job=job, key=str(uuid.uuid4()))["got"]["key"]

        for share in map(int, os.environ["SHARES"]):
            worker = threading.Thread(target=work, args=(share,))
            worker.start(), worker.join()
        print(results)
    """)
    monkeypatch.setenv("SHARES", "15")
    recorded = project.run("--close", "id")
    monkeypatch.setenv("SHARES", "42")
    assert project.replay()[:2] == project.run("--close", "id")[:2] == (0, recorded.out)


def test_threads_that_answer_each_others_items_keep_short_scopes(project):
    project.round_trip("""
        import queue, random, threading
        there, back = queue.Queue(), queue.Queue()

        def bounce(inbox, outbox):
            for _ in range(200):
                outbox.put(inbox.get() + random.random())

        there.put(0)
        threads = [threading.Thread(target=bounce, args=pair) for pair in ((there, back), (back, there))]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        print(there.get())
    """)
    assert max(len(draw.scope) for draw in project.draws()) < 200


READERS = {
    "http.client": "with urllib.request.urlopen(URL, BODY) as reply:\n for chunk in iter(reply.read1, b''): see(chunk)",
    "requests": "for chunk in requests.post(URL, BODY, stream=True).iter_content(None): see(chunk)",
    "httpx2": "with httpx2.stream('POST', URL, content=BODY) as reply:\n for chunk in reply.iter_raw(): see(chunk)",
    "aiohttp": """async def main():
 async with aiohttp.ClientSession() as client, client.post(URL, data=BODY) as reply:
  async for chunk in reply.content.iter_any(): see(chunk)
asyncio.run(main())""",
}


@pytest.mark.parametrize("client", READERS)
def test_a_stream_is_not_buffered_and_keeps_its_bytes(project, client):
    pytest.importorskip(client)
    first, second = b"data: caf\xc3", b"\xa9\n\n"

    def chunks():
        yield first
        for _ in range(3000):
            if Path("seen").exists():
                Path("seen").unlink()
                yield second
                return
            threading.Event().wait(0.01)

    project.site.script = lambda _: Raw(chunks(), headers={"Content-Type": "text/event-stream"})
    project.write(f"""import asyncio, os, urllib.request, {client}
URL, BODY = os.environ["URL"] + "/chat/completions", b'{{"model": "m", "messages": [], "stream": true}}'
def see(chunk):
    print(chunk)
    if chunk.startswith(b"data"): open("seen", "w").close()
{READERS[client]}""")
    assert project.plain().out == project.round_trip().out == f"{first}\n{second}\n"


def test_a_key_reaches_no_file_or_output_and_replay_takes_another(project, monkeypatch):
    key, cookie = "k3y-0123456789abcdefFEDCBA", "c00kie-9876543210zyxwvu"
    replies = {
        "echo": lambda: Raw({"you": key}, headers={"Set-Cookie": f"session={cookie}; Path=/"}),
        "error": lambda: Raw(gzip.compress(f"bad key {key}".encode()), 401, {"Content-Encoding": "gzip"}),
        "split": lambda: Raw(iter([f"it is {key[:9]}".encode(), f"{key[9:]}.".encode()])),
    }
    project.site.script = lambda request: replies[request.path.partition("?")[0].rpartition("/")[2]]()
    project.write("""
        import http.cookiejar, os, urllib.error, urllib.request as u
        key, opener = os.environ["SHOP_LOGIN"], u.build_opener(u.HTTPCookieProcessor())
        for path in ("echo", "error", "split"):
            request = u.Request(f"{os.environ['URL']}/{path}?api_key={key}", headers={"Authorization": f"Bearer {key}"})
            try:
                print(opener.open(request).read() and "read")
            except urllib.error.HTTPError as error:
                print(error.read() and error.code)
    """)
    monkeypatch.setenv("SHOP_LOGIN", key)
    said = [project.run(), project.run(tape="other.tape"), project.arcops("show", "run.tape")]
    said += [project.arcops("show", "run.tape", "--json"), project.arcops("diff", "run.tape", "other.tape")]
    assert cookie in project.site.requests[-1].headers["cookie"]
    bodies = [b"".join(chunks_of(draw.outcome)) for draw in project.draws()]
    assert gzip.decompress(bodies[1]) == b"bad key [redacted]"
    assert bodies[2] == b"it is [redacted]."
    everything = repr(said) + Path("run.tape").read_text()
    assert key not in everything and cookie not in everything
    monkeypatch.setenv("SHOP_LOGIN", "another-key-000111222333")
    assert project.replay()[:2] == (0, "read\n401\nread\n")


def test_a_connection_round_the_hooks_is_listed_then_blocked_even_if_swallowed(project):
    project.write("""
        import os, socket, urllib.parse
        try:
            with socket.create_connection(("127.0.0.1", urllib.parse.urlsplit(os.environ["URL"]).port)) as link:
                link.sendall(b"GET / HTTP/1.1\\r\\n\\r\\n")
                link.makefile("rb").read()
        except BaseException:
            pass
    """)
    assert "a connection to 127.0.0.1:" in project.run().err
    assert len(project.site.requests) == 1
    done = project.replay()
    assert done.status == 1
    assert "Blocked a connection to 127.0.0.1:" in done.err and "agent.py:3" in done.err


def test_sleeps_time_outs_and_polling_all_end_under_a_closed_clock(project):
    source = """
        import asyncio, time

        async def main():
            started = time.time()
            await asyncio.sleep(3600)
            try:
                await asyncio.wait_for(asyncio.Event().wait(), 0.01)
            except TimeoutError:
                print("timed out")
            deadline = time.monotonic() + 600
            while time.monotonic() < deadline:
                await asyncio.sleep(60)
            print(round(time.time() - started))

        asyncio.run(main())
    """
    assert project.round_trip(source, "--close", "clock").out == "timed out\n4200\n"


def test_pydantic_and_the_datetime_class_are_unharmed(project):
    pytest.importorskip("pydantic")
    source = """
        import _datetime, uuid
        from datetime import datetime
        from pydantic import BaseModel, Field

        class Ticket(BaseModel):
            opened: datetime = Field(default_factory=datetime.now)
            id: uuid.UUID = Field(default_factory=uuid.uuid4)

        ticket = Ticket()
        assert datetime is _datetime.datetime is type(ticket.opened) and type(ticket.id) is uuid.UUID
        print(ticket.model_dump_json(), Ticket.model_json_schema()["properties"]["opened"]["format"])
    """
    out = project.round_trip(source, "--close", "clock").out
    assert '"opened":"2026-01-0' in out and out.endswith(" date-time\n")


RACE = """
import asyncio, os
from net import ask

async def work(number, calls=1):
    turn = number if os.environ.get("REVERSED") is None else 5 - number
    await asyncio.get_running_loop().run_in_executor(None, __import__("threading").Event().wait, turn / 50)
    return number, [(await asyncio.to_thread(ask, "/count"))["count"] for _ in range(calls)]

async def main():
{}

asyncio.run(main())
"""


@pytest.mark.parametrize(
    "body",
    [
        "    done, _ = await asyncio.wait([asyncio.create_task(work(n)) for n in range(6)])\n"
        "    print([task.result() for task in done])",
        "    print([await each for each in asyncio.as_completed([work(n) for n in range(6)])])",
        "    print(await asyncio.gather(*(work(n, calls=2) for n in range(3))))",
    ],
    ids=["wait", "as_completed", "gather"],
)
def test_concurrent_work_replays_with_its_delays_reversed(project, monkeypatch, body):
    project.write(RACE.format(body))
    recorded = project.run()
    monkeypatch.setenv("REVERSED", "1")
    assert project.replay()[:2] == (0, recorded.out)


def test_a_divergence_is_never_retried(project):
    program = """
        from net import ask
        for attempt in range(3):
            try:
                print(attempt, ask(word="old")["count"])
                break
            except Exception:
                print("retrying")
    """
    project.round_trip(program)
    project.write(program.replace("old", "new"))
    assert project.replay()[:2] == (1, "")


def test_a_divergence_in_a_worker_ends_the_program_that_waits_for_it(project):
    program = """
        import queue, threading
        from net import ask
        answers = queue.Queue()
        threading.Thread(target=lambda: answers.put(ask(word="old"))).start()
        try:
            print(answers.get(timeout=60))
        except queue.Empty:
            print("gave up")
    """
    project.round_trip(program)
    project.write(program.replace("old", "new"))
    done = project.replay()
    assert (done.status, done.out, "body.word" in done.err) == (1, "", True)


def test_the_fast_call_finishes_first_again_although_the_slow_one_started_first(project):
    prompt_built = threading.Event()

    def answer(request):
        if request.body["name"] == "slow":
            prompt_built.wait(30)
        if request.body["name"] == "release":
            prompt_built.set()
        return Raw(request.body)

    project.site.script = answer
    source = """
        import threading
        from net import ask
        finished = []

        def call(name):
            finished.append(ask("/x", name=name)["name"])
            if name == "fast":
                ask("/x", name="noted")  # Surely on the tape before "slow", which makes the order no race.
                ask("/x", name="release")

        threads = [threading.Thread(target=call, args=(name,)) for name in ("slow", "fast")]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        print(ask("/x", name=finished)["name"])
    """
    assert project.round_trip(source).out == "['fast', 'slow']\n"


def test_a_schema_built_from_a_set_is_located_and_closed(project, monkeypatch):
    project.site.script = lambda _: Raw(completion("ok"))
    project.write("""
        from net import ask
        required = {"city", "date", "guests", "nights", "budget"}
        ask(tools=[{"type": "function", "function": {"name": "book", "parameters": {"required": list(required)}}}])
    """)
    for seed in "12":
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        project.run(tape=f"{seed}.tape")
        project.run("--close", "agent.set", tape=f"closed{seed}.tape")
    differing = project.arcops("diff", "1.tape", "2.tape")
    assert differing.status == 1
    assert "agent.py:3" in differing.out and "required" in differing.out
    closed = [request.body["tools"][0]["function"]["parameters"]["required"] for request in project.site.requests[1::2]]
    assert closed == [["budget", "city", "date", "guests", "nights"]] * 2


@pytest.mark.parametrize(
    "tools",
    ["[{'name': name} for name in sys.argv[1:]]", "[{'properties': dict.fromkeys(sys.argv[1:], 'string')}]"],
    ids=["tools", "properties"],
)
def test_a_change_of_order_alone_is_called_that_and_fails_a_replay(project, tools):
    project.site.script = lambda _: Raw(completion("ok"))
    project.write(f"import sys, net\nnet.ask(tools={tools})")
    project.run(program="agent.py refund track")
    project.run(program="agent.py track refund", tape="other.tape")
    differing = project.arcops("diff", "run.tape", "other.tape")
    assert differing.status == 1 and "order" in differing.out
    assert project.replay(program="agent.py track refund").status == 1
