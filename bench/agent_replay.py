#!/usr/bin/env python3
"""agent_replay.py MODEL [OLD] replays a coding agent's turns, and compares decode speed with the braid program OLD.

It takes real weights. Each turn goes once to each server, and they take turns to go first. The clock runs from an
answer's first token to its last. Without OLD, the other server is this braid with `--lookup-memory 0`.
"""

import argparse
import contextlib
import itertools
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agent_tickets import TICKETS, Turn, new_ticket, reopened_ticket, said
from server import BRAID, Server, running


@dataclass
class Decode:
    tokens: int = 0  # without the first of each answer
    seconds: float = 0
    kept_drafts: int = 0
    texts: list[str] = field(default_factory=list)

    def add(self, other: "Decode") -> None:
        self.tokens += other.tokens
        self.seconds += other.seconds
        self.kept_drafts += other.kept_drafts
        self.texts += other.texts


def body_of(turn: Turn, temperature: float, seed: int) -> dict[str, Any]:
    body = {"messages": turn.messages, "max_tokens": turn.max_tokens, "temperature": temperature, "seed": seed}
    if not turn.start:
        return body
    messages = [*turn.messages, said("assistant", turn.start)]
    return body | {"messages": messages, "continue_final_message": True, "add_generation_prompt": False}


def ask(server: Server, body: dict[str, Any]) -> Decode:
    body = body | {"return_token_ids": True, "stream_options": {"include_usage": True}}
    events = list(server.events("/v1/chat/completions", body))
    choices = [(seconds, choice) for seconds, event in events for choice in event["choices"]]
    times = [seconds for seconds, choice in choices for _ in choice.get("token_ids") or []]
    kept = events[-1][1]["usage"]["completion_tokens_details"]["accepted_prediction_tokens"]
    text = "".join(choice["delta"].get("content") or "" for _, choice in choices)
    return Decode(len(times) - 1, times[-1] - times[0], kept, [text])


def replay(servers: tuple[Server, Server], args: argparse.Namespace) -> dict[str, tuple[Decode, Decode]]:
    """Both get the same requests, whose histories hold the second's answers."""
    totals: dict[str, tuple[Decode, Decode]] = defaultdict(lambda: (Decode(), Decode()))
    number = 0
    for index, (work, ticket) in enumerate(itertools.product((new_ticket, reopened_ticket), TICKETS[args.tickets])):
        turns = work(ticket)
        turn = next(turns)
        with contextlib.suppress(StopIteration):
            while True:
                number += 1
                order = -1 if (number + index) % 2 else 1
                pair = [ask(server, body_of(turn, args.temperature, number)) for server in servers[::order]][::order]
                for kind in (turn.kind, "all", *(["all of new tickets"] if work is new_ticket else [])):
                    for total, decode in zip(totals[kind], pair, strict=True):
                        total.add(decode)
                turn = turns.send(turn.start + pair[1].texts[0])
    return totals


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("old", type=Path, nargs="?")
    parser.add_argument("--braid", type=Path, default=BRAID)
    parser.add_argument("--tickets", choices=TICKETS, default="report")
    parser.add_argument("--temperature", type=float, default=0)
    parser.add_argument("--quantization", default="8bit")
    args = parser.parse_args()
    serve = ("serve", args.model, "--no-weight-cache", "--quantization", args.quantization)
    other = (args.old, *serve) if args.old else (args.braid, *serve, "--lookup-memory", 0)
    with running("old", *other) as old, running("new", args.braid, *serve, "--lookup-memory", "64MiB") as new:
        totals = replay((old, new), args)

    print("| Turns | Tokens | Same answers | Drafted tokens: old | new | Tokens a second: old | new | Ratio |")
    print("| --- " * 8 + "|")
    for kind in sorted(totals, key=lambda kind: {"all of new tickets": 1, "reopened ticket": 2, "all": 3}.get(kind, 0)):
        before, after = pair = totals[kind]
        same = sum(left == right for left, right in zip(before.texts, after.texts, strict=True))
        rates = [decode.tokens / decode.seconds for decode in pair]
        cells = [kind, after.tokens, f"{same} of {len(after.texts)}"]
        cells += [f"{decode.kept_drafts / decode.tokens:.0%}" for decode in pair]
        cells += [*(f"{rate:.0f}" for rate in rates), f"{rates[1] / rates[0]:.2f}"]
        print("| " + " | ".join(map(str, cells)) + " |")


if __name__ == "__main__":
    main()
