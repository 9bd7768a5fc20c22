"""How Gemma 4, gpt-oss, Kimi, Ling, OLMo, Mistral and Phi reason and call tools, through the real engine."""

import json
import re

import gguf
import jsonschema
import pytest

import scripted_model
from gguf_files import Gguf
from scripts import CHAT, RESPONSES, chat, user

PROPERTIES = {"text": {"type": "string"}, "count": {"type": "integer"}, "tags": {"items": {"type": "string"}}}
FUNCTIONS = [
    {"name": "note", "parameters": {"type": "object", "properties": PROPERTIES, "required": ["text", "count"]}},
    {"name": "clock", "parameters": {"type": "object", "properties": {}}},
]
TOOLS = [{"type": "function", "function": function} for function in FUNCTIONS]
STRICT = [{"type": "function", "function": function | {"strict": True}} for function in FUNCTIONS]
TEXT = 'It\'s "warm" in Zürich, {by} the <long> lake,\nand so it will stay 🙂'
ARGUMENTS = {"text": TEXT, "count": 31, "tags": ["first"]}
CALLS = [("note", ARGUMENTS), ("clock", {})]
JSON, QUOTED = (json.dumps(value, ensure_ascii=False) for value in (ARGUMENTS, TEXT))
BRACES = f'<|tool_call>call:note{{count:31,tags:[<|"|>first<|"|>],text:<|"|>{TEXT}<|"|>}}<tool_call|>'
ANALYSIS, NEXT = "<|channel|>analysis<|message|>", "<|end|><|start|>assistant"
FINAL = "<|channel|>final<|message|>"
PAIRS = "".join(
    f"<arg_key>{key}</arg_key>\n<arg_value>{value}</arg_value>"
    for key, value in (ARGUMENTS | {"tags": '["first"]'}).items()
)


def each(source, separator=""):
    joint = f"{{{{ '{separator}' if not loop.last }}}}"
    return f"{{% for call in calls %}}{{% set f = call.function %}}{source}{joint}{{% endfor %}}"


def kimi_call(name, number, arguments):
    return f"<|tool_call_begin|>functions.{name}:{number}<|tool_call_argument_begin|>{arguments}<|tool_call_end|>"


# The template, or how `marked_calls` writes calls; the reply with calls; and the reply "Done.".
CASES = {
    "gemma": (
        "brace_calls",
        f"<|channel>thought\nHmm.\n<channel|>Noted.{BRACES}<|tool_call>call:clock{{}}<tool_call|><|tool_response>",
        "Done.<turn|>",
    ),
    "gpt-oss": (
        "channel_calls",
        f"{ANALYSIS}Hmm.{NEXT}<|channel|>commentary<|message|>Noted.{NEXT}"
        f"<|channel|>commentary to=functions.note <|constrain|>json<|message|>{JSON}<|call|>",
        f"{FINAL}Done.<|return|>",
    ),
    "kimi": (
        "<|tool_calls_section_begin|>"
        + each("<|tool_call_begin|>{{ call.id }}<|tool_call_argument_begin|>{{ f.arguments|tojson }}<|tool_call_end|>")
        + "<|tool_calls_section_end|>",
        f"Noted.<|tool_calls_section_begin|>{kimi_call('note', 0, JSON)}{kimi_call('clock', 1, '{}')}"
        "<|tool_calls_section_end|>",
        "Done.",
    ),
    "ling": (
        each(
            "<tool_call>{{ f.name ~ '\n' }}{% for key, value in f.arguments|items %}<arg_key>{{ key }}</arg_key>\n"
            "<arg_value>{{ value if value is string else value|tojson }}</arg_value>{% endfor %}</tool_call>",
            "\n",
        ),
        f"Noted.<tool_call>note\n{PAIRS}</tool_call>\n<tool_call>clock\n</tool_call>",
        "Done.",
    ),
    "olmo": (
        "<function_calls>"
        + each(
            "{{ f.name }}({% for key, value in f.arguments|items %}{{ key }}={{ value|tojson }}"
            "{{ ', ' if not loop.last }}{% endfor %})",
            "\n",
        )
        + "</function_calls>",
        f'Noted.<function_calls>note(text={QUOTED}, count=31, tags=["first"])\nclock()</function_calls>',
        "Done.",
    ),
    "mistral list": (
        "[TOOL_CALLS]["
        + each('{"name": "{{ f.name }}", "arguments": {{ f.arguments|tojson }}, "id": "{{ call.id }}"}', ", ")
        + "]",
        f'Noted.[TOOL_CALLS][{{"name": "note", "arguments": {JSON}, "id": "NINE12345"}}, '
        '{"name": "clock", "arguments": {}, "id": "NINE67890"}]',
        "Done.",
    ),
    "mistral": (
        "{# [THINK] #}" + each("[TOOL_CALLS]{{ f.name }}[CALL_ID]{{ call.id }}[ARGS]{{ f.arguments|tojson }}"),
        f"[THINK]Hmm.[/THINK]Noted.[TOOL_CALLS]note[CALL_ID]NINE12345[ARGS]{JSON}"
        "[TOOL_CALLS]clock[CALL_ID]NINE67890[ARGS]{}",
        "Done.",
    ),
    "phi": (
        "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}"
        "{{ '<|tool|>' ~ message.tools ~ '<|/tool|>' if message.tools }}<|im_end|>\n{% endfor %}"
        "<|im_start|>assistant\n\n",
        f'Noted.<|tool_call|>[{{"name": "note", "arguments": {JSON}}}, {{"name": "clock", "arguments": {{}}}}]'
        "<|/tool_call|>",
        "Done.",
    ),
}


@pytest.fixture
def serve_case(start_server, template_file, tmp_path_factory):
    """serve_case(name, script) serves that family's template. By default a ~ gets calls, and a ^ gets "Done."."""

    def serve(name, script=None):
        source, calls, done = CASES[name]
        if source.endswith("_calls"):
            source = template_file(source).read_text()
        elif "in messages" not in source:
            source = template_file("marked_calls").read_text().replace("CALLS", source)
        folder = tmp_path_factory.mktemp("scripted")
        (folder / "source.jinja").write_text(source)
        scripted_model.write(script or {"~": calls, "^": done}, folder, folder / "source.jinja")
        return start_server(folder, "--threads", 1, "--cache-memory", "256MiB")

    return serve


def loop_of(message):
    results = [{"role": "tool", "tool_call_id": call["id"], "content": "ok^"} for call in message["tool_calls"]]
    return [*user("~"), message, *results]


def parsed(calls):
    return [(name, json.loads(arguments)) for name, arguments in calls]


@pytest.mark.parametrize("name", CASES)
def test_a_tool_loop_runs_through_each_protocol(serve_case, name):
    server, reply, wanted = serve_case(name), CASES[name][1], CALLS[: 1 if name == "gpt-oss" else 2]
    whole = reasoning, content, calls, reason = chat(server, "~", tools=TOOLS)
    assert (reasoning, content, parsed(calls), reason) == ("Hmm." * ("Hmm." in reply), "Noted.", wanted, "tool_calls")
    assert chat(server, "~", tools=STRICT) == whole
    assert chat(server, "~", tools=TOOLS, parallel_tool_calls=False)[2] == calls[:1]
    assert chat(server, "~", tools=TOOLS, tool_choice="none", max_tokens=40)[2] == []

    history = loop_of(server.post(CHAT, messages=user("~"), tools=TOOLS)["choices"][0]["message"])
    assert chat(server, history, tools=STRICT) == ("", "Done.", [], "stop")
    if name == "gpt-oss":
        reply = f"{ANALYSIS}Hmm.\n\nNoted.{NEXT} to=functions.note<|channel|>commentary json<|message|>{JSON}<|call|>"
    expected = re.sub(r"NINE\d{5}", r"\\w{9}", re.escape(server.prompt_of(messages=user("~"), tools=TOOLS) + reply))
    assert re.match(expected, server.prompt_of(messages=history, tools=TOOLS))

    tools = [{"type": "function", **function} for function in FUNCTIONS]
    output = server.post(RESPONSES, input=user("~"), tools=tools)["output"]
    items = [item for item in output if item["type"] == "function_call"]
    assert parsed((item["name"], item["arguments"]) for item in items) == wanted
    results = [{"type": "function_call_output", "call_id": item["call_id"], "output": "ok^"} for item in items]
    second = server.post(RESPONSES, input=[*user("~"), *output, *results], tools=tools)
    assert second["output"][-1]["content"][0]["text"] == "Done."

    tools = [{"name": function["name"], "input_schema": function["parameters"]} for function in FUNCTIONS]
    with server.anthropic().messages.stream(model="", messages=user("~"), tools=tools, max_tokens=300) as stream:
        blocks = stream.get_final_message().content
    assert [(block.name, block.input) for block in blocks if block.type == "tool_use"] == wanted


@pytest.mark.parametrize("name", CASES)
def test_a_model_that_draws_at_random_makes_a_required_call_that_fits(serve_case, name):
    server = serve_case(name)
    properties = {
        "word": {"type": "string", "maxLength": 6},
        "a:b": {"enum": ['x"y', None]},
        "sizes": {"type": "array", "items": {"type": "integer", "minimum": 0, "maximum": 99}, "maxItems": 2},
    }
    if name == "olmo":
        del properties["a:b"]
    schema = {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
    tools = [{"type": "function", "function": {"name": "note", "parameters": schema, "strict": True}}]
    options = {"temperature": 2, "thinking_budget": 3, "max_tokens": 600}
    for seed in range(4):
        choice = {"type": "function", "function": {"name": "note"}}
        _, content, calls, reason = chat(server, "Go", tools=tools, tool_choice=choice, seed=seed, **options)
        [(called, arguments)] = parsed(calls)
        assert (content, called, reason in ("tool_calls", "stop")) == ("", "note", True)
        jsonschema.validate(arguments, schema)


@pytest.mark.parametrize("name", CASES)
def test_a_familys_tags_in_a_request_stay_text(serve_case, name):
    server, reply = serve_case(name), CASES[name][1]
    tags = [tag for tag in scripted_model.TAGS + scripted_model.FAMILY_TAGS if tag in reply]
    tokens = {token for tag in tags for token in server.post("/tokenize", prompt=tag)["tokens"]}
    assert len(tokens) == len(tags)

    def count(text):
        call = {"id": "1", "type": "function", "function": {"name": "note", "arguments": json.dumps({"text": text})}}
        history = [*user(text), {"role": "assistant", "content": text, "tool_calls": [call]}]
        history.append({"role": "tool", "tool_call_id": "1", "content": text})
        return sum(token in tokens for token in server.post("/tokenize", messages=history, tools=TOOLS)["tokens"])

    assert count(" ".join(tags)) == count("plain")


@pytest.mark.parametrize(("name", "pattern"), [("kimi", r"functions\.note:\d"), ("mistral", r"[A-Za-z0-9]{9}")])
def test_results_keep_their_calls_when_the_ids_change(serve_case, name, pattern):
    calls = [{"id": own, "function": {"name": "note", "arguments": "{}"}} for own in ("call_a", "call_b")]
    history = loop_of({"role": "assistant", "tool_calls": calls})
    prompt = serve_case(name).prompt_of(messages=history + history, tools=TOOLS)
    ids = re.findall(r"(?:_begin\|>|\[CALL_ID\])([\w.:]+)", prompt)
    assert ids == re.findall(r"tool (\S+)", prompt) and len(set(ids)) == 4
    assert all(re.fullmatch(pattern, own) for own in ids)


def test_gemmas_call_ends_a_thought_that_is_still_open(serve_case):
    server = serve_case("gemma", {"~": f"<|channel>thought\nHmm.\n{BRACES}<channel|><|tool_response>"})
    for fields in ({"tools": TOOLS}, {"tools": STRICT, "tool_choice": "required"}):
        reasoning, content, calls, reason = chat(server, "~", **fields)
        assert (reasoning, content, parsed(calls), reason) == ("Hmm.", "", CALLS[:1], "tool_calls")


def test_gemmas_empty_thought_is_no_text_where_thinking_is_off(serve_case):
    server = serve_case("gemma", {"~": "<|channel>thought\n<channel|>Hello there.<turn|>"})
    assert chat(server, "~", enable_thinking=False) == ("", "Hello there.", [], "stop")


def test_a_format_holds_inside_the_final_channel(serve_case):
    server = serve_case("gpt-oss", {"~": f'{ANALYSIS}A long thought.{NEXT}{FINAL}{{"city": "Oslo"}}<|return|>'})
    schema = {"type": "object", "properties": {"city": {"enum": ["Oslo", "Rome"]}}, "required": ["city"]}
    expected = ("A long thought.", '{"city": "Oslo"}', [], "stop")
    assert chat(server, "~") == chat(server, "~", json_schema=schema) == expected
    assert chat(server, "~", regex="Rome|Paris")[1] in ("Rome", "Paris")
    assert (
        chat(server, "~", tools=TOOLS, tool_choice={"type": "function", "function": FUNCTIONS[1]})[2][0][0] == "clock"
    )


def test_no_tag_that_is_drawn_inside_a_string_spoils_the_answer(serve_case):
    server = serve_case("gpt-oss")
    tags = server.post("/tokenize", prompt="<|end|><|start|><|message|><|tool_call|>")["tokens"]
    schema = {"type": "string", "minLength": 30, "maxLength": 30}
    for seed in range(4):
        fields = {"temperature": 1, "seed": seed, "thinking_budget": 2, "logit_bias": dict.fromkeys(tags, 50)}
        assert len(json.loads(chat(server, "Go", json_schema=schema, **fields)[1])) == 30


def test_a_typed_question_is_answered_inside_the_final_channel(serve_script, tmp_path):
    def tokens_with(comment):
        (tmp_path / "template.jinja").write_text("{{ messages[0].content }}<|start|>assistant" + comment)
        server = serve_script({"": "Hello."}, "--chat-template", tmp_path / "template.jinja")
        questions = {"sky": {"type": "choice", "instructions": "How is it?", "criteria": {"blue": "", "grey": ""}}}
        return server.post("/v1/systemone", state="Sun.", questions=questions)["usage"]["input_tokens"]

    assert tokens_with("{# <|channel|> <|message|> #}") == tokens_with("") + len(FINAL)  # a token for each byte


def test_a_budget_leads_from_reasoning_to_the_final_channel(serve_case):
    server = serve_case("gpt-oss", {"~": f"{ANALYSIS}A very long thought.{NEXT}{FINAL}Hello.<|return|>"})
    for fields, thought in (({"thinking_budget": 1}, "A ver"), ({"reasoning_effort": "none"}, "")):
        choice = server.post(CHAT, messages=user("~"), max_tokens=30, return_token_ids=True, **fields)["choices"][0]
        text = server.post("/detokenize", tokens=choice["token_ids"])["prompt"]
        assert text.startswith(ANALYSIS + thought + NEXT + FINAL)
    prompts = [server.prompt_of(messages=user("~"), reasoning_effort=own) for own in ("none", "minimal", "high", "max")]
    assert [re.search(r"Effort: (\w+)", prompt)[1] for prompt in prompts] == ["low", "low", "high", "high"]


def test_calls_of_one_turn_become_a_message_each_among_channels(serve_case):
    calls = [{"id": name, "function": {"name": name, "arguments": "{}"}} for name in ("note", "clock")]
    prompt = serve_case("gpt-oss").prompt_of(messages=loop_of({"role": "assistant", "tool_calls": calls}), tools=TOOLS)
    assert re.findall(r"to=functions.(\w+)<\|channel\|>commentary json|ok\^", prompt) == ["note", "", "clock", ""]


@pytest.mark.parametrize(
    ("tag", "expected"),
    [
        ("<start_of_turn>", '<start_of_turn>model\n<tool_call>\n{"name": "clock", "arguments": {}}\n</tool_call>'),
        ("<|turn>", '<|turn>model\n<|tool_call>call:clock{}<tool_call|><|tool_response>response:clock{value:<|"|>ok^'),
        ("<|return|>", "json<|message|>{}<|call|><|start|>functions.clock to=assistant<|channel|>commentary"),
        ("<|im_start|>", "</tool_call><|im_end|>\n<|im_start|>user\n<tool_response>\nok^"),
    ],
)
def test_a_file_of_ollamas_gets_a_template_by_its_tags(start_server, tmp_path, tag, expected):
    file = Gguf("llama-biased")
    del file.keys["tokenizer.chat_template"]
    file.set(
        "tokenizer.ggml.tokens", [own.replace("<|im_start|>", tag) for own in file.keys["tokenizer.ggml.tokens"][0]]
    )
    file.keys["general.name"] = ("base", gguf.GGUFValueType.STRING)
    response = start_server(file.write(tmp_path / "base.gguf")).request("POST", "/tokenize", {"messages": user("Hi")})
    assert b"has no chat template" in response.data

    del file.keys["general.name"]
    history = loop_of({"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "clock"}}]})
    prompt = start_server(file.write(tmp_path / "blob.gguf")).prompt_of(messages=history, tools=TOOLS)
    assert expected in prompt and "count" in prompt
