"""Writes a GGUF file of random tensors."""

import errno
import shutil
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path

from .blocks import Tensor, chunks

ALIGNMENT = 32


class Wide(list[int]):
    """An array of 64-bit numbers."""


Value = bool | int | float | str | list[int] | list[str]
Metadata = dict[str, Value]


def string(text: str) -> bytes:
    return struct.pack("<Q", len(text.encode())) + text.encode()


def typed(value: Value) -> bytes:
    if isinstance(value, list):
        number, code = (10, "<Q") if isinstance(value, Wide) else (5, "<i")
        items = (string(item) if isinstance(item, str) else struct.pack(code, item) for item in value)
        return struct.pack("<IIQ", 9, 8 if isinstance(value[0], str) else number, len(value)) + b"".join(items)
    if isinstance(value, str):
        return struct.pack("<I", 8) + string(value)
    number, code = {bool: (7, "?"), int: (4, "I"), float: (6, "f")}[type(value)]
    return struct.pack(f"<I{code}", number, value)


def header(metadata: Mapping[str, Value], tensors: Sequence[Tensor]) -> bytes:
    parts = [b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(metadata))]
    parts += (string(key) + typed(value) for key, value in metadata.items())
    offset = 0
    for tensor in tensors:
        rank = len(tensor.shape)
        parts += string(tensor.name), struct.pack(f"<I{rank}QIQ", rank, *tensor.shape, tensor.format.number, offset)
        offset += tensor.size_bytes + -tensor.size_bytes % ALIGNMENT
    return b"".join(parts)


def write(path: Path, metadata: Mapping[str, Value], tensors: Sequence[Tensor]) -> None:
    """The file appears whole or not at all. Raises OSError, at once if the disk has no room."""
    partial = path.with_name(f"{path.name}.partial")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial.unlink(missing_ok=True)
    if (size := sum(tensor.size_bytes for tensor in tensors)) > shutil.disk_usage(path.parent).free:
        raise OSError(errno.ENOSPC, f"{path.parent} has no room for {path.name}, of {size / 1e9:.1f} GB")
    try:
        with partial.open("wb") as file:
            file.write(header(metadata, tensors))
            file.write(bytes(-file.tell() % ALIGNMENT))
            for tensor in tensors:
                file.writelines(chunks(tensor))
                file.write(bytes(-file.tell() % ALIGNMENT))
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
