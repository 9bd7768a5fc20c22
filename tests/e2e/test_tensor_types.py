"""Each quantised type of GGUF, against what the gguf package reads from the same bytes."""

import json

import gguf
import numpy as np
import pytest

from gguf_files import Gguf, Type

# Where a block's scales in f16 are. Any other bytes are valid, whatever they hold.
SCALE_OFFSETS = {
    **dict.fromkeys(["Q8_0", "Q4_0", "Q5_0", "Q1_0", "Q2_0", "IQ4_NL", "IQ4_XS"], (0,)),
    **dict.fromkeys(["IQ1_S", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S"], (0,)),
    **dict.fromkeys(["Q4_1", "Q5_1", "Q4_K", "Q5_K"], (0, 2)),
    **{"Q2_K": (80, 82), "Q3_K": (108,), "Q6_K": (208,), "TQ1_0": (52,), "TQ2_0": (64,)},
    **dict.fromkeys(["IQ1_M", "MXFP4", "NVFP4"], ()),
}
# The second scale over the first, so that the weights are centred.
MINIMUMS = {"Q4_1": -7.5, "Q5_1": -15.5, "Q2_K": 1.5, "Q4_K": 7.5, "Q5_K": 15.5}
# The released package lacks these two. With llama.cpp's own on PYTHONPATH, that one reads them.
FEW_BITS = {"Q1_0": (41, [-1, 1]), "Q2_0": (42, [-1, 0, 1, 2])}


@pytest.fixture(autouse=True)
def know_q2_0(monkeypatch):
    monkeypatch.setitem(gguf.GGML_QUANT_SIZES, 42, (64, 18))


def number_of(name):
    return Type[name] if name in Type.__members__ else FEW_BITS[name][0]


def dequantize(blocks, name):
    if hasattr(gguf.quants, name):
        return gguf.dequantize(blocks, Type[name])
    values = np.float32(FEW_BITS[name][1])
    bits = len(values) // 2
    codes = blocks[:, 2:, None] >> np.arange(0, 8, bits) & len(values) - 1
    return blocks[:, :2].copy().view(np.float16) * values[codes.reshape(len(blocks), -1)]


def set_scales(random, blocks, name, scale):
    scales = scale * random.choice([-1, 1], (len(blocks), 1)) * random.uniform(0.5, 1, (len(blocks), 1))
    for offset, factor in zip(SCALE_OFFSETS[name], (1, MINIMUMS.get(name)), strict=False):
        blocks[:, offset : offset + 2] = np.float16(scales * factor).view(np.uint8)
    if name == "IQ1_M":  # a quarter of it is at the top of each of the last four words
        blocks[:, 49::2] = blocks[:, 49::2] & 15 | (np.float16(scales).view(np.uint16) >> np.arange(0, 16, 4) & 15) << 4
    if name == "MXFP4":  # some are far below the smallest f16
        tiny = random.random(len(blocks)) < 0.1
        blocks[:, 0] = np.where(tiny, random.integers(2, 100, len(blocks)), 128 + np.log2(abs(scales[:, 0])))
    if name == "NVFP4":  # about half are subnormal, and a few are not numbers
        blocks[:, :4] = np.where(random.random((len(blocks), 4)) < 0.02, 0x7F, blocks[:, :4] % 19)


def random_blocks(random, name, shape):
    """Stored bytes with their type, and their floats, which have a tame size."""
    size, block_bytes = gguf.GGML_QUANT_SIZES[number_of(name)]
    blocks = random.integers(0, 256, (np.prod(shape) // size, block_bytes), np.uint8)
    set_scales(random, blocks, name, 1)
    set_scales(random, blocks, name, 1 / dequantize(blocks, name).std() / np.sqrt(shape[1]))
    return (blocks.reshape(shape[0], -1), number_of(name)), dequantize(blocks, name).reshape(shape)


def wide_llama(name):
    """The same model twice: in that type, and in F32. Its MLP's rows are a multiple of the type's own block only."""
    stored, floats, random = Gguf("llama-biased"), Gguf("llama-biased"), np.random.default_rng(1)
    inner = 256 + gguf.GGML_QUANT_SIZES[number_of(name)][0]
    widths = {42: 256, 66: 256, 67: inner, 311: 311}
    for key, tensor in list(stored.tensors.items()):
        if key.endswith("bias") or key.startswith("rope_freqs"):
            del stored.tensors[key], floats.tensors[key]
        elif tensor.ndim == 1:
            stored.tensors[key] = floats.tensors[key] = np.ones(256, np.float32)
        else:
            stored.tensors[key], floats.tensors[key] = random_blocks(random, name, [widths[n] for n in tensor.shape])
    sizes = {"embedding_length": 256, "feed_forward_length": inner, "rope.dimension_count": 64}
    sizes |= {"attention.head_count": 4, "attention.head_count_kv": 4, "attention.key_length": 64}
    for key, value in sizes.items():
        stored.set(f"llama.{key}", value)
        floats.set(f"llama.{key}", value)
    return stored, floats


@pytest.fixture
def logprobs(start_server):
    def of(path, *flags):
        choice = start_server(path, *flags).complete(prompt=list(range(90)), max_tokens=0, echo=True, logprobs=0)
        return np.array(choice["logprobs"]["token_logprobs"][1:])

    return of


def assert_same_model(logprobs, stored, floats):
    expected, as_it_is = logprobs(floats, "--dtype", "float32"), logprobs(stored)
    assert list(logprobs(stored, "--dtype", "float32")) == list(expected)
    assert np.abs(as_it_is - expected).mean() < 0.03 * expected.std()  # inputs in 8 bits cost about 1%
    return as_it_is


@pytest.mark.parametrize("name", SCALE_OFFSETS)
def test_each_type_holds_the_numbers_that_the_gguf_package_reads(logprobs, run, tmp_path, name):
    stored, floats = (file.write(tmp_path / f"{index}.gguf") for index, file in enumerate(wide_llama(name)))
    as_it_is = assert_same_model(logprobs, stored, floats)
    assert list(logprobs(stored, "--quantization", "4bit")) == list(as_it_is)
    assert [entry["formats"].split()[1] for entry in json.loads(run("cache", "--json").stdout)].count(f"({name})") == 1


def test_nvfp4_keeps_the_second_scale_of_each_matrix(logprobs, run, tmp_path):
    stored, floats = wide_llama("NVFP4")
    for index, name in enumerate([name for name in stored.tensors if name.startswith("blk.") and "norm" not in name]):
        scale = np.float32([0.3 + 0.11 * index])
        stored.tensors |= {name.replace("weight", "scale"): scale, name.replace("weight", "input_scale"): 9 * scale}
        floats.tensors[name] = floats.tensors[name] * scale
    assert_same_model(logprobs, stored.write(tmp_path / "stored.gguf"), floats.write(tmp_path / "floats.gguf"))
    assert "4-bit (NVFP4)" in run("cache").stdout


def test_every_type_that_cannot_be_read_is_named(run, tmp_path, monkeypatch):
    stored, _ = wide_llama("Q4_K")
    monkeypatch.setitem(gguf.GGML_QUANT_SIZES, 142, (128, 34))  # a fork's
    for name, kind in (("blk.0.attn_q.weight", Type.Q8_K), ("blk.1.attn_q.weight", 142)):
        size, block_bytes = gguf.GGML_QUANT_SIZES[kind]
        stored.tensors[name] = (np.zeros((256, 256 // size * block_bytes), np.uint8), kind)
    result = run("generate", stored.write(tmp_path / "model.gguf"), "a")
    assert result.returncode == 1
    assert all(words in result.stderr for words in ("blk.0.attn_q.weight", "Q8_K", "142"))
