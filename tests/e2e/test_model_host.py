"""Loads, resets and failures of a server's models, and what /health and /metrics say meanwhile."""

import contextlib
import json

import pytest
from prometheus_client.parser import text_string_to_metric_families

from conversations import metrics, wait_for
from sockets import connect, post_bytes, response_from

ASK = {"prompt": list(range(80)), "max_tokens": 2, "ignore_eos": True}
ENDLESS = {"prompt": "a", "max_tokens": 90_000, "ignore_eos": True, "stream": True}


@pytest.fixture
def hub_server(start_server, hub):
    return start_server("--threads=1", "--cache-memory", "16MiB", env=hub.environment)


def health(server):
    return server.request("GET", "/health").status


def test_resets_during_streams_load_no_second_engine(start_server, model_with):
    server = start_server(model_with(), "--threads", 1, "--cache-memory", "256MiB")

    def cached():
        return server.post("/v1/completions", **ASK)["usage"]["prompt_tokens_details"]["cached_tokens"]

    with contextlib.ExitStack() as stack:
        for _ in range(3):
            assert response_from(stack.enter_context(connect(server, post_bytes(ENDLESS)))).status == 200
            server.post("/reset")
            assert cached() == 0 < cached()
        assert (server.log.read_text().count("loaded in"), metrics(server)["braid_requests_running"]) == (1, 3)
    server.wait_for_log("unloading")
    assert cached() == 0


@pytest.mark.parametrize("asks_first", [False, True])
def test_a_failed_reload_is_the_servers_fault_and_health_says_so(start_server, copy_model, asks_first):
    folder = copy_model("llama")
    server = start_server(folder, "--served-model-name", "tiny")
    config = (folder / "config.json").read_text()
    (folder / "config.json").write_text("{")
    server.post("/reset")
    assert asks_first or health(server) == 503
    response = server.request("POST", "/v1/completions", ASK)
    assert (response.status, folder.parent.name.encode() in response.data, health(server)) == (503, False, 503)
    server.wait_for_log("cannot be loaded: .*config.json")
    (folder / "config.json").write_text(config)
    wait_for(lambda: health(server) == 200)
    assert server.request("POST", "/v1/completions", ASK).status == 200


def test_a_bad_download_is_refused_without_the_servers_path(hub_server, hub, tmp_path):
    hub.files["config.json"] = b"{"
    response = hub_server.request("POST", "/v1/completions", ASK | {"model": "owner/tiny"})
    message = json.loads(response.data)["error"]["message"]
    assert (response.status, "config.json" in message, str(tmp_path) in message) == (400, True, False)


def test_a_download_blocks_no_other_load_and_ends_with_its_client(hub_server, hub):
    hub_server.post("/v1/completions", model="owner/tiny", **ASK)
    hub_server.post("/reset")
    hub.requests.clear()
    hub.held_paths = "/v1/"
    hub.gate.clear()
    with connect(hub_server, post_bytes(ASK | {"model": "owner/tiny@v1"})):
        wait_for(lambda: hub.requests)
        with connect(hub_server, post_bytes(ASK | {"model": "owner/tiny"})) as other:
            other.settimeout(8)
            assert response_from(other).status == 200
    hub_server.wait_for_log("nobody waits for owner/tiny@v1")
    hub.gate.set()
    hub_server.post("/v1/completions", model="owner/tiny@v1", **ASK)


def test_each_model_has_its_own_counters_and_none_goes_back(hub_server):
    def requests():
        families = text_string_to_metric_families(hub_server.request("GET", "/metrics").data.decode())
        samples = [sample for family in families for sample in family.samples]
        assert all("model" in sample.labels for sample in samples)
        return {each.labels["model"]: each.value for each in samples if each.name == "braid_requests_total"}

    for model in ("owner/tiny", "owner/tiny", "owner/tiny", "owner/tiny@v1"):
        hub_server.post("/v1/completions", model=model, **ASK)
    assert requests() == {"owner/tiny": 3, "owner/tiny@v1": 1}
    hub_server.post("/reset")
    hub_server.post("/v1/completions", model="owner/tiny", **ASK)
    assert requests() == {"owner/tiny": 4, "owner/tiny@v1": 1}
    assert metrics(hub_server)["braid_generated_tokens_total"] == 10


def test_health_is_503_while_the_queue_is_full(start_server, model_with):
    server = start_server(model_with(), "--threads", 1)
    with contextlib.ExitStack() as crowd:
        for _ in range(512):
            crowd.enter_context(connect(server, post_bytes(ENDLESS | {"n": 128, "stream": False})))
        wait_for(lambda: health(server) == 503)
        assert server.request("POST", "/v1/completions", ASK).status == 503
    wait_for(lambda: health(server) == 200)
