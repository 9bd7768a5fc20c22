"""Replies for scripted checkpoints."""

import json

ASK = "~"  # the cue that a question ends with
RESULT = "<tool_response>"


def reply(reasoning, answer):
    return f"{reasoning}\n</think>\n\n{answer}"


def call(name, **arguments):
    """A tool call in Qwen3.5's tags."""
    parameters = "".join(
        f"<parameter={key}>\n{value if isinstance(value, str) else json.dumps(value)}\n</parameter>\n"
        for key, value in arguments.items()
    )
    return f"<tool_call>\n<function={name}>\n{parameters}</function>\n</tool_call>"
