"""No history is refused, and no tool, call or result is lost, whatever the template."""

import base64
import json
import random
import typing

import jinja2
import pytest
from openai.types import chat as types

from jinja_reference import render
from scripts import CHAT, MESSAGES, QWEN_TEMPLATES, say, user

TOOLS = [{"type": "function", "function": {"name": "find", "description": "Finds a thing.", "parameters": {}}}]


def chatml(inside="{{ m.content }}", before=""):
    turn = "{% for m in messages %}<|im_start|>{{ m.role }}\n" + inside + "<|im_end|>\n{% endfor %}"
    return before + turn + "<|im_start|>assistant\n"


def refusing(condition):
    return "{% if " + condition + " %}{{ raise_exception('no') }}{% endif %}"


CALLS = "{% for c in m.tool_calls %}{{ c.function|tojson }}{% endfor %}"
SHOWN = "{{ tools|tojson if tools }}"
# Each has a habit of some released template.
HABITS = {
    "only content": chatml(),
    "only two roles": chatml("{{ m.content if m.role != 'tool' }}"),
    "tools only with a system message": chatml("{{ tools|tojson if m.role == 'system' }}{{ m.content }}" + CALLS),
    "only the first call": chatml("{{ m.content }}{{ m.tool_calls[0].function|tojson if m.tool_calls }}", SHOWN),
    "only the names of calls": chatml("{{ m.content }}{{ m.tool_calls|map(attribute='function.name')|join }}", SHOWN),
    "calls only without content": chatml("{% if m.content is none %}" + CALLS + "{% else %}{{ m.content }}{% endif %}"),
    "arguments as text": chatml(
        "{{ m.content }}{% for c in m.tool_calls %}{{ c.function.name + c.function.arguments }}{% endfor %}"
    ),
    "ids of nine": chatml(refusing("m.role == 'tool' and m.tool_call_id|length != 9") + "{{ m.content }}" + CALLS),
    "no empty message": chatml(refusing("not m.content") + "{{ m.content }}", refusing("tools")),
    "the user speaks last": chatml(before=refusing("messages[-1].role != 'user'")),
}
OWN = ["tag_calls", "json_calls", "python_calls", "list_calls", "bare_calls", "unshown_calls", "no_calls"]


@pytest.fixture
def source_of(template_file):
    return lambda name: HABITS[name] if name in HABITS else template_file(name).read_text()


@pytest.fixture
def serve(start_server, model_with, source_of):
    return lambda name: start_server(model_with("llama", source_of(name)), "--threads", 1)


def calling(*values, content=None):
    functions = [{"name": "find", "arguments": json.dumps({"what": value})} for value in values]
    calls = [{"id": v, "type": "function", "function": f} for v, f in zip(values, functions, strict=True)]
    return say("assistant", content, tool_calls=calls)


def random_history(generator):
    """Messages in any order, and the words that the prompt must hold."""
    messages, words = [], []

    def word():
        words.append(f"w{len(words)}w")
        return words[-1]

    for _ in range(generator.randrange(1, 7)):
        role = generator.choice(["system", "developer", "user", "user", "assistant", "calls", "calls", "tool", "tool"])
        if role == "calls":
            messages.append(calling(*(word() for _ in range(generator.randrange(1, 3)))))
        elif generator.random() < 0.2:
            messages.append(say(role, generator.choice([None, "", []])))
        else:
            messages.append(say(role, word(), **{"tool_call_id": "lost"} if role == "tool" else {}))
    return messages, words


@pytest.mark.parametrize("name", [*OWN, *HABITS, *QWEN_TEMPLATES])
def test_every_history_is_taken_and_all_of_it_is_shown(serve, name):
    server, generator = serve(name), random.Random(name)
    for number in range(30):
        messages, words = random_history(generator)
        tools = TOOLS if number % 2 else None
        prompt = server.prompt_of(messages=messages, tools=tools)
        assert [word for word in words if word not in prompt] == [], messages
        assert prompt.count("Finds a thing.") >= bool(tools), messages


@pytest.mark.parametrize("name", ["tag_calls", "json_calls", "python_calls", "bare_calls", *QWEN_TEMPLATES])
def test_an_odd_history_that_the_template_takes_is_rendered_as_jinja2_does(serve, source_of, name):
    server, generator, compared = serve(name), random.Random(1), 0
    call = {"id": "1", "type": "function", "function": {"name": "find", "arguments": {"what": 1}}}
    turns = [*user("a"), say("assistant", "b"), say("assistant", "", tool_calls=[call]), say("tool", "c")]
    for _ in range(25):
        messages = [say("system", "s"), *generator.choices(turns, k=generator.randrange(1, 6))]
        try:
            expected = render(source_of(name), messages=messages, tools=TOOLS)
        except jinja2.TemplateError:
            continue
        assert server.prompt_of(messages=messages, tools=TOOLS) == expected
        compared += 1
    assert compared > 8


@pytest.mark.parametrize("name", ["calls only without content", "arguments as text"])
def test_a_template_for_calls_as_they_are_sent_gets_them_so(serve, name):
    messages = [*user("a"), calling("b"), say("tool", "c")]
    prompt = serve(name).prompt_of(messages=messages)
    if name != "arguments as text":
        messages[1]["tool_calls"][0]["function"]["arguments"] = {"what": "b"}
    assert prompt == render(HABITS[name], messages=messages).replace("None", "")


@pytest.mark.parametrize("name", ["no_calls", "bare_calls", "unshown_calls", "only content", "only two roles"])
def test_each_turn_of_an_agent_extends_the_last_prompt(serve, name):
    server, messages, last = serve(name), [say("system", "rules")], ""
    for more in (
        user("a"),
        [calling("b"), say("tool", "c", tool_call_id="b")],
        [calling("d", "e", content="f"), say("tool", "g"), say("tool", "")],
        [say("assistant", "h"), say("assistant", "i"), *user("j"), *user("k")],
        [say("assistant", "l"), say("tool", "m"), say("developer", "n")],
    ):
        prompt = server.prompt_of(messages=(messages := messages + more), tools=TOOLS)
        assert prompt.startswith(last)
        last = prompt


def test_a_history_without_a_user_gets_an_empty_turn(serve):
    server, summary = serve("Qwen3.5-0.8B"), say("assistant", "Until now: nothing.")
    for rest in ([], [summary, calling("a"), say("tool", "b")], user("<tool_response>\nb\n</tool_response>")):
        prompts = [server.prompt_of(messages=[say("system", "s"), *gap, *rest], tools=TOOLS) for gap in ([], user(""))]
        assert prompts[0] == prompts[1]
        assert server.post(CHAT, messages=[say("system", "s"), *rest], max_tokens=1)["usage"]["completion_tokens"] == 1


def test_two_turns_of_one_role_are_joined_where_roles_must_alternate(serve):
    server, two = serve("no_calls"), [*user("Translate this."), *user("Good evening")]
    assert server.prompt_of(messages=two) == server.prompt_of(messages=user("Translate this.\n\nGood evening"))
    for path in (CHAT, MESSAGES):
        assert server.request("POST", path, {"messages": two, "max_tokens": 1}).status == 200


def test_what_no_text_can_carry_is_refused_with_the_cause(start_server, model_with):
    server = start_server(model_with("llama", "{{ messages[0].content }}"))
    response = server.request("POST", CHAT, {"messages": [*user("a"), calling("b"), say("tool", "c")]})
    assert (response.status, b"the chat template leaves it out" in response.data) == (400, True)


def test_a_chat_of_more_pieces_than_any_context_holds_is_refused(serve):
    response = serve("tag_calls").request("POST", CHAT, {"messages": user([""] * 2**18)})
    assert (response.status, b"262144 messages, parts and calls" in response.data) == (400, True)


def test_half_a_surrogate_pair_is_a_replacement_character(serve):
    server = serve("tag_calls")
    text, mended = "a\ud83d b\ude42 \ud83d\U0001f642 \\ud83d \ud83d", "a\ufffd b\ufffd \ufffd\U0001f642 \\ud83d \ufffd"
    assert server.prompt_of(messages=[*user(text), calling(text), say("tool", text)]).count(f"\n{mended}") == 3
    assert server.post(MESSAGES, messages=user(text), max_tokens=1)["usage"]["output_tokens"] == 1


def literals(union, key):
    members = [member for member in typing.get_args(union) if member is not str]
    return {typing.get_args(typing.get_type_hints(member)[key])[0] for member in members}


def test_every_role_part_and_call_of_the_openai_package_is_taken(serve):
    def file(name, data):
        return {
            "type": "file",
            "file": {"filename": name, "file_data": f"data:x;base64,{base64.b64encode(data).decode()}"},
        }

    parts = [
        {"type": "text", "text": "plain"},
        {"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}},
        file("notes.txt", "Zürich".encode()),
        file("scan.pdf", b"%PDF-1.7 stream"),
        {"type": "file", "file": {"file_id": "file-1"}},
        {"type": "file", "file": {"filename": "torn.txt", "file_data": "?"}},
        {"type": "novel", "text": "its text"},
        {"type": "novel"},
    ]
    custom = {"id": "2", "type": "custom", "custom": {"name": "shell", "input": "ls -l"}}
    odd = [{"id": "3", "type": "function", "function": {"name": "find", "arguments": text}} for text in ("[1]", "{a")]
    messages = [
        say("system", None),
        say("developer", "rules"),
        say("user", parts),
        say("assistant", None, function_call={"name": "old", "arguments": '{"since": "2023"}'}),
        say("function", "old result", name="old"),
        say("assistant", None, tool_calls=[custom, *odd]),
        say("tool", [{"type": "text", "text": "listing"}], tool_call_id="2"),
        say("assistant", None, refusal="I must not."),
        say("assistant", [{"type": "refusal", "refusal": "Nor that."}]),
        say("assistant", None, audio={"id": "1"}),
        say("assistant", None, audio={"id": "2", "transcript": "Spoken."}),
        say("user", None),
    ]
    assert {message["role"] for message in messages} == literals(types.ChatCompletionMessageParam, "role")
    assert literals(types.ChatCompletionContentPartParam, "type") <= {part["type"] for part in parts} | {"image_url"}
    assert literals(types.ChatCompletionMessageToolCallUnionParam, "type") == {"function", "custom"}
    prompt = serve("tag_calls").prompt_of(messages=messages)
    for text in (
        *["rules", "plain[Audio", "notes.txt]\nZürich", "scan.pdf: left out", "torn.txt: left out", "its text"],
        *["<function=old>\n<parameter=since>\n2023", "<tool_response>\nold result", "<parameter=input>\nls -l"],
        *["\n[1]\n", "\n{a\n", "listing", "I must not.", "Nor that.", "assistant\n[Audio", "Spoken."],
    ):
        assert text in prompt
