"""Plain anthropic SDK loop.

AGENT_MODE is one of sync (default), async, stream.
"""

import asyncio
import os

import anthropic
from shop import check_stock, instructions, lookup_order

FUNCTIONS = {"lookup_order": lookup_order, "check_stock": check_stock}
TOOLS = [
    {"name": name, "input_schema": {"type": "object", "properties": {arg: {"type": "string"}}}}
    for name, arg in [("lookup_order", "order_id"), ("check_stock", "sku")]
]


def advance(request: dict, reply) -> str | None:
    calls = [b for b in reply.content if b.type == "tool_use"]
    if not calls:
        return reply.content[0].text
    request["messages"] += [
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": c.id, "name": c.name, "input": c.input} for c in calls],
        },
        {
            "role": "user",
            "content": [
                {"type": "tool_result", "tool_use_id": c.id, "content": FUNCTIONS[c.name](**c.input)} for c in calls
            ],
        },
    ]
    return None


async def run_async(request: dict, options: dict) -> str:
    async with anthropic.AsyncAnthropic(**options) as client:
        for _ in range(6):
            if answer := advance(request, await client.messages.create(**request)):
                return answer
    raise RuntimeError("too many steps")


def run(task: str) -> str:
    mode = os.environ.get("AGENT_MODE", "sync")
    options = {"base_url": os.environ["OPENAI_BASE_URL"].removesuffix("/v1"), "api_key": "sk-mock"}
    request = {
        "model": "mock",
        "max_tokens": 200,
        "system": instructions(),
        "tools": TOOLS,
        "messages": [{"role": "user", "content": task}],
    }
    if mode == "async":
        return asyncio.run(run_async(request, options))
    with anthropic.Anthropic(**options) as client:
        for _ in range(6):
            if mode == "stream":
                with client.messages.stream(**request) as stream:
                    reply = stream.get_final_message()
            else:
                reply = client.messages.create(**request)
            if answer := advance(request, reply):
                return answer
    raise RuntimeError("too many steps")


if __name__ == "__main__":
    print(run("Ship order 42."))
