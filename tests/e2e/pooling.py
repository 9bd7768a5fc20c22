"""The tiny models that embed and rank, and what sentence-transformers computes from them."""

import json
from pathlib import Path

import numpy as np

POOLING = Path(__file__).resolve().parents[1] / "fixtures" / "pooling"
REFERENCE = json.loads((POOLING / "reference.json").read_text())
QUERY, TEXTS, OVERLONG, EXPECTED = (REFERENCE[key] for key in ("query", "texts", "overlong", "models"))
EXACT = ("--dtype", "float32", "--threads", 1)


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4, equal_nan=False)


def embed(server, texts, **more):
    return [item["embedding"] for item in server.post("/v1/embeddings", input=texts, **more)["data"]]


def logits(server, documents, query=QUERY, **more):
    """In the order of the documents."""
    results = server.post("/v1/rerank", query=query, documents=documents, raw_scores=True, **more)["results"]
    return [result["relevance_score"] for result in sorted(results, key=lambda result: result["index"])]
