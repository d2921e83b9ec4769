"""Pydantic AI.

AGENT_MODE is one of async (default), stream.
"""

import asyncio
import os

from openai import AsyncOpenAI
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from shop import check_stock, instructions, lookup_order


async def run_async(task: str) -> str:
    async with AsyncOpenAI(base_url=os.environ["OPENAI_BASE_URL"], api_key="sk-mock") as client:
        model = OpenAIChatModel("mock", provider=OpenAIProvider(openai_client=client))
        agent = Agent(model, instructions=instructions(), tools=[lookup_order, check_stock])
        if os.environ.get("AGENT_MODE") != "stream":
            return (await agent.run(task)).output
        async with agent.run_stream(task) as result:
            return await result.get_output()


def run(task: str) -> str:
    return asyncio.run(run_async(task))


if __name__ == "__main__":
    print(run("Ship order 42."))
