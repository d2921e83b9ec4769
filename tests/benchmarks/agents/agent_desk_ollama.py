"""The desk of agent_desk.py, through Ollama's own client. Needs OLLAMA_HOST; desk_tickets.jsonl has its inputs."""

import os
import sys
from datetime import datetime

from ollama import Client

DESCRIPTIONS = {
    "track": "Find where an order is",
    "refund": "Give the money back for an order",
    "replace": "Send a new item for an order",
    "cancel": "Stop an order before it ships",
}
ENABLED = set(DESCRIPTIONS)
ORDER = {"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]}


def run(ticket: str) -> str:
    tools = [
        {"type": "function", "function": {"name": name, "description": DESCRIPTIONS[name], "parameters": ORDER}}
        for name in ENABLED
    ]
    messages = [{"role": "user", "content": f"[{datetime.now():%H:%M:%S}] {ticket}"}]
    client = Client(host=os.environ["OLLAMA_HOST"])
    reply = client.chat(
        model="granite", messages=messages, tools=tools, options={"temperature": 0.3, "num_predict": 40}
    )
    calls = reply.message.tool_calls
    return calls[0].function.name if calls else "no tool"


if __name__ == "__main__":
    print(run(sys.argv[1]))
