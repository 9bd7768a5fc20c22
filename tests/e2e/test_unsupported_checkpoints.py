"""Whatever a checkpoint holds that would change the answers is applied, or refused by name."""

import json

import numpy as np
import pytest
from gguf import GGUFValueType as Kind

from checkpoints import editing, editing_tensors
from gguf_files import FIXTURES, Gguf
from mock_hub import MockHub, url_of

ADAPTER = json.dumps({"peft_type": "LORA", "r": 8, "target_modules": ["q_proj"]})


@pytest.fixture
def generate(run):
    return lambda model, *flags, **options: run(
        "generate", model, "Hello", "--max-new-tokens", 4, "--temperature", 0, *flags, **options
    )


def assert_refused(result, *words):
    assert (result.returncode, result.stdout) == (1, "")
    assert all(word in result.stderr for word in words), result.stderr


@pytest.mark.parametrize(
    ("key", "value", "kind"),
    [
        ("prism.hadamard.version", 3, Kind.UINT32),
        ("prism.hadamard.gdn_v_grouped", False, Kind.BOOL),
        ("fork.weight_rotation.seed", 7, Kind.UINT32),
        ("general.transform", "quarot", Kind.STRING),
        ("adapter.type", "lora", Kind.STRING),
        ("qwen3moe.final_logit_softcapping", 30.0, Kind.FLOAT32),
        ("qwen3moe.attention.max_alibi_bias", 8.0, Kind.FLOAT32),
        ("qwen3moe.attention.scale", 0.9, Kind.FLOAT32),
        ("qwen3moe.residual_scale", 0.5, Kind.FLOAT32),
        ("qwen3moe.expert_gating_func", 2, Kind.UINT32),
    ],
)
def test_a_gguf_key_that_cannot_be_applied_is_named(generate, tmp_path, key, value, kind):
    file = Gguf("qwen3-moe")
    file.keys[key] = (value, kind)
    assert_refused(generate(file.write(tmp_path / "model.gguf")), f"'{key}'")


def test_gguf_keys_that_change_nothing_are_accepted(generate, tmp_path):
    file = Gguf("qwen3-moe")
    file.keys |= {
        "general.transformers_version": ("5.0", Kind.STRING),
        "fork.rotation": ("none", Kind.STRING),
        "qwen3moe.final_logit_softcapping": (0.0, Kind.FLOAT32),
        "qwen3moe.attention.scale": (file.keys["qwen3moe.attention.key_length"][0] ** -0.5, Kind.FLOAT32),
        "qwen3moe.residual_scale": (1.0, Kind.FLOAT32),
        "qwen3moe.expert_gating_func": (1, Kind.UINT32),
    }
    file.tensors["v.blk.0.attn_q.weight"] = np.ones((2, 2), np.float32)
    result = generate(file.write(tmp_path / "model.gguf"))
    assert (result.returncode, result.stdout) == (0, generate(FIXTURES / "qwen3-moe.gguf").stdout)


def test_a_rope_factor_without_a_type_is_linear(start_server, tmp_path):
    def scores(name):
        server = start_server(file.write(tmp_path / name))
        return server.complete(prompt=list(range(30)), max_tokens=0, echo=True, logprobs=0)["logprobs"]

    file = Gguf("qwen3")
    file.set("qwen3.rope.scaling.type", "linear")
    stated = scores("stated.gguf")
    del file.keys["qwen3.rope.scaling.type"]
    assert scores("implied.gguf") == stated


def test_a_rotated_tower_is_refused(generate, tmp_path):
    tower = Gguf("qwen-vision.mmproj")
    tower.keys["prism.hadamard.version"] = (1, Kind.UINT32)
    result = generate(FIXTURES / "qwen-vision.gguf", "--mmproj", tower.write(tmp_path / "tower.gguf"))
    assert_refused(result, "prism.hadamard.version")


@pytest.mark.parametrize("name", ["output.bias", "output.scale", "rope_factors_long.weight"])
def test_a_gguf_tensor_outside_the_layers_is_not_dropped(generate, tmp_path, name):
    file = Gguf("qwen3")
    file.tensors[name] = np.ones(4, np.float32)
    assert_refused(generate(file.write(tmp_path / "model.gguf")), name, "no place")


@pytest.mark.parametrize("name", ["adapter_config.json", "adapter_model.safetensors", "adapter_model.bin"])
def test_an_adapter_beside_the_base_weights_is_refused(generate, copy_model, name):
    folder = copy_model("llama")
    (folder / name).write_text(ADAPTER)
    assert_refused(generate(folder), name, "merge_and_unload")


def test_a_repository_with_an_adapter_is_refused_before_its_weights_come(generate, models, tmp_path):
    hub = MockHub(models / "llama")
    hub.files["adapter_config.json"] = ADAPTER.encode()
    environment = {"HOME": str(tmp_path), "HF_HOME": str(tmp_path / "hf"), "HF_ENDPOINT": url_of(hub.front)}
    try:
        for offline in ("0", "1"):
            assert_refused(generate("owner/tiny", env=environment | {"HF_HUB_OFFLINE": offline}), "PEFT adapter")
    finally:
        hub.close()
    assert not any("safetensors" in request["path"] for request in hub.downloads())


@pytest.mark.parametrize(
    "name", ["lm_head.bias", "model.norm.bias", "base_model.model.model.layers.0.self_attn.q_proj.lora_A.weight"]
)
def test_a_stored_tensor_outside_the_layers_is_not_dropped(generate, copy_model, name):
    folder = copy_model("llama")
    with editing_tensors(folder) as tensors:
        tensors[name] = ("F32", [2], bytes(8))
    assert_refused(generate(folder), f"'{name}'")


@pytest.mark.parametrize(
    ("key", "value"),
    [("transformers_weights", "tuned.safetensors"), ("compression_config", {"format": "dense"}), ("is_causal", False)],
)
def test_a_setting_that_cannot_be_applied_is_named(generate, copy_model, key, value):
    folder = copy_model("llama")
    with editing(folder / "config.json") as config:
        config[key] = value
    assert_refused(generate(folder), f"'{key}'")
