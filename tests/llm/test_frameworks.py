"""A durable agent of each framework against llama.cpp's server."""

import pytest

from tests.frameworks.project import FRAMEWORKS, decide
from tests.llm.server import MODEL, config

# So small a model calls a tool only after it has seen how.
_WORKFLOW = '''
import json, os
from roundel import WorkflowContext, workflow
from roundel.integrations.{framework} import durable

URL, MODEL, QUESTION = os.environ["MODEL_URL"], os.environ["MODEL_NAME"], "What is the weather in %s?"

def weather(city: str) -> str:
    """The weather in a city."""
    return "sunny"

{agent}

@workflow
async def forecast(ctx: WorkflowContext, city: str) -> str:
    return await ask([message for seen in ("Oslo", "Lima") for message in example(seen)], QUESTION % city)
'''
_AGENTS = {
    "pydantic_ai": """
from pydantic_ai import Agent, ModelRequest, ModelResponse, TextPart, ToolCallPart, ToolReturnPart, UserPromptPart
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

model = OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=URL, api_key="none"))
agent = durable(Agent(model, tools=[weather], model_settings={"temperature": 0, "max_tokens": 80}))

def example(city):
    yield ModelRequest([UserPromptPart(QUESTION % city)])
    yield ModelResponse([ToolCallPart("weather", {"city": city}, city)])
    yield ModelRequest([ToolReturnPart("weather", "sunny", city)])
    yield ModelResponse([TextPart("It is sunny.")])

async def ask(history, text):
    return (await agent.run(text, message_history=history)).output
""",
    "openai_agents": """
from agents import Agent, ModelSettings, OpenAIChatCompletionsModel, function_tool
from openai import AsyncOpenAI

model = OpenAIChatCompletionsModel(MODEL, AsyncOpenAI(base_url=URL, api_key="none"))
settings = ModelSettings(temperature=0, max_tokens=80)
agent = durable(Agent(name="agent", model=model, tools=[function_tool(weather)], model_settings=settings))

def example(city):
    yield {"role": "user", "content": QUESTION % city}
    yield {"type": "function_call", "call_id": city, "name": "weather", "arguments": json.dumps({"city": city})}
    yield {"type": "function_call_output", "call_id": city, "output": "sunny"}
    yield {"role": "assistant", "content": "It is sunny."}

async def ask(history, text):
    return (await agent.run([*history, {"role": "user", "content": text}])).final_output
""",
    "langgraph": """
from langchain.agents import create_agent
from langchain.messages import AIMessage, ToolMessage
from langchain_openai import ChatOpenAI

model = ChatOpenAI(model=MODEL, base_url=URL, api_key="none", stream_usage=True, temperature=0, max_tokens=80)
agent = durable(create_agent(model, [weather]))

def example(city):
    yield QUESTION % city
    yield AIMessage("", tool_calls=[{"name": "weather", "args": {"city": city}, "id": city}])
    yield ToolMessage("sunny", tool_call_id=city)
    yield AIMessage("It is sunny.")

async def ask(history, text):
    return (await agent.ainvoke({"messages": [*history, text]}))["messages"][-1].text
""",
}


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_call_is_approved_and_each_answer_is_recorded_with_its_cost(deploy, llama_url, framework):
    models = {"default": config("openai-compatible", llama_url, price={"input": 1, "output": 1})}
    environment = {"MODEL_URL": f"{llama_url}/v1", "MODEL_NAME": MODEL, "ROUNDEL_IMPORT_SECONDS": "90"}
    files = {"workflows/forecast.py": _WORKFLOW.format(framework=framework, agent=_AGENTS[framework])}
    roundel = deploy("dev", configuration={"models": models}, files=files, environment=environment)
    run = roundel.client.runs.start("forecast", "Paris", budget={"usd": 1}).wait(90)
    run = decide(roundel, run, "approve")
    assert "sunny" in (run.output or ""), (run.error, run.paused_for)
    asking, answer = (it["data"] for it in roundel.events(run, "model.completed"))
    assert [(it["name"], it["arguments"]) for it in asking["message"]["tool_calls"]] == [("weather", {"city": "Paris"})]
    assert (answer["message"]["text"], answer["usage"]["estimated"]) == (run.output, False)
    assert run.usage.cost_usd == pytest.approx((run.usage.input_tokens + run.usage.output_tokens) / 1e6)
