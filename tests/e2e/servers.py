"""A running `braid serve`, and ways to ask it."""

import contextlib
import http.client
import json
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import anthropic
import openai
import pytest

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests" / "fixtures"
START_SECONDS = 300
REPLY_SECONDS = 90
STOP_SECONDS = 30
# For clients. They speak plain HTTP, so they need not each load the certificates.
DIRECT = {"trust_env": False, "verify": False}


class Server:
    """A `braid serve` on a free port. `log` is the file that its stderr goes to."""

    def __init__(self, command, log, env, prepare=None):
        self.log = log
        with log.open("wb") as stderr:
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stderr=stderr, env=env, preexec_fn=prepare
            )
        self.was_killed = False
        self.url = None
        self.port = None
        self.headers = {}  # of a request that gives none

    def wait_for_log(self, pattern):
        deadline = time.monotonic() + START_SECONDS
        while not (found := re.search(pattern, self.log.read_text(errors="replace"))):
            if self.process.poll() is not None or time.monotonic() > deadline:
                pytest.fail(f"the server never logged {pattern}:\n{self.log.read_text(errors='replace')}")
            time.sleep(0.005)
        return found

    def wait_until_listening(self):
        found = self.wait_for_log(r"listening on (http://\S+:(\d+))\s")
        self.url, self.port = found[1], int(found[2])

    def request(self, method, path, body=None, headers=None):
        """The response, with its bytes as `data`. `body` is sent as JSON unless it is bytes."""
        with contextlib.closing(http.client.HTTPConnection("localhost", self.port, timeout=REPLY_SECONDS)) as client:
            data = body if isinstance(body, bytes | None) else json.dumps(body)
            client.request(method, path, data, headers or self.headers)
            response = client.getresponse()
            response.data = response.read()
            return response

    def post(self, path, **body):
        response = self.request("POST", path, body)
        assert response.status == 200, response.data
        return json.loads(response.data)

    def complete(self, **body):
        """The first choice of a completion."""
        return self.post("/v1/completions", return_token_ids=True, **body)["choices"][0]

    def complete_together(self, bodies):
        with ThreadPoolExecutor(len(bodies)) as pool:
            return list(pool.map(lambda body: self.complete(**body), bodies))

    def client(self):
        direct = openai.DefaultHttpxClient(**DIRECT)
        return openai.OpenAI(base_url=f"{self.url}/v1", api_key="none", max_retries=0, http_client=direct)

    def anthropic(self, key="none"):
        direct = anthropic.DefaultHttpxClient(**DIRECT)
        return anthropic.Anthropic(base_url=self.url, api_key=key, max_retries=0, http_client=direct)

    def prompt_of(self, **chat):
        return self.post("/detokenize", tokens=self.post("/tokenize", **chat)["tokens"])["prompt"]

    def kill(self):
        self.was_killed = True
        self.process.kill()
        self.process.wait()

    def stop(self):
        if self.was_killed:
            return
        self.process.terminate()
        try:
            assert self.process.wait(STOP_SECONDS) == 0, self.log.read_text(errors="replace")
        finally:
            self.process.kill()


def bits(choice):
    """What two runs must share to count as the same, to the last bit."""
    return choice["token_ids"], choice["logprobs"]


def refusal(server, path, **body):
    """The error of a request that must be refused."""
    response = server.request("POST", path, body)
    assert response.status == 400, response.data
    return json.loads(response.data)["error"]


def statuses(server):
    """Of each model, by its name."""
    listed = json.loads(server.request("GET", "/v1/models").data)["data"]
    return {model["id"]: model["status"]["value"] for model in listed}
