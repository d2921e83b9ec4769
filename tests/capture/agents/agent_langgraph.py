"""LangGraph + langchain-openai.

AGENT_MODE is one of sync (default), async, stream.
"""

import asyncio
import os

import openai
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from shop import check_stock, instructions, lookup_order


def build(use_async: bool = False, **options):
    tools = [lookup_order, check_stock]
    model = ChatOpenAI(model="mock", base_url=os.environ["OPENAI_BASE_URL"], api_key="sk-mock", **options).bind_tools(
        tools
    )

    def think(state):
        return {"messages": [model.invoke(state["messages"])]}

    async def athink(state):
        return {"messages": [await model.ainvoke(state["messages"])]}

    graph = StateGraph(MessagesState)
    graph.add_node("think", athink if use_async else think)
    graph.add_node("tools", ToolNode(tools))
    graph.add_edge(START, "think")
    graph.add_conditional_edges("think", tools_condition)
    graph.add_edge("tools", "think")
    return graph.compile()


async def run_async(state: dict) -> dict:
    async with openai.DefaultAsyncHttpxClient() as client:
        return await build(True, http_async_client=client).ainvoke(state)


def run(task: str) -> str:
    mode = os.environ.get("AGENT_MODE", "sync")
    state = {"messages": [("system", instructions()), ("user", task)]}
    state = asyncio.run(run_async(state)) if mode == "async" else build(streaming=mode == "stream").invoke(state)
    return state["messages"][-1].content


if __name__ == "__main__":
    print(run("Ship order 42."))
