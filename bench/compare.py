#!/usr/bin/env python3
"""Measures `braid serve` at 8 bits against llama-server at Q8_0, through HTTP, on the same weights and threads.

The servers take turns, and each figure is a median over the rounds. Requests sample at temperature 0.7 with top_k 20,
and every prompt is new. Prefill is the time to the first token. Decode is the extra time that further tokens take.
"""

import contextlib
import functools
import http.client
import json
import random
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from peer import BUILD, Peer, argument_parser, say

HOST = "127.0.0.1"
PREFILL_TOKENS = 512
SHORT_PROMPT_TOKENS = 8
CROWD = 16
TIMEOUT_SECONDS = 900
PROMPT_IDS = range(32, 256)  # ordinary tokens of any byte-level vocabulary
SAMPLING = {"temperature": 0.7, "top_k": 20, "top_p": 1.0, "min_p": 0.0, "ignore_eos": True}


@dataclass(frozen=True)
class Server:
    name: str
    port: int
    pid: int

    def request(self, path: str, body: object = None) -> tuple[int, bytes]:
        with contextlib.closing(http.client.HTTPConnection(HOST, self.port, timeout=TIMEOUT_SECONDS)) as connection:
            if body is None:
                connection.request("GET", path)
            else:
                connection.request("POST", path, json.dumps(body), {"Content-Type": "application/json"})
            reply = connection.getresponse()
            return reply.status, reply.read()

    def is_ready(self) -> bool:
        try:
            return self.request("/health")[0] == 200
        except ConnectionError:
            return False

    def complete(self, prompt: list[int], new_tokens: int) -> None:
        status, reply = self.request("/v1/completions", {"prompt": prompt, "max_tokens": new_tokens, **SAMPLING})
        usage = json.loads(reply)["usage"] if status == 200 else {}
        if (usage.get("prompt_tokens"), usage.get("completion_tokens")) != (len(prompt), new_tokens):
            sys.exit(f"{self.name} did not add {new_tokens} tokens to {len(prompt)}: {status} {reply[-1000:]!r}")

    def seconds_for(self, requests: int, prompt_tokens: int, new_tokens: int) -> float:
        prompts = [random.choices(PROMPT_IDS, k=prompt_tokens) for _ in range(requests)]
        with ThreadPoolExecutor(requests) as pool:
            start = time.perf_counter()
            list(pool.map(self.complete, prompts, [new_tokens] * requests))
            return time.perf_counter() - start

    def peak_resident_mib(self) -> float:
        return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.pid}/status").read_text())[0]) / 1024


@contextlib.contextmanager
def running(name: str, *command: object) -> Iterator[Server]:
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    words = [str(word) for word in (*command, "--host", HOST, "--port", port)]
    with tempfile.TemporaryFile() as log, subprocess.Popen(words, stdout=log, stderr=log) as process:
        try:
            server, deadline = Server(name, port, process.pid), time.monotonic() + TIMEOUT_SECONDS
            while not server.is_ready():
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    sys.exit(f"{log.read().decode(errors='replace')[-3000:]}\n{name} did not start")
                time.sleep(0.2)
            server.seconds_for(CROWD, SHORT_PROMPT_TOKENS, 2)  # touches the weights and every request's state
            yield server
        finally:
            process.terminate()


def prefill_rate(server: Server) -> float:
    return PREFILL_TOKENS / server.seconds_for(1, PREFILL_TOKENS, 1)


def decode_rate(server: Server, requests: int, tokens: int) -> float:
    to_first_token = server.seconds_for(requests, SHORT_PROMPT_TOKENS, 1)
    return requests * tokens / (server.seconds_for(requests, SHORT_PROMPT_TOKENS, 1 + tokens) - to_first_token)


def compare(ours: Server, theirs: Server, rounds: int, decode_tokens: int) -> None:
    workloads: dict[str, Callable[[Server], float]] = {
        f"{PREFILL_TOKENS}-token prefill": prefill_rate,
        "Decode, one request": functools.partial(decode_rate, requests=1, tokens=decode_tokens),
        f"Decode, {CROWD} requests": functools.partial(decode_rate, requests=CROWD, tokens=decode_tokens),
    }
    rates: dict[tuple[str, Server], list[float]] = defaultdict(list)
    for index in range(rounds):
        for title, measure in workloads.items():
            for server in (theirs, ours) if index % 2 else (ours, theirs):
                rates[title, server].append(measure(server))
                say(f"round {index + 1}: {title}: {server.name}: {rates[title, server][-1]:.1f} tokens/s")

    rows = {f"{title} (tokens/s)": [statistics.median(rates[title, s]) for s in (ours, theirs)] for title in workloads}
    rows["Peak resident memory (MiB)"] = [ours.peak_resident_mib(), theirs.peak_resident_mib()]
    print(f"| | {ours.name} | {theirs.name} | Ratio |\n| --- | --- | --- | --- |")
    for title, (our_figure, their_figure) in rows.items():
        print(f"| {title} | {our_figure:.1f} | {their_figure:.1f} | {our_figure / their_figure:.2f} |")


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--braid", type=Path, default=BUILD / "release" / "braid")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--decode-tokens", type=int, default=48, help="for each request")
    args = parser.parse_args()
    if not args.braid.is_file():
        parser.error(f"{args.braid} does not exist: build it with ./run --version")

    peer = Peer(args.peer)
    llama_server = (peer.program("llama-server"), "--model", peer.gguf(args.model, "q8_0"))
    slots = ("--parallel", CROWD, "--ctx-size", CROWD * 2 * max(PREFILL_TOKENS, args.decode_tokens))
    no_caching = ("--no-cache-prompt", "--cache-ram", 0, "--ctx-checkpoints", 0)
    with (
        running("braid", args.braid, "serve", args.model, "--threads", args.threads) as ours,
        running("llama.cpp", *llama_server, "--threads", args.threads, *slots, *no_caching) as theirs,
    ):
        compare(ours, theirs, args.rounds, args.decode_tokens)


if __name__ == "__main__":
    main()
