"""The log's lines, as text and as JSON."""

import json
import os
import re
from datetime import datetime, timedelta

import pytest

from mock_hub import MockHub
from servers import Server

SMALL = ("--threads=1", "--cache-memory=8MiB", "--port=0")
FORGERY = '"}\n2020-01-01T00:00:00.000+00:00 error: forged\u2028\x1b[2J'


def entries(text, form):
    if form == "json":
        found = [json.loads(line) for line in text.splitlines()]
    else:
        found = [re.fullmatch(r"(?P<time>\S+) (?P<level>\w+): (?P<message>.+)", line) for line in text.splitlines()]
    assert found and "\x1b" not in text
    for entry in found:
        assert datetime.fromisoformat(entry["time"]).utcoffset() is not None
        assert entry["level"] in ("debug", "info", "warning", "error") and "2020" not in entry["time"]
    return found


@pytest.mark.parametrize("form", ["text", "json"])
def test_all_that_a_server_writes_is_a_dated_line(braid, models, tmp_path, form):
    flags = [*SMALL, "--compile", "--enable-log-requests", "--log-level=debug"]
    with MockHub(models / "llama").for_home(tmp_path) as hub:
        variables = hub.environment | {"BRAID_LOG_FORMAT": form, "TZ": "IST-5:30", "HWLOC_COMPONENTS_VERBOSE": "1"}
        server = Server([braid, "serve", "owner/tiny", *flags], tmp_path / "log", variables)
        server.port = int(server.wait_for_log(r"listening on http://localhost:(\d+)")[1])
    try:
        body = {"prompt": [1, 2, 3], "max_tokens": 2, "ignore_eos": True, "user": FORGERY}
        server.request(
            "POST", "/v1/completions", json.dumps(body, indent=1, ensure_ascii=False).encode(), {"x-request-id": 'a"b'}
        )
        server.request("POST", "/v1/completions", {"prompt": "a", "top_p": FORGERY})
    finally:
        server.stop()
    found = entries(server.log.read_text(), form)
    assert {datetime.fromisoformat(entry["time"]).utcoffset() for entry in found} == {timedelta(hours=5.5)}
    for words in ("no need of --compile", "Downloading", "hwloc", "200, 3 + 2 tokens, 0 cached", "stopping"):
        assert any(words in entry["message"] for entry in found), words
    if form == "json":
        answered, refused = (entry for entry in found if "status" in entry)
        expected = {
            "method": "POST",
            "path": "/v1/completions",
            "status": 200,
            "request_id": 'a"b',
            "model": "owner/tiny",
        }
        assert answered.items() >= (expected | {"prompt_tokens": 3, "cached_tokens": 0, "completion_tokens": 2}).items()
        assert (refused["status"], "'top_p'" in refused["error"], refused["seconds"] >= 0) == (400, True, True)


def test_a_fatal_error_is_such_a_line_too(run, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"log-format": "json", "prot": 1, "models": {"a": "m"}}))
    for words, form, status in (
        ([tmp_path / FORGERY, *SMALL], "text", 1),
        ([tmp_path / FORGERY, *SMALL, "--log-format=json"], "json", 1),
        (["--port=x", "--log-format", "json"], "json", 2),
        (["-ngl", "9", "--log-format", "json"], "json", 2),
        (["--config", tmp_path / "config.json"], "json", 2),
    ):
        result = run("serve", *words)
        assert (result.returncode, entries(result.stderr, form)[-1]["level"]) == (status, "error")


@pytest.mark.parametrize("form", ["text", "json"])
def test_a_refusal_quotes_its_request_to_the_client_and_not_to_the_log(braid, models, tmp_path, form):
    server = Server([braid, "serve", models / "qwen-nested", *SMALL, f"--log-format={form}"], tmp_path / "log", None)
    try:
        server.port = int(server.wait_for_log(r"listening on http://localhost:(\d+)")[1])
        for body in (b'{"messages": [{"content": "my secret\n"}]}', {"messages": "my secret"}):
            response = server.request("POST", "/v1/chat/completions", body)
            assert (response.status, b"my secret" in response.data) == (400, True)
    finally:
        server.stop()
    log = server.log.read_text()
    assert "my secret" not in log and "invalid JSON" in log and "'messages" in log


def test_generate_logs_json_too(run, models):
    result = run("generate", models / "llama", "a", "--max-tokens=1", env=os.environ | {"BRAID_LOG_FORMAT": "json"})
    assert "Generation took" in entries(result.stderr, "json")[-1]["message"]
