"""The `tokenizer.` keys of a file, for a vocabulary that is made up or for a real one."""

import itertools
import json
import string
from pathlib import Path

from .writer import Metadata

NORMAL, CONTROL, USER_DEFINED, UNUSED = 1, 3, 4, 5


def described(tokens: list[str], kinds: list[int], merges: list[str], end: int) -> Metadata:
    keys: Metadata = {"model": "gpt2", "pre": "qwen35", "tokens": tokens, "token_type": kinds, "merges": merges}
    keys |= {"bos_token_id": end, "eos_token_id": end, "add_bos_token": False}
    return {f"tokenizer.ggml.{key}": value for key, value in keys.items()}


def made_up(size: int) -> Metadata:
    """ASCII as byte-level BPE spells it, words, and an end token. With other bytes llama-server refuses its answer."""
    unprintable = itertools.count(256)
    letters = [chr(byte if 33 <= byte <= 126 else next(unprintable)) for byte in range(128)]
    spellings = (itertools.product(string.ascii_lowercase, repeat=length) for length in itertools.count(2))
    words = ["".join(word) for word in itertools.islice(itertools.chain.from_iterable(spellings), size - 129)]
    merges = [f"{word[:-1]} {word[-1]}" for word in words]
    return described([*letters, *words, "<|endoftext|>"], [NORMAL] * (size - 1) + [CONTROL], merges, size - 1)


def of_checkpoint(folder: Path, size: int) -> Metadata:
    """Qwen's, from its tokenizer.json, with the chat template if there is one. Raises ValueError if it is too large."""
    saved = json.loads((folder / "tokenizer.json").read_bytes())
    known = {index: (token, NORMAL) for token, index in saved["model"]["vocab"].items()}
    for added in saved["added_tokens"]:
        known[added["id"]] = added["content"], CONTROL if added["special"] else USER_DEFINED
    if max(known) >= size:
        raise ValueError(f"{folder} has {max(known) + 1} tokens, and the model has {size}")
    entries = [known.get(index, (f"[PAD{index}]", UNUSED)) for index in range(size)]
    tokens = [token for token, _ in entries]
    merges = [merge if isinstance(merge, str) else " ".join(merge) for merge in saved["model"]["merges"]]
    keys = described(tokens, [kind for _, kind in entries], merges, tokens.index("<|im_end|>"))
    if (template := folder / "chat_template.jinja").is_file():
        keys["tokenizer.chat_template"] = template.read_text(encoding="utf-8")
    return keys
