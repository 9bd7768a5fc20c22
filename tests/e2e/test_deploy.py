"""The Dockerfile and deploy/, as far as it takes no root and no image. tools/test_deploy runs them in earnest."""

import json
import os
import re
import shlex
import string
import subprocess

import pytest
import yaml

from servers import ROOT, Server

DOCKERFILE = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
UNIT = ROOT / "deploy" / "braid.service"
SERVICE, STATEFUL_SET = yaml.safe_load_all((ROOT / "deploy" / "kubernetes.yaml").read_text())
POD = STATEFUL_SET["spec"]["template"]["spec"]
[CONTAINER] = POD["containers"]
ENTRYPOINT = ["sh", ROOT / "deploy" / "entrypoint.sh"]
KEY = "a-secret"


def instruction(name):
    return re.findall(rf"^{name} (.*)", DOCKERFILE, re.MULTILINE)[-1]


def setting(name):
    [value] = re.findall(rf"^{name}=(.*)", UNIT.read_text(), re.MULTILINE)
    return value


def variables(assignments):
    return dict(word.split("=", 1) for word in shlex.split(assignments))


@pytest.fixture
def key_file(tmp_path):
    (tmp_path / "api-key").write_text(f"{KEY}\n")
    return tmp_path / "api-key"


@pytest.fixture
def here(braid, models, tmp_path):
    """The variables that differ between a deployment and a test."""
    (tmp_path / "braid").symlink_to(braid)
    return {
        "PATH": f"{tmp_path}:{os.environ['PATH']}",
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
        "BRAID_MODEL": str(models / "qwen-text"),
        "BRAID_HOST": "127.0.0.1",
        "BRAID_PORT": "0",
    }


@pytest.fixture
def assert_serves_with_the_key(here, tmp_path):
    def check(command, environment):
        server = Server(command, tmp_path / "log", environment | here)
        try:
            server.port = int(server.wait_for_log(r"listening on http://\S+:(\d+)\W")[1])
            assert server.request("GET", CONTAINER["readinessProbe"]["httpGet"]["path"]).status == 200
            assert server.request("POST", "/v1/completions", {"prompt": "Hi"}).status == 401
            server.headers = {"Authorization": f"Bearer {KEY}"}
            assert len(server.complete(prompt="Hi", max_tokens=2, ignore_eos=True)["token_ids"]) == 2
        finally:
            server.stop()

    return check


def test_the_images_command_serves_with_a_key(assert_serves_with_the_key):
    *_, script = json.loads(instruction("ENTRYPOINT"))
    assert script.endswith("/entrypoint.sh") and f"COPY deploy/entrypoint.sh {script}" in DOCKERFILE.splitlines()
    environment = variables(instruction("ENV")) | {"BRAID_API_KEY": KEY}
    assert_serves_with_the_key([*ENTRYPOINT, *json.loads(instruction("CMD"))], environment)


@pytest.mark.parametrize(
    ("words", "given", "refusal"),
    [
        (["serve"], {}, "only with a key"),
        (["serve"], {"BRAID_API_KEY": "", "BRAID_API_KEY_FILE": ""}, "only with a key"),
        (["serve"], {"BRAID_API_KEY": "\n", "BRAID_API_KEY_FILE": " "}, "only with a key"),
        (["serve", "--host", "127.0.0.1"], {}, "only with a key"),
        (["serve", "--api-key", ""], {}, "expected a key"),
        (["serve"], {"BRAID_API_KEY_FILE": "/dev/null"}, "/dev/null"),
    ],
)
def test_the_image_does_not_serve_without_a_key(here, words, given, refusal):
    result = subprocess.run([*ENTRYPOINT, *words], env=here | given, capture_output=True, text=True, timeout=30)
    assert result.returncode != 0 and refusal in result.stderr


@pytest.mark.parametrize(("given", "host"), [({}, "0.0.0.0"), ({"BRAID_HOST": "::1"}, "::1")])
def test_the_image_listens_beyond_loopback_unless_told_otherwise(tmp_path, given, host):
    (tmp_path / "braid").write_text("#!/bin/sh\nprintenv BRAID_HOST\n")  # so that no test listens there
    (tmp_path / "braid").chmod(0o755)
    environment = variables(instruction("ENV")) | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "BRAID_API_KEY": KEY}
    assert subprocess.check_output([*ENTRYPOINT, "serve"], env=environment | given, text=True) == f"{host}\n"


@pytest.mark.parametrize("words", [["--version"], ["serve", "--help"]])
def test_the_images_other_commands_need_no_key(here, run, words):
    assert subprocess.check_output([*ENTRYPOINT, *words], env=here, text=True) == run(*words, env=here).stdout


def test_the_units_command_serves_with_its_credential(assert_serves_with_the_key, key_file):
    assert setting("LoadCredential").partition(":")[0] == key_file.name
    environment = variables(setting("Environment")) | {"CREDENTIALS_DIRECTORY": str(key_file.parent)}
    assert environment["BRAID_MODEL"] and environment["XDG_CACHE_HOME"] == f"%C/{setting('CacheDirectory')}"
    assert_serves_with_the_key(shlex.split(string.Template(setting("ExecStart")).substitute(environment)), environment)


def test_systemd_finds_no_fault_in_the_unit_and_little_exposure():
    def analyze(*words):
        return subprocess.run(["systemd-analyze", *words, UNIT], capture_output=True, text=True)

    verdict = analyze("verify")
    assert verdict.returncode == 0 and UNIT.name not in verdict.stderr, verdict.stderr
    assert setting("DynamicUser") == "yes"
    assert (verdict := analyze("security", "--offline=true", "--threshold=20")).returncode == 0, verdict


def test_the_pods_command_serves_with_its_secret(assert_serves_with_the_key, key_file):
    environment = variables(instruction("ENV")) | {each["name"]: each["value"] for each in CONTAINER["env"]}
    assert environment["BRAID_MODEL"]
    [secret] = (volume["name"] for volume in POD["volumes"] if "secret" in volume)
    [folder] = (mount["mountPath"] for mount in CONTAINER["volumeMounts"] if mount["name"] == secret)
    environment["BRAID_API_KEY_FILE"] = environment["BRAID_API_KEY_FILE"].replace(folder, str(key_file.parent))
    assert_serves_with_the_key([*ENTRYPOINT, *CONTAINER["args"]], environment)


def test_the_manifest_agrees_with_the_image(run):
    assert CONTAINER["image"] == f"braid:{run('--version').stdout.split()[-1]}"
    assert "{runAsUser}:{runAsGroup}".format(**POD["securityContext"]) == instruction("USER")
    assert "0" not in instruction("USER").split(":") and POD["securityContext"]["runAsNonRoot"] is True

    image = variables(instruction("ENV"))
    [port], [served] = CONTAINER["ports"], SERVICE["spec"]["ports"]
    assert str(port["containerPort"]) == image["BRAID_PORT"] == instruction("EXPOSE")
    probed = CONTAINER["readinessProbe"]["httpGet"]["port"], CONTAINER["livenessProbe"]["tcpSocket"]["port"]
    assert {served["targetPort"], *probed} == {port["name"]}
    assert POD["enableServiceLinks"] is False  # or the Service, by its name, sets BRAID_PORT
    health = CONTAINER["readinessProbe"]["httpGet"]["path"]
    assert f"http://localhost:$BRAID_PORT{health}" in shlex.split(instruction("HEALTHCHECK"))
    labels = STATEFUL_SET["spec"]["template"]["metadata"]["labels"]
    assert SERVICE["spec"]["selector"] == STATEFUL_SET["spec"]["selector"]["matchLabels"] == labels

    [claim] = STATEFUL_SET["spec"]["volumeClaimTemplates"]
    assert {"name": claim["metadata"]["name"], "mountPath": image["XDG_CACHE_HOME"]} in CONTAINER["volumeMounts"]
    assert image["XDG_CACHE_HOME"] == instruction("VOLUME")


def test_a_drain_fits_in_the_time_that_systemd_and_kubernetes_give(run):
    drain_seconds = int(re.search(r"--drain-timeout.*?default: (\d+)", run("serve", "--help").stdout, re.DOTALL)[1])
    _, pause_seconds = CONTAINER["lifecycle"]["preStop"]["exec"]["command"]
    assert drain_seconds < int(setting("TimeoutStopSec"))
    assert drain_seconds + int(pause_seconds) < POD["terminationGracePeriodSeconds"]
