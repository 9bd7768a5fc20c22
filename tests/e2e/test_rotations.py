"""A GGUF file with rotated weights answers as its twin without them."""

import pytest
from gguf import GGUFValueType as Kind

from rotations import MATRICES, even_sized, rotate, write_twins

F32 = ("--dtype", "float32", "--threads", 1, "--cache-memory", "16MiB")
BODY = {
    "prompt": list(range(5, 45)),
    "max_tokens": 8,
    "temperature": 0,
    "ignore_eos": True,
    "echo": True,
    "logprobs": 0,
}


@pytest.mark.parametrize(
    ("name", "block", "pattern", "has_signs"),
    [
        ("qwen-nested", 4, MATRICES, True),
        ("qwen-mtp", 4, r".*(attn_k|attn_gate|ffn_up|output)\.weight", True),
        ("qwen-moe-mtp", 2, MATRICES, True),
        ("qwen3-next", 2, MATRICES, True),
        ("llama-biased", 2, MATRICES, False),
    ],
)
def test_a_rotated_file_equals_its_twin(start_server, tmp_path, name, block, pattern, has_signs):
    files = write_twins(tmp_path, name, block, pattern, has_signs)
    plain, rotated = (start_server(file, *F32).complete(**BODY) for file in files)
    assert rotated["token_ids"] == plain["token_ids"]
    assert rotated["logprobs"]["token_logprobs"][1:] == pytest.approx(plain["logprobs"]["token_logprobs"][1:], abs=1e-3)


@pytest.mark.parametrize(
    ("key", "entry", "words"),
    [
        ("block_size", (6, Kind.UINT32), "power of two"),
        ("block_size", (8, Kind.UINT32), "is rotated in blocks of 8"),
        ("transform", ("fourier", Kind.STRING), "'prism.hadamard.transform' must be"),
        ("sign_values", ([1, -1], Kind.ARRAY, Kind.INT32), "one row of signs for each"),
        ("weight_names", (["blk.9.attn_q.weight"], Kind.ARRAY, Kind.STRING), "which the file lacks"),
        ("weight_names", (["blk.0.ffn_up_exps.weight"], Kind.ARRAY, Kind.STRING), "as the experts' gates"),
        ("twist", (1, Kind.UINT32), "'prism.hadamard.twist'"),
    ],
)
def test_a_rotation_that_cannot_be_undone_is_named(run, tmp_path, key, entry, words):
    file = even_sized("qwen-moe-mtp")
    rotate(file, 2)
    file.keys[f"prism.hadamard.{key}"] = entry
    result = run("generate", file.write(tmp_path / "model.gguf"), "a")
    assert (result.returncode, words in result.stderr) == (1, True), result.stderr
