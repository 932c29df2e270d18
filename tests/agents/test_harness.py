"""Each real agent runs against its mock model with nothing of petbridge's in the way."""

import pytest

from tests.support.agents import MAIN, real_agent


@pytest.mark.slow
@pytest.mark.parametrize("name", MAIN)
def test_the_agent_runs_a_tool_and_prints_what_the_model_says(machine, name):
    agent = real_agent(machine, name)
    agent.model.on(r"(?m)^out (\d+)", r"SAY: it printed \1")
    result = agent.run("RUN: echo out 42")
    assert "it printed 42" in result.stdout, agent.model.requests()
    assert agent.model.prompts() == ["RUN: echo out 42"]
