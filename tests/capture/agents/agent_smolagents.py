"""smolagents ToolCallingAgent.

AGENT_MODE is one of sync (default), stream.
"""

import os

from shop import check_stock, instructions, lookup_order
from smolagents import LogLevel, OpenAIModel, ToolCallingAgent, tool


def run(task: str) -> str:
    model = OpenAIModel("mock", api_base=os.environ["OPENAI_BASE_URL"], api_key="sk-mock")
    agent = ToolCallingAgent(
        tools=[tool(lookup_order), tool(check_stock)],
        model=model,
        instructions=instructions(),
        max_steps=6,
        verbosity_level=LogLevel.OFF,
        stream_outputs=os.environ.get("AGENT_MODE") == "stream",
    )
    return str(agent.run(task))


if __name__ == "__main__":
    print(run("Ship order 42."))
