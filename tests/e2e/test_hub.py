"""Downloads, from a hub on loopback."""

import http.client
import json
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from gguf_files import FIXTURES, Gguf
from mock_hub import COMMIT, etag_of, url_of
from real_models import downloaded

SHARD = "model.safetensors-00001-of-00002.safetensors"
SIDE_FILES = [f"{kind}-Q4_K_M.gguf" for kind in ("mmproj", "imatrix", "dflash", "eagle3", "dspark")] + [
    "t.imatrix.gguf"
]


@pytest.fixture
def ask(run, hub):
    return lambda model="owner/tiny", **variables: run(
        "generate", model, "Hello", "--temperature=0", "--max-new-tokens", 4, env=hub.environment | variables
    )


@pytest.fixture
def answer(run, models):
    return run("generate", models / "qwen-nested", "Hello", "--temperature=0", "--max-new-tokens", 4).stdout


def run_huggingface_hub(hub, code):
    command = [sys.executable, "-c", f"from huggingface_hub import hf_hub_download as get\n{code}"]
    environment = hub.environment | {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_XET": "1"}
    return subprocess.run(command, env=environment, check=True, capture_output=True, text=True).stdout


def test_only_what_is_needed_is_fetched_and_only_once(hub, ask, answer, run):
    assert run("inspect", "owner/tiny", env=hub.environment).returncode == 0
    assert hub.sent_bytes[SHARD] == 8 + int.from_bytes(hub.files[SHARD][:8], "little")
    first = ask()
    assert (first.stdout, SHARD in first.stderr) == (answer, True)
    assert not any("reference.json" in request["path"] for request in hub.requests)
    hub.requests.clear()
    assert (ask().stdout, hub.downloads()) == (answer, [])


def test_huggingface_hub_reads_what_braid_fetched(hub, ask):
    ask()
    path = run_huggingface_hub(hub, f"print(get('owner/tiny', '{SHARD}', local_files_only=True))").strip()
    assert path == str(hub.cache / "snapshots" / COMMIT / SHARD)


def test_braid_reads_what_huggingface_hub_fetched(hub, ask, answer):
    run_huggingface_hub(hub, f"for name in {list(hub.files)}: get('owner/tiny', name)")
    hub.requests.clear()
    assert (ask(HF_HUB_OFFLINE="1").stdout, hub.requests) == (answer, [])


@pytest.mark.parametrize("name", ["owner/tiny@v1", f"owner/tiny@{COMMIT}", "old/name"])
def test_revisions_and_renamed_repositories_are_followed(ask, answer, name):
    assert ask(name).stdout == answer


def test_the_token_never_leaves_the_hubs_origin(hub, ask, answer):
    assert ask(HF_TOKEN="secret").stdout == answer
    seen = {(request["at_store"], request.get("Authorization")) for request in hub.requests}
    assert seen == {(False, "Bearer secret"), (True, None)}


def test_a_cut_transfer_resumes(hub, ask, answer):
    hub.cut_after = 30000
    assert ask().stdout == answer
    assert "bytes=30000-" in [request.get("Range") for request in hub.downloads()]


def test_a_file_is_asked_for_in_ranges_that_the_store_will_send(hub, ask, answer):
    hub.longest_reply = 2**20
    assert ask().stdout == answer
    assert "bytes=0-" in [request.get("Range") for request in hub.downloads() if request["at_store"]]


def test_a_very_large_file_is_asked_for_in_pieces(hub, ask, tmp_path):
    if shutil.disk_usage(tmp_path).free < 10 * 2**30:
        pytest.skip("braid would refuse it for lack of disk")
    hub.longest_reply, hub.claimed_sizes = 2**20, {SHARD: 2**33 + 1}
    assert "HTTP 400" in ask().stderr
    assert hub.requests[-1]["Range"] == f"bytes=0-{2**33 - 1}"


@pytest.mark.parametrize("honours_range", [True, False])
def test_a_later_run_resumes_or_starts_again(hub, ask, answer, honours_range):
    hub.honours_range = honours_range
    (hub.cache / "blobs").mkdir(parents=True)
    (hub.cache / "blobs" / f"{etag_of(SHARD, hub.files[SHARD])}.incomplete").write_bytes(hub.files[SHARD][:777])
    assert ask().stdout == answer
    assert "bytes=777-" in [request.get("Range") for request in hub.downloads()]


def test_damaged_bytes_are_refused_and_not_kept(hub, ask, answer):
    hub.tamper = lambda data: data[:-1] + bytes([data[-1] ^ 1])
    result = ask()
    assert (result.returncode, "checksum" in result.stderr.splitlines()[-1]) == (1, True)
    hub.tamper = bytes
    assert ask().stdout == answer


@pytest.mark.parametrize(
    ("status", "headers", "words"),
    [
        (401, {}, "not found, or is private"),
        (403, {"X-Error-Code": "GatedRepo"}, "gated"),
        (404, {"X-Error-Code": "RevisionNotFound"}, "no such revision"),
        (200, {"X-Repo-Commit": "../..", "ETag": "a"}, "invalid X-Repo-Commit"),
        (302, {"Location": "/owner/tiny/resolve/main/config.json"}, "redirects more than"),
    ],
)
def test_a_refusal_is_explained(hub, ask, status, headers, words):
    hub.refusals = [(status, headers)] * 50
    result = ask()
    assert (result.returncode, result.stdout, words in result.stderr) == (1, "", True)


def test_a_passing_failure_is_retried_and_a_lasting_one_uses_the_cache(hub, ask, answer):
    hub.refusals = [(503, {})]
    assert ask().stdout == answer
    hub.refusals = [(503, {})] * 50
    result = ask()
    assert (result.stdout, "using the cached copy" in result.stderr) == (answer, True)


def test_only_the_default_model_is_replaced(hub, run, ask):
    hub.repository = "HuggingFaceTB/SmolLM2-135M-Instruct"
    assert ask("Qwen/Qwen3.5-0.8B").returncode == 1
    result = run("generate", "--samples", 5, "--max-new-tokens", 2, env=hub.environment)
    assert result.stdout.count("\n") == 5
    assert f"Qwen/Qwen3.5-0.8B was refused or cannot be reached, so {hub.repository} is used" in result.stderr


@pytest.fixture
def gguf_hub(hub, tmp_path):
    model = Gguf("qwen-nested")
    model.write(tmp_path / "tiny-Q6_K.gguf", split_max_tensors=30)
    whole = model.write(tmp_path / "whole.gguf").read_bytes()
    hub.files = dict.fromkeys([*SIDE_FILES, "tiny-UD-Q4_K_M.gguf", "tiny-Q4_K_M_L.gguf"], b"wrong")
    hub.files |= {"tiny-Q4_K_M.gguf": whole} | {
        f"Q6_K/{path.name}": path.read_bytes() for path in tmp_path.glob("tiny*")
    }
    return hub


@pytest.mark.parametrize(("wanted", "parts"), [("tiny-Q4_K_M.gguf", 1), ("q4_k_m", 1), ("Q6_K", 2)])
def test_a_gguf_file_is_found_by_name_or_type_and_then_offline(gguf_hub, ask, tmp_path, wanted, parts):
    expected = ask(tmp_path / "whole.gguf").stdout
    assert ask(f"owner/tiny:{wanted}").stdout == expected != ""
    assert len(list((gguf_hub.cache / "blobs").iterdir())) == parts
    assert ask(f"owner/tiny@main:{wanted}", HF_HUB_OFFLINE="1").stdout == expected


@pytest.mark.parametrize("wanted", ["Q4_K", "other.gguf", "dflash-Q4_K_M.gguf"])
def test_a_repositorys_gguf_files_are_offered(gguf_hub, ask, wanted):
    result = ask(f"owner/tiny:{wanted}")
    offered = result.stderr.partition("it has ")[2]
    assert (result.returncode, "tiny-Q4_K_M.gguf" in offered) == (1, True)
    assert not any(name in offered for name in SIDE_FILES)


@pytest.mark.parametrize("leftovers", [[], ["config.json"], ["config.json", "model.safetensors.index.json"]])
def test_a_repository_with_no_type_takes_q4_k_m(gguf_hub, ask, models, tmp_path, leftovers):
    gguf_hub.files |= {name: (models / "qwen-nested" / name).read_bytes() for name in leftovers}
    gguf_hub.files["MTP/mtp-Q4_K_M.gguf"] = b"wrong"
    expected = ask(tmp_path / "whole.gguf").stdout
    result = ask()
    assert (result.stdout, "tiny-Q4_K_M.gguf is used" in result.stderr) == (expected, True)
    assert ask(HF_HUB_OFFLINE="1").stdout == expected != ""


@pytest.mark.parametrize(
    ("names", "taken"),
    [
        (["a-BF16", "a-Q8_0", "a-IQ2_M", "a-Q4_K_S"], "a-Q4_K_S"),
        (["a-F16", "a-MXFP4"], "a-MXFP4"),
        (["a-Q8_0", "a-imatrix", "a-Q4_K_M-imatrix"], "a-Q4_K_M-imatrix"),
        (["mtp-a", "a-model"], "a-model"),
    ],
)
def test_without_q4_k_m_the_nearest_type_is_taken(hub, run, names, taken):
    hub.files = {f"{name}.gguf": (FIXTURES / "qwen3.gguf").read_bytes() for name in names}
    assert run("inspect", "owner/tiny", env=hub.environment).returncode == 0
    assert list(hub.sent_bytes) == [f"{taken}.gguf"]


@pytest.mark.parametrize(
    ("name", "revision", "file"),
    [
        ("hf.co/owner/tiny:Q6_K", "main", "Q6_K/"),
        ("hf.co/owner/tiny:latest", "main", "tiny-Q4_K_M"),
        ("huggingface.co/owner/tiny@v1:Q6_K", "v1", "Q6_K/"),
        ("https://huggingface.co/owner/tiny/", "main", "tiny-Q4_K_M"),
        ("https://huggingface.co/owner/tiny?library=llama.cpp#usage", "main", "tiny-Q4_K_M"),
        ("https://www.huggingface.co/owner/tiny/tree/v1", "v1", "tiny-Q4_K_M"),
        ("https://huggingface.co/owner/tiny/tree/main/Q6_K", "main", "Q6_K/"),
        ("https://huggingface.co/owner/tiny/blob/main/README.md", "main", "tiny-Q4_K_M"),
        ("hf.co/owner/tiny/blob/main/Q6_K/tiny-Q6_K-00002-of-00002.gguf", "main", "Q6_K/"),
        ("https://hf.co/owner/tiny/resolve/v1/Q6_K/tiny-Q6_K-00001-of-00002.gguf?download=true", "v1", "Q6_K/"),
        ("https://huggingface.co/owner/tiny?show_file_info=Q6_K%2Ftiny-Q6_K-00001-of-00002.gguf", "main", "Q6_K/"),
        ("{mirror}/owner/tiny/tree/v1/Q6_K", "v1", "Q6_K/"),
    ],
)
def test_an_address_names_a_model(gguf_hub, run, name, revision, file):
    result = run("inspect", name.format(mirror=url_of(gguf_hub.front)), env=gguf_hub.environment)
    assert result.returncode == 0, result.stderr
    assert f"/{revision}" in gguf_hub.requests[0]["path"]
    assert {sent[: len(file)] for sent in gguf_hub.sent_bytes} == {file}


@pytest.mark.parametrize("name", ["https://hf.co/datasets/owner/tiny", "hf.co/owner/tiny/blob/main/%2E%2E/a.gguf?"])
def test_another_address_names_none(hub, ask, name):
    assert ("nor a hub id" in ask(name).stderr, hub.requests) == (True, [])


def test_a_server_takes_an_address_for_the_id(hub, start_server):
    server = start_server("--log-level=info", env=hub.environment)
    reply = server.post("/v1/completions", model="https://hf.co/owner/tiny/tree/main", prompt="a", max_tokens=1)
    assert (reply["model"], len(reply["choices"])) == ("owner/tiny", 1)


def test_a_new_commit_costs_neither_another_packed_file_nor_an_older_download(gguf_hub, ask, run, tmp_path):
    expected = ask("owner/tiny:Q4_K_M").stdout
    [packed] = (tmp_path / ".cache" / "braid").iterdir()
    written = packed.stat().st_mtime_ns
    (gguf_hub.cache / "snapshots" / COMMIT).rename(gguf_hub.cache / "snapshots" / ("0" * 40))
    assert ask("owner/tiny:Q4_K_M", HF_HUB_OFFLINE="1").stdout == expected
    assert (list(packed.parent.iterdir()), packed.stat().st_mtime_ns) == ([packed], written)
    ask("owner/tiny:Q6_K")
    run("cache", "clear", "owner/tiny:Q6_K", env=gguf_hub.environment)
    assert list(packed.parent.iterdir()) == [packed]


def log_in(hub, hours_left):
    run_huggingface_hub(
        hub,
        "from huggingface_hub.utils._auth import _save_token as save\n"
        "save('hf_other', 'another one')\n"
        f"save('hf_old', 'oauth-me', refresh_token='a+b=%', expires_at={int(time.time() + 3600 * hours_left)})",
    )
    file = Path(hub.environment["HF_HOME"]) / "token"
    file.write_text("hf_old")
    return file


def tokens_sent(hub):
    return {request.get("Authorization") for request in hub.requests} - {None}


def test_a_login_that_expires_is_renewed_as_huggingface_hub_does(hub, ask, answer):
    hub.login_answer = (200, {"access_token": "hf_new", "refresh_token": "next", "expires_in": 30 * 86400})
    log_in(hub, 23)
    run_huggingface_hub(hub, "from huggingface_hub import get_token; get_token()")
    theirs = hub.requests.pop()
    file = log_in(hub, 23)
    assert ask().stdout == answer
    assert [(request["path"], request["form"]) for request in hub.requests if "form" in request] == [
        (theirs["path"], theirs["form"])
    ]
    assert (tokens_sent(hub), file.stat().st_mode & 0o077) == ({"Bearer hf_new"}, 0)
    code = "from huggingface_hub.utils import _auth as a; import json\n"
    token, stored = json.loads(
        run_huggingface_hub(hub, code + "print(json.dumps([a.get_token(), a._read_stored_tokens_full()]))")
    )
    assert int(stored["oauth-me"].pop("expires_at")) == pytest.approx(time.time() + 30 * 86400, abs=600)
    assert (token, stored) == (
        "hf_new",
        {"another one": {"hf_token": "hf_other"}, "oauth-me": {"hf_token": "hf_new", "refresh_token": "next"}},
    )


def test_a_login_is_left_alone_unless_it_can_and_must_be_renewed(hub, ask, answer):
    file = log_in(hub, -1)
    assert ask(HF_TOKEN="hf_old").stdout == answer
    assert not any("form" in request for request in hub.requests)
    hub.login_answer = (400, {"error": "invalid_grant"})
    result = ask()
    assert (result.stdout, "hf auth login" in result.stderr, file.read_text()) == (answer, True, "hf_old")
    hub.requests.clear()
    log_in(hub, 25)
    assert (ask().stdout, tokens_sent(hub)) == (answer, {"Bearer hf_old"})
    assert not any("form" in request for request in hub.requests)


def test_health_is_503_until_the_model_is_ready(hub, braid):
    def health():
        client = http.client.HTTPConnection("localhost", port, timeout=60)
        client.request("GET", "/health")
        return client.getresponse().status

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    hub.gate.clear()
    with subprocess.Popen([braid, "serve", "owner/tiny", "--port", str(port)], env=hub.environment) as process:
        try:
            while not hub.requests and process.poll() is None:
                time.sleep(0.01)
            assert health() == 503
            hub.gate.set()
            while (status := health()) == 503:
                time.sleep(0.01)
            assert status == 200
        finally:
            process.terminate()


@pytest.mark.parametrize(
    ("hub_is_down", "outcome"), [(False, AssertionError), (True, pytest.skip.Exception)], ids=["client", "hub"]
)
def test_a_test_of_a_real_model_fails_by_the_client_and_is_skipped_by_the_hub(
    hub, run, monkeypatch, hub_is_down, outcome
):
    for name, value in (hub.environment | {"HF_HUB_OFFLINE": "0"}).items():
        monkeypatch.setenv(name, value)
    hub.refusals += [(403, {})] * (2 if hub_is_down else 1)  # braid asks first, and the witness second
    with pytest.raises((AssertionError, pytest.skip.Exception), match="403") as raised:
        downloaded(run, "owner/tiny")
    assert raised.type is outcome
