#!/usr/bin/env python3
"""to_gguf.py LLAMA_CPP ARGUMENTS... runs llama.cpp's converter, also on a checkpoint with a made-up vocabulary."""

import importlib
import runpy
import sys
from pathlib import Path
from typing import Any


def add_to_path(llama_cpp: Path) -> None:
    sys.path[:0] = [str(llama_cpp), str(llama_cpp / "gguf-py")]


def convert(llama_cpp: Path, *arguments: object) -> None:
    add_to_path(llama_cpp)
    text_model = importlib.import_module("conversion.base").TextModel
    recognise = text_model.get_vocab_base_pre

    # The converter knows a tokenizer's pattern only by the hash of a released vocabulary. Ours all have Qwen3.5's.
    def recognise_or_assume(*given: Any) -> Any:
        try:
            return recognise(*given)
        except NotImplementedError:
            return "qwen35"

    text_model.get_vocab_base_pre = recognise_or_assume
    sys.argv[1:] = map(str, arguments)
    runpy.run_path(str(llama_cpp / "convert_hf_to_gguf.py"), run_name="__main__")


if __name__ == "__main__":
    convert(Path(sys.argv[1]), *sys.argv[2:])
