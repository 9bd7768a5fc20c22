"""Experts that stay on disk: the same bits, within the budget, and an error if their file changes."""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import gguf
import numpy as np
import pytest

from file_changes import CHANGES, overwrite
from random_models import blocks, qwen, sizes, vocabulary
from servers import FIXTURES, ROOT, Server, bits

MIB = 2**20
SMALL = ("--cache-memory", "8MiB", "--threads", 2, "--log-level", "debug", "--speculation", "off")
SPARSE = sizes.Sizes("sparse", 4, 256, 256, 1, 1, 2, 1, experts=64, chosen_experts=4, shared_inner=256, vocabulary=512)
WITH_EXPERTS = [
    str(path.parent.relative_to(FIXTURES))
    for path in sorted(FIXTURES.glob("models/*/config.json"))
    if re.search(r'"(num_(local_)?experts|n_routed_experts)": [1-9]', path.read_text())
] + [f"gguf/{path.name}" for path in sorted(FIXTURES.glob("gguf/*moe*.gguf"))]


def request(seed, length, new_tokens=6):
    prompt = [(seed * 31 + index * index * 7 + index) % 283 + 1 for index in range(length)]
    return {"prompt": prompt, "max_tokens": new_tokens, "seed": seed, "logprobs": 3, "ignore_eos": True}


def answers(server):
    """Of a long prompt alone, and of a crowd."""
    choices = [server.complete(**request(0, 90)), *server.complete_together([request(n, 3 * n) for n in (1, 2, 3)])]
    return [bits(choice) for choice in choices]


def usage_of(server):
    """The percentages of the experts that have been used, and of the latest uses that read the disk."""
    return map(float, re.findall(r"([\d.]+)% of the experts have been used, and ([\d.]+)%", server.log.read_text())[-1])


@pytest.fixture(scope="session")
def sparse(tmp_path_factory):
    """Its experts take 31 MiB."""
    path = tmp_path_factory.mktemp("sparse") / "sparse.gguf"
    qwen.RandomQwen(SPARSE).write(path, vocabulary.made_up(SPARSE.vocabulary))
    return path


@pytest.fixture
def plan(run):
    def plan_of(model, *flags):
        result = run("inspect", model, "--json", *flags)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    return plan_of


@pytest.fixture
def cramped(plan):
    """cramped(model, *flags) returns those flags, with the least --memory and so many spare bytes."""
    return lambda model, *flags, spare=0: (*flags, "--memory", plan(model, *flags)["least_memory_bytes"] + spare)


@pytest.mark.parametrize("name", WITH_EXPERTS)
def test_the_least_memory_changes_no_bit_in_any_family(start_server, cramped, name):
    flags = (*SMALL, "--no-vision")
    on_disk = start_server(FIXTURES / name, *cramped(FIXTURES / name, *flags))
    assert answers(on_disk) == answers(start_server(FIXTURES / name, *flags))
    assert "the experts stay on disk" in on_disk.log.read_text()


@pytest.mark.parametrize(
    "flags", [("--quantization", "4bit", "--no-weight-cache"), ("--dtype", "float32"), ("--speculation", "mtp")]
)
def test_nor_does_it_with_other_formats_or_drafts(start_server, cramped, models, flags):
    model, flags = models / "qwen-moe-mtp", (*SMALL[:-2], *flags)
    on_disk = start_server(model, *cramped(model, *flags))
    assert answers(on_disk) == answers(start_server(model, *flags))
    assert list(usage_of(on_disk))[1] > 0


@pytest.mark.parametrize("flags", [(), ("--no-weight-cache",)])
@pytest.mark.parametrize("split", [("--cpu-experts", "all"), ("--cpu-experts", 2), ("--gpu-layers", 1)])
def test_beside_a_card_the_hosts_experts_stay_on_disk(braid, start_server, cramped, models, tmp_path, split, flags):
    model, card = models / "qwen-moe", ("--device", "cuda", "--gpu-memory", "1GiB", "--max-batch-tokens", 64)
    flags = cramped(model, *SMALL, *card, *split, *flags)
    command = [braid.with_name("braid-emulated"), "serve", model, "--port", "0", *map(str, flags)]
    server = Server(command, tmp_path / "log", None)
    try:
        server.wait_until_listening()
        assert server.complete(**request(0, 40, 2)) == start_server(model, *SMALL).complete(**request(0, 40, 2))
    finally:
        server.stop()
    assert "the experts stay on disk" in server.log.read_text()


def test_a_gguf_files_experts_are_not_copied_and_all_are_used(start_server, cramped, plan, sparse, weight_cache):
    flags = cramped(sparse, *SMALL, spare=15 * MIB)
    disk = plan(sparse, *flags)["disk"]
    assert 0.45 < disk["memory_bytes"] / disk["expert_bytes"] < 0.55
    server = start_server(sparse, *flags)
    assert sum(path.stat().st_size for path in weight_cache.iterdir()) < sparse.stat().st_size / 5
    whole = start_server(sparse, *SMALL)
    scored = request(5, 1) | {"prompt": list(range(500)), "echo": True}  # else the last layer skips the prompt
    assert (server.complete(**scored), answers(server)) == (whole.complete(**scored), answers(whole))
    assert next(usage_of(server)) > 90
    assert "stay on disk" not in whole.log.read_text()


def test_a_long_prompt_does_not_displace_the_experts_that_are_in_demand(start_server, cramped, sparse, tmp_path):
    """The file is spoilt after the sweep, so only what is in memory can answer."""
    model = Path(shutil.copy(sparse, tmp_path))
    server = start_server(model, *cramped(model, *SMALL, "--no-prefix-cache", spare=12 * MIB))
    popular = request(1, 1, 2)
    [expected, *_] = [server.complete(**popular) for _ in range(6)]
    server.complete(**request(2, 1500, 1))
    overwrite(model)
    assert server.complete(**popular) == expected
    assert server.request("POST", "/v1/completions", request(3, 100)).status == 500


def test_peak_memory_stays_within_the_budget(start_server, tmp_path):
    model = tmp_path / "model.gguf"
    qwen.RandomQwen(replace(SPARSE, inner=1024, experts=128)).write(model, vocabulary.made_up(SPARSE.vocabulary))
    server = start_server(model, "--memory", "200MiB", "--threads", 2, "--preallocate")
    server.complete(**request(0, 300))
    peak_kib = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1])
    assert 60 * MIB < 1024 * peak_kib < 200 * MIB < model.stat().st_size


def test_experts_stay_on_disk_unasked_if_the_machine_has_too_little(braid, run, plan, sparse, tmp_path):
    """In a mount namespace, whose /proc/meminfo is a file of the test's."""
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c", 'mount --bind "$0" /proc/meminfo && exec "$@"']
    available = plan(sparse, *SMALL)["least_memory_bytes"] + 16 * MIB
    (tmp_path / "meminfo").write_text(f"MemAvailable: {available // 1024} kB\n")
    if subprocess.run([*private, tmp_path / "meminfo", "true"], capture_output=True).returncode != 0:
        pytest.skip("no mount namespace can be made")
    arguments = ["generate", sparse, "hello", "--max-new-tokens", "9", "--temperature", "0", *map(str, SMALL)]
    result = subprocess.run([*private, tmp_path / "meminfo", braid, *arguments], capture_output=True, text=True)
    assert "the experts stay on disk" in result.stderr
    assert (result.returncode, result.stdout) == (0, run(*arguments).stdout)


def test_too_small_a_budget_is_refused_with_the_least(run, cramped, sparse, models):
    for model in (sparse, models / "llama"):
        for command in (("inspect", model), ("generate", model, "Hi")):
            result = run(*command, *cramped(model, *SMALL, spare=-1))
            assert (result.returncode != 0, "and the model needs at least" in result.stderr) == (True, True)


@pytest.mark.parametrize("change", CHANGES)
def test_a_source_that_changes_gives_the_same_answers_or_errors(start_server, cramped, sparse, tmp_path, change):
    model = Path(shutil.copy(sparse, tmp_path))
    server = start_server(model, *cramped(model, *SMALL, "--no-prefix-cache"))
    expected = server.complete(**request(0, 20))
    CHANGES[change](model)
    if change not in ("overwritten", "cut"):
        assert server.complete(**request(0, 20)) == expected
        return
    for _ in range(2):
        response = server.request("POST", "/v1/completions", request(0, 20))
        assert (response.status, b"load the model again" in response.data) == (500, True)
    health = server.request("GET", "/health")
    assert (health.status, b"/reset" in health.data) == (503, True)


@pytest.mark.parametrize("change", ["overwritten", "cut", "removed"])
def test_quantised_experts_come_from_their_packed_file_or_else_the_source(
    start_server, run, cramped, copy_model, change
):
    model = copy_model("qwen-moe")
    flags = cramped(model, *SMALL, "--no-prefix-cache")
    server = start_server(model, *flags)
    expected = answers(server)
    [packed] = [Path(entry["file"]) for entry in json.loads(run("cache", "--json").stdout) if "alone" in str(entry)]
    CHANGES[change](packed)
    assert answers(server) == expected
    server = start_server(model, *flags)
    overwrite(model / "model.safetensors")
    assert answers(server) == expected


def test_the_disk_cache_tells_models_apart_that_differ_only_in_one_expert(start_server, cramped, sparse, tmp_path):
    model = Path(shutil.copy(sparse, tmp_path))
    flags = (*cramped(model, *SMALL), "--disk-cache", tmp_path / "states")

    def cached_tokens():
        server = start_server(model, *flags)
        usage = server.post("/v1/completions", **request(0, 200))["usage"]
        server.stop()
        return usage["prompt_tokens_details"]["cached_tokens"]

    assert cached_tokens() == 0 < cached_tokens()
    with model.open("r+b") as file:
        file.seek(-1000, os.SEEK_END)
        file.write(bytes(1000))
    assert cached_tokens() == 0


@pytest.mark.parametrize("kind", [kind for kind in blocks.FORMATS if kind not in ("Q1_0", "Q2_0")])
def test_random_blocks_are_what_the_gguf_package_makes_of_them(kind):
    tensor = blocks.Tensor("any", (256, 256), blocks.FORMATS[kind], 0.02)
    stored = np.frombuffer(b"".join(blocks.chunks(tensor)), np.uint8).reshape(256, -1)
    values = gguf.dequantize(stored, gguf.GGMLQuantizationType(tensor.format.number))
    assert (abs(values.mean()) < 0.001, 0.018 < values.std() < 0.023) == (True, True)


def test_the_tool_writes_the_model_of_a_config(run, models, tmp_path):
    tool = [sys.executable, "-S", ROOT / "tools" / "random_gguf.py"]
    config = json.loads((models / "qwen-moe" / "config.json").read_text())
    config.get("text_config", config).update(head_dim=64)
    (tmp_path / "config.json").write_text(json.dumps(config))
    subprocess.run([*tool, tmp_path / "config.json", tmp_path / "a.gguf", "--type", "Q8_0"], check=True)
    result = run("generate", tmp_path / "a.gguf", "hello", "--max-new-tokens", 4)
    assert result.returncode == 0, result.stderr
    refusal = subprocess.run([*tool, models / "llama" / "config.json", tmp_path / "b"], capture_output=True, text=True)
    assert "its model_type is llama" in refusal.stderr
