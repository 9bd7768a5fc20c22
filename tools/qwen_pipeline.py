"""Qwen3.5's tokenizer pipeline around any vocabulary, and a short ChatML template, for made-up checkpoints."""

import json
from pathlib import Path

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

SPLIT_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)

CHAT_TEMPLATE = r"""{%- for message in messages %}
    {%- if message.role not in ['system', 'user', 'assistant', 'tool'] %}
        {{- raise_exception('Unknown role: ' ~ message.role) }}
    {%- endif %}
    {{- '<|im_start|>' ~ message.role ~ '\n' }}
    {%- if message.content is string %}
        {{- message.content }}
    {%- elif message.content %}
        {%- for part in message.content %}{{ part.text }}{% endfor %}
    {%- endif %}
    {{- '<|im_end|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}
    {{- '<|im_start|>assistant\n' }}
    {%- if enable_thinking is defined and enable_thinking %}
        {{- '<think>\n' }}
    {%- else %}
        {{- '<think>\n\n</think>\n\n' }}
    {%- endif %}
{%- endif %}
"""


def byte_alphabet() -> list[str]:
    """The printable character that byte-level BPE uses for each byte."""
    kept = {*range(33, 127), *range(161, 173), *range(174, 256)}
    spare = iter(range(256, 512))
    return [chr(byte if byte in kept else next(spare)) for byte in range(256)]


def tokenizer_json(vocabulary: dict[str, int], merges: list[tuple[str, str]], tags: dict[str, bool]) -> str:
    """The text of a tokenizer.json in the released form. `tags` says of each added token whether it is special."""
    tokenizer = Tokenizer(models.BPE(vocabulary, merges))
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(SPLIT_PATTERN), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, trim_offsets=False, use_regex=False),
        ]
    )
    tokenizer.post_processor = processors.ByteLevel()
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_tokens([AddedToken(tag, special=special, normalized=False) for tag, special in tags.items()])

    saved = json.loads(tokenizer.to_str())
    saved["model"].update(continuing_subword_prefix="", end_of_word_suffix="", merges=list(map(" ".join, merges)))
    for part in ("post_processor", "decoder"):
        saved[part].update(add_prefix_space=False, trim_offsets=False, use_regex=False)
    return json.dumps(saved, indent=1, ensure_ascii=False) + "\n"


def tokenizer_config(first_tag_id: int, tags: dict[str, bool]) -> dict[str, object]:
    """A tokenizer_config.json in which, as in Qwen's, a turn ends with <|im_end|>."""
    flags = {"lstrip": False, "normalized": False, "rstrip": False, "single_word": False}
    return {
        "added_tokens_decoder": {
            str(first_tag_id + index): {"content": tag, **flags, "special": special}
            for index, (tag, special) in enumerate(tags.items())
        },
        "bos_token": None,
        "clean_up_tokenization_spaces": False,
        "eos_token": "<|im_end|>",
        "pad_token": "<|endoftext|>",
        "tokenizer_class": "PreTrainedTokenizerFast",
    }


def write_tokenizer(
    folder: Path, vocabulary: dict[str, int], merges: list[tuple[str, str]], tags: dict[str, bool]
) -> None:
    (folder / "tokenizer.json").write_text(tokenizer_json(vocabulary, merges, tags), encoding="utf-8")
    (folder / "tokenizer_config.json").write_text(json.dumps(tokenizer_config(len(vocabulary), tags), indent=2) + "\n")
