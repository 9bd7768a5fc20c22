"""Checkpoints as they are found in the wild, and damaged ones."""

import json
import struct

import pytest

from checkpoints import assert_matches_transformers, editing, editing_tensors, reference_cases, write_tensors

NESTED = "model.language_model."
SCRAP = ("F32", [2], bytes(8))
LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 1746942600\n"


@pytest.fixture
def check(start_server):
    return lambda folder: assert_matches_transformers(
        start_server(folder, "--dtype", "float32"), reference_cases(folder)[2:5]
    )


@pytest.fixture
def refusal(run):
    def message_for(folder):
        result = run("generate", folder, "Hello", "--log-level", "error")
        assert (result.returncode, result.stdout) == (1, "")
        [message] = result.stderr.splitlines()
        return message

    return message_for


def test_a_nested_config_saved_flat_gives_the_same_model(copy_model, check):
    folder = copy_model("qwen-nested")
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text())["text_config"]))
    check(folder)


@pytest.mark.parametrize("prefix", ["", "model.", "language_model.model.", "model." + "language_model." * 3])
def test_the_prefix_is_found_from_the_tensors(copy_model, check, prefix):
    folder = copy_model("qwen-nested")
    with editing_tensors(folder) as tensors:
        for name in list(tensors):
            tensors[name.replace(NESTED, prefix)] = tensors.pop(name)
        tensors[NESTED + "visual.blocks.0.norm1.weight"] = SCRAP
    check(folder)


@pytest.mark.parametrize("has_key", [False, True])
@pytest.mark.parametrize("has_tensors", [False, True])
def test_the_draft_head_changes_nothing(copy_model, check, has_key, has_tensors):
    folder = copy_model("qwen-nested")
    with editing(folder / "config.json") as config, editing_tensors(folder) as tensors:
        config["text_config"]["mtp_num_hidden_layers"] = 1 if has_key else None
        for name in [name for name in tensors if name.startswith("mtp.")]:
            del tensors[name]
        if has_tensors:
            tensors["mtp.fc.weight"] = tensors["mtp.layers.0.mlp.up_proj.weight"] = SCRAP
    check(folder)


def test_the_top_level_decides_whether_the_head_is_tied(copy_model, check, refusal):
    folder = copy_model("qwen-text")
    path = folder / "config.json"
    text = json.loads(path.read_text()) | {"tie_word_embeddings": True}
    path.write_text(json.dumps({"model_type": "qwen3_5", "text_config": text, "tie_word_embeddings": False}))
    check(folder)
    with editing_tensors(folder) as tensors:
        del tensors["lm_head.weight"]
    assert "'lm_head.weight' is missing" in refusal(folder)


def test_a_head_that_differs_is_used_although_the_config_ties_it(copy_model, check):
    folder = copy_model("qwen-text")
    with editing(folder / "config.json") as config:
        config["tie_word_embeddings"] = True
    check(folder)


def test_the_mlx_layout_is_refused(copy_model, refusal):
    folder = copy_model("qwen-nested")
    with editing_tensors(folder) as tensors:
        for name, (dtype, shape, values) in tensors.items():
            if "conv1d" in name:
                tensors[name] = (dtype, [shape[0], shape[2], 1], values)
    assert "conv1d.weight" in refusal(folder)
    assert "MLX" in refusal(folder)


def test_the_index_is_followed_and_a_missing_shard_is_named(copy_model, check, refusal):
    folder = copy_model("qwen-nested")
    write_tensors(folder / "adapter.safetensors", {NESTED + "norm.weight": SCRAP})
    check(folder)
    (folder / "model.safetensors-00002-of-00002.safetensors").unlink()
    assert "model.safetensors-00002-of-00002.safetensors" in refusal(folder)


def test_a_shard_outside_the_folder_is_refused(copy_model, refusal):
    folder = copy_model("qwen-nested")
    with editing(folder / "model.safetensors.index.json") as index:
        index["weight_map"][NESTED + "norm.weight"] = "../other.safetensors"
    assert "must be a file in the model's folder" in refusal(folder)


def test_settings_saved_on_windows_load(copy_model, check):
    folder = copy_model("qwen-nested")
    for path in [*folder.glob("*config.json"), *folder.glob("*index.json"), folder / "tokenizer.json"]:
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    check(folder)


@pytest.mark.parametrize("name", ["model.safetensors", "config.json", "tokenizer.json"])
@pytest.mark.parametrize("damage", ["empty", "few bytes", "half", "last bytes", "lfs"])
def test_a_damaged_file_is_named(copy_model, refusal, name, damage):
    path = copy_model("llama") / name
    data = path.read_bytes()
    kept = {"empty": 0, "few bytes": 20, "half": len(data) // 2, "last bytes": -3}
    path.write_bytes(data[: kept[damage]] if damage in kept else LFS_POINTER.encode())
    message = refusal(path.parent)
    assert name in message
    assert ("Git LFS" in message) == (damage == "lfs")


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("head_dim", None, "'text_config.head_dim' is missing"),
        ("linear_num_key_heads", None, "'text_config.linear_num_key_heads' is missing"),
        ("hidden_size", "52", "'text_config.hidden_size' must be a whole number"),
        ("num_hidden_layers", 10**12, "'text_config.num_hidden_layers'"),
        ("num_hidden_layers", 5, "'text_config.layer_types' has 4 entries"),
        ("num_key_value_heads", 3, "'text_config.num_key_value_heads' must divide 4"),
        ("intermediate_size", 76, "layers.0.mlp.gate_proj.weight' has the shape [75, 52]"),
        ("vocab_size", 4_000_000, "embed_tokens.weight' has the shape [331, 52]"),
        ("layer_types", ["linear_attention"] * 3 + ["sliding_attention"], '"sliding_attention"'),
        ("layer_types", ["full_attention"] * 4, "layers.0.self_attn.q_proj.weight' is missing"),
        ("hidden_act", "gelu", "'text_config.hidden_act'"),
        ("rope_parameters", {"rope_type": "spiral"}, "'text_config.rope_parameters.rope_type'"),
    ],
)
def test_a_wrong_setting_is_named(copy_model, refusal, key, value, words):
    folder = copy_model("qwen-nested")
    with editing(folder / "config.json") as config:
        config["text_config"][key] = value
    assert words in refusal(folder)


def test_a_tensor_that_would_be_dropped_or_misread_is_named(copy_model, refusal):
    folder = copy_model("llama-biased")
    with editing(folder / "config.json") as config:
        config["mlp_bias"] = False
    assert "down_proj.bias' has no place" in refusal(folder)
    with editing_tensors(folder) as tensors:
        tensors["model.norm.weight"] = ("I8", *tensors["model.norm.weight"][1:])
    assert "'model.norm.weight' has the type I8" in refusal(folder)


def test_logits_that_are_not_finite_fail_that_request_alone(copy_model, start_server):
    folder = copy_model("qwen-text")
    cases = reference_cases(folder)[:5]
    token = max(set(range(307)).difference(*(case["prompt"] + case["greedy_tokens"] for case in cases)))
    with editing_tensors(folder) as tensors:
        dtype, shape, values = tensors["model.embed_tokens.weight"]
        poisoned = bytearray(values)
        struct.pack_into("<f", poisoned, 4 * shape[1] * token, float("nan"))
        tensors["model.embed_tokens.weight"] = (dtype, shape, poisoned)
    server = start_server(folder, "--dtype", "float32")
    response = server.request("POST", "/v1/completions", {"prompt": [token] * 40})
    assert (response.status, b"not finite" in response.data) == (500, True)
    assert_matches_transformers(server, cases)


@pytest.mark.parametrize("generation_config", [None, {"eos_token_id": 295}])
@pytest.mark.parametrize("token", [295, 297])
def test_the_config_and_the_tokenizer_both_end_an_answer(copy_model, start_server, generation_config, token):
    folder = copy_model("qwen-nested")
    if generation_config:
        (folder / "generation_config.json").write_text(json.dumps(generation_config))
    choice = start_server(folder).complete(prompt="a", logit_bias={token: 100})
    assert (choice["token_ids"], choice["text"], choice["finish_reason"]) == ([token], "", "stop")
