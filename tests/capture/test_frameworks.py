"""Six agents on real frameworks, with a clock, an id, a random number and a set in their prompts."""

import importlib.util
import json
import shutil
from pathlib import Path

import pytest

from tests.capture import shop_model

AGENTS = {  # The package that each needs, and its modes.
    "openai": ("openai", "sync async stream"),
    "anthropic": ("anthropic", "sync async stream"),
    "langgraph": ("langchain_openai", "sync async stream"),
    "openai_agents": ("agents", "async stream"),
    "pydantic_ai": ("pydantic_ai", "async stream"),
    "smolagents": ("smolagents", "sync stream"),
}
QUIET = {"OPENAI_AGENTS_DISABLE_TRACING": "1", "LANGSMITH_TRACING": "false", "HF_HUB_OFFLINE": "1"}


@pytest.fixture
def shop(project, monkeypatch):
    def use(agent, mode, messy=""):
        if importlib.util.find_spec(AGENTS[agent][0]) is None:  # Importing it here would take seconds.
            pytest.skip(f"needs {AGENTS[agent][0]}")
        for name, value in (QUIET | {"AGENT_MODE": mode, "AGENT_MESSY": messy}).items():
            monkeypatch.setenv(name, value)
        shutil.copy(Path(__file__).with_name("agents") / f"agent_{agent}.py", "agent.py")
        shutil.copy(Path(__file__).with_name("agents") / "shop.py", ".")
        project.site.script = shop_model.answer
        return project

    return use


@pytest.mark.parametrize(("agent", "mode"), [(agent, mode) for agent in AGENTS for mode in AGENTS[agent][1].split()])
def test_every_framework_replays_in_every_mode(shop, agent, mode):
    project = shop(agent, mode, "clock,uuid,rng,set")
    assert "Ship SKU-" in project.round_trip().out
    assert len(project.draws("serving")) == len(project.site.requests) == 3
    assert {"clock", "id", "rng", "order"} <= {draw.source for draw in project.draws() if draw.at.startswith("shop.py")}
    assert sum(bool(draw.notes.call_id) for draw in project.draws()) == 4 + (agent == "smolagents")


def climb(project, inputs, runs):
    """The default ladder, with no hint of where to look."""
    Path("tasks.txt").write_text("".join(f"Ship order {number}.\n" for number in range(inputs)))
    words = ["--capture", "--inputs", "tasks.txt", "--runs", str(runs), "--views", "none", "--json"]
    done = project.arcops("ladder", "agent.py:run", *words)
    assert done.status == 0, done.err
    result = json.loads(done.out)
    assert result["leaks"] == []
    assert [rung["errors"] for rung in result["rungs"]] == [0] * 8
    return {rung["name"]: rung["agreement"]["outcome"]["estimate"] for rung in result["rungs"]}, result


def test_the_ladder_finds_that_smolagents_varies_with_call_ids(shop):
    agreement, result = climb(shop("smolagents", "sync"), inputs=4, runs=3)
    assert agreement["order"] < 1  # The runs all agree by luck once in 9**4 tries.
    assert [agreement[name] for name in ("id", "transport", "sampling", "serving")] == [1] * 4
    assert [site["site"] for site in result["sites"] if site["source"] == "id"] == ["http.chat.call_id"]


def test_the_ladder_finds_that_the_async_agent_varies_with_arrival(shop):
    agreement, result = climb(shop("openai", "async"), inputs=2, runs=8)
    assert agreement["id"] < 1
    assert [agreement[name] for name in ("transport", "sampling", "serving")] == [1] * 3
    transport = {site["site"] for site in result["sites"] if site["source"] in ("arrival", "reply")}
    assert transport == {"agent.run_async.as_completed", "agent.run_async.as_completed.start"}
