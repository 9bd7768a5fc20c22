"""Agent frameworks call a tool with typed arguments, give the model its result, and read the answer."""

import asyncio
import json

import agents
import openai
import pydantic
import pydantic_ai
import pytest
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

from scripts import ASK, RESULT, call, reply

ROUTES = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "messages": "/v1/messages"}
QUESTION = f"Will it rain in Zürich? {ASK}"
REASONING = "I must look that up."
ANSWER = "Bring an umbrella ☂"


class Outlook(pydantic.BaseModel):
    sky: str
    degrees: int


OUTLOOK = Outlook(sky="wet", degrees=11)

streamed_or_not = pytest.mark.parametrize("streams", [False, True], ids=["whole", "streamed"])
typed_or_not = pytest.mark.parametrize("is_typed", [False, True], ids=["text", "output_type"])


def script(answer):
    return {ASK: reply(REASONING, call("forecast", city="Zürich", days=3)), RESULT: reply("Now we know.", answer)}


@pytest.fixture
def forecast():
    """A tool, which keeps its arguments in `calls`."""

    def forecast(city: str, days: int) -> str:
        """Tells the weather."""
        forecast.calls.append((city, days))
        return "showers"

    forecast.calls = []
    return forecast


def check_loop(server, api, forecast, sends_reasoning=True):
    assert forecast.calls == [("Zürich", 3)]
    assert [generation.route for generation in server.generations()] == [ROUTES[api]] * 2
    second = json.dumps(server.bodies()[1])
    assert "showers" in second
    assert REASONING in second or not sends_reasoning


@typed_or_not
@streamed_or_not
@pytest.mark.parametrize("api", ["chat", "responses"])
def test_openai_agents(serve_script, forecast, api, streams, is_typed):
    server = serve_script(script(json.dumps(OUTLOOK.model_dump()) if is_typed else ANSWER))
    agents.set_tracing_disabled(True)

    async def run():
        async with openai.AsyncOpenAI(base_url=f"{server.url}/v1", api_key="none", max_retries=0) as client:
            kind = agents.OpenAIChatCompletionsModel if api == "chat" else agents.OpenAIResponsesModel
            agent = agents.Agent(
                name="weather",
                instructions="Be brief.",
                model=kind("qwen3.5", client),
                tools=[agents.function_tool(forecast)],
                output_type=Outlook if is_typed else None,
            )
            if not streams:
                return await agents.Runner.run(agent, QUESTION)
            result = agents.Runner.run_streamed(agent, QUESTION)
            async for _ in result.stream_events():
                pass
            return result

    assert asyncio.run(run()).final_output == (OUTLOOK if is_typed else ANSWER)
    check_loop(server, api, forecast)


@typed_or_not
@streamed_or_not
@pytest.mark.parametrize("api", ROUTES)
def test_pydantic_ai(serve_script, forecast, api, streams, is_typed):
    server = serve_script(script(call("final_result", **OUTLOOK.model_dump()) if is_typed else ANSWER))
    if api == "messages":
        model = AnthropicModel("qwen3.5", provider=AnthropicProvider(base_url=server.url, api_key="none"))
    else:
        kind = OpenAIChatModel if api == "chat" else OpenAIResponsesModel
        model = kind("qwen3.5", provider=OpenAIProvider(base_url=f"{server.url}/v1", api_key="none"))
    agent = pydantic_ai.Agent(
        model, instructions="Be brief.", tools=[forecast], output_type=Outlook if is_typed else str
    )

    async def run():
        async with agent:
            if not streams:
                return (await agent.run(QUESTION)).output
            async with agent.run_stream(QUESTION) as result:
                return await result.get_output()

    assert asyncio.run(run()) == (OUTLOOK if is_typed else ANSWER)
    check_loop(server, api, forecast)


def langchain_model(server, api, **options):
    return ChatOpenAI(
        model="qwen3.5", base_url=f"{server.url}/v1", api_key="none", use_responses_api=api == "responses", **options
    )


@streamed_or_not
@pytest.mark.parametrize("api", ["chat", "responses"])
def test_langchain_tool_loop(serve_script, forecast, api, streams):
    server = serve_script(script(ANSWER))
    forecast_tool = tool(forecast)
    model = langchain_model(server, api, streaming=streams).bind_tools([forecast_tool])
    messages = [HumanMessage(QUESTION)]
    messages.append(model.invoke(messages))
    messages += map(forecast_tool.invoke, messages[-1].tool_calls)
    assert model.invoke(messages).text == ANSWER
    check_loop(server, api, forecast, sends_reasoning=False)


@pytest.mark.parametrize("method", ["json_schema", "function_calling"])
@pytest.mark.parametrize("api", ["chat", "responses"])
def test_langchain_structured_output(serve_script, api, method):
    fields = OUTLOOK.model_dump()
    answer = json.dumps(fields) if method == "json_schema" else call("Outlook", **fields)
    server = serve_script({ASK: reply(REASONING, answer)})
    assert langchain_model(server, api).with_structured_output(Outlook, method=method).invoke(QUESTION) == OUTLOOK
