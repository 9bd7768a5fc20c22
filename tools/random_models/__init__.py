"""Models of random weights as GGUF files, written with the standard library alone. See tools/random_gguf.py."""
