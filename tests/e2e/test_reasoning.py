"""The think block: where it starts, how it is switched and limited, and where it ends."""

import json
import re

import pytest

import scripted_model
from scripts import CHAT, MESSAGES, QWEN_TEMPLATES, RESPONSES, TOOLS, chat, loop_script, tag_call, user

THOUGHT, ANSWER = "Nothing to do.\n\nReally.", "Hello there!\n\nGoodbye 🙂"
UNSPLIT = loop_script()[""]


@pytest.mark.parametrize("template", ["tag_calls", *QWEN_TEMPLATES])
def test_the_split_follows_the_end_of_the_prompt(serve_script, template):
    server = serve_script(loop_script(), template=template)
    thinking, plain = (THOUGHT, ANSWER, [], "stop"), ("", UNSPLIT, [], "stop")
    assert chat(server, "Hi") == (plain if template == "Qwen3.5-0.8B" else thinking)
    for switch, expected in ((True, thinking), (False, plain)):
        assert chat(server, "Hi", enable_thinking=switch) == expected
        assert chat(server, "Hi", chat_template_kwargs={"enable_thinking": switch}) == expected
    assert chat(server, "Hi", thinking={"type": "disabled"}) == plain
    assert chat(server, "Hi", enable_thinking=True, include_reasoning=False) == ("", *thinking[1:])
    assert chat(server, "Hi", enable_thinking=True, max_tokens=2) == ("Nothing to", "", [], "length")


@pytest.mark.parametrize("template", ["tag_calls", *QWEN_TEMPLATES])
def test_every_effort_works_on_every_protocol(serve_script, template):
    server = serve_script(loop_script(), "--reasoning", "on", template=template)
    for effort in ("none", "minimal", "low", "medium", "high", "xhigh", "max", None):
        thinks = effort != "none"
        assert bool(chat(server, "Hi", reasoning_effort=effort)[0]) == thinks
        assert (
            server.post(RESPONSES, input="Hi", reasoning={"effort": effort})["output"][0]["type"] == "reasoning"
        ) == thinks
        reply = server.post(MESSAGES, messages=user("Hi"), max_tokens=99, output_config={"effort": effort})
        assert (reply["content"][0]["type"] == "thinking") == thinks
    if template in ("tag_calls", "Qwen3.8"):
        assert "xhigh" in server.prompt_of(messages=user("Hi"), reasoning_effort="high")
        assert "low" in server.prompt_of(messages=user("Hi"), chat_template_kwargs={"reasoning_effort": "minimal"})


def test_a_request_wins_over_the_flags_and_reasoning_over_the_kwargs(serve_script):
    server = serve_script(
        loop_script(),
        "--reasoning",
        "off",
        "--chat-template-kwargs",
        '{"enable_thinking": true}',
        "--reasoning-field",
        "reasoning",
    )
    assert server.post(CHAT, messages=user("Hi"))["choices"][0]["message"]["content"] == UNSPLIT
    message = server.post(CHAT, messages=user("Hi"), reasoning_effort="low")["choices"][0]["message"]
    assert (message["reasoning"], "reasoning_content" in message) == (THOUGHT, False)


def test_openai_agents_gets_the_reasoning_under_the_name_that_it_sends_back(serve_script):
    def names(server, agent):
        body = {"messages": user("Hi"), "reasoning_effort": "low"}
        message = json.loads(server.request("POST", CHAT, body, {"User-Agent": agent}).data)["choices"][0]["message"]
        return [name for name in message if message[name] == THOUGHT]

    server = serve_script(loop_script())
    assert names(server, "Agents/Python 0.6.1") == ["reasoning"]
    assert names(server, "OpenAI/Python 2.8.1") == ["reasoning_content"]
    fixed = serve_script(loop_script(), "--reasoning-field", "reasoning_content")
    assert names(fixed, "Agents/Python 0.6.1") == ["reasoning_content"]


@pytest.mark.parametrize("template", ["tag_calls", *QWEN_TEMPLATES])
def test_a_budget_closes_the_think_block(serve_script, template):
    server = serve_script(
        {"": "Let me think at length.\n</think>\n\nBriefly."},
        "--reasoning",
        "on",
        "--thinking-budget",
        1,
        template=template,
    )
    assert chat(server, "Hi")[0] == "Let m"
    assert chat(server, "Hi", thinking_budget=2)[0] == "Let me thi"
    assert chat(server, "Hi", thinking_token_budget=0)[0] == ""
    assert chat(server, "Hi", thinking_budget=-1)[:2] == ("Let me think at length.", "Briefly.")
    reply = server.post(MESSAGES, messages=user("Hi"), max_tokens=20, thinking={"type": "enabled", "budget_tokens": 3})
    assert [block.get("thinking", "text") for block in reply["content"]] == ["Let me think at", "text"]


def test_stop_strings_match_the_answer_alone(serve_script):
    server = serve_script(loop_script())
    assert chat(server, "Hi", stop="\n\n") == (THOUGHT, "Hello there!", [], "stop")
    assert chat(server, "Hi", stop=["Really", "lo there!\n\nGood"]) == (THOUGHT, "Hel", [], "stop")
    assert chat(server, "Hi", stop="🙂 and more") == (THOUGHT, ANSWER, [], "stop")


def test_a_character_that_is_cut_in_two_leaves_valid_text(serve_script):
    smiles = {part: f"{part}🙂😀😁😂" for part in "abc"}
    script = {"": f"{smiles['a']}\n</think>\n\n{smiles['b']}\n\n" + tag_call("weather", {"city": smiles["c"]})}
    server = serve_script(script)
    replies = [chat(server, "Hi", tools=TOOLS, max_tokens=limit) for limit in range(1, 40)]
    assert replies[-1] == (smiles["a"], smiles["b"], [["weather", f'{{"city": "{smiles["c"]}"}}']], "tool_calls")
    assert all(any("\ufffd" in str(reply[place]) for reply in replies) for place in range(3))


def test_a_call_that_ends_the_reasoning_is_a_call(serve_script):
    call = tag_call("clock", {})
    server = serve_script({"": f"Time to look.\n{call}", "~": "A <tool_call> would help.\n</think>\n\nNo."})
    assert chat(server, "Hi", tools=TOOLS) == ("Time to look.", "", [["clock", "{}"]], "tool_calls")
    assert chat(server, "Hi") == (f"Time to look.\n{call}", "", [], "stop")
    assert chat(server, "~", tools=TOOLS) == ("A <tool_call> would help.", "No.", [], "stop")


def test_a_row_of_generate_has_the_same_switches_and_formats(run, template_file, tmp_path):
    scripted_model.write(loop_script(), tmp_path, template_file("tag_calls"))
    digits = {"response_format": {"type": "regex", "pattern": "[0-9]{3}"}}
    settings = [
        digits | {"thinking": {"type": "enabled"}},
        digits | {"thinking": {"type": "disabled"}},
        digits | {"reasoning": {"effort": "none"}},
        {"reasoning": "A data set's own column.", "thinking": "Another.", "response_format": "prose"},
        {"response_format": {"type": "json_schema", "json_schema": {"schema": 5}}},
    ]
    lines = "\n".join(json.dumps({"prompt": "Hi", "temperature": 0} | row) for row in settings)
    output = run("generate", tmp_path, "--input", "-", "--threads", 1, "--cache-memory", "256MiB", input=lines).stdout
    thinking, disabled, effortless, free, bad = map(json.loads, output.splitlines())
    assert all(re.fullmatch("[0-9]{3}", row["text"]) for row in (thinking, disabled, effortless))
    assert len(thinking["token_ids"]) > 4 >= max(len(disabled["token_ids"]), len(effortless["token_ids"]))
    assert free["text"] == UNSPLIT
    assert "response_format" in bad["error"]
