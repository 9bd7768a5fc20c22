"""Seeded conversations for the benchmark of the prefix cache. Each yields requests, and is sent the replies."""

import json
import random
from collections.abc import Generator
from typing import Any

Message = dict[str, Any]
Request = dict[str, Any]
Conversation = Generator[Request, str, None]

COMMON = "the of and to in is that it for as with was on be by at this have from or one had not but what all"
WORDS = COMMON.split()


class Writer:
    """Text of about so many tokens, given how many the tokenizer makes of a word."""

    def __init__(self, seed: int, tokens_per_word: float) -> None:
        self.random, self.tokens_per_word = random.Random(seed), tokens_per_word

    def text(self, tokens: int) -> str:
        return " ".join(self.random.choices(WORDS, k=round(tokens / self.tokens_per_word)))

    def message(self, role: str, tokens: int) -> Message:
        return {"role": role, "content": self.text(self.random.randint(tokens // 2, tokens * 3 // 2))}


def answer(text: str) -> Message:
    return {"role": "assistant", "content": text}


def chat(writer: Writer) -> Conversation:
    messages = [writer.message("system", 300)]
    for _ in range(8):
        messages.append(writer.message("user", 150))
        messages.append(answer((yield {"messages": messages})))


def agent(writer: Writer, preamble: Message) -> Conversation:
    tools = [{"type": "function", "function": {"name": "read", "description": "Reads a file.", "parameters": {}}}]
    messages = [preamble]
    for _ in range(2):
        messages.append(writer.message("user", 100))
        for step in range(4):
            yield {"messages": messages, "tools": tools}
            function = {"name": "read", "arguments": json.dumps({"path": writer.text(8)})}
            call = {"id": f"call{step}", "type": "function", "function": function}
            messages.append(answer("") | {"reasoning_content": writer.text(40), "tool_calls": [call]})
            messages.append(writer.message("tool", 200) | {"tool_call_id": call["id"]})
        messages.append(answer((yield {"messages": messages, "tools": tools})))


def edits(writer: Writer) -> Conversation:
    """The history arrives whole, and then each of its last four messages is rewritten."""
    messages = [writer.message("user" if index % 2 == 0 else "assistant", 200) for index in range(11)]
    yield {"messages": messages}
    for back in range(1, 5):
        messages[-back] = writer.message(messages[-back]["role"], 200)
        yield {"messages": messages}


def shared_prompt(writer: Writer) -> Conversation:
    preamble = writer.message("system", 1200)
    for _ in range(10):
        yield {"messages": [preamble, writer.message("user", 60)]}


def conversations(writer: Writer) -> list[tuple[str, Conversation]]:
    preamble = writer.message("system", 1000)
    return [
        *[("chats", chat(writer)) for _ in range(4)],
        *[("agent loops", agent(writer, preamble)) for _ in range(2)],
        *[("edits", edits(writer)) for _ in range(2)],
        ("shared prompts", shared_prompt(writer)),
    ]
