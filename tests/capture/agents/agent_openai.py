"""Plain openai SDK loop.

AGENT_MODE is one of sync (default), async, stream.
"""

import asyncio
import json
import os

import openai
from shop import check_stock, instructions, lookup_order

FUNCTIONS = {"lookup_order": lookup_order, "check_stock": check_stock}
TOOLS = [
    {
        "type": "function",
        "function": {"name": name, "parameters": {"type": "object", "properties": {arg: {"type": "string"}}}},
    }
    for name, arg in [("lookup_order", "order_id"), ("check_stock", "sku")]
]


def call_tool(call) -> dict:
    result = FUNCTIONS[call.function.name](**json.loads(call.function.arguments))
    return {"role": "tool", "tool_call_id": call.id, "content": result}


def assistant(message) -> dict:
    calls = [
        {"id": c.id, "type": "function", "function": {"name": c.function.name, "arguments": c.function.arguments}}
        for c in message.tool_calls
    ]
    return {"role": "assistant", "tool_calls": calls}


async def run_async(request: dict, options: dict) -> str:
    async with openai.AsyncOpenAI(**options) as client:
        for _ in range(6):
            message = (await client.chat.completions.create(**request)).choices[0].message
            if not message.tool_calls:
                return message.content
            request["messages"].append(assistant(message))
            # Results join the history in completion order, as in many hand-written loops.
            for done in asyncio.as_completed([asyncio.to_thread(call_tool, c) for c in message.tool_calls]):
                request["messages"].append(await done)
    raise RuntimeError("too many steps")


def run(task: str) -> str:
    mode = os.environ.get("AGENT_MODE", "sync")
    options = {"base_url": os.environ["OPENAI_BASE_URL"], "api_key": "sk-mock"}
    request = {
        "model": "mock",
        "tools": TOOLS,
        "messages": [{"role": "system", "content": instructions()}, {"role": "user", "content": task}],
    }
    if mode == "async":
        return asyncio.run(run_async(request, options))
    with openai.OpenAI(**options) as client:
        for _ in range(6):
            if mode == "stream":
                with client.chat.completions.stream(**request) as stream:
                    message = stream.get_final_completion().choices[0].message
            else:
                message = client.chat.completions.create(**request).choices[0].message
            if not message.tool_calls:
                return message.content
            request["messages"] += [assistant(message), *map(call_tool, message.tool_calls)]
    raise RuntimeError("too many steps")


if __name__ == "__main__":
    print(run("Ship order 42."))
