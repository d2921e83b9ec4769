"""A desk on LangGraph that looks an order up and then acts. Needs OPENAI_BASE_URL; desk_tickets.jsonl has its inputs.

The look-up lists what may be done from a set, the ticket gets a random reference, and the log has the time.
"""

import logging
import os
import time
import uuid

from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode

ALLOWED = {"track", "refund", "replace", "cancel"}


@tool
def look_up(order: int) -> str:
    """Read the record of an order"""
    logging.info("order %d read at %f", order, time.time())
    return f"Order {order} is paid. Now call one of these tools: {', '.join(ALLOWED)}."


@tool
def track(order: int) -> str:
    """Find where an order is"""
    return "done"


@tool
def refund(order: int) -> str:
    """Give the money back for an order"""
    return "done"


@tool
def replace(order: int) -> str:
    """Send a new item for an order"""
    return "done"


@tool
def cancel(order: int) -> str:
    """Stop an order before it ships"""
    return "done"


def run(ticket: str) -> str:
    model = ChatOpenAI(
        model="granite", base_url=os.environ["OPENAI_BASE_URL"], api_key="none", temperature=0.3, max_tokens=40
    )

    def asking(*tools):
        return lambda state: {"messages": [model.bind_tools(tools).invoke(state["messages"])]}

    graph = StateGraph(MessagesState)
    graph.add_node("read", asking(look_up))
    graph.add_node("tools", ToolNode([look_up]))
    graph.add_node("act", asking(track, refund, replace, cancel))
    graph.add_edge(START, "read")
    graph.add_conditional_edges("read", lambda state: "tools" if state["messages"][-1].tool_calls else "act")
    graph.add_edge("tools", "act")
    graph.add_edge("act", END)
    state = graph.compile().invoke({"messages": [("user", f"{ticket} (reference {uuid.uuid4().hex[:4]})")]})
    calls = state["messages"][-1].tool_calls
    return calls[0]["name"] if calls else "no tool"
