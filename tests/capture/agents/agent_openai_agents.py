"""OpenAI Agents SDK (Responses API; AGENT_API=chat for chat completions).

AGENT_MODE is one of async (default), stream.
"""

import asyncio
import os

from agents import Agent, OpenAIChatCompletionsModel, OpenAIResponsesModel, Runner, function_tool
from openai import AsyncOpenAI
from shop import check_stock, instructions, lookup_order


async def run_async(task: str) -> str:
    async with AsyncOpenAI(base_url=os.environ["OPENAI_BASE_URL"], api_key="sk-mock") as client:
        model = OpenAIChatCompletionsModel if os.environ.get("AGENT_API") == "chat" else OpenAIResponsesModel
        agent = Agent(
            name="shipper",
            instructions=instructions(),
            model=model("mock", client),
            tools=[function_tool(lookup_order), function_tool(check_stock)],
        )
        if os.environ.get("AGENT_MODE") != "stream":
            return (await Runner.run(agent, task)).final_output
        result = Runner.run_streamed(agent, task)
        async for _ in result.stream_events():
            pass
        return result.final_output


def run(task: str) -> str:
    return asyncio.run(run_async(task))


if __name__ == "__main__":
    print(run("Ship order 42."))
