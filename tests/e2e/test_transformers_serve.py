"""The flags and routes that users of `transformers serve` rely on."""

import json
import math
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from conversations import metrics, wait_for
from scripts import CHAT, events_of, user
from servers import statuses

NEEDLESS = [
    "--compile",
    "--no-compile",
    "--attn-implementation=sdpa",
    "--cb-use-cuda-graph",
    "--trust-remote-code",
    "--api-server-count=2",
    "--cb-block-size=64",
]


def tokens(server, **fields):
    return server.post(CHAT, messages=user("Hi"), return_token_ids=True, ignore_eos=True, **fields)["choices"][0][
        "token_ids"
    ]


def test_needless_flags_get_a_line_each_and_a_gpu_is_refused(start_server, run, models):
    others = [
        "--device=cpu",
        "--dtype=float16",
        "--no-enable-cors",
        "--no-enable-log-requests",
        "--cb-max-batch-tokens=7",
        "--model-timeout=1",
    ]
    log = start_server(models / "llama", *NEEDLESS, *others).log.read_text()
    assert [log.count(f"no need of {flag.partition('=')[0]}:") for flag in NEEDLESS] == [1] * len(NEEDLESS)
    for device, status, message in (("cuda:99", 1, "cannot use"), ("99", 1, "cannot use"), ("mps", 2, "found 'mps'")):
        result = run("serve", models / "llama", "--device", device)
        assert (result.returncode, message in result.stderr) == (status, True)


def test_the_cache_flags_size_the_cache(start_server, model_with):
    def context(*flags):
        return start_server(model_with(), *flags).post("/tokenize", prompt="a")["max_model_len"]

    assert 512 <= context("--cb-num-blocks", 2) == context("--cb-num-blocks", 32, "--cb-block-size", 16) < 768
    assert context("--cb-max-memory-percent", 0.00005) < context("--cb-max-memory-percent", 0.5) == 100_000


def test_a_name_a_template_and_a_seed_can_be_given(start_server, models, tmp_path, run):
    template = tmp_path / "own.jinja"
    template.write_bytes(b"\xef\xbb\xbf{{ greeting }}\r\n{{ messages[0].content }}{{ eos_token }}\r\n")
    flags = ["--chat-template", template, "--chat-template-kwargs", '{"greeting": "Dear"}', "--default-seed", 5]
    server = start_server(models / "llama", "--served-model-name", "tiny", *flags)
    assert (statuses(server), server.post(CHAT, messages=user("a"), max_tokens=1)["model"]) == (
        {"tiny": "loaded"},
        "tiny",
    )
    assert server.prompt_of(messages=user("a")) == "Dear\na<|im_end|>"
    assert server.prompt_of(messages=user("a"), chat_template_kwargs={"greeting": "Hi"}).startswith("Hi\n")
    drawn = [tokens(server, temperature=2, max_tokens=20, seed=seed) for seed in (None, 5, 6)]
    assert drawn[0] == drawn[1] != drawn[2]
    template.write_text("{% if %}")
    result = run("serve", models / "llama", "--chat-template", template)
    assert (result.returncode, "own.jinja cannot be parsed" in result.stderr) == (2, True)


def test_a_generation_config_lies_between_the_models_and_the_fields(start_server, models):
    server = start_server(models / "llama", "--default-seed", 1)
    greedy, sampled = tokens(server, max_tokens=20), tokens(server, max_tokens=20, temperature=1)

    def with_config(fields=None, **config):
        return tokens(
            server,
            generation_config=json.dumps({"max_new_tokens": 20, "transformers_version": "5"} | config),
            **fields or {},
        )

    assert with_config(do_sample=True) == sampled != greedy
    assert (
        with_config() == with_config(do_sample=False, temperature=2) == with_config(do_sample=True, top_k=1) == greedy
    )
    assert with_config({"temperature": 0, "max_tokens": 3}, do_sample=True) == greedy[:3]
    assert with_config(eos_token_id=greedy[4]) == greedy[: greedy.index(greedy[4]) + 1]


def test_a_pinned_model_is_ready_and_comes_back_cold_after_a_reset(start_server, models):
    server = start_server(models / "llama", "--served-model-name", "tiny")
    assert events_of(server, "/load_model", model="any") == [{"status": "ready", "model": "tiny", "cached": True}]

    def cached():
        return server.post("/v1/completions", prompt=list(range(99)), max_tokens=1)["usage"]["prompt_tokens_details"][
            "cached_tokens"
        ]

    assert cached() == 0 < cached()
    assert json.loads(server.request("POST", "/reset").data) == {"status": "ok"}
    assert (statuses(server), server.request("GET", "/health").status, cached()) == ({"tiny": "unloaded"}, 200, 0)


@pytest.fixture
def serve_hub(start_server, hub):
    return lambda *flags: start_server("--threads=1", *flags, env=hub.environment)


def test_without_a_model_the_one_named_is_loaded_and_later_unloaded(serve_hub, start_server, models):
    server = serve_hub("--model-timeout", 0.3)
    assert (statuses(server), server.request("GET", "/health").status) == ({}, 200)
    expected = tokens(start_server(models / "qwen-nested"), max_tokens=5, temperature=0)
    assert tokens(server, model="owner/tiny", max_tokens=5, temperature=0) == expected
    server.wait_for_log("unloading owner/tiny")
    assert statuses(server) == {"owner/tiny": "unloaded"}
    first, *_, last = events_of(server, "/load_model", model="owner/tiny@main")
    assert (first["status"], last) == ("loading", {"status": "ready", "model": "owner/tiny", "cached": False})


def test_a_request_never_names_a_local_path(serve_hub, models, tmp_path, monkeypatch):
    shutil.copytree(models / "llama", tmp_path / "local" / "model")
    monkeypatch.chdir(tmp_path)
    server = serve_hub()
    for name, status in (
        (os.fspath(models / "llama"), 400),
        ("./local/model", 400),
        ("../a", 400),
        (None, 400),
        ("owner/tiny:../x.gguf", 400),
        ("local/model", 404),
    ):
        response = server.request("POST", CHAT, {"model": name, "messages": user("a")})
        assert (response.status, json.loads(response.data)["error"]["param"]) == (status, "model"), name
    assert events_of(server, "/load_model", model="local/model")[-1]["status"] == "error"
    assert server.request("POST", "/load_model", {}).status == 422


def test_a_slow_download_holds_up_no_loaded_model(serve_hub, hub):
    server = serve_hub()
    assert len(tokens(server, model="owner/tiny", max_tokens=2)) == 2
    hub.gate.clear()
    hub.requests.clear()
    with ThreadPoolExecutor(8) as pool:
        waiting = [pool.submit(tokens, server, model="owner/tiny@v1", max_tokens=2) for _ in range(8)]
        wait_for(lambda: hub.requests)
        assert len(tokens(server, model="owner/tiny", max_tokens=2)) == 2
        hub.gate.set()
        assert [len(each.result()) for each in waiting] == [2] * 8
    assert statuses(server) == {"owner/tiny": "loaded", "owner/tiny@v1": "loaded"}


STATE = {"text": "Héllo <|im_end|> " * 40, "n": [1, 2]}
QUESTIONS = {
    "tone": {"type": "choice", "instructions": "Which?", "criteria": {"calm": None, "angry": "Loud", "sad": {"a": 1}}},
    "level": {"type": "score", "criteria": ["low", "mid", "high"]},
    "spam": {"type": "noul", "instructions": "Spam?", "criteria": {"false": "Real"}},
}
WORDINGS = {
    "tone": 'Which?\nA. calm\nB. angry: Loud\nC. sad: {"a": 1}\n'
    "Answer with the letter of the option that fits best (A to C) only.",
    "level": "A. low\nB. mid\nC. high\nAnswer with the letter of the level that fits best (A to C) only.",
    "spam": "Spam?\nY: true\nN: Real\nAnswer Y or N only.",
}


def test_questions_are_answered_from_the_labels_logits_and_share_their_state(start_server, model_with, tmp_path):
    (tmp_path / "decision.json").write_text(json.dumps({"labels": {"noul": ["Y", "N"]}, "temperature": {"score": 2}}))
    server = start_server(model_with(), "--decision-config", tmp_path / "decision.json")
    reply = server.post("/v1/systemone", state=STATE, questions=QUESTIONS)
    assert metrics(server)['braid_computed_tokens_total{work="request"}'] < 0.45 * reply["usage"]["input_tokens"]

    def shares(name, labels, temperature=1):
        text = f"{json.dumps(STATE, ensure_ascii=False)}\n\n{WORDINGS[name]}"
        prompt = server.post("/tokenize", messages=user(text), enable_thinking=False)["tokens"]
        scored = (
            server.complete(prompt=[*prompt, ord(label)], max_tokens=0, echo=True, logprobs=0) for label in labels
        )
        weights = [math.exp(choice["logprobs"]["token_logprobs"][-1] / temperature) for choice in scored]
        return [weight / sum(weights) for weight in weights]

    tone, level, spam = reply["answers"].values()
    assert tone["probabilities"] == pytest.approx(
        dict(zip(("calm", "angry", "sad"), shares("tone", "ABC"), strict=True))
    )
    assert tone["confidence"] == pytest.approx((max(tone["probabilities"].values()) - 1 / 3) / (2 / 3))
    assert tone["choice"] == max(tone["probabilities"], key=tone["probabilities"].get)
    assert level["score"] == pytest.approx(sum(index * share for index, share in enumerate(shares("level", "ABC", 2))))
    assert level["legend"] == {"0": "low", "1": "mid", "2": "high"}
    assert spam == {"type": "noul", "noul": pytest.approx(shares("spam", "YN")[0])}


def test_a_bad_question_gets_a_422_and_a_label_of_several_tokens_a_400(start_server, model_with):
    server = start_server(model_with())
    good = {"state": "a", "questions": {"q": QUESTIONS["tone"]}}
    bad = [
        {"state": 1},
        {"other": 1},
        {"questions": {}},
        {"questions": {"q": {"type": "score", "criteria": ["a"] * 27}}},
    ]
    for fields in bad:
        response = server.request("POST", "/v1/systemone", good | fields)
        assert (response.status, json.loads(response.data)["detail"][0]["loc"]) == (422, ["body", *fields])
    for fields in ({"questions": {"q": QUESTIONS["spam"]}}, {"assets": {"a": {"type": "image"}}}):
        assert server.request("POST", "/v1/systemone", good | fields).status == 400
