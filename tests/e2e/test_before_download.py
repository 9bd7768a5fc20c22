"""What will be refused, or will not fit, is known from headers, and the message names a file that would run."""

import json
import math
import re
import shutil
from pathlib import Path

import gguf
import numpy as np
import pytest

from checkpoints import editing, editing_tensors
from gguf_files import FIXTURES, Gguf, Type, write_apart

SOUND = (FIXTURES / "qwen-nested.gguf").read_bytes()
HEADER_BYTES = 2**15  # more than any header here, and less than any file's weights


@pytest.fixture
def generate(run, hub):
    return lambda model, *flags: run("generate", model, "Hi", "--max-new-tokens", 2, *flags, env=hub.environment)


@pytest.fixture
def refusal(generate, hub):
    def message_for(model, *flags):
        result = generate(model, *flags)
        assert (result.returncode, result.stdout) == (1, "")
        assert max(hub.sent_bytes.values(), default=0) <= HEADER_BYTES
        return result.stderr.splitlines()[-1]

    return message_for


def available_memory():
    limits = [int(re.search(r"MemAvailable: *(\d+)", Path("/proc/meminfo").read_text())[1]) * 1024]
    paths = [*Path("/sys/fs/cgroup").glob("memory.max"), *Path("/sys/fs/cgroup").glob("memory.high")]
    return min(limits + [int(text) for path in paths if (text := path.read_text().strip()).isdigit()])


def spoil(fault):
    file, last = Gguf("qwen-nested"), "blk.3.ffn_down.weight"
    if fault == "type":
        file.tensors[last] = np.ones(file.tensors[last].shape, np.int16)
    elif fault == "shape":
        file.tensors[last] = np.ones((3, 3), np.float32)
    elif fault == "missing":
        del file.tensors[last]
    elif fault == "architecture":
        file.set("general.architecture", "unheard")
    else:
        file.set("tokenizer.ggml.model", "unheard")
    return file


@pytest.mark.parametrize(
    ("fault", "words"),
    [("type", "I16"), ("shape", "[3, 3]"), ("missing", "is missing"), ("architecture", "unheard"), ("text", "unheard")],
)
def test_a_gguf_file_is_refused_by_its_headers(hub, refusal, generate, tmp_path, fault, words):
    spoil(fault).write(tmp_path / "tiny-Q4_K_M.gguf", split_max_tensors=30)
    hub.files = {path.name: path.read_bytes() for path in tmp_path.glob("tiny*")}
    hub.files |= {"tiny-Q4_0.gguf": spoil(fault).write(tmp_path / "also.gguf").read_bytes(), "mtp-tiny.gguf": SOUND}
    assert "No other GGUF file of the repository would run" in refusal("owner/tiny")
    hub.sent_bytes.clear()
    hub.files["tiny-Q8_0.gguf"] = SOUND
    message = refusal("owner/tiny@v1")
    assert (words in message, str(tmp_path) in message) == (True, False)
    assert message.endswith("would run: owner/tiny@v1:tiny-Q8_0.gguf")
    assert generate(message.split()[-1], "--speculation", "off").returncode == 0


def add_large(hub, tmp_path, name, share):
    """A header whose MLPs take that share of the memory, as Q8_0."""
    file = Gguf("qwen3")
    layers, hidden = file.keys["qwen3.block_count"][0], 2**16
    inner = int(share * available_memory() / (3 * layers * hidden * 34 / 32)) // 32 * 32
    sizes = {
        file.keys["qwen3.embedding_length"][0]: hidden,
        file.keys["qwen3.feed_forward_length"][0]: inner,
    }
    file.set("qwen3.embedding_length", hidden)
    file.set("qwen3.feed_forward_length", inner)
    writer, size = gguf.GGUFWriter(tmp_path / name, file.keys.pop("general.architecture")[0]), 2 * HEADER_BYTES
    for key, entry in file.keys.items():
        writer.add_key_value(key, *entry)
    for key, tensor in file.tensors.items():
        shape = [sizes.get(side, side) for side in tensor.shape]
        kind = Type.Q8_0 if re.search("ffn_(up|gate|down)", key) else Type.F32
        stored_bytes = math.prod(gguf.quant_shape_to_byte_shape(shape, kind))
        writer.add_tensor_info(key, shape, np.float32, stored_bytes, raw_dtype=kind)
        size += stored_bytes
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()
    hub.files[name], hub.claimed_sizes[name] = (tmp_path / name).read_bytes() + bytes(2 * HEADER_BYTES), size


def test_the_largest_file_that_fits_in_memory_is_named(hub, refusal, run, tmp_path):
    hub.files = {}
    for name, share in {"Q8_0": 4, "Q4_K_M": 3, "Q3_K_M": 2, "Q2_K": 1.5, "IQ2_S": 0.02, "IQ1_S": 0.01}.items():
        add_large(hub, tmp_path, f"tiny-{name}.gguf", share)
    message = refusal("owner/tiny")
    assert re.search(r"the weights take [\d.]+ GiB of memory.* would run: owner/tiny:tiny-IQ2_S.gguf$", message)
    assert "tiny-Q8_0.gguf" not in hub.sent_bytes
    result = run("inspect", "owner/tiny", env=hub.environment)
    assert (result.returncode, "would run: owner/tiny:tiny-IQ2_S.gguf" in result.stderr) == (0, True)
    del hub.files["tiny-IQ2_S.gguf"], hub.files["tiny-IQ1_S.gguf"]
    hub.sent_bytes.clear()
    assert not re.search("would run: |4bit|type", refusal("owner/tiny:Q2_K"))


def test_a_model_that_is_too_large_says_what_would_fit(hub, refusal):
    config = json.loads(hub.files["config.json"])
    inner = int(1.2 * available_memory() / (4 * 3 * 2**16))  # the four MLPs alone are too large at a byte a weight
    config["text_config"] |= {"hidden_size": 2**16, "intermediate_size": inner}
    hub.files["config.json"] = json.dumps(config).encode()
    assert re.search(r"--quantization 4bit takes [\d.]+ GiB, which fits", refusal("owner/tiny"))
    assert not any("safetensors" in request["path"] for request in hub.requests)


def test_parts_that_fit_on_the_disk_only_one_by_one_are_not_downloaded(hub, refusal, tmp_path):
    Gguf("qwen-nested").write(tmp_path / "tiny-Q4_K_M.gguf", split_max_tensors=30)
    hub.files = {path.name: path.read_bytes() for path in tmp_path.glob("tiny*")}
    hub.claimed_sizes = dict.fromkeys(hub.files, int(0.9 * shutil.disk_usage(tmp_path).free))
    hub.files["tiny-Q2_K.gguf"] = SOUND
    assert re.search(r"needs [\d.]+ .iB of disk.* would run: owner/tiny:tiny-Q2_K.gguf$", refusal("owner/tiny"))


@pytest.mark.parametrize(
    ("fault", "words"),
    [("type", "the type I8"), ("scale", "has no 'weight_scale'"), ("shape", "[2]"), ("tokenizer", "Unigram")],
)
def test_safetensors_are_refused_by_their_headers(hub, refusal, copy_model, fault, words):
    folder, name = copy_model("llama"), "model.layers.2.mlp.up_proj.weight"
    with editing_tensors(folder) as tensors, editing(folder / "tokenizer.json") as tokenizer:
        _, shape, data = tensors[name]
        if fault == "tokenizer":
            tokenizer["model"]["type"] = "Unigram"
        elif fault == "shape":
            tensors[name] = ("F16", [2], bytes(4))
        else:
            tensors[name] = ("I8" if fault == "type" else "F8_E4M3", shape, data[::2])
    hub.files = {path.name: path.read_bytes() for path in folder.iterdir()} | {"tiny-Q8_0.gguf": SOUND}
    message = refusal("owner/tiny")
    assert (words in message, message.split()[-1]) == (True, "owner/tiny:tiny-Q8_0.gguf"), message


def test_nvidias_own_settings_are_read(hub, refusal):
    hub.files["hf_quant_config.json"] = json.dumps({"quantization": {"quant_algo": "W4A16_AWQ"}}).encode()
    assert "hf_quant_config.json: 'quantization.quant_algo' is \"W4A16_AWQ\"" in refusal("owner/tiny")


@pytest.mark.parametrize("name", ["llama-biased", "qwen-mtp"])
def test_inspect_downloads_no_weights(hub, run, tmp_path, name):
    Gguf(name).write(tmp_path / "tiny-Q4_K_M.gguf", split_max_tensors=20)
    parts = sorted(tmp_path.glob("tiny*"))
    hub.files = {path.name: path.read_bytes() for path in parts}
    remote, local = (
        json.loads(run("inspect", model, "--json", "--cache-memory", "1G", env=hub.environment).stdout)
        for model in ("owner/tiny", parts[0])
    )
    assert remote == local
    assert (max(hub.sent_bytes.values()) <= HEADER_BYTES, list(hub.cache.glob("blobs/*"))) == (True, [])


@pytest.fixture
def headless(hub, tmp_path):
    """A repository whose draft head has a file of its own, whose name this is."""
    model, head = "Q4_K_M/tiny-Q4_K_M.gguf", "MTP/mtp-tiny-Q8_0.gguf"
    write_apart("qwen-mtp", tmp_path / model, tmp_path / head)
    hub.files = {name: (tmp_path / name).read_bytes() for name in (model, head)} | {"mtp-other-Q8_0.gguf": b"wrong"}
    return head


def test_a_draft_head_is_fetched_once_drafting_may_use_it(hub, generate, run, headless):
    assert (generate("owner/tiny", "--speculation", "lookup").returncode, hub.sent_bytes[headless]) == (0, 0)
    assert json.loads(run("inspect", "owner/tiny", "--json", env=hub.environment).stdout)["draft_head"]
    assert hub.sent_bytes[headless] <= HEADER_BYTES
    assert "its draft head is" in generate("owner/tiny").stderr
    hub.environment["HF_HUB_OFFLINE"] = "1"
    assert generate("owner/tiny", "--speculation", "mtp").returncode == 0


def test_a_draft_head_of_no_use_is_not_fetched(hub, generate, refusal, headless):
    hub.files[headless] = (FIXTURES / "qwen-moe-mtp.gguf").read_bytes()
    assert "is the head of another model" in refusal("owner/tiny", "--speculation", "mtp")
    result = generate("owner/tiny")
    assert (result.returncode, "is not fetched" in result.stderr) == (0, True)
    hub.files["tiny-Q8_0.gguf"] = (FIXTURES / "qwen-mtp.gguf").read_bytes()
    assert "warning" not in generate("owner/tiny:Q8_0", "--no-vision").stderr
    assert not list(hub.cache.glob("snapshots/*/MTP/*"))


@pytest.mark.parametrize("flaw", [{"honours_range": False}, {"cut_after": 999}, {"lists_files": False}])
def test_a_poor_mirror_still_gives_headers(hub, generate, tmp_path, flaw):
    hub.files = {"bad.gguf": spoil("shape").write(tmp_path / "bad.gguf").read_bytes()}
    vars(hub).update(flaw)
    assert ("[3, 3]" in generate("owner/tiny:bad.gguf").stderr, list(hub.cache.glob("blobs/*"))) == (True, [])
