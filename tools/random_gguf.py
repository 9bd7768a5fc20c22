#!/usr/bin/env python3
"""Writes a quantised GGUF file of random weights, as fast as the disk takes it. braid and llama.cpp both load it. The
model writes nonsense, and costs what the real one costs.

    random_gguf.py Qwen3.5-27B 27b.gguf                      17 GB
    random_gguf.py Qwen4-35B-A3B qwen4.gguf                  35 GB, of which the n-gram table has 14
    random_gguf.py config.json small.gguf --layers 4 --type IQ3_S
"""

import argparse
import json
from pathlib import Path

from random_models import qwen, sizes, vocabulary


def sizes_of(model: str) -> sizes.Sizes:
    if model in sizes.RELEASED:
        return sizes.RELEASED[model]
    if not Path(model).is_file():
        raise ValueError(f"{model} is neither a config.json nor one of {', '.join(sizes.RELEASED)}")
    return sizes.of_config(Path(model).resolve().parent.name, json.loads(Path(model).read_bytes()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help=f"a config.json of Qwen3.5 or Qwen4, or one of {', '.join(sizes.RELEASED)}")
    parser.add_argument("out", type=Path, help="the file to write")
    parser.add_argument("--type", choices=qwen.TYPES, default=qwen.MIX, help=f"of the matrices (default: {qwen.MIX})")
    parser.add_argument("--layers", type=int, help="keep only this many layers")
    parser.add_argument("--tokenizer", type=Path, help="a folder with Qwen's tokenizer.json (default: made-up words)")
    args = parser.parse_args()
    if args.layers is not None and args.layers < 1:
        parser.error("--layers must be at least 1")
    try:
        whole = sizes_of(args.model)
        model, size = qwen.RandomQwen(whole.cut(args.layers or whole.layers), args.type), whole.vocabulary
        words = vocabulary.of_checkpoint(args.tokenizer, size) if args.tokenizer else vocabulary.made_up(size)
        model.write(args.out, words)
    except KeyError as key:
        parser.error(f"the config or the tokenizer has no {key}")
    except (OSError, ValueError) as error:
        parser.error(str(error))
    print(f"{args.out}: {model.name}, {args.out.stat().st_size / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
