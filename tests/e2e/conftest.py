"""What the end-to-end tests share: the program, the tiny models and running servers."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

import scripted_model
from browser import chromium, open_page  # noqa: F401 (fixtures)
from checkpoints import editing
from conversations import TEMPLATE
from jobs import Job
from mock_hub import MockHub
from servers import FIXTURES, ROOT, START_SECONDS, Server

pytest.register_assert_rewrite("awkward_texts", "vision_cases")


def new_folder(tmp_path_factory, name):
    """As the factory's mktemp(), which lists the thousands of earlier folders each time."""
    return Path(tempfile.mkdtemp(prefix=f"{name}-", dir=tmp_path_factory.getbasetemp()))


@pytest.fixture(scope="session")
def braid():
    """The path of the program under test."""
    path = Path(os.environ.get("BRAID_BINARY", ROOT / "build" / "release" / "braid")).resolve()
    if not path.is_file():
        pytest.exit(f"{path} does not exist: build it with ./run tests, or set BRAID_BINARY", returncode=1)
    return path


@pytest.fixture(scope="session")
def models():
    """The folder of the tiny checkpoints."""
    return FIXTURES / "models"


@pytest.fixture(scope="session")
def qwen_data():
    """The folder with Qwen's released configs and templates, which are not part of the project."""
    if "BRAID_QWEN_DATA" not in os.environ:
        pytest.skip("BRAID_QWEN_DATA is not set")
    return Path(os.environ["BRAID_QWEN_DATA"])


@pytest.fixture(autouse=True)
def weight_cache(tmp_path_factory, monkeypatch):
    """Where this test's packed weights go. Downloads still go where they usually do."""
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    monkeypatch.setenv("HF_HOME", os.environ.get("HF_HOME", str(caches / "huggingface")))
    folder = new_folder(tmp_path_factory, "caches")
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder))
    yield folder / "braid"
    shutil.rmtree(folder)


@pytest.fixture
def copy_model(models, tmp_path_factory):
    """copy_model(name) returns a copy of a tiny checkpoint that a test may change."""
    return lambda name: Path(shutil.copytree(models / name, new_folder(tmp_path_factory, "model") / name))


@pytest.fixture
def model_with(copy_model):
    """model_with(name, template, context) returns a tiny checkpoint with that template and a long context."""

    def make(name="qwen-nested", template=TEMPLATE, context=100_000):
        folder = copy_model(name)
        (folder / "chat_template.jinja").write_text(template)
        with editing(folder / "config.json") as config:
            config.get("text_config", config)["max_position_embeddings"] = context
        return folder

    return make


@pytest.fixture
def run(braid):
    """run(*arguments) runs the program to its end."""

    def run_braid(*arguments, **options):
        command = [braid, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=START_SECONDS, **options)

    return run_braid


@pytest.fixture
def job(braid, models, tmp_path):
    """A run of generate on a few rows, with its files in tmp_path."""
    return Job(braid, models / "qwen-nested", tmp_path)


@pytest.fixture
def launch_server(braid, tmp_path_factory):
    """launch_server(*words, env=None) returns the Server of `braid serve WORDS`, which lives until the test ends."""
    servers = []

    def start(*words, env=None):
        command = [braid, "serve", *map(str, words)]
        servers.append(Server(command, new_folder(tmp_path_factory, "server") / "stderr.log", env))
        servers[-1].wait_until_listening()
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture
def start_server(launch_server):
    """start_server(model, *flags, env=None) launches one on a free port."""
    return lambda model, *flags, env=None: launch_server(model, "--port", "0", *flags, env=env)


@pytest.fixture
def hub(models, tmp_path):
    """A stand-in for the hub, with one tiny model. Its `environment` keeps a client's files in tmp_path."""
    with MockHub(models / "qwen-nested").for_home(tmp_path) as mock:
        yield mock


@pytest.fixture
def template_file(request):
    """template_file(name) is one of the project's templates, or else one of Qwen's."""

    def find(name):
        if name.endswith("_calls"):
            return scripted_model.TEMPLATES / f"{name}.jinja"
        return request.getfixturevalue("qwen_data") / name / "chat_template.jinja"

    return find


@pytest.fixture
def serve_script(start_server, template_file, tmp_path_factory):
    """serve_script(script, *flags, template=NAME) serves a checkpoint that says what the script tells it to."""

    def serve(script, *flags, template="tag_calls", env=None):
        folder = new_folder(tmp_path_factory, "scripted")
        scripted_model.write(script, folder, template_file(template))
        return start_server(folder, "--threads", 1, "--cache-memory", "256MiB", *flags, env=env)

    return serve
