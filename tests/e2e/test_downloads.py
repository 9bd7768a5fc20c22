"""`braid pull`, `braid list` and `braid rm`, on a cache that huggingface_hub must find sound afterwards."""

import json
import os
import shutil
import subprocess

import pytest
from huggingface_hub import scan_cache_dir
from huggingface_hub.utils import _shared_blobs

from gguf_files import FIXTURES
from mock_hub import COMMIT, etag_of

OLD = "01d" * 13 + "0"
Q4, Q8, TOWER = "tiny-Q4_K_M.gguf", "tiny-Q8_0.gguf", "mmproj-F16.gguf"


@pytest.fixture
def gguf_hub(hub):
    names = {Q4: "qwen-vision", Q8: "qwen4-vision", TOWER: "qwen-vision.mmproj"}
    hub.files = {name: (FIXTURES / f"{fixture}.gguf").read_bytes() for name, fixture in names.items()}
    return hub


@pytest.fixture
def cli(run, hub):
    def call(*arguments, status=0, answer="", **variables):
        result = run(*arguments, env=hub.environment | variables, input=answer)
        assert result.returncode == status, result.stderr
        return result

    return call


@pytest.fixture
def listed(cli):
    return lambda: {row["name"]: row for row in json.loads(cli("list", "--json").stdout)["models"]}


def use(cli, model):
    """Runs it with no network, which leaves a packed copy."""
    return cli("generate", model, "Hi", "--raw", "--max-tokens=2", "--temperature=0", HF_HUB_OFFLINE="1").stdout


def scanned(hub):
    """The files of each commit, as huggingface_hub sees them."""
    report = scan_cache_dir(hub.cache.parent)
    assert report.warnings == []
    return {
        each.commit_hash: {file.file_name for file in each.files} for repo in report.repos for each in repo.revisions
    }


def packed_files(tmp_path):
    return list((tmp_path / ".cache" / "braid").glob("*.weights"))


def test_a_pulled_model_runs_offline_and_is_listed_with_its_packed_copy(cli, listed, hub, tmp_path):
    assert "no models" in cli("list").stdout
    cli("inspect", "owner/tiny")
    assert listed()["owner/tiny"]["state"] == "incomplete"
    cli("pull", "hf.co/owner/tiny", "owner/tiny@v1")
    use(cli, "owner/tiny")
    (packed,) = packed_files(tmp_path)
    report = json.loads(cli("list", "--json").stdout)
    assert [(row["name"], row["state"]) for row in report["models"]] == [
        ("owner/tiny", "downloaded"),
        ("owner/tiny@v1", "downloaded"),
    ]
    blobs, refs = scan_cache_dir(hub.cache.parent).size_on_disk, 2 * len(COMMIT)
    assert (report["download_bytes"], report["packed_bytes"]) == (blobs + refs, packed.stat().st_size)
    assert report["models"][0]["bytes"] == blobs + packed.stat().st_size
    assert f"{blobs / 1024:.0f} KiB" in cli("list").stdout.splitlines()[1]


def test_pull_refuses_before_the_download_and_goes_on(cli, listed, gguf_hub, models):
    assert "needs no download" in cli("pull", models / "llama", status=1).stderr
    assert "--memory" in cli("pull", "owner/tiny", "--memory", "1MiB", status=1).stderr
    assert not list(gguf_hub.cache.glob("blobs/*"))
    assert "Q2_K" in cli("pull", "owner/tiny:Q2_K", "owner/tiny:q4_k_m", "--no-vision", status=1).stderr
    assert scanned(gguf_hub) == {COMMIT: {Q4}}
    cli("pull", "owner/tiny")
    assert (scanned(gguf_hub), list(listed())) == ({COMMIT: {Q4, TOWER}}, ["owner/tiny:Q4_K_M"])


def test_rm_asks_first_and_takes_the_packed_copy_too(cli, listed, hub, tmp_path):
    cli("pull", "owner/tiny")
    use(cli, "owner/tiny")
    before = listed()
    for answer in ("", "\n", "n\n", "yesterday\n"):
        refusal = cli("rm", "owner/tiny", answer=answer, status=1).stderr
        assert all(part in refusal for part in (str(hub.cache), "packed copy", "Other programs", "nothing was deleted"))
    assert "owner/other" in cli("rm", "owner/tiny", "owner/other", "--yes", status=1).stderr
    assert listed() == before
    cli("rm", "owner/tiny", answer="Y\r\n")
    assert (listed(), scanned(hub), packed_files(tmp_path), hub.cache.exists()) == ({}, {}, [], False)


def test_rm_deletes_nothing_that_came_while_it_asked(cli, braid, gguf_hub):
    cli("pull", "owner/tiny:Q4_K_M")
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([braid, "rm", "owner/tiny"], env=gguf_hub.environment, **pipes) as asking:
        asking.stderr.readline()
        cli("pull", "owner/tiny:Q8_0")
        assert "changed meanwhile" in asking.communicate("y\n")[1]
    assert scanned(gguf_hub) == {COMMIT: {Q4, Q8, TOWER}}


def test_one_type_goes_alone(cli, listed, gguf_hub, tmp_path):
    cli("pull", "owner/tiny:Q4_K_M", "owner/tiny:Q8_0")
    use(cli, "owner/tiny:Q4_K_M")
    kept_copy, expected = packed_files(tmp_path), use(cli, "owner/tiny:Q4_K_M")
    use(cli, "owner/tiny:Q8_0")
    assert listed()["owner/tiny:Q8_0"]["download_bytes"] == len(gguf_hub.files[Q8]) + len(gguf_hub.files[TOWER])
    assert "owner/tiny:Q8_0" in cli("rm", "owner/tiny:Q6_K", "--yes", status=1).stderr
    cli("rm", "owner/tiny:q8_0", "--yes")
    assert (scanned(gguf_hub), packed_files(tmp_path)) == ({COMMIT: {Q4, TOWER}}, kept_copy)
    assert len(list(gguf_hub.cache.glob("blobs/*"))) == 2
    assert use(cli, "owner/tiny:Q4_K_M") == expected
    cli("rm", "owner/tiny:Q4_K_M", "-y")
    assert not gguf_hub.cache.exists()


def test_one_revision_goes_alone(cli, listed, hub, tmp_path):
    cli("pull", "owner/tiny", "owner/tiny@v1")
    old = shutil.copytree(hub.cache / "snapshots" / COMMIT, hub.cache / "snapshots" / OLD, symlinks=True)
    (hub.cache / "blobs" / "own").write_text("only the old commit has it")
    (old / "README.md").symlink_to("../../blobs/own")
    expected, files = use(cli, f"owner/tiny@{OLD}"), scanned(hub)[COMMIT]
    assert list(listed()) == ["owner/tiny", f"owner/tiny@{OLD}", "owner/tiny@v1"]
    cli("rm", f"owner/tiny@{OLD}", "owner/tiny@main", "--yes")
    assert (scanned(hub), (hub.cache / "blobs" / "own").exists()) == ({COMMIT: files}, False)
    assert [(name, row["packed_bytes"] > 0) for name, row in listed().items()] == [("owner/tiny@v1", True)]
    assert use(cli, "owner/tiny@v1") == expected


def test_a_blob_that_repositories_share_goes_with_the_last(cli, gguf_hub):
    cli("pull", "owner/tiny:Q4_K_M", "--no-vision")
    data, root = gguf_hub.files[Q4], gguf_hub.cache.parent
    for folder in (shutil.copytree(gguf_hub.cache, root / "models--owner--twin", symlinks=True), gguf_hub.cache):
        assert _shared_blobs.publish_blob_to_shared_store(
            blob_path=str(folder / "blobs" / etag_of(Q4, data)),
            xet_hash="a" * 64,
            cache_dir=root,
            expected_size=len(data),
        )
    assert json.loads(cli("list", "--json").stdout)["bytes"] == len(data) + 2 * len(COMMIT)
    assert cli("rm", "owner/twin", "--yes").stdout == "freed 40 B\n"
    assert scan_cache_dir(root).size_on_disk == len(data)
    assert "KiB" in cli("rm", "owner/tiny", "--yes").stdout
    assert (scanned(gguf_hub), scan_cache_dir(root).size_on_disk) == ({}, 0)


@pytest.mark.parametrize("moved", [".", "blobs", "snapshots", f"snapshots/{COMMIT}/{Q8}"])
def test_rm_follows_no_link_out_of_the_cache(cli, run, gguf_hub, tmp_path, moved):
    cli("pull", "owner/tiny:Q4_K_M", "owner/tiny:Q8_0", "--no-vision")
    inside, mine = gguf_hub.cache / moved, tmp_path / "mine"
    mine.mkdir()
    outside = mine / "moved"
    if inside.is_dir():
        inside.rename(outside)
    else:
        shutil.copy(inside, outside)
        inside.unlink()
    inside.symlink_to(outside)
    before = sorted(os.walk(mine))
    run("rm", "owner/tiny:Q8_0", "--yes", env=gguf_hub.environment)
    cli("rm", "owner/tiny", "--yes")
    assert (sorted(os.walk(mine)), os.path.lexists(gguf_hub.cache)) == (before, False)


def test_an_adapter_is_a_download_like_any_other(cli, listed, hub, models):
    hub.files = {path.name: path.read_bytes() for path in (models.with_name("adapters") / "qwen-nested").iterdir()}
    cli("generate", models / "qwen-nested", "Hi", "--max-tokens=1", "--lora=sql=owner/tiny", "--no-weight-cache")
    assert [(name, row["state"]) for name, row in listed().items()] == [("owner/tiny", "downloaded")]
    cli("rm", "owner/tiny", "--yes")
    assert (listed(), scanned(hub)) == ({}, {})


def test_showing_an_unloaded_adapter_does_not_ask_the_hub(hub, start_server, models):
    hub.files = {path.name: path.read_bytes() for path in (models.with_name("adapters") / "qwen-nested").iterdir()}
    pair = models / "qwen-nested", models / "llama"
    server = start_server(*pair, "--lora=sql=owner/tiny", "--threads=1", env=hub.environment)
    server.post("/reset")
    asked = len(hub.requests)
    assert "completion" in server.post("/api/show", model="sql")["capabilities"]
    assert len(hub.requests) == asked


def test_a_download_that_cannot_run_is_shown_without_the_servers_path(cli, hub, start_server, tmp_path):
    cli("pull", "owner/tiny")
    (hub.cache / "snapshots" / COMMIT / "config.json").write_text("{")
    response = start_server("--threads=1", env=hub.environment).request("POST", "/api/show", {"model": "owner/tiny"})
    assert (response.status, b"config.json" in response.data, bytes(tmp_path) in response.data) == (400, True, False)


def test_of_a_users_own_folder_only_the_packed_copy_goes(cli, listed, copy_model, tmp_path):
    folder = copy_model("llama")
    files = sorted(folder.iterdir())
    use(cli, folder)
    assert [(name, row["state"]) for name, row in listed().items()] == [(str(folder), "local")]
    assert "own files stay" in cli("rm", folder, "--yes").stderr
    assert "never deletes your own files" in cli("rm", folder, "--yes", status=1).stderr
    assert (sorted(folder.iterdir()), packed_files(tmp_path)) == (files, [])
