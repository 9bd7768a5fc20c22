"""What scripted checkpoints say, and ways to ask them."""

import json

QWEN_TEMPLATES = ["Qwen3.5-0.8B", "Qwen3.5-27B", "Qwen3.6", "Qwen3.8"]
CHAT, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/responses", "/v1/messages"
COMPLETIONS = "/v1/completions"

PARAMETERS = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "days": {"anyOf": [{"type": "integer"}, {"type": "null"}]}},
    "required": ["city"],
}
WEATHER = {"name": "weather", "description": "Tells the weather.", "parameters": PARAMETERS}
CLOCK = {"name": "clock", "parameters": {"type": "object", "properties": {}}}
TOOLS = [{"type": "function", "function": tool} for tool in (WEATHER, CLOCK)]
CALLS = [("weather", {"city": "  Zürich, by the long lake 🙂\n", "days": 3}), ("clock", {})]


def tag_call(name, arguments):
    values = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in arguments.items())
    return f"<tool_call>\n<function={name}>\n{values}</function>\n</tool_call>"


def json_call(name, arguments):
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments}, ensure_ascii=False)}\n</tool_call>"


def loop_script(write_call=tag_call):
    """A question with ~ in it gets two calls, and their results get an answer."""
    return {
        "": "Nothing to do.\n\nReally.\n</think>\n\nHello there!\n\nGoodbye 🙂",
        "~": "I must look it up.\n</think>\n\nOne moment.\n\n" + "\n".join(write_call(*call) for call in CALLS),
        "<tool_response>": "That settles it.\n</think>\n\nSunny at noon.",
    }


def user(text):
    return [{"role": "user", "content": text}]


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def events_of(server, path, **body):
    response = server.request("POST", path, body | {"stream": True})
    assert response.status == 200, response.data
    return [json.loads(line[6:]) for line in response.data.decode().splitlines() if line.startswith("data: {")]


def chat(server, messages, **fields):
    """(reasoning, content, calls, finish reason), which must be the same whole and streamed."""
    body = {"messages": user(messages) if isinstance(messages, str) else messages, "max_tokens": 300} | fields
    choice = server.post(CHAT, **body)["choices"][0]
    message = choice["message"]
    calls = [[call["function"]["name"], call["function"]["arguments"]] for call in message.get("tool_calls", [])]
    whole = (message.get("reasoning_content", ""), message["content"] or "", calls, choice["finish_reason"])

    parts = [event["choices"][0] for event in events_of(server, CHAT, **body)]
    streamed = []
    for call in (call for part in parts for call in part["delta"].get("tool_calls", [])):
        if call["index"] == len(streamed):
            assert call["id"] and call["type"] == "function"
            streamed.append([call["function"]["name"], ""])
        else:
            assert (set(call), set(call["function"])) == ({"index", "function"}, {"arguments"})
        streamed[call["index"]][1] += call["function"]["arguments"]
    texts = ["".join(part["delta"].get(key, "") for part in parts) for key in ("reasoning_content", "content")]
    assert (*texts, streamed, parts[-1]["finish_reason"]) == whole
    return whole
