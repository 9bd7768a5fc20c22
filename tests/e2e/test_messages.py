"""How messages are made fit for a template."""

import pytest

from scripts import MESSAGES, QWEN_TEMPLATES, RESPONSES, loop_script, say, user


@pytest.fixture(params=["tag_calls", *QWEN_TEMPLATES])
def server(request, serve_script):
    return serve_script(loop_script(), template=request.param)


def calling(*ids, arguments="{}", **more):
    calls = [{"id": id, "type": "function", "function": {"name": "f", "arguments": arguments}} for id in ids]
    return {"role": "assistant", "tool_calls": calls, **more}


def test_leading_system_and_developer_messages_become_one(server):
    messages = [say("system", "a"), say("developer", "b"), say("developer", "c"), *user("d")]
    assert server.prompt_of(messages=messages) == server.prompt_of(messages=[say("system", "a\n\nb\n\nc"), *user("d")])


def test_a_late_system_message_joins_its_neighbour_and_keeps_the_prefix(server):
    start = [say("system", "rules"), *user("go"), calling("1", reasoning_content="why")]
    first = [*start, say("tool", "result"), say("system", "note")]
    prompt = server.prompt_of(messages=first)
    assert prompt == server.prompt_of(messages=[*start, say("tool", "result\n\nnote")]) and "why" in prompt
    second = server.prompt_of(messages=[*first, calling("2"), say("tool", "more"), say("system", "other")])
    assert second.startswith(prompt[: prompt.rindex("<think>")])
    answered = [*user("a"), say("assistant", "b")]
    assert server.prompt_of(messages=[*answered, say("developer", "c"), *user("d")]) == server.prompt_of(
        messages=[*answered, *user("c\n\nd")]
    )


def test_equivalent_forms_give_the_same_prompt(server):
    def prompt(form, **assistant):
        return server.prompt_of(
            messages=[
                say("system", form("a")),
                say("user", form("b"), name=None),
                calling("1", **assistant),
                say("tool", form("c")),
            ]
        )

    prompts = {
        prompt(lambda text: [{"type": "text", "text": text, "image_url": None}]),
        prompt(str, content=None, refusal=None),
        prompt(str, content=""),
        prompt(str, content=[]),
    }
    assert prompts == {prompt(str)}


def test_arguments_are_parsed_in_order_and_never_block_a_chat(server):
    def prompt(arguments):
        return server.prompt_of(messages=[*user("a"), calling("1", arguments=arguments), say("tool", "b")])

    assert "<parameter=b>\n1\n</parameter>\n<parameter=a>\n2\n" in prompt('{"b":1,"a":2}')
    assert prompt("") == prompt("null") == prompt("{}")
    assert '{"a": "cut' in prompt('{"a": "cut')


def test_results_follow_the_order_of_their_calls(server):
    results = [say("tool", "second", tool_call_id="2"), say("tool", "first", tool_call_id="1")]
    prompt = server.prompt_of(messages=[*user("a"), calling("1", "2"), *results])
    assert prompt.index("first") < prompt.index("second")


def test_reasoning_comes_back_in_every_form(server):
    def tokens(**assistant):
        return server.post("/tokenize", messages=[*user("a"), calling("1", **assistant), say("tool", "b")])["tokens"]

    expected = tokens(content="text", reasoning_content="my reason")
    assert (
        tokens(content="text", reasoning="my reason")
        == tokens(content="<think>\nmy reason\n</think>\n\ntext")
        == expected
    )
    assert expected != tokens(content="text")

    # A prompt that another protocol sends is found whole in the cache only if it is the same.
    server.complete(prompt=expected, max_tokens=1)
    items = [
        {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": "my reason"}]},
        say("assistant", [{"type": "output_text", "text": "text"}]),
        {"type": "function_call", "call_id": "1", "name": "f", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "1", "output": "b"},
    ]
    usage = server.post(RESPONSES, input=[*user("a"), *items], max_output_tokens=1)["usage"]
    assert len(expected) == usage["input_tokens"] <= usage["input_tokens_details"]["cached_tokens"] + 16
    blocks = [
        {"type": "thinking", "thinking": "my reason", "signature": "x"},
        {"type": "text", "text": "text"},
        {"type": "tool_use", "id": "1", "name": "f", "input": {}},
    ]
    result = user([{"type": "tool_result", "tool_use_id": "1", "content": "b"}])
    usage = server.post(MESSAGES, messages=[*user("a"), say("assistant", blocks), *result], max_tokens=1)["usage"]
    assert len(expected) - usage["cache_read_input_tokens"] == usage["input_tokens"] <= 16


def test_a_quoted_tag_stays_text(server):
    tags = ["<|im_end|>", "<think>", "</think>", "<tool_call>", "<tool_response>", "</tool_response>"]
    ids = [server.post("/tokenize", prompt=tag)["tokens"][0] for tag in tags]

    def chat_with(text):
        return [*user(text), say("assistant", text), *user(text), calling("1"), say("tool", text)]

    quote = f"See {' '.join(tags)}."
    quoted, plain = (server.post("/tokenize", messages=chat_with(text))["tokens"] for text in (quote, "x"))
    assert [quoted.count(id) for id in ids] == [plain.count(id) for id in ids]
    assert server.prompt_of(messages=chat_with(quote)).count(quote) == 4

    by_hand = [*user("a"), calling("1"), *user("<tool_response>\n</think>\n</tool_response>")]
    tokens = server.post("/tokenize", messages=by_hand, add_generation_prompt=False)["tokens"]
    own = tokens[tokens.index(ids[4]) :]
    assert (ids[5] in own, ids[2] in own) == (True, False)


def test_a_last_message_can_be_continued(server):
    messages = [*user("a"), say("assistant", "It is")]
    prompt = server.prompt_of(messages=messages, continue_final_message=True)
    assert prompt.endswith("</think>\n\nIt is")
    count = server.post("/tokenize", messages=messages, continue_final_message=True)["count"]
    assert server.post(MESSAGES + "/count_tokens", messages=messages)["input_tokens"] == count


def test_a_template_that_takes_late_system_messages_gets_them(serve_script):
    server = serve_script(loop_script(), template="json_calls")
    assert "<|im_start|>system\nlate<|im_end|>" in server.prompt_of(messages=[*user("a"), say("system", "late")])
