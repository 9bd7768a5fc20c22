"""One server with several models: their names, their options, and the memory that they share."""

import contextlib
import json
import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from checkpoints import reference_cases
from conversations import metrics, wait_for
from fill_in_tags import QWEN, add_tags
from mock_hub import MockHub
from pooling import EXPECTED, POOLING, QUERY, TEXTS, assert_close, embed
from scripts import CHAT, user
from servers import Server, statuses
from sockets import connect, post_bytes, response_from

MIB = 2**20
ASK = {"prompt": list(range(1, 80)), "max_tokens": 2, "ignore_eos": True}
ENDLESS = {"prompt": "a", "max_tokens": 90_000, "ignore_eos": True, "stream": True}


def get(server, path):
    return json.loads(server.request("GET", path).data)


def cached_tokens(server, model):
    return server.post("/v1/completions", model=model, **ASK)["usage"]["prompt_tokens_details"]["cached_tokens"]


@pytest.fixture
def config_file(tmp_path):
    def write(config):
        path = tmp_path / "settings" / "models.json"
        path.parent.mkdir(exist_ok=True)
        path.write_text(config if isinstance(config, str) else json.dumps(config), encoding="utf-8")
        return path

    return write


@pytest.fixture
def least_memory(run):
    return lambda *arguments: json.loads(run("inspect", *arguments, "--json").stdout)["least_memory_bytes"]


def test_each_name_gets_its_own_model_and_no_other_name_gets_any(start_server, models, tmp_path):
    with MockHub(models / "qwen-nested").for_home(tmp_path) as hub:
        local = str(models / "llama")
        server = start_server(local, "owner/tiny", "--dtype=float32", env=hub.environment)
        hub.requests.clear()
        assert list(statuses(server).items()) == [(local, "loaded"), ("owner/tiny", "loaded")]
        assert [engine["model"] for engine in get(server, "/stats")["engines"]] == [local, "owner/tiny"]
        server.post("/reset")
        wait_for(lambda: set(statuses(server).values()) == {"unloaded"})
        for name, served, fixture in (
            (None, local, "llama"),
            (f"{local}:latest", local, "llama"),
            ("hf.co/owner/tiny:latest", "owner/tiny", "qwen-nested"),
        ):
            case = reference_cases(models / fixture)[0]
            fields = {"max_tokens": len(case["greedy_tokens"]), "temperature": 0, "ignore_eos": True}
            reply = server.post("/v1/completions", model=name, prompt=case["prompt"], return_token_ids=True, **fields)
            assert (reply["model"], reply["choices"][0]["token_ids"]) == (served, case["greedy_tokens"])
        for path in ("/v1/completions", CHAT, "/v1/messages", "/v1/responses", "/tokenize", "/load_model"):
            response = server.request("POST", path, {"model": "owner/tiny@v1"})
            assert (response.status, f"{local}, owner/tiny".encode() in response.data) == (404, True), path
        assert [server.request("GET", f"/v1/models/owner%2F{name}").status for name in ("tiny", "x")] == [200, 404]
        assert (hub.requests, server.request("GET", "/health").status) == ([], 200)
    counts = re.findall(r'braid_requests_total\{model="(.*)"\} (\d+)', server.request("GET", "/metrics").data.decode())
    assert dict(counts) == {local: "2", "owner/tiny": "1"}


def test_a_request_without_a_name_goes_to_the_first_model_made_for_it(start_server, config_file, models, copy_model):
    coder = copy_model("qwen-text")
    add_tags(coder, QWEN)
    names = ("qwen3-reranker", "bert-dense", "bert-ranker", "qwen3-last")
    chat = {"model": str(models / "qwen-vision"), "no-vision": True, "max-model-len": 77}
    config = {"models": {name: str(POOLING / name) for name in names} | {"chat": chat, "coder": str(coder)}}
    server = start_server(f"--config={config_file(config)}", "--dtype=float32", "--threads=1")
    tasks = [model["tasks"] for model in get(server, "/v1/models")["data"]]
    assert tasks == [["rerank"], ["embedding"]] * 2 + [["chat", "completion"], ["chat", "completion", "infill"]]
    assert_close(embed(server, TEXTS), EXPECTED["bert-dense"]["texts"])
    for path, body, name in (
        ("/v1/rerank", {"query": QUERY, "documents": TEXTS[:1]}, "qwen3-reranker"),
        ("/api/embed", {"input": "a"}, "bert-dense"),
        (CHAT, {"messages": user("a"), "max_tokens": 1}, "chat"),
        ("/v1/completions", {"prompt": "a", "max_tokens": 1}, "chat"),
        ("/v1/completions", {"prompt": "a", "suffix": "b", "max_tokens": 1}, "coder"),
        ("/infill", {"input_prefix": "a", "input_suffix": "b", "n_predict": 1}, "coder"),
    ):
        assert server.post(path, **body)["model"] == name
    loaded = [server.post("/api/show", model=name) for name in config["models"]]
    server.post("/reset")
    assert [server.post("/api/show", model=name) for name in config["models"]] == loaded
    assert set(statuses(server).values()) == {"unloaded"}


def test_a_config_gives_each_model_its_options_over_the_command_lines(start_server, copy_model, config_file):
    base = copy_model("llama")
    (base / "chat_template.jinja").unlink(missing_ok=True)
    (base / "tokenizer_config.json").write_text("{}")
    config = {
        "port": 1,
        "api_key": ["k"],
        "max-tokens": 9,
        "max-model-len": 50,
        "models": {
            "base": "../../" + f"{base.parent.name}/llama",
            "chat": {
                "model": str(base),
                "chat-template": "own.jinja",
                "chat-template-kwargs": {"word": "hello"},
                "max_tokens": 2,
                "max-model-len": 90,
                "logit-bias": {"7": 100},
                "no-prefix-cache": False,
            },
        },
    }
    path = config_file("\ufeff// a comment\r\n" + json.dumps(config))
    path.with_name("own.jinja").write_text("{{ word }}")
    flags = ("--max-tokens=3", "--logit-bias=5=100", "--no-prefix-cache", "--temperature=0")
    server = start_server(f"--config={path}", *flags)
    assert server.request("GET", "/v1/models").status == 401
    server.headers = {"x-api-key": "k"}
    assert [(model["id"], model["max_model_len"]) for model in get(server, "/v1/models")["data"]] == [
        ("base", 50),
        ("chat", 90),
    ]
    for name, tokens, is_cached in (("base", [5] * 3, False), ("chat", [7] * 2, True)):
        body = {"model": name, "prompt": list(range(40))}
        assert server.complete(**body)["token_ids"] == tokens
        usage = server.post("/v1/completions", **body)["usage"]
        assert (usage["prompt_tokens_details"]["cached_tokens"] > 0) == is_cached
    assert server.post(CHAT, messages=user("a"))["model"] == "chat"
    assert server.prompt_of(messages=user("a")) == "hello"


def test_a_model_goes_without_a_common_flag_that_it_cannot_take(start_server, run, models, model_with, config_file):
    chat, bert = str(model_with("qwen-mtp")), str(POOLING / "bert-mean")
    adapted = ("--lora", f"sql={models.with_name('adapters') / 'qwen-nested'}", "--adapter=sql")
    flags = ("--max-model-len=8192", "--speculation=mtp", "--allow-special-token=<|im_start|>", "--pooling=last")
    server = start_server(chat, bert, *flags)
    lengths = [model["max_model_len"] for model in get(server, "/v1/models")["data"]]
    assert lengths[1] < lengths[0] == 8192
    assert re.findall(r"(\S+) goes without", server.log.read_text()) == [bert] * 3
    assert server.post("/v1/embeddings", input="a")["model"] == bert
    assert list(statuses(start_server(models / "qwen-nested", bert, *adapted)))[1:] == ["sql", bert]
    own = config_file({"models": {"chat": chat, "bert": {"model": bert, "max-model-len": 8192}}})
    assert "error: bert: --max-model-len is 8192" in run("serve", "--config", own, "--port=0").stderr


def test_an_adapters_name_leads_to_its_model(start_server, config_file, models):
    tuned = {"model": str(models / "qwen-nested"), "lora": {"sql": "adapter"}}
    path = config_file({"models": {"first": str(models / "llama"), "base": tuned}})
    adapter = shutil.copytree(models.with_name("adapters") / "qwen-nested", path.with_name("adapter"))
    server = start_server(f"--config={path}", "--dtype=float32")
    listed = [(model["id"], model.get("parent")) for model in get(server, "/v1/models")["data"]]
    assert listed == [("first", None), ("base", None), ("sql", "base")]
    case = reference_cases(adapter)[0]
    fields = {"prompt": case["prompt"], "max_tokens": len(case["greedy_tokens"]), "temperature": 0, "ignore_eos": True}
    adapted, plain = (server.complete(model=name, **fields)["token_ids"] for name in ("sql:latest", "base"))
    assert plain != adapted == case["greedy_tokens"]


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ('{"models": {"a": "x", "a": "y"}}', '"a" is there twice'),
        ('{"models": {"a": "x",}}', "line 1"),
        ("[" * 1000, "levels"),
        ({"models": ["x"]}, "expected at least one model"),
        ({"models": {"a": {"threads": 1}}}, "'a' needs a \"model\""),
        ({"models": {"a": "x", "a:latest": "y"}}, "have the name 'a:latest'"),
        ({"prot": 1, "models": {"a": "x"}}, "unknown key 'prot'"),
        ({"models": {"a": {"model": "x", "temprature": 1}}}, "a: unknown key 'temprature'"),
        ({"models": {"a": {"model": "x", "port": 1}}}, "'port' is for the whole server"),
        ({"models": {"a": {"model": "x", "threads": 0}}}, "a: --threads: expected a whole number"),
        ({"models": {"a": {"model": "x", "top_p": 7}}}, "a: 'top_p'"),
        ({"models": {"a": {"model": "x", "no-vision": "yes"}}}, "no-vision: expected true or false"),
        ({"models": {"a": "missing", "b": "x"}}, "settings/missing"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_config_is_refused_by_name(run, config_file, config, cause):
    result = run("serve", "--config", config_file(config), "--port=0")
    assert (result.returncode != 0, cause in result.stderr) == (True, True), result.stderr


def test_the_caches_divide_what_the_budget_leaves(start_server, model_with, run, least_memory):
    pair = model_with(), model_with("llama")
    least, spare = sum(least_memory(model) for model in pair), 24 * MIB
    server = start_server(*pair, "--memory", least + spare)
    arenas = [sum(engine["arena_bytes"].values()) for engine in get(server, "/stats")["engines"]]
    assert spare - MIB < sum(arenas) < spare + MIB
    assert min(arenas) > spare / 4
    refusal = run("serve", *pair, "--memory=1MiB", "--port=0").stderr
    assert f"{pair[0]}: --memory is 1 MiB, and the model needs at least" in refusal


def test_models_that_do_not_fit_together_take_turns(start_server, model_with, config_file, least_memory):
    large = {"model": str(model_with()), "cache-memory": "200MiB"}
    small = {"model": str(model_with("llama")), "cache-memory": "1MiB"}
    memory = sum(least_memory(each["model"], "--cache-memory", each["cache-memory"]) for each in (large, small))
    server = start_server(f"--config={config_file({'memory': memory, 'models': {'a': large, 'b': large, 's': small}})}")
    assert statuses(server) == {"a": "loaded", "b": "unloaded", "s": "loaded"}
    cached_tokens(server, "a")
    cached_tokens(server, "b")
    assert statuses(server) == {"a": "unloaded", "b": "loaded", "s": "loaded"}

    with ThreadPoolExecutor(2) as pool, contextlib.ExitStack() as stream:
        assert response_from(stream.enter_context(connect(server, post_bytes(ENDLESS | {"model": "b"})))).status == 200
        waiting = [pool.submit(cached_tokens, server, "a")]
        server.wait_for_log("a waits for memory")
        waiting.append(pool.submit(cached_tokens, server, "b"))
        wait_for(lambda: statuses(server)["b"] == "unloaded")  # it takes no more requests
        assert cached_tokens(server, "s") == 0
        assert (metrics(server)["braid_requests_running"], server.request("GET", "/health").status) == (1, 200)
        assert not any(each.done() for each in waiting)
        stream.close()
        assert [each.result() for each in waiting] == [0, 0]
    events = re.findall(r"unloading \w+|loaded in", server.log.read_text())
    assert events[2:] == [step for name in "aba" for step in (f"unloading {name}", "loaded in")]


@pytest.mark.parametrize(("flags", "second"), [([], "loaded"), (["--cache-memory=60MiB"], "unloaded")])
def test_models_share_a_card_and_keep_their_layers_on_it(braid, model_with, tmp_path, flags, second):
    pair = [str(model_with()), str(model_with("llama"))]
    command = [braid.with_name("braid-emulated"), "serve", *pair, "--device=cuda", "--port=0", *flags]
    server = Server(command, tmp_path / "log", os.environ | {"BRAID_EMULATED_MEMORY": "100MiB"})
    try:
        server.wait_until_listening()
        assert list(statuses(server).values()) == ["loaded", second]
        assert all(sum(engine["arena_bytes"].values()) > 20 * MIB for engine in get(server, "/stats")["engines"])
        server.complete(model=pair[1], prompt=[1], max_tokens=1)
    finally:
        server.stop()
    assert re.findall(r"the GPU runs (all \d layers);", server.log.read_text()) == ["all 4 layers", "all 3 layers"]


def test_a_model_that_cannot_come_back_fails_alone(start_server, models, copy_model):
    folder = copy_model("qwen2")
    names = ("--served-model-name=a", "--served-model-name=b")
    server = start_server(models / "llama", folder, *names, "--model-timeout=0")
    wait_for(lambda: set(statuses(server).values()) == {"unloaded"})
    shutil.move(folder, folder.with_name("away"))
    response = server.request("POST", "/v1/completions", ASK | {"model": "b"})
    for refusal in (response, server.request("POST", "/api/show", {"model": "b"})):
        assert (refusal.status, str(folder).encode() in refusal.data) == (503, False)
    assert (cached_tokens(server, "a"), server.request("GET", "/health").status) == (0, 503)
    shutil.move(folder.with_name("away"), folder)
    wait_for(lambda: server.request("GET", "/health").status == 200)


def test_models_divide_a_disk_cache(start_server, model_with, tmp_path):
    pair = [str(model_with()), str(model_with("llama"))]
    flags = ("--disk-cache", tmp_path, "--disk-cache-size=2MiB")
    server = start_server(*pair, *flags)
    assert cached_tokens(server, pair[0]) == 0
    server.complete(model=pair[1], prompt=[[token] * 300 for token in range(40)], max_tokens=1)
    server.stop()
    assert MIB / 2 < sum(file.stat().st_size for file in tmp_path.rglob("braid-*")) <= 2 * MIB
    assert cached_tokens(start_server(*pair, *flags), pair[0]) > 0
