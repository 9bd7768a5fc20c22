"""A run of generate from one file to another, which a test may stop, change and resume."""

import json
import subprocess
import time

# Ids repeat and are missing, rows fail, and their numbers of choices differ.
ROWS = [
    '{"id": "a", "prompt": "one"}',
    '{"id": "a", "prompt": "two 🙂", "n": 3}',
    "{broken",
    '{"prompt": "three", "n": 1}',
    '{"id": 7, "prompt": "four", "top_p": 7}',
    '{"id": "req_0", "prompt": "five"}',
]
MENDED = [row.replace("{broken", '{"id": "b", "prompt": "mended"}').replace('"top_p": 7', '"top_p": 1') for row in ROWS]


class Job:
    def __init__(self, braid, model, folder):
        self.braid, self.model = braid, model
        self.input, self.output = folder / "in.jsonl", folder / "out.jsonl"
        self.input.write_text("\n".join(ROWS))

    def command(self, *flags):
        files = ["--input", self.input, "--output", self.output]
        options = ["--seed", 5, "--temperature", 1, "--n", 2, "--max-new-tokens", 4, "--threads", 1]
        return list(map(str, [self.braid, "generate", self.model, *files, *options, *flags]))

    def run(self, *flags, **options):
        return subprocess.run(self.command(*flags), capture_output=True, text=True, timeout=120, **options)

    def finish(self, *flags):
        result = self.run(*flags)
        assert result.returncode == 0, result.stderr
        return self.output.read_bytes()

    def refusal(self, *flags):
        before = self.output.read_bytes(), self.output.stat().st_mtime_ns
        result = self.run("--resume", *flags)
        assert result.returncode == 1, result.stderr
        assert (self.output.read_bytes(), self.output.stat().st_mtime_ns) == before
        return result.stderr

    def rows(self):
        return [json.loads(line) for line in self.output.read_bytes().splitlines()]

    def answers(self):
        return [{key: value for key, value in row.items() if key != "run"} for row in self.rows()]

    def wait_for_more_than(self, size, process, suffix=""):
        deadline, file = time.monotonic() + 120, self.output.with_name(self.output.name + suffix)
        while not file.exists() or file.stat().st_size <= size:
            assert process.poll() is None and time.monotonic() < deadline
            time.sleep(0.001)
