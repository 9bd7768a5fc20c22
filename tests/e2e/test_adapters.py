"""LoRA adapters. PEFT saved the fixtures, and transformers computed their references."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest

import braid as package
from checkpoints import (
    assert_matches_transformers,
    editing,
    editing_tensors,
    reference_cases,
    with_near_head,
    write_tensors,
)
from conversations import metrics, wait_for
from mock_hub import MockHub
from pooling import EXACT, POOLING, TEXTS, assert_close, embed, logits
from pooling import QUERY as QUESTION
from rotations import MATRICES, write_twins
from scripts import CHAT, user
from servers import FIXTURES, bits

ADAPTERS = FIXTURES / "adapters"
ALL, SOME = ADAPTERS / "qwen-nested", ADAPTERS / "qwen-nested-some"
BASE = FIXTURES / "models" / "qwen-nested"
BOTH = ("--lora", f"all={ALL}", "--lora", f"some={SOME}")
SMALL = ("--threads", 1, "--cache-memory", "16MiB")
QUERY = "base_model.model.model.layers.3.self_attn.q_proj"


def request(model, seed=0, length=21, **more):
    prompt = [(seed * 31 + index * index) % 290 + 1 for index in range(length)]
    return {"model": model, "prompt": prompt, "max_tokens": 5, "seed": seed, "logprobs": 3, "ignore_eos": True} | more


def cached_tokens(server, body):
    return server.post("/v1/completions", **body)["usage"]["prompt_tokens_details"]["cached_tokens"]


def read_tensors(folder):
    raw = (folder / "adapter_model.safetensors").read_bytes()
    start = 8 + int.from_bytes(raw[:8], "little")
    entries = {name: entry for name, entry in json.loads(raw[8:start]).items() if name != "__metadata__"}
    return {
        name: (entry["dtype"], entry["shape"], raw[start:][slice(*entry["data_offsets"])])
        for name, entry in entries.items()
    }


def matrix(*shape, value=0.5):
    return "F32", list(shape), np.full(shape, value, "<f4").tobytes()


@pytest.fixture
def variant(tmp_path_factory):
    """variant(adapter, tensors, **settings) is a copy with those changes. A tensor of None is removed."""

    def make(source, tensors=(), **settings):
        folder = shutil.copytree(source, tmp_path_factory.mktemp("adapter") / "copy")
        with editing(folder / "adapter_config.json") as config:
            config |= {"base_model_name_or_path": str(source / config["base_model_name_or_path"])} | settings
        kept = {name: tensor for name, tensor in (read_tensors(source) | dict(tensors)).items() if tensor}
        write_tensors(folder / "adapter_model.safetensors", kept)
        return folder

    return make


@pytest.fixture
def refusal(run):
    def refuse(model, *flags):
        done = run("generate", model, "Hi", "--max-tokens", 1, *SMALL, *flags)
        assert (done.returncode != 0, done.stdout) == (True, "")
        return done.stderr

    return refuse


@pytest.mark.parametrize("name", sorted(path.name for path in ADAPTERS.iterdir()))
def test_an_adapter_finds_its_base_and_matches_transformers(start_server, name):
    server = start_server(ADAPTERS / name, "--dtype", "float32", *SMALL)
    assert_matches_transformers(server, reference_cases(ADAPTERS / name))


@pytest.mark.parametrize("name", ["qwen-nested", "qwen-moe", "qwen3-next", "llama-biased", "phi3"])
def test_a_gguf_file_takes_the_adapter_of_its_source(start_server, name):
    flags = ("--lora", f"tuned={ADAPTERS / name}", "--adapter", "tuned", "--dtype", "float32", *SMALL)
    server = start_server(FIXTURES / "gguf" / f"{name}.gguf", *flags)
    assert_matches_transformers(server, reference_cases(ADAPTERS / name))


def test_rotated_weights_take_an_adapter(start_server, variant, tmp_path):
    _, rotated = write_twins(tmp_path, "qwen-nested", 2, MATRICES)
    # The twins have one more inner channel, and it is zero.
    tensors = {}
    for name, (dtype, shape, values) in read_tensors(ALL).items():
        padded = np.pad(
            np.frombuffer(values, "<f4").reshape(shape),
            [(0, ".mlp." in name and side > 5 and side % 2) for side in shape],
        )
        tensors[name] = (dtype, padded.shape, padded.tobytes())
    flags = ("--lora", f"tuned={variant(ALL, tensors)}", "--adapter", "tuned", "--dtype", "float32", *SMALL)
    assert_matches_transformers(start_server(rotated, *flags), reference_cases(ALL))


def test_at_eight_bits_an_adapter_is_as_near_its_reference_as_the_base_is(start_server):
    server = start_server(BASE, *BOTH, *SMALL)

    def error(model, folder):
        case = reference_cases(folder)[-1]
        choice = server.complete(model=model, prompt=case["prompt"], max_tokens=0, echo=True, logprobs=0)
        return np.abs(np.subtract(choice["logprobs"]["token_logprobs"][1:], case["prompt_logprobs"])).mean()

    assert error("all", ALL) < 2 * error("base", BASE) < error("base", ALL) / 2


@pytest.mark.parametrize("name", ["qwen-nested", "qwen-moe", "bailing-hybrid", "gemma4"])
def test_a_mixed_batch_has_the_bits_of_each_alone_and_the_base_keeps_its_own(start_server, variant, name):
    model, adapter = FIXTURES / "models" / name, ADAPTERS / name
    second = SOME if adapter == ALL else variant(adapter, lora_alpha=-2)
    both = ("--lora", f"a={adapter}", "--lora", f"b={second}", "--no-prefix-cache", "--cache-memory", "16MiB")
    bodies = [request(pick, seed, 5 + 17 * seed) for seed in range(3) for pick in ("a", "other", "b")]
    lone = start_server(model, *both, "--threads", 1, "--kernels", "portable")
    alone = [bits(lone.complete(**body)) for body in bodies]
    assert all(alone.count(answer) == 1 for answer in alone)
    crowded = start_server(model, *both, "--threads", 3, "--max-batch-tokens", 19)
    assert list(map(bits, crowded.complete_together(bodies))) == alone
    assert list(map(bits, start_server(model, *SMALL).complete_together(bodies[1::3]))) == alone[1::3]


@pytest.mark.parametrize("name", ["qwen-moe", "bailing-hybrid"])
def test_a_card_has_the_processors_bits(run, braid, name):
    lines = "".join(
        json.dumps({"custom_id": pick, "url": "/v1/completions", "body": request(pick, 1, 9, max_tokens=2)}) + "\n"
        for pick in ("a", "other")
    )

    def logprobs(*flags):
        given = (FIXTURES / "models" / name, "--lora", f"a={ADAPTERS / name}", "--input", "-", *SMALL, *flags)
        done = run("generate", *given, input=lines, executable=braid.with_name("braid-emulated"))
        return [json.loads(line)["response"]["body"]["choices"][0]["logprobs"] for line in done.stdout.splitlines()]

    adapted, base = logprobs("--device", "cpu")
    assert adapted != base
    for split in ((), ("--gpu-layers", 1), ("--cpu-experts", 1)):
        assert logprobs("--device", "cuda", *split) == [adapted, base], split


def test_experts_on_disk_have_the_same_bits(start_server, run):
    flags = (ADAPTERS / "qwen-moe", *SMALL, "--no-vision")
    least = json.loads(run("inspect", *flags, "--json").stdout)["least_memory_bytes"]
    cramped = start_server(*flags, "--memory", least)
    assert "the experts stay on disk" in cramped.log.read_text()
    assert bits(cramped.complete(**request("any"))) == bits(start_server(*flags).complete(**request("any")))


@pytest.mark.parametrize(("name", "ask"), [("bert-mean", embed), ("bert-ranker", logits), ("qwen3-labels", logits)])
def test_embeddings_and_ranks_are_those_of_the_merged_model(start_server, run, variant, tmp_path, name, ask):
    merged, random = shutil.copytree(POOLING / name, tmp_path / name), np.random.default_rng(0)
    updates = dict.fromkeys(read_tensors(ALL))
    with editing_tensors(merged) as tensors:
        for key, (dtype, shape, values) in list(tensors.items()):
            if len(shape) == 2 and "embed" not in key and (name, key) != ("bert-mean", "pooler.dense.weight"):
                down, up = (
                    np.float32(random.normal(0, 0.1, (2, shape[1]))),
                    np.float32(random.normal(0, 0.1, (shape[0], 2))),
                )
                weights = np.frombuffer(values, "<f4" if dtype == "F32" else ml_dtypes.bfloat16).reshape(shape)
                tensors[key] = ("F32", shape, (np.float32(weights) + 1.5 * up @ down).tobytes())
                for half, factor in (("A", down), ("B", up)):
                    updates[f"base_model.model.{key[:-7]}.lora_{half}.weight"] = ("F32", factor.shape, factor.tobytes())
    folder = variant(ALL, updates, rank_pattern={}, alpha_pattern={}, base_model_name_or_path=str(POOLING / name))
    server = start_server(POOLING / name, "--lora", f"a={folder}", *EXACT)
    with ThreadPoolExecutor() as pool:
        adapted, base = pool.map(lambda pick: ask(server, TEXTS, model=pick), ("a:latest", "other"))
    assert_close(adapted, ask(start_server(merged, *EXACT), TEXTS))
    assert adapted != base == ask(start_server(POOLING / name, *EXACT), TEXTS)
    with package.LLM(POOLING / name, lora={"a": folder}, dtype="float32", threads=1) as llm:
        if ask is logits:
            assert_close([each.logit for each in llm.rerank(QUESTION, TEXTS, model="a")], sorted(adapted, reverse=True))
        else:
            assert_close(llm.embed(TEXTS, model="a"), adapted)
    if ask is embed:
        line = run("embed", POOLING / name, "--lora", f"a={folder}", *EXACT, TEXTS[0]).stdout
        assert_close(json.loads(line)["embedding"], adapted[0])
        assert_close(server.post("/api/embed", model="a:latest", input=TEXTS[:1])["embeddings"], adapted[:1])
        assert_close(
            embed(start_server(POOLING / name, "--lora", f"a={folder}", "--adapter", "a", *EXACT), TEXTS), adapted
        )
        for own in (folder, merged):
            shutil.copytree(POOLING / name / "1_Pooling", own / "1_Pooling", dirs_exist_ok=True)
            shutil.copy(POOLING / name / "modules.json", own)
            (own / "1_Pooling" / "config.json").write_text('{"pooling_mode": "cls"}')
        assert_close(embed(start_server(folder, *EXACT), TEXTS[1:3]), embed(start_server(merged, *EXACT), TEXTS[1:3]))
        assert "another pooling" in run("inspect", POOLING / name, "--lora", f"a={folder}").stderr
        shutil.copytree(POOLING / name / "1_Pooling", folder / "1_Pooling", dirs_exist_ok=True)
        assert run("inspect", POOLING / name, "--lora", f"a={folder}").returncode == 0
        (folder / "config_sentence_transformers.json").write_text('{"prompts": {"query": "Find: "}}')
        assert "other prompts" in run("inspect", POOLING / name, "--lora", f"a={folder}").stderr


@pytest.mark.parametrize("speculation", ["lookup", "mtp"])
def test_drafts_change_no_bit(start_server, copy_model, variant, speculation):
    model = with_near_head(copy_model("qwen-mtp"), 0.1)
    config = json.loads((model / "config.json").read_text())
    hidden, inner, layer = config["hidden_size"], config["intermediate_size"], "model.layers.0.mlp.down_proj"
    tensors = dict.fromkeys(read_tensors(ALL)) | {
        f"{layer}.lora_A.weight": matrix(2, inner, value=0.02),
        f"{layer}.lora_B.weight": matrix(hidden, 2, value=0.1),
    }
    flags = ("--lora", f"a={variant(ALL, tensors, rank_pattern={})}", *SMALL, "--speculation")
    bodies = [request(pick, max_tokens=60, temperature=0) for pick in ("a", "other")]
    expected = list(map(bits, start_server(model, *flags, "off").complete_together(bodies)))
    assert expected[0] != expected[1]
    server = start_server(model, *flags, speculation)
    for _ in range(2):
        assert list(map(bits, server.complete_together(bodies))) == expected
    usage = server.post("/v1/completions", **bodies[0])["usage"]
    assert usage["completion_tokens_details"]["accepted_prediction_tokens"] > 0


def test_caches_keep_adapters_apart_and_know_them_by_their_contents(start_server, variant, tmp_path):
    disk = ("--disk-cache", tmp_path / "states", *SMALL)
    server = start_server(BASE, *BOTH, *disk)
    bodies = [request(pick, length=200, max_tokens=1) for pick in ("all", "some", "other")]
    assert [cached_tokens(server, body) for body in bodies] == [0, 0, 0]
    assert all(cached_tokens(server, body) > 150 for body in bodies)
    expected = bits(server.complete(**bodies[0]))
    server.stop()
    server = start_server(BASE, "--lora", f"all={variant(ALL, lora_alpha=4)}", "--lora", f"renamed={ALL}", *disk)
    renamed = bodies[0] | {"model": "renamed"}
    assert [cached_tokens(server, body) > 0 for body in (bodies[0], renamed, bodies[2])] == [False, True, True]
    assert bits(server.complete(**renamed)) == expected


def test_the_next_turn_is_read_ahead_through_the_adapter(start_server, model_with):
    model = model_with()
    server, cold = (start_server(model, *BOTH, *SMALL, *flags) for flags in ((), ("--no-prefix-cache",)))
    chat = {"model": "all", "max_tokens": 40, "seed": 1, "logprobs": True, "allowed_token_ids": list(range(64, 90))}
    first = server.post(CHAT, messages=user("Hello"), enable_thinking=False, **chat)
    wait_for(lambda: metrics(server)['braid_computed_tokens_total{work="idle"}'] > 0)
    wait_for(lambda: metrics(server)["braid_idle_reads_waiting"] == 0)
    chat["messages"] = [*user("Hello"), first["choices"][0]["message"], *user("More")]
    warm = server.post(CHAT, **chat)
    assert warm["usage"]["prompt_tokens_details"]["cached_tokens"] > first["usage"]["prompt_tokens"] + 20
    assert warm["choices"] == cold.post(CHAT, **chat)["choices"]


def test_every_front_end_picks_by_model(start_server, run, model_with):
    model, settings = model_with(), {"temperature": 0, "max_tokens": 8, "enable_thinking": False}
    server, picks = start_server(model, *BOTH, *SMALL), ("all", "some", "gpt-4o")
    replies = [server.post(CHAT, model=pick, messages=user("Hi"), return_token_ids=True, **settings) for pick in picks]
    assert [reply["model"] for reply in replies] == ["all", "some", str(model)]
    tokens = [reply["choices"][0]["token_ids"] for reply in replies]
    texts = [reply["choices"][0]["message"]["content"] for reply in replies]
    assert len(set(texts)) == 3

    for pick, text in zip(picks, texts, strict=True):
        asked = {"model": pick, "temperature": 0}
        message = server.post("/v1/messages", messages=user("Hi"), max_tokens=8, thinking={"type": "disabled"}, **asked)
        response = server.post("/v1/responses", input="Hi", max_output_tokens=8, reasoning={"effort": "none"}, **asked)
        assert [message["content"][0]["text"], response["output"][0]["content"][0]["text"]] == [text, text]
        options = {"temperature": 0, "num_predict": 8}
        ollama = server.post(
            "/api/chat", model=f"{pick}:latest", messages=user("Hi"), options=options, think=False, stream=False
        )
        assert ollama["message"]["content"] == text

    rows = "".join(json.dumps({"model": pick, "prompt": "Hi", **settings}) + "\n" for pick in picks)
    lines = run("generate", model, *BOTH, *SMALL, "--input", "-", input=rows).stdout.splitlines()
    assert [json.loads(line)["token_ids"] for line in lines] == tokens
    with package.LLM(model, lora={"all": ALL, "some": SOME}, threads=1) as llm:
        assert [llm.chat("Hi", model=pick, **settings).generated_tokens for pick in picks] == tokens
        echoed = server.complete(model="all", prompt=[5, 6, 7], max_tokens=0, echo=True, logprobs=0)["logprobs"]
        assert llm.score([5, 6, 7], model="all").logprobs == pytest.approx(echoed["token_logprobs"][1:], abs=1e-6)
    flags = ("--temperature", 0, "--max-tokens", 8, "--reasoning", "off")
    for picked, text in (((), texts[0]), (("--adapter", "some"), texts[1])):
        assert run("chat", model, *BOTH, *SMALL, *flags, *picked, input="Hi\n").stdout.split() == text.split()


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (BOTH, ["base", "base", "base", "all"]),
        (BOTH[:2], ["all", "base", "base", "all"]),
        ((*BOTH, "--adapter", "some"), ["some", "some", "base", "all"]),
    ],
)
def test_rows_that_name_no_adapter_get_that_of_the_flags(start_server, run, flags, expected):
    server = start_server(BASE, *BOTH, *SMALL)
    wanted = [server.complete(**request(pick))["token_ids"] for pick in expected]
    bodies = [request(pick, logprobs=None, return_token_ids=True) for pick in (None, "gpt-4o-mini", str(BASE), "all")]
    batch = [{"custom_id": str(index), "url": "/v1/completions", "body": body} for index, body in enumerate(bodies)]

    def answers(rows):
        done = run("generate", BASE, *flags, *SMALL, "--input", "-", input="\n".join(map(json.dumps, rows)))
        return list(map(json.loads, done.stdout.splitlines()))

    assert [row["token_ids"] for row in answers(bodies)] == wanted
    replies = [row["response"]["body"] for row in answers(batch)]
    assert [reply["choices"][0]["token_ids"] for reply in replies] == wanted
    assert [reply["model"] for reply in replies] == [str(BASE) if pick == "base" else pick for pick in expected]


def test_an_adapter_as_the_model_has_its_own_template_and_is_the_default(start_server, variant):
    folder = variant(ALL)
    (folder / "chat_template.jinja").write_text("{% for m in messages %}[{{ m.content }}]{% endfor %}")
    server = start_server(folder, "--lora", f"some={SOME}", *SMALL)
    assert server.prompt_of(messages=user("Hi")) == "[Hi]"
    named = start_server(BASE, "--lora", f"all={folder}", "--lora", f"some={SOME}", *SMALL)
    assert named.prompt_of(model="all", messages=user("Hi")) == "[Hi]"
    assert server.prompt_of(model="some", messages=user("Hi")) == named.prompt_of(messages=user("Hi")) != "[Hi]"
    for pick, name in (("anything", "all"), ("some", "some")):
        assert bits(server.complete(**request(pick))) == bits(named.complete(**request(name)))


def test_an_adapter_on_the_hub_is_fetched_and_then_runs_offline(run, variant, tmp_path):
    hub, ask = MockHub(variant(ALL)), ("Hi", "--temperature", 0, "--max-tokens", 5, *SMALL)
    expected = json.loads(run("generate", ALL, *ask).stdout)["token_ids"]
    with hub.for_home(tmp_path):
        for offline in ("0", "1"):
            for model in (("owner/tiny",), (BASE, "--lora", "a=owner/tiny", "--adapter", "a")):
                done = run("generate", *model, *ask, env=hub.environment | {"HF_HUB_OFFLINE": offline})
                assert json.loads(done.stdout or "{}").get("token_ids") == expected, done.stderr


def test_a_client_cannot_reach_a_local_base_through_an_adapter_on_the_hub(start_server, variant, tmp_path):
    hub = MockHub(variant(ALL))
    with hub.for_home(tmp_path):
        server = start_server("--threads=1", env=hub.environment)
        response = server.request("POST", "/v1/completions", request("owner/tiny"))
    assert response.status >= 400 and b"base_model_name_or_path" in response.data


def test_inspect_counts_adapters(run):
    base, adapted = (json.loads(run("inspect", BASE, "--json", *flags).stdout) for flags in ((), BOTH))
    numbers = sum(np.prod(shape) for folder in (ALL, SOME) for _, shape, _ in read_tensors(folder).values())
    assert 2 * numbers <= adapted["adapter_bytes"] == adapted["weight_bytes"] - base["weight_bytes"] < 5 * numbers
    assert "Adapters:" in run("inspect", ALL).stdout


def test_resuming_notices_a_changed_adapter(run, variant, tmp_path):
    def generate(*given):
        return run(
            "generate", *given, "--samples", 1, "--max-tokens", 1, *SMALL, "--output", tmp_path / "out", "--resume"
        )

    for given in (lambda folder: (BASE, "--lora", f"a={folder}"), lambda folder: (folder,)):
        (tmp_path / "out").unlink(missing_ok=True)
        assert [generate(*given(variant(ALL))).returncode for _ in range(2)] == [0, 0]
        for changed in (given(variant(ALL, lora_alpha=4)), (BASE,)):
            for samples in (1, 2):
                assert "cannot resume" in generate(*changed, "--samples", samples).stderr


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"use_dora": True}, "DoRA"),
        ({"peft_type": "IA3"}, "IA3"),
        ({"peft_type": "PROMPT_TUNING"}, "PROMPT_TUNING"),
        ({"peft_type": None}, "'peft_type' is missing"),
        ({"modules_to_save": ["lm_head"]}, "modules_to_save"),
        ({"bias": "lora_only"}, "trained biases"),
        ({"lora_bias": True}, "lora_bias"),
        ({"alora_invocation_tokens": [1]}, "aLoRA"),
        ({"init_lora_weights": "pissa_niter_4"}, "pissa"),
        ({"layer_replication": [[0, 2]]}, "layer_replication"),
        ({"use_what_comes_next": True}, "use_what_comes_next"),
        ({"r": 4}, "gives the rank 4"),
        ({"rank_pattern": {"(": 2}}, "no regular expression"),
    ],
)
def test_a_kind_that_cannot_be_applied_is_refused_by_name(refusal, variant, settings, words):
    folder = variant(ALL, **settings)
    assert words in refusal(BASE, "--lora", f"a={folder}")
    assert words in refusal(folder)


@pytest.mark.parametrize(
    ("tensors", "words"),
    [
        ({f"{QUERY}.lora_magnitude_vector": matrix(4)}, "lora_magnitude_vector' is no LoRA matrix"),
        ({f"{QUERY}.lora_B.weight": None}, "has no lora_B"),
        ({f"{QUERY}.lora_A.weight": matrix(2, 7)}, "has the shape [2, 7]"),
        ({f"{QUERY}.lora_B.weight": matrix(7, 2)}, "has the shape [7, 2]"),
        ({f"{QUERY}.lora_A.weight": matrix(0)}, "saved without its weights"),
        ({f"model.layers.9.mlp.up_proj.lora_{half}.weight": matrix(2, 2) for half in "AB"}, "layers.9.mlp.up_proj"),
        ({f"model.visual.blocks.0.attn.qkv.lora_{half}.weight": matrix(2, 2) for half in "AB"}, "vision tower"),
        ({"base_model.model.lm_head.weight": matrix(400, 2)}, "resized the vocabulary"),
    ],
)
def test_a_tensor_that_cannot_be_applied_is_refused_by_name(refusal, variant, tensors, words):
    assert words in refusal(BASE, "--lora", f"a={variant(ALL, tensors)}")


def test_other_mistakes_are_named(refusal, variant):
    pickled = variant(ALL)
    (pickled / "adapter_model.safetensors").rename(pickled / "adapter_model.bin")
    assert "is a pickle" in refusal(pickled)
    name = f"{QUERY}.lora_A.weight"
    assert "NaN" in refusal(variant(ALL, {name: matrix(*read_tensors(ALL)[name][1], value=np.nan)}))
    llama, name = ADAPTERS / "llama-biased", "base_model.model.lm_head.base_layer.weight"
    assert "trained embeddings" in refusal(variant(llama, {name: matrix(*read_tensors(llama)[name][1])}))
    assert "--lora NAME=FOLDER" in refusal(variant(ALL, base_model_name_or_path="/content/gone"))
    assert "cannot be the base" in refusal(variant(ALL, base_model_name_or_path=str(SOME)))
    assert "no PEFT adapter" in refusal(BASE, "--lora", f"a={BASE}")
    assert "the name 'all'" in refusal(BASE, *BOTH, "--lora", f"all={SOME}")
    assert "expected NAME=FOLDER" in refusal(BASE, "--lora", ALL)
    assert "'sme'" in refusal(BASE, *BOTH, "--adapter", "sme")
    for name in ("falcon-h1", "nemotron-h-moe"):
        assert "converter" in refusal(FIXTURES / "gguf" / f"{name}.gguf", "--lora", f"a={ADAPTERS / name}")


def test_a_tower_that_changes_no_answer_is_no_reason_to_refuse(start_server, variant):
    tower = "base_model.model.model.visual.blocks.0.attn.qkv"
    for value, flags in ((0, ()), (0.5, ("--no-vision",))):
        folder = variant(
            ALL, {f"{tower}.lora_A.weight": matrix(2, 4), f"{tower}.lora_B.weight": matrix(4, 2, value=value)}
        )
        assert_matches_transformers(start_server(folder, "--dtype", "float32", *SMALL, *flags), reference_cases(ALL))
