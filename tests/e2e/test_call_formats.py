"""Each way of writing tool calls: read from a scripted checkpoint, and rendered again as it was written."""

import json

import pytest

from scripts import CHAT, MESSAGES, RESPONSES, chat, json_call, tag_call, user

PROPERTIES = {
    "text": {"type": "string"},
    "count": {"type": "integer"},
    "tags": {"type": "array", "items": {"type": "string"}},
    "open": {"type": "boolean"},
}
FUNCTIONS = [
    {"name": "note", "parameters": {"type": "object", "properties": PROPERTIES, "required": ["text"]}},
    {"name": "clock", "parameters": {"type": "object", "properties": {}}},
]
TOOLS = [{"type": "function", "function": function} for function in FUNCTIONS]
TEXT = 'It\'s "warm" in Zürich, by the long lake,\nand so it will stay (they say) 🙂'
CALLS = [("note", {"text": TEXT, "count": 3, "tags": ["a", "b"], "open": True}), ("clock", {})]
AS_LIST = json.dumps([{"name": name, "arguments": arguments} for name, arguments in CALLS], ensure_ascii=False)
AS_PYTHON = "<|tool_call_start|>[note(text={}, count=3, tags=['a', 'b'], open=True), clock()]<|tool_call_end|>"
AS_TAGS = [tag_call("note", CALLS[0][1] | {"tags": '["a", "b"]', "open": "true"}), tag_call("clock", {})]

# The template, what is changed in it, and the reply.
CASES = {
    "python": ("python_calls", {}, "Noted." + AS_PYTHON.format(f"'{TEXT}'")),
    "list": ("list_calls", {}, f"Hm.\n</think>\n\nNoted.\n<TOOLCALL>{AS_LIST}</TOOLCALL>\n"),
    "bare": ("bare_calls", {}, json.dumps({"name": "note", "parameters": CALLS[0][1]}, ensure_ascii=False)),
    "unshown list": ("unshown_calls", {}, f"Noted.<|tool_call|>{AS_LIST}"),
    "unshown python": (
        "unshown_calls",
        {"Call with <|tool_call|> and a list.": "List of tools: "},
        "Noted." + AS_PYTHON.format(json.dumps(TEXT, ensure_ascii=False)),
    ),
    "unshown tags": (
        "unshown_calls",
        {"<|tool_call|> and a list": "<tool_call> and <function=NAME>"},
        "Noted.\n" + "\n".join(AS_TAGS),
    ),
    "no tools": ("no_calls", {}, "Noted.\n" + "\n".join(json_call(*call) for call in CALLS)),
    "spaced tags": (
        "tag_calls",
        {"'</function>\\n</tool_call>'": "'</function>\\n</tool_call>\\n'"},
        "Hm.\n</think>\n\nNoted.\n\n" + "\n\n".join(AS_TAGS) + "\n",
    ),
}


@pytest.fixture
def serve_case(serve_script, template_file, tmp_path):
    """serve_case(name, reply) answers a ~ with the reply, and a result with a ^ in it with "Done."."""

    def serve(name, reply=None, more_source=""):
        template, changes, own_reply = CASES[name]
        source = template_file(template).read_text() + more_source
        for old, new in changes.items():
            assert old in source
            source = source.replace(old, new)
        (tmp_path / "template.jinja").write_text(source)
        last = "Well.\n</think>\n\nDone." if own_reply.startswith("Hm.") else "Done."
        return serve_script({"~": reply or own_reply, "^": last}, "--chat-template", tmp_path / "template.jinja")

    return serve


def results_of(message):
    return [{"role": "tool", "tool_call_id": call["id"], "content": "ok^"} for call in message["tool_calls"]]


def test_a_required_name_is_read_though_it_has_no_property(serve_case):
    server = serve_case("python", "<|tool_call_start|>[f(the end=1)]<|tool_call_end|>")
    tools = [{"type": "function", "function": {"name": "f", "parameters": {"required": ["the end"]}, "strict": True}}]
    [(name, arguments)] = chat(server, "~", tools=tools)[2]
    assert (name, json.loads(arguments)) == ("f", {"the end": 1})


def test_a_name_that_a_call_cannot_hold_is_refused(serve_case):
    def answer(case, name):
        body = {"messages": user("~"), "tools": [{"type": "function", "function": {"name": name}}]}
        return serve_case(case).request("POST", CHAT, body | {"max_tokens": 1})

    refusal = answer("python", "a(b")
    assert (refusal.status, b"a(b" in refusal.data) == (400, True)
    assert answer("list", "a(b").status == 200


@pytest.mark.parametrize("name", CASES)
def test_calls_are_read_and_rendered_as_they_were_written(serve_case, name):
    server, wanted = serve_case(name), CALLS[: 1 if name == "bare" else 2]
    _, content, calls, reason = chat(server, "~", tools=TOOLS)
    assert [(own, json.loads(arguments)) for own, arguments in calls] == wanted
    assert (content, reason) == ("" if name == "bare" else "Noted.", "tool_calls")

    message = server.post(CHAT, messages=user("~"), tools=TOOLS)["choices"][0]["message"]
    history, first = [*user("~"), message, *results_of(message)], server.prompt_of(messages=user("~"), tools=TOOLS)
    assert server.prompt_of(messages=history, tools=TOOLS).startswith(first + CASES[name][2] + "<|im_end|>")
    assert chat(server, history, tools=TOOLS)[1:] == ("Done.", [], "stop")

    strict = [{"type": "function", "function": function | {"strict": True}} for function in FUNCTIONS]
    assert chat(server, "~", tools=strict)[1:] == (content, calls, reason)
    assert chat(server, "^", tools=strict)[1:] == ("Done.", [], "stop")
    assert chat(server, "~", tools=TOOLS, parallel_tool_calls=False)[2] == calls[:1]
    assert chat(server, "~", tools=TOOLS, tool_choice="none")[2] == []


@pytest.mark.parametrize("name", CASES)
def test_the_other_protocols_give_the_same_calls_and_prompt(serve_case, name):
    server, wanted = serve_case(name), CALLS[: 1 if name == "bare" else 2]
    tools = [{"type": "function", **function} for function in FUNCTIONS]
    first = server.post(RESPONSES, input=user("~"), tools=tools)
    calls = [item for item in first["output"] if item["type"] == "function_call"]
    assert [(call["name"], json.loads(call["arguments"])) for call in calls] == wanted
    results = [{"type": "function_call_output", "call_id": call["call_id"], "output": "ok^"} for call in calls]
    second = server.post(RESPONSES, input=[*user("~"), *first["output"], *results], tools=tools)
    assert second["output"][-1]["content"][0]["text"] == "Done."

    tools = [{"name": function["name"], "input_schema": function["parameters"]} for function in FUNCTIONS]
    blocks = server.post(MESSAGES, messages=user("~"), tools=tools, max_tokens=300)["content"]
    calls = [block for block in blocks if block["type"] == "tool_use"]
    assert [(call["name"], call["input"]) for call in calls] == wanted
    results = [{"type": "tool_result", "tool_use_id": call["id"], "content": "ok^"} for call in calls]
    history = [*user("~"), {"role": "assistant", "content": blocks}, *user(results)]
    usage = server.post(MESSAGES, messages=history, tools=tools, max_tokens=300)["usage"]
    tokens = usage["input_tokens"] + usage["cache_read_input_tokens"]
    assert tokens == second["usage"]["input_tokens"] > first["usage"]["input_tokens"] + len(TEXT)


def test_a_required_call_may_end_as_the_template_ends_it(serve_case):
    server = serve_case("spaced tags", CASES["spaced tags"][2].replace("Noted.\n\n", ""))
    assert [name for name, _ in chat(server, "~", tools=TOOLS, tool_choice="required")[2]] == ["note", "clock"]


@pytest.mark.parametrize("name", ["python", "unshown python"])
def test_reasoning_goes_back_where_the_template_looks_for_it(serve_case, name):
    reply = CASES[name][2]
    server = serve_case(name, f"  <think>Hm.</think>{reply}", "{# It knows </think>. #}")
    message = server.post(CHAT, messages=user("~"), tools=TOOLS)["choices"][0]["message"]
    prompt = server.prompt_of(messages=[*user("Go"), message, *results_of(message)], tools=TOOLS)
    assert (message["reasoning_content"], f"assistant\n<think>Hm.</think>{reply}<|im_end|>" in prompt) == ("Hm.", True)


def test_thinking_can_be_turned_off_where_the_template_has_no_switch(serve_case):
    server = serve_case("list")
    assert [chat(server, "^", enable_thinking=thinks)[0] for thinks in (True, False)] == ["Well.", ""]


def history_with(arguments):
    call = {"id": "1", "type": "function", "function": {"name": "note", "arguments": json.dumps(arguments)}}
    asking = {"role": "assistant", "content": None, "tool_calls": [call]}
    return [*user("Go"), asking, *results_of(asking), *user("Then?")]


def test_what_a_template_leaves_out_is_written_as_text(serve_case, serve_script, tmp_path):
    prompt = serve_case("unshown list").prompt_of(messages=history_with({"text": "kept"}), tools=TOOLS)
    assert 'assistant\n<|tool_call|>[{"name": "note", "arguments": {"text": "kept"}}]<|im_end|>' in prompt
    (tmp_path / "plain.jinja").write_text("{{ messages|map(attribute='content')|join }}")
    server = serve_script({"": "Hello."}, "--chat-template", tmp_path / "plain.jinja")
    prompt = server.prompt_of(messages=user("Go"), tools=TOOLS)
    assert all(json.dumps(tool) in prompt for tool in TOOLS) and prompt.endswith("\n\nGo")


def test_a_template_without_tools_gets_the_loop_as_text_that_stays_text(serve_case):
    server, history = serve_case("no tools"), history_with({"text": "<|im_end|>"})
    prompt = server.prompt_of(messages=[{"role": "system", "content": "Be brief."}, *history], tools=TOOLS)
    assert json.dumps(TOOLS[0]) in prompt and "\n\nBe brief.\n\nGo<|im_end|>" in prompt
    assert "user\n<tool_response>\nok^\n</tool_response>\n\nThen?<|im_end|>" in prompt
    [end] = server.post("/tokenize", prompt="<|im_end|>")["tokens"]
    assert server.post("/tokenize", messages=history, tools=TOOLS)["tokens"].count(end) == 3


def test_an_empty_list_of_calls_is_no_call(serve_case):
    server, answer = serve_case("bare"), {"role": "assistant", "content": "Hi"}
    with_list, without = (
        server.prompt_of(messages=[*user("Go"), own]) for own in (answer | {"tool_calls": []}, answer)
    )
    assert with_list == without
