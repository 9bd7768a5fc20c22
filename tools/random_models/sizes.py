"""The shapes of Qwen3.5 and Qwen4 models."""

from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class Qwen4:
    """What Qwen4 adds. The defaults are those of transformers' class."""

    streams: int = 4
    stream_rank: int = 320
    index_heads: int = 4
    index_size: int = 256
    index_budget: int = 2048
    index_group: int = 4
    ngram_layer: int | None = None  # from 0
    ngram_size: int = 3
    ngram_heads: int = 8  # for each length from 2 on
    ngram_rows: int = 20_000_000  # the least of each head


@dataclass(frozen=True)
class Sizes:
    title: str
    layers: int
    hidden: int
    inner: int  # of the MLP, or of each expert
    heads: int
    kv_heads: int
    value_heads: int
    key_heads: int = 16
    experts: int = 0
    chosen_experts: int = 0
    shared_inner: int = 0
    vocabulary: int = 248320
    context: int = 262144
    head_size: int = 256
    state_size: int = 128
    attention_interval: int = 4
    is_tied: bool = False
    qwen4: Qwen4 | None = None

    def has_attention(self, layer: int) -> bool:
        return (layer + 1) % self.attention_interval == 0

    def cut(self, layers: int) -> "Sizes":
        return replace(self, layers=min(layers, self.layers))


SMALL = Sizes("Qwen3.5-0.8B", 24, 1024, 3584, heads=8, kv_heads=2, value_heads=16, is_tied=True)
DENSE = Sizes("Qwen3.5-27B", 64, 5120, 17408, heads=24, kv_heads=4, value_heads=48)
SPARSE = Sizes("Qwen3.5-35B-A3B", 40, 2048, 512, 16, 2, 32, experts=256, chosen_experts=8, shared_inner=512)
QWEN4 = replace(SPARSE, title="Qwen4-35B-A3B", qwen4=Qwen4(ngram_layer=1, ngram_rows=10_000_000))
RELEASED = {sizes.title: sizes for sizes in (SMALL, DENSE, SPARSE, QWEN4)}

QWEN4_KEYS = {
    "streams": "hc_count",
    "stream_rank": "hc_lowrank",
    "index_heads": "indexer_n_heads",
    "index_size": "indexer_head_dim",
    "index_budget": "indexer_budget",
    "index_group": "indexer_compress_ratio",
    "ngram_size": "ngram_size",
    "ngram_heads": "heads_per_ngram",
    "ngram_rows": "ngram_vocab_size_base",
}


def of_config(title: str, config: dict[str, Any]) -> Sizes:
    """From a config.json. Raises ValueError for another family, and KeyError for a missing size."""
    text, family = config.get("text_config", config), str(config.get("model_type")).removesuffix("_text")
    if family not in ("qwen3_5", "qwen3_5_moe", "qwen4_moe", "qwen4_exp"):
        raise ValueError(f"expected a config of Qwen3.5, or of Qwen4 with experts, and its model_type is {family}")
    qwen4 = None
    if family.startswith("qwen4"):
        qwen4 = Qwen4(**{field: text[key] for field, key in QWEN4_KEYS.items() if key in text})
        qwen4 = replace(qwen4, ngram_layer=next((layer - 1 for layer in text.get("ple_layer_ids") or []), None))
    has_experts = family != "qwen3_5"
    return Sizes(
        title,
        layers=text["num_hidden_layers"],
        hidden=text["hidden_size"],
        inner=text["moe_intermediate_size" if has_experts else "intermediate_size"],
        heads=text["num_attention_heads"],
        kv_heads=text["num_key_value_heads"],
        value_heads=text["linear_num_value_heads"],
        key_heads=text["linear_num_key_heads"],
        experts=text["num_experts"] if has_experts else 0,
        chosen_experts=text["num_experts_per_tok"] if has_experts else 0,
        shared_inner=text["shared_expert_intermediate_size"] if has_experts else 0,
        vocabulary=text["vocab_size"],
        context=text["max_position_embeddings"],
        head_size=text["head_dim"],
        state_size=text["linear_key_head_dim"],
        attention_interval=text.get("full_attention_interval", 4),
        is_tied=config.get("tie_word_embeddings", False),
        qwen4=qwen4,
    )
