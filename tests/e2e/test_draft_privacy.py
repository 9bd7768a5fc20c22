"""Drafts from earlier requests need a salt on a server, unless --lookup-memory says otherwise."""

import json

import pytest

# The answer hardly repeats itself, so nearly all drafts that are right come from an earlier request.
BODY = {"prompt": [5, 6, 7], "max_tokens": 100, "temperature": 2, "seed": 1, "ignore_eos": True}
FLAGS = ("--speculation", "lookup", "--threads", 1)


def remembers(server, key="k", **fields):
    """Whether this request finds its answer among the drafts."""
    usage = json.loads(server.request("POST", "/v1/completions", BODY | fields, {"x-api-key": key}).data)["usage"]
    return usage["completion_tokens_details"]["accepted_prediction_tokens"] > 80


@pytest.mark.parametrize("flags", [[], ["--api-key=k"], ["--allowed-host=chat.example"], ["--enable-cors"]])
def test_a_server_remembers_only_under_a_salt(start_server, models, flags):
    server = start_server(models / "qwen-recurrent", *FLAGS, *flags)
    assert [remembers(server), remembers(server)] == [False, False]
    assert [remembers(server, cache_salt="s"), remembers(server, cache_salt="s")] == [False, True]


def test_with_lookup_memory_it_needs_no_salt(start_server, models):
    server = start_server(models / "qwen-recurrent", *FLAGS, "--lookup-memory=1MiB")
    assert [remembers(server), remembers(server)] == [False, True]


def test_the_salts_of_one_key_do_not_push_out_the_text_of_another(start_server, models):
    keys = ("--api-key=k", "--api-key=loud")
    server = start_server(models / "qwen-recurrent", *FLAGS, *keys, "--lookup-memory", "300KiB")
    assert not remembers(server)
    for salt in range(20):
        remembers(server, "loud", cache_salt=str(salt), max_tokens=2)
    assert remembers(server)
