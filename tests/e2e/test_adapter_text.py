"""A --lora folder's own template, tokenizer and generation config hold for its requests, and for no others."""

import json
import shutil
import subprocess

import jinja2
import numpy as np
import pytest
from safetensors.numpy import save_file
from tokenizers import Tokenizer

import braid as package
import scripted_model
from scripts import CALLS, CHAT, MESSAGES, RESPONSES, TOOLS, chat, json_call, user
from servers import ROOT

SMALL = ("--threads", 1, "--cache-memory", "16MiB")
SCRIPT = {"": "Base.", "^": "Own words; and more.", "~": json_call(*CALLS[0])}
# Its caret is the cue for another answer.
TEMPLATE = "{% for m in messages %}<|im_start|>{{ m.role }}^{{ m.content }}<|im_end|>{% endfor %}<|im_start|>"
BARE = "{% for m in messages %}{{ m.content }}{% endfor %}<|im_start|>"


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scripted")
    scripted_model.write(SCRIPT, folder)
    (folder / "chat_template.jinja").write_text(BARE + "{# <tool_call> <function= #}")
    return folder


@pytest.fixture
def adapter(base, tmp_path_factory):
    """adapter(files) is one that changes no weight, with those files beside it."""

    def make(files):
        folder = tmp_path_factory.mktemp("adapter")
        hidden = json.loads((base / "config.json").read_text())["hidden_size"]
        shapes = {"A": (1, hidden), "B": (32, 1)}
        name = "base_model.model.model.layers.0.mlp.up_proj.lora_{}.weight"
        tensors = {name.format(half): np.zeros(shape, np.float32) for half, shape in shapes.items()}
        save_file(tensors, folder / "adapter_model.safetensors")
        for file, text in ({"adapter_config.json": '{"peft_type": "LORA", "r": 1}'} | files).items():
            (folder / file).write_text(text)
        return folder

    return make


def test_every_front_end_renders_with_the_adapters_template(base, adapter, run):
    folder = adapter({"chat_template.jinja": TEMPLATE})
    flags, expected = (base, "--lora", f"own={folder}", *SMALL), [SCRIPT["^"], SCRIPT[""]]
    lines = "".join(json.dumps({"model": name, "messages": user("Hi")}) + "\n" for name in ("own", str(base)))
    rows = run("generate", *flags, "--input", "-", input=lines).stdout
    command = [ROOT / "build" / "release" / "tests" / "library_caller", base, "own", folder]
    for output in (rows, subprocess.check_output(command, input=lines, text=True)):
        assert [json.loads(line)["text"] for line in output.splitlines()] == expected
    assert run("chat", *flags, input="Hi\n/adapter\nHi\n").stdout.splitlines() == expected
    with package.LLM(base, lora={"own": folder}, threads=1, cache_memory="16MiB") as llm:
        assert [llm.chat("Hi", model="own").text, llm.chat("Hi").text] == expected


def test_an_adapter_chats_on_a_base_that_has_no_template(base, adapter, run, tmp_path):
    bare = shutil.copytree(base, tmp_path / "bare", ignore=shutil.ignore_patterns("*.jinja"))
    flags = (bare, "Hi", "--lora", f"own={adapter({'chat_template.jinja': TEMPLATE})}", *SMALL)
    assert json.loads(run("generate", *flags, "--system-prompt", "Be brief.").stdout)["text"] == SCRIPT["^"]
    assert run("chat", *flags, input="").stdout.strip() == SCRIPT["^"]


def test_a_tokenizer_with_the_same_tokens_is_still_the_adapters_own(base, adapter):
    plain = (base / "tokenizer.json").read_text()
    lower = json.dumps(
        json.loads(plain) | {"normalizer": {"type": "Replace", "pattern": {"String": "H"}, "content": "h"}}
    )
    texts = {"plain": plain, "lower": lower, "again": lower, "renamed": plain.replace("im_start", "turn")}
    folders = {name: adapter({"tokenizer.json": text}) for name, text in texts.items()}
    with package.LLM(base, lora=folders, threads=1, cache_memory="16MiB") as llm:
        for name, text in texts.items():
            reference = Tokenizer.from_str(text)
            tokens = reference.encode("Hi<|turn|>").ids
            assert llm.tokenize("Hi<|turn|>", model=name) == tokens
            assert llm.detokenize(tokens, model=name) == reference.decode(tokens, skip_special_tokens=False)


def test_an_adapter_shows_its_own_capabilities_also_while_it_is_unloaded(base, adapter, start_server, models):
    thinking = adapter({"chat_template.jinja": (scripted_model.TEMPLATES / "tag_calls.jinja").read_text()})
    server = start_server(base, models / "llama", f"--lora=plain={adapter({})}", f"--lora=own={thinking}", *SMALL)

    def who_thinks():
        names = (str(base), "plain", "own")
        return [name for name in names if "thinking" in server.post("/api/show", model=name)["capabilities"]]

    assert who_thinks() == ["own"]
    server.post("/api/generate", model=str(base), keep_alive=0)
    server.wait_for_log("unload")
    assert who_thinks() == ["own"]


def test_the_server_gives_each_adapter_its_own_files(base, adapter, start_server):
    tokenizer = Tokenizer.from_file(str(base / "tokenizer.json"))
    # As Unsloth does for ChatML: a token of the base gets another spelling, which the template uses.
    renamed = adapter({"chat_template.jinja": TEMPLATE.replace("im_start", "turn")})
    for name in ("tokenizer.json", "tokenizer_config.json"):
        (renamed / name).write_text((base / name).read_text().replace("im_start", "turn"))
    ending = {"eos_token_id": tokenizer.token_to_id("B"), "max_new_tokens": 2}
    folders = {
        "own": adapter({"tokenizer_config.json": json.dumps({"chat_template": TEMPLATE})}),
        "calls": adapter({"chat_template.jinja": (scripted_model.TEMPLATES / "json_calls.jinja").read_text()}),
        "renamed": renamed,
        "ending": adapter({"generation_config.json": json.dumps(ending)}),
        "broken": adapter({"tokenizer_config.json": json.dumps({"chat_template": "{% if"})}),
    }
    server = start_server(base, *(f"--lora={name}={folder}" for name, folder in folders.items()), *SMALL)

    tokens = tokenizer.encode(jinja2.Template(TEMPLATE).render(messages=user("Hi")), add_special_tokens=False).ids
    for name in ("own", "renamed"):
        asked = {"model": name, "messages": user("Hi")}
        assert server.post("/tokenize", **asked)["tokens"] == tokens
        assert server.post(CHAT + "/render", **asked)["token_ids"] == tokens
        assert server.post(MESSAGES + "/count_tokens", **asked)["input_tokens"] == len(tokens)
        assert chat(server, "Hi", model=name)[1] == SCRIPT["^"]
        assert server.post(MESSAGES, **asked, max_tokens=50)["content"][0]["text"] == SCRIPT["^"]
        assert server.post(RESPONSES, model=name, input="Hi")["output"][0]["content"][0]["text"] == SCRIPT["^"]
        assert server.post("/api/chat", **asked, stream=False)["message"]["content"] == SCRIPT["^"]
        assert server.post("/api/generate", model=name, prompt="Hi", stream=False)["response"] == SCRIPT["^"]
    assert server.post("/detokenize", model="renamed", tokens=tokens[:1])["prompt"] == "<|turn|>"
    assert chat(server, "Hi")[1] == SCRIPT[""]

    # The base's template has calls in tags, and this one's in JSON, which a grammar then enforces.
    for choice in ("auto", "required"):
        *_, [(name, arguments)], reason = chat(server, "~", model="calls", tools=TOOLS, tool_choice=choice)
        assert ((name, json.loads(arguments)), reason) == (CALLS[0], "tool_calls")

    forced = {"prompt": "a", "logit_bias": {str(ending["eos_token_id"]): 100}}
    assert server.complete(**forced, model="ending")["finish_reason"] == "stop"
    assert len(server.complete(**forced, model="ending", ignore_eos=True)["token_ids"]) == 2
    assert len(server.complete(**forced)["token_ids"]) == 16
    assert server.complete(prompt="a", model="ending", regex="a", logit_bias=forced["logit_bias"])["text"] == "a"

    response = server.request("POST", CHAT, {"model": "broken", "messages": user("Hi")})
    assert (response.status, b"cannot be parsed" in response.data) == (400, True)
