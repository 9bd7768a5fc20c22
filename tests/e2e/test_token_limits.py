"""min_tokens, allowed_token_ids and bad_words, and what an answer's text keeps of its end and its special tokens."""

import json
import random
import re

import pytest
from tokenizers import Tokenizer

from conversations import metrics
from scripts import CHAT, COMPLETIONS, chat, user
from servers import refusal

END_OF_TURN = 297
EAGER_TO_END = {"logit_bias": {str(END_OF_TURN): 100}}


def ids(text):
    return list(text.encode())


def test_each_rule_gives_the_tokens_of_transformers_logits_processors(start_server, models):
    cases = json.loads((models.parent / "sampling.json").read_text())["cases"]
    server = start_server(models / "llama", "--dtype", "float32")
    answers = server.complete_together([case["request"] | {"temperature": 0} for case in cases])
    assert [answer["token_ids"] for answer in answers] == [case["tokens"] for case in cases]


@pytest.mark.parametrize("kind", ["lookup", "mtp"])
def test_the_rules_hold_with_the_same_bits_under_drafts_in_a_preempted_crowd(start_server, run, models, kind):
    model, generator, words = models / "qwen-mtp", random.Random(3), ["xx", "yzy", "zzzz", "q"]
    rules = {"allowed_token_ids": [*ids("xyzq"), END_OF_TURN], "bad_words": words, "min_tokens": 120} | EAGER_TO_END
    bodies = [
        {"prompt": generator.choices(range(290), k=length), "max_tokens": 150, "logprobs": 1} | rules | settings
        for length in (1, 30, 120, 200)
        for settings in ({"temperature": 0}, {"temperature": 2, "seed": length})
    ]
    alone = start_server(model, "--speculation", "off")
    expected = [alone.complete(**body) for body in bodies]
    for answer in expected:
        assert re.fullmatch("[xyz]{120}", answer["text"]) and answer["token_ids"][120:] == [END_OF_TURN]
        assert not any(word in answer["text"] for word in words)
    assert any("zzz" in answer["text"] and "yz" in answer["text"] for answer in expected)

    tight = json.loads(run("inspect", model, "--json").stdout)["capacity"][0]["bytes"]
    crowded = start_server(model, "--speculation", kind, "--cache-memory", tight, "--max-batch-tokens", 24)
    assert crowded.complete_together(bodies * 3) == expected * 3
    usage = crowded.post(COMPLETIONS, **bodies[0])["usage"]
    judged = "accepted" if kind == "lookup" else "rejected"  # the head knows nothing of the rules
    assert usage["completion_tokens_details"][f"{judged}_prediction_tokens"] > 0

    # The choices of one request arrive at once, so they are sure to outgrow the cache together.
    before, long = metrics(crowded)["braid_preemptions_total"], {"n": 6, "min_tokens": 600, "max_tokens": 601}
    assert (
        crowded.post(COMPLETIONS, **bodies[1] | long)["choices"]
        == alone.post(COMPLETIONS, **bodies[1] | long)["choices"]
    )
    assert metrics(crowded)["braid_preemptions_total"] > before


def test_a_bad_word_is_ruled_out_after_a_space_too_and_does_not_begin_in_the_prompt(start_server, models):
    tokenizer = Tokenizer.from_file(str(models / "llama" / "tokenizer.json"))
    (spaced,) = tokenizer.encode(" world").ids
    server = start_server(models / "llama")
    liking = {"prompt": "x", "max_tokens": 2, "temperature": 0, "logit_bias": {str(spaced): 100, str(ord("y")): 60}}
    assert server.complete(**liking)["text"] == " world world"
    assert server.complete(**liking, bad_words=["world", "xy"])["text"] == "yy"
    assert server.complete(**liking, bad_words=[" world"])["text"] == "yy"


def test_a_bad_word_cannot_be_spelled_in_other_tokens(start_server, models):
    server = start_server(models / "llama")
    asked = {"prompt": "a", "temperature": 0, "guided_regex": "hell[oy]", "logit_bias": {str(ord("o")): 100}}
    assert server.complete(**asked)["text"] == "hello"
    assert server.complete(**asked, bad_words=["hello"])["text"] == "helly"


def test_no_stop_token_or_stop_string_ends_an_answer_before_min_tokens(start_server, models):
    server = start_server(models / "llama")
    only_x = {"prompt": "a", "max_tokens": 30, "temperature": 0, "logit_bias": {str(ord("x")): 100, str(ord("y")): 50}}
    by_token = server.complete(**only_x, min_tokens=4, stop_token_ids=ids("x"))
    assert (by_token["text"], by_token["token_ids"], by_token["finish_reason"]) == ("yyyy", ids("yyyyx"), "stop")
    for stop, text in (("x", "xxxxx"), ("xxx", "xxx")):
        by_string = server.complete(**only_x, min_tokens=5, stop=stop)
        assert (by_string["text"], len(by_string["token_ids"]), by_string["finish_reason"]) == (text, 6, "stop")
    cut = server.complete(**only_x, min_tokens=30, stop="xx")
    assert (cut["text"], cut["finish_reason"]) == ("x" * 30, "length")


def test_the_rules_narrow_a_grammar_and_one_that_must_end_ends(start_server, models):
    server = start_server(models / "llama")
    for sampling in ({"temperature": 0}, {"temperature": 1, "seed": 1}):
        asked = {"prompt": "a", "max_tokens": 40} | sampling
        assert len(server.complete(**asked, guided_regex="[0-9]+", min_tokens=9, **EAGER_TO_END)["text"]) == 9
        short = server.complete(**asked, guided_regex="[0-9]{3}", min_tokens=9)
        assert (len(short["text"]), short["finish_reason"]) == (3, "stop")
        chosen = server.complete(**asked, guided_regex="12|34|56", allowed_token_ids=ids("345"), bad_words=["5"])
        assert (chosen["text"], chosen["finish_reason"]) == ("34", "stop")


def test_rules_that_leave_a_grammar_no_token_fail_that_request_alone(start_server, models):
    server = start_server(models / "llama")
    asked = {"prompt": "a", "max_tokens": 40, "temperature": 0, "guided_regex": "1234"}
    message = refusal(server, COMPLETIONS, **asked, allowed_token_ids=ids("12"))["message"]
    assert "'allowed_token_ids' and the answer's format" in message and "after 2 tokens" in message
    assert "'bad_words' and the answer's format" in refusal(server, COMPLETIONS, **asked, bad_words=["23"])["message"]
    assert server.complete(**asked)["text"] == "1234"


def test_a_thinking_budget_still_closes_the_reasoning(start_server, model_with):
    server = start_server(model_with(template="{{ messages[0].content }}<think>"))
    rules = {"allowed_token_ids": [*ids("x"), END_OF_TURN], "min_tokens": 7, "thinking_budget": 4} | EAGER_TO_END
    assert chat(server, "Hi", **rules) == ("xxxx", "xx", [], "stop")


def test_bad_rules_are_refused_by_name(start_server, models):
    server = start_server(models / "llama")
    for fields, words in (
        ({"min_tokens": -1}, "min_tokens"),
        ({"min_tokens": 11}, "must not be more than max_tokens, which is 10"),
        ({"allowed_token_ids": [317]}, "between 0 and 316"),
        ({"allowed_token_ids": [END_OF_TURN], "min_tokens": 2}, "'allowed_token_ids' and 'min_tokens'"),
        ({"allowed_token_ids": ids("x"), "bad_words": ["x"]}, "'allowed_token_ids' and 'bad_words'"),
        ({"bad_words": [""]}, "empty"),
        ({"bad_words": ["a"] * 16385}, "at most 16384"),
        ({"bad_words": ["a" * 300_000]}, "bytes in all"),
    ):
        assert words in refusal(server, CHAT, messages=user("Hi"), max_tokens=10, **fields)["message"]
    many = [f"word{number}" for number in range(16384)]
    assert len(server.complete(prompt="a", max_tokens=5, min_tokens=5, bad_words=many)["token_ids"]) == 5


def test_the_text_keeps_its_stop_and_its_special_tokens_if_asked(serve_script):
    server = serve_script({"": "Hm.</think>One <|tool_call|>two END three"})
    assert chat(server, "Hi", stop="END")[1] == "One two "
    assert chat(server, "Hi", stop="END", include_stop_str_in_output=True)[1] == "One two END"
    assert chat(server, "Hi", include_stop_str_in_output=True)[1] == "One two END three"
    assert chat(server, "Hi", skip_special_tokens=False)[1] == "One <|tool_call|>two END three"
    both = {"skip_special_tokens": False, "include_stop_str_in_output": True}
    assert chat(server, "Hi", **both)[1] == "One <|tool_call|>two END three<|im_end|>"


def test_generate_takes_the_rules_as_flags(run, models):
    rules = ["--allowed-token-ids", f"120, 121,{END_OF_TURN}", "--bad-words", "x", "--min-tokens", 5]
    done = run("generate", models / "llama", "Hi", "--logit-bias", f"{END_OF_TURN}=100", *rules, "-o", "-")
    assert done.returncode == 0 and re.search(r"\byyyyy\b", done.stdout), done.stderr
