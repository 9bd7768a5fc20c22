"""Mixed requests, hang-ups and restarts on every thread that a server has. tools/test_sanitized runs this too, where a
leak or a race shows as the server's exit status."""

import collections
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

REQUESTS = 120
CLIENTS = 8


def cached_tokens(server):
    reply = server.post("/v1/completions", prompt="Keep this. " * 100, max_tokens=1)
    return reply["usage"]["prompt_tokens_details"]["cached_tokens"]


def test_a_crowded_server_answers_all_and_ends_cleanly(start_server, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).resolve().parents[2] / "bench")
    import soak

    model = soak.tiny_checkpoint(tmp_path / "tiny")
    for is_restart in (False, True):  # the second reads what the first has stored
        server = start_server(model, "--threads", 2, "--cache-memory", "2MiB", "--disk-cache", tmp_path / "disk")
        assert (cached_tokens(server) > 0) == is_restart

        def send(number, server=server):
            assert server.request("GET", ("/metrics", "/health", "/v1/models")[number % 3]).status == 200
            return soak.send(server, number, 0)

        with ThreadPoolExecutor(CLIENTS) as pool:
            outcomes = collections.Counter(pool.map(send, range(REQUESTS // 2)))
        assert set(outcomes) == {"answered", "hung up"}
        assert soak.counted_errors(soak.Server("braid", server.port, server.process.pid)) == 0
        server.stop()
