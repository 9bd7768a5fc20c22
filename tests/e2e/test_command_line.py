"""The BRAID_* variables, and the advice for a word that is mistyped or another server's."""

import json
import os
import socket

import pytest

from mock_hub import MockHub
from pooling import POOLING
from servers import ROOT

SMALL = ("--threads=1", "--cache-memory=8MiB")


@pytest.fixture
def serve(launch_server):
    """serve(*words, **variables) starts a server with no other model or address."""

    def start(*words, **variables):
        return launch_server(*SMALL, *words, env=os.environ | {name: str(value) for name, value in variables.items()})

    return start


@pytest.fixture
def fails(run, tmp_path):
    """fails(*words, status=2, **variables) returns the messages of a run that has no hub."""

    def messages(*words, status=2, **variables):
        environment = os.environ | {"HF_HOME": str(tmp_path / "hf"), "HF_HUB_OFFLINE": "1"} | variables
        result = run(*words, env=environment, cwd=ROOT / "tests" / "fixtures", input="")
        assert (result.returncode, result.stdout) == (status, ""), result.stderr
        return result.stderr

    return messages


def served(server):
    return [model["id"] for model in json.loads(server.request("GET", "/v1/models").data)["data"]]


def test_variables_name_the_model_and_the_address_and_flags_win(serve, models, tmp_path):
    llama, qwen = str(models / "llama"), str(models / "qwen2")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = serve(BRAID_MODEL=llama, BRAID_HOST="127.0.0.1", BRAID_PORT=port)
    assert (server.url, served(server)) == (f"http://127.0.0.1:{port}", [llama])

    unfit = {"BRAID_MODEL": llama, "BRAID_HOST": "no host", "BRAID_PORT": "none"}
    assert served(serve(qwen, "--host=localhost", "--port=0", **unfit)) == [qwen]
    (tmp_path / "config.json").write_text(json.dumps({"host": "localhost", "port": 0, "models": {"own": qwen}}))
    assert served(serve("--config", tmp_path / "config.json", **unfit)) == ["own"]


def test_an_empty_variable_and_kubernetes_address_count_as_not_set(fails):
    # No machine has this interface, so the error shows the port without taking it.
    for value in ("", "tcp://127.0.0.1:80"):
        assert "at port 8000" in fails("serve", "--host=::1%absent", status=1, BRAID_PORT=value)
    assert "MODEL is required" in fails("inspect", BRAID_MODEL=" ")


@pytest.mark.parametrize(
    ("variable", "value", "status"),
    [
        ("BRAID_PORT", "70000", 2),
        ("BRAID_HOST", "::1%absent", 1),
        ("BRAID_MODEL", "./absent", 1),
        ("BRAID_MODEL", "--help", 2),
        ("BRAID_API_KEY_FILE", "absent", 2),
        ("BRAID_LOG_FORMAT", "xml", 2),
        ("BRAID_LOG_LEVEL", "loud", 2),
    ],
)
def test_a_bad_variable_is_named(fails, variable, value, status):
    last = fails("serve", status=status, **{"BRAID_PORT": "0", variable: value}).splitlines()[-1]
    assert variable in last and value in last


def test_a_variable_that_a_flag_overrules_is_not_blamed(fails):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        last = fails("serve", "--port", port, status=1, BRAID_PORT=port[:2], BRAID_HOST="127.0.0.1").splitlines()[-1]
    assert "cannot listen" in last and "BRAID_HOST" in last and "BRAID_PORT" not in last


@pytest.mark.parametrize("variable", ["BRAID_API_KEY", "BRAID_API_KEY_FILE"])
def test_a_blank_key_stops_a_server_that_admits_others(serve, fails, models, variable):
    # No machine has this address, so nothing listens beyond loopback even if the check is lost.
    for flag in ("--host=192.0.2.1", "--allowed-host=chat.example", "--enable-cors"):
        assert f"{variable} is blank" in fails("serve", "./absent", "--port=0", flag, status=1, **{variable: " "})
    local = serve(models / "llama", "--port=0", **{variable: ""})
    assert local.request("GET", "/version").status == 200 and "demands no key" in local.log.read_text()
    guarded = serve(models / "llama", "--port=0", "--enable-cors", "--api-key=k", **{variable: ""})
    assert guarded.request("GET", "/version").status == 401


def test_with_the_variable_the_first_word_is_a_prompt_unless_it_looks_like_a_model(run, models):
    def output(*words, model=""):
        result = run(*words, env=os.environ | {"BRAID_MODEL": str(model)}, input="")
        assert result.returncode == 0, result.stderr
        return result.stdout

    qwen, flags = models / "qwen-nested", ("--max-tokens=3", "--temperature=0", *SMALL)
    for command, texts in (("generate", ["Hi", "a/b"]), ("generate", ["--", "a/b"]), ("chat", ["this and/or that"])):
        expected = output(command, qwen, *flags, *texts)
        assert output(command, *flags, *texts, model=qwen) == expected
        assert output(command, qwen, *flags, *texts, model="./absent") == expected
    ranker = POOLING / "bert-ranker"
    assert output("rerank", "cat", "dog", model=ranker) == output("rerank", ranker, "cat", "dog")
    assert output("inspect", model=qwen) == output("inspect", qwen)


def test_with_the_variable_a_name_with_a_tag_is_no_prompt(fails, models):
    assert "qwen3.5:0.8b" in fails("generate", "qwen3.5:0.8b", "Hi", status=1, BRAID_MODEL=str(models / "llama"))


@pytest.mark.parametrize("line", ["--api-key=secret serve", "serve --api-kye=secret"])
def test_a_misplaced_key_is_not_repeated(fails, line):
    assert "secret" not in fails(*line.split())


def test_the_variable_never_says_what_to_delete(fails):
    assert "MODEL is required" in fails("rm", "--yes", BRAID_MODEL="owner/tiny")


def test_keys_come_from_a_file_or_a_variable(serve, fails, models, tmp_path):
    (tmp_path / "keys").write_bytes(b"\xef\xbb\xbfone\r\n\n# a comment\n two \n")

    def admitted(*flags):
        variables = {"BRAID_API_KEY_FILE": tmp_path / "keys", "BRAID_API_KEY": "three"}
        server = serve(models / "llama", "--port=0", *flags, **variables)
        keys = ["one", "two", "three", "four", "# a comment", ""]
        return [key for key in keys if server.request("GET", "/version", None, {"x-api-key": key}).status == 200]

    assert admitted() == ["one", "two", "three"]
    assert admitted("--api-key=four") == ["four"]
    (tmp_path / "keys").write_text("\n# none\n")
    assert "holds no key" in fails("serve", "--port=0", "--api-key-file", tmp_path / "keys")
    assert "--api-key: expected a key" in fails("serve", "--api-key=", "--port=0")


@pytest.mark.parametrize(
    ("line", "meant", "status"),
    [
        ("sevre", "serve", 2),
        ("run m", "chat", 2),
        ("--verison", "--version", 2),
        ("serve m --prot=80", "--port", 2),
        ("serve m -port 80", "--port", 2),
        ("serve m --max_model_len 9", "--max-model-len", 2),
        ("serve m --cors", "--enable-cors", 2),
        ("generate m hi --temprature 0", "--temperature", 2),
        ("generate m hi -output a", "--output", 2),
        ("chat m --dtype flaot32", "float32", 2),
        ("chat m --device CUDA", "cuda", 2),
        ("completion bsah", "bash", 2),
        ("inspect models/lama", "models/llama", 1),
        ("serve --port=0 ./modles/qwen-nestd/", "./models/qwen-nested", 1),
        ("embed pooling/bert-maen.gguf a", "pooling/bert-mean.gguf", 1),
        ("chat qwen3.5:4b", "Qwen/Qwen3.5-4B", 1),
        ("generate Qwen/Qwen3.5-0,8B hi", "Qwen/Qwen3.5-0.8B", 1),
        ("pull unsloht/Qwen3.5-4B-GGUF:Q8_0", "unsloth/Qwen3.5-4B-GGUF:Q8_0", 1),
    ],
)
def test_a_mistyped_word_gets_a_suggestion(fails, line, meant, status):
    [message] = fails(*line.split(), status=status).splitlines()
    assert f"did you mean '{meant}'?" in message


def test_a_word_that_is_right_or_far_from_all_gets_none(fails):
    for line, status in (("serve m --zzzzzz", 2), ("inspect Qwen/Qwen3.5-4B", 1), ("inspect ./zzzzzz", 1)):
        assert "did you mean" not in fails(*line.split(), status=status)
    assert "only of serve" in fails("chat", "m", "--port", "1")


def test_a_mistyped_key_download_or_chat_command_gets_one_too(run, fails, models, tmp_path):
    (tmp_path / "config.json").write_text('{"models": {"a": {"model": "m", "temprature": 1}}}')
    assert "did you mean 'temperature'?" in fails("serve", "--config", tmp_path / "config.json")
    assert "did you mean '/retry'?" in run("chat", models / "qwen-nested", *SMALL, input="/rerty\n").stderr
    with MockHub(models / "llama").for_home(tmp_path) as hub:
        assert run("pull", env=hub.environment | {"BRAID_MODEL": "owner/tiny"}).returncode == 0
    for command in ("inspect", "rm"):
        assert "did you mean 'owner/tiny'?" in fails(command, "owner/tniy", status=1)


def test_a_mistyped_model_adapter_or_route_gets_one_in_its_404(serve, models):
    adapter = f"tuned-sql={ROOT}/tests/fixtures/adapters/qwen-nested"
    several = serve(
        models / "llama", models / "qwen2", "--served-model-name=chat", "--served-model-name=coder", "--port=0"
    )
    one = serve(models / "qwen-nested", "--lora", adapter, "--port=0")
    for server, path, model, meant in (
        (several, "/v1/completions", "codre", "coder"),
        (several, "/api/show", "caht:latest", "chat"),
        (several, "/v1/chat/completion", "chat", "/v1/chat/completions"),
        (several, "/v1/version", "chat", "/version"),
        (several, "/docs", "chat", "/openapi.json"),
        (one, "/v1/completions", "tuned-sqll", "tuned-sql"),
        (serve("--port=0", HF_HUB_OFFLINE=1), "/v1/completions", "Qwen/Qwen35-0.8B", "Qwen/Qwen3.5-0.8B"),
    ):
        response = server.request("POST", path, {"model": model, "prompt": "a"})
        assert (response.status, f"did you mean '{meant}'?" in response.data.decode()) == (404, True), response.data
    assert "did you mean 'coder'?" in several.request("GET", "/v1/models/codre").data.decode()
    assert one.complete(model="gpt-4o", prompt="a", max_tokens=1)


FOREIGN = {
    "-m x.gguf": "MODEL",
    "-hf a/b": "owner/name",
    "-c 4096": "--max-model-len",
    "--ctx-size=4096": "--max-model-len",
    "-ngl 99": "--gpu-layers",
    "-np 4": "no need",
    "-t 8": "--threads",
    "--jinja": "no need",
    "--temp 0.7": "--temperature",
    "-fa on": "no need",
    "-ctk q8_0": "--kv-cache-dtype",
    "--gpu-memory-utilization 0.9": "--gpu-memory,",
    "--tensor_parallel_size=2": "one card",
    "--enable-prefix-caching": "no need",
    "--tool-call-parser hermes": "no need",
    "--max-num-seqs -1": "no need",
}


@pytest.mark.parametrize("command", [["serve"], ["generate"], []])
def test_each_flag_of_another_server_gets_its_line(fails, command):
    lines = fails(*command, *" ".join(FOREIGN).split(), "--max-model-len", "9").splitlines()[0 if command else 1 :]
    for line, (typed, advice) in zip(lines, FOREIGN.items(), strict=True):
        assert typed.replace("=", " ").split()[0] in line and advice in line


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("-v", "use --version"),
        ("serve m -p 80", "use --port"),
        ("chat m -p Hi", "use a prompt after MODEL"),
        ("bench m -p 512", "use --prompt-tokens"),
        ("bench m -n 128", "use --new-tokens"),
        ("rm m -f", "use --yes"),
        ("list -a", "unknown option '-a'"),
        ("serve m --gpu-layers -1", "number or all"),
    ],
)
def test_the_advice_fits_the_command(fails, line, advice):
    assert advice in fails(*line.split()).splitlines()[-1]


def test_a_seed_of_minus_one_is_random(run, models):
    flags = ("Hi", "--seed=5", "--seed=-1", "--temperature=9", "--max-tokens=30", "--ignore-eos", *SMALL)
    first, second = (json.loads(run("generate", models / "qwen-nested", *flags).stdout) for _ in range(2))
    assert first["token_ids"] != second["token_ids"]


def test_a_value_may_look_like_such_a_flag_or_be_empty(run, models):
    flags = ("--stop", "-ngl", "--max-tokens=1", "-n2", *SMALL)
    result = run("generate", models / "qwen-nested", "--system=", "Hi", *flags)
    assert len(result.stdout.splitlines()) == 2, result.stderr


def test_a_pull_fails_without_the_vision_tower_that_the_repository_has(run, models, tmp_path):
    files = {"tiny-Q4_K_M.gguf": "qwen-vision.gguf", "mmproj-F16.gguf": "qwen-vision.mmproj.gguf"}
    with MockHub(models / "llama").for_home(tmp_path) as hub:
        hub.files = {name: (models.parent / "gguf" / source).read_bytes() for name, source in files.items()}
        hub.claimed_sizes["mmproj-F16.gguf"] = 2**50
        result = run("pull", "owner/tiny", env=hub.environment)
        assert (result.returncode, result.stdout, "mmproj-F16.gguf" in result.stderr.splitlines()[-1]) == (1, "", True)
        assert run("pull", "owner/tiny", "--no-vision", env=hub.environment).returncode == 0
        hub.claimed_sizes.clear()
        assert run("pull", "owner/tiny", env=hub.environment).returncode == 0
