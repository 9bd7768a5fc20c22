"""Random tensors in GGUF's types. Nearly any bytes are valid codes, so only a block's scales need to be chosen."""

import functools
import math
import random
import struct
from collections.abc import Iterator
from dataclasses import dataclass

CHUNK_BYTES = 1 << 20
NOISE_BYTES = 16 << 20


@dataclass(frozen=True)
class Format:
    number: int
    file_type: int  # of a file that is mostly of it
    block_weights: int
    block_bytes: int
    spread: float = 1  # the root mean square of random codes at a scale of 1
    scale_at: int = 0
    centre: float | None = None  # a second f16, in scales, that gives random codes a mean of 0


FORMATS = {
    "Q4_0": Format(2, 2, 32, 18, 4.66),
    "Q4_1": Format(3, 3, 32, 20, 4.6, centre=-7.5),
    "Q5_0": Format(6, 8, 32, 22, 9.23),
    "Q5_1": Format(7, 9, 32, 24, 9.23, centre=-15.5),
    "Q8_0": Format(8, 7, 32, 34, 74),
    "Q2_K": Format(10, 10, 256, 84, 9.84, 80, centre=1.5),
    "Q3_K": Format(11, 11, 256, 110, 43.3, 108),
    "Q4_K": Format(12, 14, 256, 144, 168, centre=7.5),
    "Q5_K": Format(13, 16, 256, 176, 337, centre=15.5),
    "Q6_K": Format(14, 18, 256, 210, 1365, 208),
    "IQ1_S": Format(19, 24, 256, 50, 7.2),
    "IQ1_M": Format(29, 31, 256, 56, 7.2, 48),
    "IQ2_XXS": Format(16, 19, 256, 66, 53.4),
    "IQ2_XS": Format(17, 20, 256, 74, 56),
    "IQ2_S": Format(22, 28, 256, 82, 56),
    "IQ3_XXS": Format(18, 23, 256, 98, 142),
    "IQ3_S": Format(21, 26, 256, 110, 141),
    "IQ4_NL": Format(20, 25, 32, 18, 67.4),
    "IQ4_XS": Format(23, 30, 256, 136, 1246),
    "TQ1_0": Format(34, 36, 256, 54, 0.82, 52),
    "TQ2_0": Format(35, 37, 256, 66, 0.71, 64),
    "MXFP4": Format(39, 38, 32, 17, 2.93),
    "NVFP4": Format(40, 39, 64, 36, 2.91),
    "Q1_0": Format(41, 40, 128, 18),
    "Q2_0": Format(42, 41, 64, 18, 1.22),
}
F32 = Format(0, 0, 1, 4)
BF16 = Format(30, 32, 1, 2)


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, ...]  # a row's length first
    format: Format
    deviation: float
    mean: float = 0  # of floats alone

    @property
    def blocks(self) -> int:
        return math.prod(self.shape) // self.format.block_weights

    @property
    def size_bytes(self) -> int:
        return self.blocks * self.format.block_bytes


@functools.cache
def noise(kind: Format) -> bytes:
    """It has no code that a quantiser never writes."""
    data = random.Random(kind.number).randbytes(NOISE_BYTES)
    if kind == FORMATS["TQ2_0"]:
        return data.translate(bytes(byte & ~((byte & byte << 1) & 0xAA) for byte in range(256)))
    return data.replace(b"\x80", b"\0") if kind == FORMATS["Q8_0"] else data


def scale_bytes(kind: Format, deviation: float, dice: random.Random) -> bytes:
    """Of one block. Its sign is random where it can have one, so that codes whose mean is not 0 add no bias."""
    scale = deviation * dice.uniform(0.7, 1.3) / kind.spread
    if kind == FORMATS["MXFP4"]:
        return bytes([127 + round(math.log2(scale))])
    if kind == FORMATS["NVFP4"]:  # E4M3, which counts in steps of 2^-9 below 2^-6
        return 4 * bytes([max(1, round(scale * 512)) if scale < 2**-6 else round(8 * (math.log2(scale) + 7))])
    if kind.centre is not None:
        return struct.pack("<2e", scale, scale * kind.centre)
    half = struct.pack("<e", dice.choice((-scale, scale)))
    if kind == FORMATS["IQ1_M"]:  # the tops of four words, over the scales of its parts
        bits = int.from_bytes(half, "little")
        return struct.pack("<4H", *((bits >> at & 15) << 12 | dice.getrandbits(12) for at in (0, 4, 8, 12)))
    return half


def part_scales(kind: Format, dice: random.Random) -> dict[int, int]:
    """Bytes by their place, which give each part of a block a minimum that equals its scale, and so a mean of 0."""
    if kind == FORMATS["Q2_K"]:
        return {at: 17 * dice.randrange(16) for at in range(16)}
    if kind in (FORMATS["Q4_K"], FORMATS["Q5_K"]):
        return dict(enumerate([*2 * dice.randbytes(4), *(17 * dice.randrange(16) for _ in range(4))], 4))
    return {}


def chunks(tensor: Tensor) -> Iterator[bytes | bytearray]:
    """Windows of the same noise, with scales written over them: fresh noise would take minutes for a large model."""
    dice, kind = random.Random(tensor.name), tensor.format
    if kind.block_weights == 1:
        offsets = [tensor.deviation * dice.uniform(-1.73, 1.73) for _ in range(512)]
        floats = [struct.pack("<f", tensor.mean + sign * offset) for offset in offsets for sign in (-1, 1)]
        yield b"".join(dice.choices([value[-kind.block_bytes :] for value in floats], k=tensor.blocks))
        return
    chunk_blocks = min(tensor.blocks, CHUNK_BYTES // kind.block_bytes)
    choices = [
        dict(enumerate(scale_bytes(kind, tensor.deviation, dice), kind.scale_at)) | part_scales(kind, dice)
        for _ in range(1021)
    ]
    scales = b"".join(dice.choices([bytes(choice.values()) for choice in choices], k=chunk_blocks))
    columns = {at: scales[index :: len(choices[0])] for index, at in enumerate(choices[0])}
    for left in range(tensor.blocks, 0, -chunk_blocks):
        blocks = min(left, chunk_blocks)
        start = dice.randrange(NOISE_BYTES - blocks * kind.block_bytes)
        chunk = bytearray(memoryview(noise(kind))[start : start + blocks * kind.block_bytes])
        for at, column in columns.items():
            chunk[at :: kind.block_bytes] = column[:blocks]
        yield chunk
