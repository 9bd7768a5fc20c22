"""What the end-to-end tests share: the program, the tiny models and running servers."""

import os
import re
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
START_SECONDS = 300
STOP_SECONDS = 30


class Server:
    """A `braid serve` on a free port. `log` is the file that its stderr goes to."""

    def __init__(self, command, log, env):
        self.log = log
        with log.open("wb") as stderr:
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=stderr, env=env)
        self.url = None
        self.port = None

    def wait_until_listening(self):
        deadline = time.monotonic() + START_SECONDS
        while not (found := re.search(r"listening on (http://\S+:(\d+))\s", self.log.read_text(errors="replace"))):
            if self.process.poll() is not None or time.monotonic() > deadline:
                pytest.fail(f"the server did not start:\n{self.log.read_text(errors='replace')}")
            time.sleep(0.01)
        self.url, self.port = found[1], int(found[2])

    def stop(self):
        self.process.terminate()
        try:
            self.process.wait(STOP_SECONDS)
        finally:
            self.process.kill()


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
    return ROOT / "tests" / "fixtures" / "models"


@pytest.fixture
def start_server(braid, tmp_path_factory):
    """start_server(model, *flags, env=None) returns a Server, which lives until the test ends."""
    servers = []

    def start(model, *flags, env=None):
        command = [braid, "serve", model, "--port", "0", *map(str, flags)]
        servers.append(Server(command, tmp_path_factory.mktemp("server") / "stderr.log", env))
        servers[-1].wait_until_listening()
        return servers[-1]

    yield start
    for server in servers:
        server.stop()
