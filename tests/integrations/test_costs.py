"""Each framework reports cached and reasoning tokens in words of its own."""

from contextlib import closing
from decimal import Decimal

import pytest
from agents import Agent, RunConfig, Runner
from agents.testing import ModelStep, ScriptedModel, assistant_message
from agents.usage import Usage
from google.adk.models import LlmResponse
from langchain_core.messages import AIMessage
from pydantic_ai import Agent as PydanticAgent
from pydantic_ai import messages as m
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage

from checkrein import Guard
from checkrein.integrations import openai_agents
from checkrein.integrations.adk import GuardPlugin
from checkrein.integrations.pydantic_ai import GuardCapability
from checkrein.testing.conformance import Plan, Step
from tests.integrations.adk import driver as adk
from tests.integrations.langchain import driver as langchain
from tests.integrations.langroid import driver as langroid

PRICE = {"input": 2, "output": 10, "cache_read": 0.2}
TOTALS = {"input_tokens": 100_000, "output_tokens": 1000}


def through_pydantic_ai(guard):
    usage = RequestUsage(**TOTALS, cache_read_tokens=90_000)
    model = FunctionModel(lambda *_: m.ModelResponse([m.TextPart("Hi.")], usage=usage), model_name="house")
    PydanticAgent(model, name="lead", capabilities=[GuardCapability(guard)]).run_sync("Hello")


def through_langchain(guard):
    class Named(langchain.PlanModel):
        model_name: str = "house"

    usage = TOTALS | {"total_tokens": 101_000, "input_token_details": {"cache_read": 90_000}}
    model = Named(plan=Plan("lead", [AIMessage("Hi.", usage_metadata=usage)]))
    langchain.create_agent(model, middleware=[langchain.GuardMiddleware(guard)]).invoke(
        langchain.says("Hello")
    )


def through_adk(guard):
    counts = {"prompt_token_count": 100_000, "candidates_token_count": 400, "thoughts_token_count": 600}
    usage = counts | {"cached_content_token_count": 90_000}
    plan = Plan("lead", [[LlmResponse(content=adk.said("model", "Hi."), usage_metadata=usage)]])
    adk.Conversation(adk.build(plan), [GuardPlugin(guard)]).send("Hello")


def through_openai_agents(guard):
    details = {"cached_tokens": 90_000, "cache_write_tokens": 0}
    usage = Usage(requests=1, **TOTALS, total_tokens=101_000, input_tokens_details=details)
    model = ScriptedModel([ModelStep(output=[assistant_message("Hi.")], usage=usage)])
    agent = openai_agents.guarded(Agent("lead", model=model), guard)
    Runner.run_sync(agent, "Hello", run_config=RunConfig(tracing_disabled=True))


def through_langroid(guard):
    usage = {
        "prompt_tokens": 100_000,
        "completion_tokens": 1000,
        "prompt_tokens_details": {"cached_tokens": 90_000},
    }
    model = langroid.model_of(Plan("lead", [Step("Hi.")]), usage=usage)
    langroid.guarded(
        langroid.ChatAgent(langroid.ChatAgentConfig(name="lead", llm=model)), guard
    ).llm_response("Hello")


@pytest.mark.parametrize(
    "ask", [through_pydantic_ai, through_langchain, through_adk, through_openai_agents, through_langroid]
)
def test_cached_tokens_cost_their_own_price(ask):
    prices = dict.fromkeys(["house", "scripted", "ScriptedModel", "gpt-4o"], PRICE)
    with closing(Guard.load({"budgets": {"cost": {"money": 1, "per": "all"}}, "prices": prices})) as guard:
        ask(guard)
        assert [one.used for one in guard.budgets.balances() if one.budget == "cost"] == [Decimal("0.048")]
