#!/usr/bin/env python3
"""Replays chats, agent loops, edits and shared prompts against braid and llama-server, with equal cache memory.

The conversations are interleaved at random, one request at a time, with no pause. A logit bias makes both servers give
the same replies. A prompt could reuse what it shares with any earlier one. llama-server gets one slot, and the rest of
the memory as --cache-ram. The checkpoints of that slot are not counted against it.
"""

import argparse
import contextlib
import itertools
import json
import random
import re
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from peer import BUILD, Peer, argument_parser, run, say
from server import Server, running
from workload import Request, Writer, answer, conversations

CONTEXT_TOKENS = 6144
REPLY_TOKENS = 32
# In tokens' worth of keys and values. The conversations end with about 20,000 tokens, and 9 recurrent states.
MEMORY = {"ample": 600_000, "tight": 28_000}
NEXT_TURN_TOKENS = 4000
THINKING_SECONDS = 3
MIB = 2**20
NO_THINKING = {"enable_thinking": False}


@dataclass
class Tally:
    reusable: int = 0
    reused: int = 0  # of those
    computed: int = 0
    seconds: list[float] = field(default_factory=list)


def shared_tokens(left: list[int], right: list[int]) -> int:
    return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], zip(left, right, strict=False)))


class Bench:
    def __init__(self, ours: Server) -> None:
        self.ours = ours
        self.reply_token = self.tokens({"prompt": " the"})[-1]

    def tokens(self, body: Request) -> list[int]:
        tokens: list[int] = json.loads(self.ours.request("/tokenize", body)[1])["tokens"]
        return tokens

    def writer(self) -> Writer:
        return Writer(1, len(self.tokens({"prompt": Writer(0, 1).text(1000)})) / 1000)

    def ask(self, server: Server, request: Request) -> tuple[float, str, dict[str, Any]]:
        """The seconds to the first token, the reply, and the usage."""
        settings = {"max_tokens": REPLY_TOKENS, "temperature": 0, "logit_bias": {self.reply_token: 100}}
        settings |= {"stream_options": {"include_usage": True}, "chat_template_kwargs": NO_THINKING}
        first, text, usage = 0.0, "", dict[str, Any]()
        for seconds, event in server.events("/v1/chat/completions", request | settings):
            text += "".join(choice["delta"].get("content") or "" for choice in event["choices"])
            first, usage = first or (seconds if text else 0), event.get("usage") or usage
        return first, text, usage

    def replay(self, server: Server) -> dict[str, Tally]:
        tallies: dict[str, Tally] = defaultdict(Tally)
        active = [(kind, talk, next(talk)) for kind, talk in conversations(self.writer())]
        order, seen = random.Random(2), [[-1]]
        while active:
            kind, talk, request = active.pop(order.randrange(len(active)))
            prompt = self.tokens(request | {"chat_template_kwargs": NO_THINKING})
            reusable = max(shared_tokens(prompt[:-1], earlier) for earlier in seen)
            seconds, text, usage = self.ask(server, request)
            seen.append(prompt + [self.reply_token] * (REPLY_TOKENS - 1))
            cached = usage["prompt_tokens_details"]["cached_tokens"]
            for tally in (tallies[kind], tallies["all"]):
                tally.reusable += reusable
                tally.reused += min(cached, reusable)
                tally.computed += usage["prompt_tokens"] - cached
                tally.seconds.append(seconds)
            with contextlib.suppress(StopIteration):
                active.append((kind, talk, talk.send(text)))
        return tallies

    def next_turn_seconds(self, server: Server) -> float:
        writer, times = self.writer(), []
        roles = ["user", "assistant"] * 10 + ["user"]
        messages = [{"role": role, "content": writer.text(NEXT_TURN_TOKENS // len(roles) - 5)} for role in roles]
        for _ in range(6):
            seconds, text, _ = self.ask(server, {"messages": messages})
            times.append(seconds)
            messages += [answer(text), {"role": "user", "content": writer.text(20)}]
            time.sleep(THINKING_SECONDS)
        return statistics.median(times[1:])


@contextlib.contextmanager
def servers(args: argparse.Namespace, memory_tokens: int) -> Iterator[tuple[Server, Server]]:
    sizes, peer = json.loads(run(args.braid, "inspect", args.model, "--json")), Peer(args.peer)
    memory = memory_tokens * sizes["bytes_per_token"]
    slot = CONTEXT_TOKENS * sizes["bytes_per_token"] + sizes["bytes_per_request"]
    say(f"cache memory: {memory / MIB:.0f} MiB")
    theirs = (peer.program("llama-server"), "--model", peer.gguf(args.model, "q8_0"), "--threads", args.threads)
    limits = ("--parallel", 1, "--ctx-size", CONTEXT_TOKENS, "--cache-ram", (memory - slot) // MIB)
    with (
        running("braid", args.braid, "serve", args.model, "--threads", args.threads, "--cache-memory", memory) as ours,
        running("llama.cpp", *theirs, *limits) as other,
    ):
        yield ours, other


def compare_replays(args: argparse.Namespace) -> None:
    titles = ("Computed", "Computed again", "Reused", "Mean first token")
    print("| Memory | Workload " + "".join(f"| {title}: braid | llama.cpp " for title in titles) + "|")
    print("| --- " * 10 + "|")
    for name, memory_tokens in MEMORY.items():
        with servers(args, memory_tokens) as (ours, theirs):
            bench = Bench(ours)
            results = [bench.replay(server) for server in (ours, theirs)]
            idle = re.findall(r'work="idle"} (\d+)', ours.request("/metrics")[1].decode())[0]
        for kind in sorted(results[0], key=lambda kind: (kind == "all", kind)):
            pair = [tallies[kind] for tallies in results]
            cells = [
                name,
                kind,
                *[tally.computed for tally in pair],
                *[tally.reusable - tally.reused for tally in pair],
            ]
            cells += [f"{tally.reused / tally.reusable:.1%}" for tally in pair]
            cells += [f"{statistics.mean(tally.seconds):.2f} s" for tally in pair]
            print("| " + " | ".join(map(str, cells)) + " |", flush=True)
        say(f"{name}: braid also read {idle} tokens while idle")


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--braid", type=Path, default=BUILD / "release" / "braid")
    parser.add_argument("--next-turn", action="store_true", help="time only the next turns of one long chat")
    args = parser.parse_args()
    if not args.next_turn:
        return compare_replays(args)
    with servers(args, MEMORY["ample"]) as (ours, theirs):
        fast, slow = (Bench(ours).next_turn_seconds(server) for server in (ours, theirs))
    print(f"first token of the next turn: braid {fast:.3f} s, llama.cpp {slow:.3f} s, ratio {fast / slow:.2f}")


if __name__ == "__main__":
    main()
