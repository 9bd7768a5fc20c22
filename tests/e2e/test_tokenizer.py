"""braid's tokens against those of the tokenizers library."""

import json
import random
from pathlib import Path

import pytest
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

from checkpoints import editing

PIECES = [
    *["the", " quick", "Brown", "'s", "'LL", "n't", "12345", "3.14", "٣٤", "½", "_", "...", "?!", "{", "\\", '"'],
    *[" ", "  ", "\t", "\n", "\r\n", "\n\n", "\u00a0", "\u180e", "\u2028", "\u3000", "\x1c", "\x85", "\x00", "\x7f"],
    *[
        "e\u0301",
        "\u00e9",
        "\u0301",
        "\u212b",
        "ſ",
        "İ",
        "ﬁ",
        "\u1112\u1161\u11ab",
        "हिन्दी",
        "ภาษาไทย",
        "中文",
        "עברית",
    ],
    *["🙂", "👩\u200d💻", "\ufeff", "\ufffd", "\U0010ffff", "<|im_end|>", "<|im_", "<think>", "</think>", "[X]", "tag"],
]
QWEN = json.loads((Path(__file__).parent.parent / "fixtures/models/llama/tokenizer.json").read_text())
QWEN_PATTERN = QWEN["pre_tokenizer"]["pretokenizers"][0]["pattern"]["Regex"]
LLAMA3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def random_texts(seed, count):
    generator = random.Random(seed)
    return ["".join(generator.choices(PIECES, k=generator.randrange(1, 25))) for _ in range(count)]


def train(kind):
    tokenizer = Tokenizer(models.BPE(ignore_merges=kind == "llama3"))
    split = pre_tokenizers.Split(Regex(LLAMA3_PATTERN if kind == "llama3" else QWEN_PATTERN), "isolated")
    first = pre_tokenizers.Digits(individual_digits=True) if kind == "smollm2" else split
    by_bytes = pre_tokenizers.ByteLevel(add_prefix_space=kind == "gpt2", use_regex=kind in ("smollm2", "gpt2"))
    tokenizer.pre_tokenizer = by_bytes if kind == "gpt2" else pre_tokenizers.Sequence([first, by_bytes])
    tokenizer.decoder = decoders.ByteLevel()
    if kind == "qwen":
        tokenizer.normalizer = normalizers.NFC()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=900, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(random_texts(1, 500), trainer)
    tokenizer.add_special_tokens(["<|im_end|>", "<|begin|>"])
    tokenizer.add_tokens([AddedToken("<think>", normalized=False), AddedToken("[X]", lstrip=True, rstrip=True)])
    tokenizer.add_tokens([AddedToken("tag", single_word=True)])
    if kind == "llama3":
        begin = [("<|begin|>", tokenizer.token_to_id("<|begin|>"))]
        tokenizer.post_processor = processors.TemplateProcessing("<|begin|> $A", special_tokens=begin)
    return tokenizer


def assert_same_tokens(server, reference):
    for text in random_texts(2, 300):
        tokens = reference.encode(text).ids
        assert server.post("/tokenize", prompt=text)["tokens"] == tokens, ascii(text)
        cut = tokens[1:]  # may start inside a character
        assert server.post("/detokenize", tokens=cut)["prompt"] == reference.decode(cut, skip_special_tokens=False)


@pytest.mark.parametrize("kind", ["qwen", "smollm2", "llama3", "gpt2"])
def test_a_trained_tokenizer_matches_on_awkward_text(copy_model, start_server, kind):
    folder = copy_model("llama")
    (folder / "tokenizer_config.json").unlink()
    train(kind).save(str(folder / "tokenizer.json"))
    assert_same_tokens(start_server(folder), Tokenizer.from_file(str(folder / "tokenizer.json")))


def test_qwens_released_form_matches_on_awkward_text(models, start_server):
    folder = models / "qwen-nested"
    assert_same_tokens(start_server(folder), Tokenizer.from_file(str(folder / "tokenizer.json")))


def test_a_version_2_file_gives_the_tokens_of_the_file_that_it_was_saved_from(copy_model, start_server, models):
    folder = copy_model("llama")
    reference = Tokenizer.from_file(str(folder / "tokenizer.json"))
    (folder / "tokenizer.json").write_bytes((models.parent / "tokenizer-2.0.json").read_bytes())
    assert_same_tokens(start_server(folder), reference)


def test_a_pattern_that_differs_from_the_configs_gets_a_warning(copy_model, start_server):
    folder = copy_model("llama")
    with editing(folder / "tokenizer_config.json") as config:
        config["pretokenize_regex"] = LLAMA3_PATTERN
    assert "pretokenize_regex" in start_server(folder).log.read_text()


def test_tokens_that_only_the_config_lists_are_added(copy_model, start_server):
    folder = copy_model("llama")
    with editing(folder / "tokenizer_config.json") as config:
        config["added_tokens_decoder"]["300"] = {"content": "<|audio|>", "special": True, "normalized": False}
    assert start_server(folder).post("/tokenize", prompt="<|audio|>")["tokens"] == [300]


@pytest.mark.parametrize("unit", ["a", " ", "\u0301"])
def test_a_huge_word_is_tokenized(models, start_server, unit):
    folder, text = models / "llama", unit * 300_000
    expected = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids
    assert start_server(folder).post("/tokenize", prompt=text)["tokens"] == expected
