"""A desk of several steps, written without the door. STEPS in the environment says how many.

Four draws and the replies of two tools reach its prompts, and two draws reach only its log.
"""

import json
import logging
import os
import random
import time
import urllib.request
import uuid
from datetime import datetime

TOOLS = {"look_up", "refund", "reship", "escalate"}


def today():
    return datetime.now().isoformat()


def session():
    return uuid.uuid4().hex


def tools():
    return [{"type": "function", "function": {"name": name}} for name in TOOLS]


def tone():
    return random.choice(["warm", "brisk"])


def ask(path, body=None):
    data = body and json.dumps(body).encode()
    request = urllib.request.Request(os.environ["URL"] + path, data, {"Content-Type": "application/json"})
    with urllib.request.urlopen(request) as reply:
        return json.load(reply)


def run(ticket):
    system = (
        f"Time: {today()}\nSession: {session()}\nTone: {tone()}\nStock: {ask('/stock')}\nWeather: {ask('/weather')}"
    )
    messages, offered = [{"role": "system", "content": system}, {"role": "user", "content": ticket}], tools()
    for step in range(int(os.environ["STEPS"])):
        logging.debug("%s step %d at %f", uuid.uuid4(), step, time.time())
        reply = ask("/v1/chat/completions", {"model": "m", "messages": messages, "tools": offered})
        message = reply["choices"][0]["message"]
        messages += [message, {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": "done"}]
    return "closed"
