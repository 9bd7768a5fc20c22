"""Makes the rotated twin of a GGUF file, by the definition of the keys prism.hadamard.*."""

import re

import numpy as np
from gguf import GGUFValueType as Kind

from gguf_files import Gguf

MATRICES = (
    r"output\.weight|.*\.(attn_(q|k|v|qkv|gate|output)|ffn_(gate|up|down|gate_up)(_exps|_shexp)?|ssm_out)\.weight"
)


def rotate(file, block, pattern=MATRICES, has_signs=True):
    """Rotates the embedding, and each matrix that matches, if its rows are whole blocks. Returns their names."""
    hadamard = np.ones((1, 1))
    while len(hadamard) < block:
        hadamard = np.block([[hadamard, hadamard], [hadamard, -hadamard]]) / 2**0.5
    architecture, embedding = file.keys["general.architecture"][0], "token_embd.weight"
    names = [name for name, rows in file.tensors.items() if re.fullmatch(pattern, name) and rows.shape[-1] % block == 0]
    widths = sorted({file.tensors[name].shape[-1] for name in [*names, embedding]})
    signs = {width: np.random.default_rng(width).choice([-1, 1] if has_signs else [1], width) for width in widths}
    is_grouped = architecture.startswith("qwen35") and any("ssm_out" in name for name in names)
    for name in [*names, embedding]:
        rows = file.tensors[name]
        if is_grouped and "ssm_out" in name:
            keys, values = (file.keys[f"{architecture}.ssm.{key}"][0] for key in ("group_count", "time_step_rank"))
            rows = rows.reshape(len(rows), values // keys, keys, -1).swapaxes(1, 2).reshape(rows.shape)
        signed = rows * signs[rows.shape[-1]]
        file.tensors[name] = np.float32(signed.reshape(-1, block) @ hadamard).reshape(rows.shape)
    is_tied = "output.weight" not in file.tensors
    keys = {
        "version": (2 if is_tied else 1, Kind.UINT32),
        "tied_output": (is_tied, Kind.BOOL),
        "block_size": (block, Kind.UINT32),
        "transform": ("normalized-sylvester-walsh-hadamard", Kind.STRING),
        "axis": ("input-last-dimension", Kind.STRING),
        "sign_mode": ("explicit" if has_signs else "identity", Kind.STRING),
        "weight_names": (names, Kind.ARRAY, Kind.STRING),
        "inverse_weight_names": ([embedding], Kind.ARRAY, Kind.STRING),
        "gdn_v_grouped": (is_grouped, Kind.BOOL),
    }
    if has_signs:
        keys["sign_widths"] = (widths, Kind.ARRAY, Kind.INT32)
        keys["sign_values"] = (np.concatenate(list(signs.values())).tolist(), Kind.ARRAY, Kind.INT32)
    file.keys |= {f"prism.hadamard.{key}": entry for key, entry in keys.items()}
    return names


def even_sized(name):
    """The fixture, with zeros after its odd sizes, so that blocks of 2 divide each row."""
    file = Gguf(name)
    odd = {key: value for key, (value, *_) in file.keys.items() if key.endswith("forward_length") and value % 2}
    for key, value in odd.items():
        file.set(key, value + 1)
    for key, tensor in file.tensors.items():
        if "ffn_" in key:
            file.tensors[key] = np.pad(tensor, [(0, int(side in odd.values())) for side in tensor.shape])
    return file


def write_twins(folder, name, block, *arguments):
    file = even_sized(name)
    plain = file.write(folder / "plain.gguf")
    assert len(rotate(file, block, *arguments)) > 3
    return plain, file.write(folder / "rotated.gguf")
