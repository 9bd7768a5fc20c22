"""The models of random weights that the steps run."""

from dataclasses import dataclass, replace
from pathlib import Path

from random_models import qwen, vocabulary
from random_models.sizes import DENSE, SMALL, SPARSE, Sizes

from .programs import Failure


@dataclass(frozen=True)
class StandIn:
    sizes: Sizes
    bits: int  # 8 for Q8_0, or 4 for Q4_K_M's mix

    @property
    def title(self) -> str:
        return self.sizes.title.removeprefix("Qwen3.5-")

    @property
    def name(self) -> str:
        return f"{self.title}, {self.sizes.layers} layers, {self.bits}-bit"

    def path_in(self, folder: Path) -> Path:
        return folder / f"{self.title}-{self.sizes.layers}-{self.bits}bit.gguf"

    def file_in(self, folder: Path) -> Path:
        """It is written on first use."""
        path = self.path_in(folder)
        if not path.is_file():
            model = qwen.RandomQwen(replace(self.sizes, context=32768), "Q8_0" if self.bits == 8 else qwen.MIX)
            try:
                model.write(path, vocabulary.made_up(self.sizes.vocabulary))
            except OSError as error:
                raise Failure(f"{error.strerror}; choose another --work") from error
        return path


def released(cut_layers: int) -> list[StandIn]:
    return [StandIn(sizes, bits) for sizes in (SMALL, DENSE.cut(cut_layers), SPARSE.cut(cut_layers)) for bits in (8, 4)]


TINY_DENSE = Sizes("tiny", 2, 256, 256, 1, 1, value_heads=2, key_heads=1, vocabulary=512, attention_interval=2)
TINY_SPARSE = replace(TINY_DENSE, title="tiny-experts", experts=4, chosen_experts=2, shared_inner=256)
TINY = [StandIn(TINY_DENSE, 8), StandIn(TINY_SPARSE, 4)]
