"""The openai and anthropic packages in a tool loop with a scripted checkpoint."""

import json

import anthropic
import openai
import pytest

from scripts import CALLS, CLOCK, MESSAGES, RESPONSES, TOOLS, WEATHER, events_of, json_call, loop_script, tag_call, user

FLAT_TOOLS = [{"type": "function", **tool} for tool in (WEATHER, CLOCK)]
ANTHROPIC_TOOLS = [
    {"name": "weather", "description": WEATHER["description"], "input_schema": WEATHER["parameters"]},
    {"name": "clock", "input_schema": CLOCK["parameters"]},
]


@pytest.fixture(params=["tag_calls", "json_calls", "Qwen3.5-27B", "Qwen3.8"])
def server(request, serve_script):
    if request.param != "json_calls":
        return serve_script(loop_script(), template=request.param)
    # This template leaves <think> to the model, and a scripted reply cannot start with a tag.
    script = {
        cue: f"{' ' * (2 + index)}<think>\n{text}" for index, (cue, text) in enumerate(loop_script(json_call).items())
    }
    return serve_script(script, template=request.param)


@pytest.mark.parametrize("streams", [False, True])
def test_a_loop_on_chat(server, streams):
    completions = server.client().chat.completions

    def ask(messages):
        if not streams:
            return completions.create(model="any", messages=messages, tools=TOOLS)
        state = openai.lib.streaming.chat.ChatCompletionStreamState()
        options = {"stream": True, "stream_options": {"include_usage": True}}
        for chunk in completions.create(model="any", messages=messages, tools=TOOLS, **options):
            state.handle_chunk(chunk)
        return state.get_final_completion()

    first = ask(messages := user("Weather~"))
    message = first.choices[0].message
    assert (message.reasoning_content, message.content.strip()) == ("I must look it up.", "One moment.")
    assert [(call.function.name, json.loads(call.function.arguments)) for call in message.tool_calls] == CALLS
    assert (first.choices[0].finish_reason, len({call.id for call in message.tool_calls})) == ("tool_calls", 2)
    assert 0 < first.usage.completion_tokens_details.reasoning_tokens < first.usage.completion_tokens / 2

    results = [{"role": "tool", "tool_call_id": call.id, "content": "fine"} for call in message.tool_calls]
    second = ask([*messages, message.model_dump(), *results])
    assert (second.choices[0].message.content, second.choices[0].finish_reason) == ("Sunny at noon.", "stop")
    assert (
        first.usage.prompt_tokens - 16 <= second.usage.prompt_tokens_details.cached_tokens < second.usage.prompt_tokens
    )


@pytest.mark.parametrize("streams", [False, True])
def test_a_loop_on_responses(server, streams):
    responses = server.client().responses

    def ask(items):
        if not streams:
            return responses.create(model="any", input=items, tools=FLAT_TOOLS)
        with responses.stream(model="any", input=items, tools=FLAT_TOOLS) as stream:
            events = list(stream)
            response = stream.get_final_response()
        assert [event.sequence_number for event in events] == list(range(len(events)))
        done = [event.item.id for event in events if event.type == "response.output_item.done"]
        assert done == [item.id for item in response.output]
        for item in response.output:
            text = "".join(
                event.delta for event in events if event.type.endswith(".delta") and event.item_id == item.id
            )
            assert text == (item.arguments if item.type == "function_call" else item.content[0].text)
        return response

    first = ask(items := user("Weather~"))
    reasoning, _, *calls = first.output
    assert (reasoning.content[0].text, reasoning.summary, first.output_text) == (
        "I must look it up.",
        [],
        "One moment.",
    )
    assert [(call.name, json.loads(call.arguments)) for call in calls] == CALLS
    results = [{"type": "function_call_output", "call_id": call.call_id, "output": "fine"} for call in calls]
    second = ask([*items, *(item.to_dict() for item in first.output), *results])
    assert (second.output_text, second.status) == ("Sunny at noon.", "completed")
    assert first.usage.input_tokens - 16 <= second.usage.input_tokens_details.cached_tokens < second.usage.input_tokens
    assert second.usage.total_tokens == second.usage.input_tokens + second.usage.output_tokens


@pytest.mark.parametrize("streams", [False, True])
def test_a_loop_on_messages(server, streams):
    client = server.anthropic()

    def ask(messages):
        request = {"model": "any", "messages": messages, "tools": ANTHROPIC_TOOLS, "system": "Be brief."}
        if streams:
            with client.messages.stream(max_tokens=500, **request) as stream:
                reply = stream.get_final_message()
        else:
            reply = client.messages.create(max_tokens=500, **request)
        assert (
            reply.usage.input_tokens + reply.usage.cache_read_input_tokens
            == client.messages.count_tokens(**request).input_tokens
        )
        return reply

    first = ask(messages := user("Weather~"))
    thinking, text, *calls = first.content
    assert (thinking.thinking, bool(thinking.signature), text.text) == ("I must look it up.", True, "One moment.")
    assert ([(call.name, call.input) for call in calls], first.stop_reason) == (CALLS, "tool_use")
    results = [{"type": "tool_result", "tool_use_id": call.id, "content": "fine"} for call in calls]
    second = ask([*messages, {"role": "assistant", "content": first.content}, *user(results)])
    assert (second.content[-1].text, second.stop_reason) == ("Sunny at noon.", "end_turn")
    assert second.usage.cache_read_input_tokens >= first.usage.input_tokens - 16


def test_a_cut_off_call_is_incomplete_on_every_protocol(serve_script):
    server = serve_script(loop_script())
    whole = server.post(RESPONSES, input="~", tools=FLAT_TOOLS)
    arguments = whole["output"][2]["arguments"]
    for limit in range(1, whole["usage"]["output_tokens"]):
        choice = server.post("/v1/chat/completions", messages=user("~"), tools=TOOLS, max_tokens=limit)["choices"][0]
        assert choice["finish_reason"] == "length"
        assert all(
            arguments.startswith(call["function"]["arguments"].rstrip("\ufffd"))
            for call in choice["message"].get("tool_calls", [])[:1]
        )
        last = events_of(server, RESPONSES, input="~", tools=FLAT_TOOLS, max_output_tokens=limit)[-1]
        assert (last["type"], last["response"]["incomplete_details"]) == (
            "response.incomplete",
            {"reason": "max_output_tokens"},
        )
        reply = server.post(MESSAGES, messages=user("~"), tools=ANTHROPIC_TOOLS, max_tokens=limit)
        assert reply["stop_reason"] == "max_tokens"
        assert all(block["input"] in ({}, CALLS[0][1]) for block in reply["content"] if block["type"] == "tool_use")


def test_a_string_argument_streams_as_it_comes(serve_script):
    events = events_of(serve_script(loop_script()), MESSAGES, messages=user("~"), tools=ANTHROPIC_TOOLS, max_tokens=500)
    deltas = [event["delta"]["partial_json"] for event in events if "partial_json" in event.get("delta", {})]
    assert len(deltas) > 6 and max(map(len, deltas)) < 20


def test_codexs_kinds_of_tool_are_flattened_and_mapped_back(serve_script):
    calls = tag_call("search", {"limit": 1000}) + "\n" + tag_call("patch", {"input": "+ 1\n"})
    server = serve_script({"": "Both, then.\n</think>\n\n" + calls, "<tool_response>": "Right.\n</think>\n\nDone."})
    search = {"type": "function", "name": "search", "parameters": {"properties": {"limit": {"type": "number"}}}}
    tools = [
        {"type": "namespace", "name": "mcp__docs", "tools": [search]},
        {"type": "custom", "name": "patch"},
        {"type": "web_search"},
    ]
    output = events_of(server, RESPONSES, input="Go", tools=tools)[-1]["response"]["output"]
    _, found, patch = output
    assert (found["namespace"], found["name"], found["arguments"]) == ("mcp__docs", "search", '{"limit": 1000}')
    assert (patch["type"], patch["name"], patch["input"]) == ("custom_tool_call", "patch", "+ 1\n")
    assert "web_search" in server.log.read_text()
    image = [{"type": "input_image", "image_url": "data:image/png;base64,AAAA"}]
    results = [
        {"type": "function_call_output", "call_id": found["call_id"], "output": image},
        {"type": "custom_tool_call_output", "call_id": patch["call_id"], "output": "ok"},
    ]
    assert (
        server.client().responses.create(model="any", input=[*user("Go"), *output, *results], tools=tools).output_text
        == "Done."
    )


def test_each_protocol_has_its_own_errors(serve_script):
    server = serve_script(loop_script(), "--max-model-len", 100)
    with pytest.raises(openai.BadRequestError, match="stateless") as raised:
        server.client().responses.create(model="any", input="a", previous_response_id="resp_1")
    assert raised.value.param == "previous_response_id"
    with pytest.raises(openai.BadRequestError) as raised:
        server.client().responses.create(model="any", input="a" * 200, stream=True)
    assert raised.value.code == "context_length_exceeded"
    with pytest.raises(anthropic.BadRequestError, match=r"prompt is too long: 2\d\d tokens > 100 maximum") as raised:
        server.anthropic().messages.create(model="any", messages=user("a" * 200), max_tokens=1, stream=True)
    assert (raised.value.body["type"], raised.value.body["error"]["type"]) == ("error", "invalid_request_error")
    for body, words in (
        ({"messages": user("a")}, "max_tokens"),
        ({"max_tokens": 1, "messages": user([{"type": "image"}])}, "messages[0].content[0]"),
    ):
        response = server.request("POST", MESSAGES, body)
        assert (response.status, words in json.loads(response.data)["error"]["message"]) == (400, True)
    assert json.loads(server.request("POST", MESSAGES + "/batches", {}).data)["error"]["type"] == "not_found_error"


def test_anthropic_names_the_stop_sequence(serve_script):
    reply = (
        serve_script(loop_script())
        .anthropic()
        .messages.create(model="any", messages=user("Hi"), max_tokens=99, stop_sequences=["none", "\n\n"])
    )
    assert (reply.content[-1].text, reply.stop_reason, reply.stop_sequence) == ("Hello there!", "stop_sequence", "\n\n")


def test_claude_codes_changing_lines_cost_no_cache(serve_script):
    server = serve_script(loop_script())

    def usage(number):
        texts = [
            f"x-anthropic-billing-header: cch={number};",
            f"{'Rules. ' * 20}\n<total_tokens>{number} left</total_tokens>",
        ]
        return server.post(
            MESSAGES, system=[{"type": "text", "text": text} for text in texts], messages=user("Hi " * 30), max_tokens=1
        )["usage"]

    assert usage(1)["input_tokens"] > 230 and usage(2)["input_tokens"] <= 16


def test_every_optional_field_may_be_null(serve_script):
    server = serve_script(loop_script())
    names = (
        "tools tool_choice parallel_tool_calls response_format reasoning_effort reasoning stop seed temperature n user"
    )
    nulls = dict.fromkeys(
        f"{names} stream stream_options text instructions previous_response_id system thinking".split()
    )
    reply = server.post("/v1/chat/completions", messages=user("Hi"), max_tokens=None, max_completion_tokens=3, **nulls)
    assert reply["usage"]["completion_tokens"] == 3
    assert server.post(RESPONSES, input="Hi", max_output_tokens=None, **nulls)["status"] == "completed"
    assert server.post(MESSAGES, messages=user("Hi"), max_tokens=99, **nulls)["stop_reason"] == "end_turn"
