"""generate --resume and --retry-failed finish an output, however its run ended."""

import json
import os
import resource
import signal
import subprocess

import pytest

from jobs import MENDED, ROWS


def test_an_output_that_was_cut_anywhere_is_completed(job):
    whole = job.finish()
    assert whole.count(b"\n") == 10
    ends = [at + 1 for at, byte in enumerate(whole) if byte == ord("\n")]
    for size in [0, 3, *(end - back for end in ends for back in (0, 1, 20))]:
        job.output.write_bytes(whole[:size])
        assert job.finish("--resume") == whole, size
    job.output.write_bytes(whole[: ends[1]] + bytes(4096))
    assert job.finish("--resume") == whole
    job.output.unlink()
    assert job.finish("--resume") == whole


def test_kept_rows_are_not_run_again_and_new_ones_are(job):
    whole = job.finish()
    start = job.finish("--samples", 3, "--overwrite").replace(b'"length"', b'"edited"').replace(b"invalid", b"edited")
    job.output.write_bytes(start)
    assert b"edited" in start
    assert job.finish("--resume").splitlines() == start.splitlines() + whole.splitlines()[6:]


def test_kept_failures_are_warned_of(job):
    job.finish()
    assert "keeps: 2. To run them again, pass --retry-failed" in job.run("--resume").stderr


def test_a_finished_output_needs_no_model(job):
    whole, changed = job.finish(), job.output.stat().st_mtime_ns
    job.model = job.output.parent / "no" / "such" / "model"
    assert job.finish("--resume") == whole and job.output.stat().st_mtime_ns == changed


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_run_that_is_stopped_again_and_again_ends_with_the_same_file(job, stop):
    """Long rows stand among short ones, so some that follow an unfinished row have finished."""
    job.input = job.input.with_suffix(".csv")
    job.input.write_text("prompt,max_tokens\n" + "".join(f"row {i},{60 if i % 40 == 5 else 2}\n" for i in range(1200)))
    flags = ["--raw", "--ignore-eos", "--sampling-columns", "max_tokens"]
    whole = job.finish(*flags)
    job.output.unlink()
    size = 0
    for _ in range(3):
        with subprocess.Popen(job.command(*flags, "--resume"), stderr=subprocess.DEVNULL) as process:
            job.wait_for_more_than(size, process)
            process.send_signal(stop)
        assert whole.startswith(job.output.read_bytes())
        if (size := job.output.stat().st_size) > len(whole) / 2:
            break
    assert job.finish(*flags, "--resume") == whole


def test_a_full_disk_is_reported_and_loses_nothing(job):
    whole = job.finish()
    job.output.unlink()
    limit = (len(whole) // 2,) * 2
    result = job.run("--no-weight-cache", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit))
    assert result.returncode == 1 and "cannot write to" in result.stderr
    assert job.finish("--resume") == whole


def test_two_runs_never_write_one_file(job):
    job.input = "-"
    with subprocess.Popen(job.command("--resume"), stdin=subprocess.PIPE, bufsize=0) as first:
        first.stdin.write(b"one\n")
        job.wait_for_more_than(0, first)
        for flags in [], ["--overwrite"]:
            second = job.run(*flags, input="other\n")
            assert second.returncode == 1 and "another run is writing" in second.stderr
    assert job.run("--resume", input="one\ntwo\n").returncode == 0
    ids = [json.loads(line)["id"] for line in job.output.read_bytes().splitlines()]
    assert ids == ["req_0", "req_0", "req_1", "req_1"]


def test_resuming_needs_a_file(run, models):
    assert "--resume needs --output" in run("generate", models / "llama", "a", "--resume").stderr
    assert "regular file" in run("generate", models / "llama", "a", "--resume", "-o", os.devnull).stderr


def test_a_row_may_ask_for_its_choices_by_another_name(job):
    job.input.write_text('{"prompt": "one", "n_cmpl": 3}\n{"prompt": "two"}')
    whole = job.finish()
    job.output.write_bytes(b"".join(whole.splitlines(keepends=True)[:2]))
    assert job.finish("--resume") == whole and len(job.rows()) == 5


def test_failed_rows_are_run_again_in_their_places(job):
    job.input.write_text("\n".join(MENDED))
    whole = job.finish()
    job.input.write_text("\n".join(ROWS))
    start = job.finish("--overwrite", "--samples", 5).replace(b'"text":"', b'"text":"kept')
    job.output.write_bytes(start)
    assert job.finish("--retry-failed", "--samples", 5) == start

    job.output.chmod(0o640)
    job.output.symlink_to(job.output.rename(job.output.with_name("real.jsonl")))
    job.input.write_text("\n".join(MENDED))
    assert "this run has --seed 6" in job.refusal("--retry-failed", "--seed", 6)
    result = job.run("--retry-failed", "--input-format", "jsonl")
    assert result.returncode == 0 and "6 rows, 0 failed" in result.stderr
    assert job.output.read_bytes().count(b'"kept') == 6 and job.output.read_bytes().replace(b'"kept', b'"') == whole
    assert job.output.is_symlink() and job.output.stat().st_mode & 0o777 == 0o640
    assert sorted(path.name for path in job.output.parent.iterdir()) == ["in.jsonl", "out.jsonl", "real.jsonl"]


def test_a_row_that_was_too_long_is_retried_with_a_longer_context_from_a_pipe(job):
    job.input, lines = "-", f"one\n{'word ' * 20}\nthree\n"
    assert "1 failed" in job.run("--raw", "--max-model-len", 16, input=lines).stderr
    assert "0 failed" in job.run("--raw", "--retry-failed", input=lines).stderr
    retried = job.answers()
    job.run("--raw", "--overwrite", input=lines, check=True)
    assert retried == job.answers()


def test_a_retry_that_was_cut_anywhere_keeps_its_whole_rows(job):
    job.input.write_text("\n".join(MENDED))
    whole = job.finish()
    job.input.write_text("\n".join(ROWS))
    failed = job.finish("--overwrite")
    job.input.write_text("\n".join(MENDED))
    limit = (len(whole) - 1,) * 2  # enough for the journal, and not for the merged file
    result = job.run(
        "--retry-failed", "--no-weight-cache", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    )
    assert result.returncode == 1 and job.output.read_bytes() == failed
    path = job.output.with_name("out.jsonl.braid-retry")
    journal = path.read_bytes()
    for content, failures in (b"", 2), (journal[:30], 2), (journal[:-1], 1), (journal[:-9] + bytes(9), 1), (journal, 0):
        job.output.write_bytes(failed)
        path.write_bytes(content)
        assert job.finish("--resume").count(b'"error"') == failures and not path.exists()
        assert job.finish("--retry-failed") == whole
    path.write_bytes(journal)  # as after a kill between the merge and the journal's removal
    assert job.finish("--retry-failed") == whole and not path.exists()


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_retry_that_is_stopped_loses_and_repeats_nothing(job, stop):
    rows = [json.dumps({"prompt": f"row {number}", "top_p": 7 if number % 4 else 1}) for number in range(800)]
    job.input.write_text(mended := "\n".join(rows).replace('"top_p": 7', '"top_p": 1'))
    whole = job.finish("--raw")
    job.input.write_text("\n".join(rows))
    job.finish("--raw", "--overwrite")
    job.input.write_text(mended)
    with subprocess.Popen(job.command("--raw", "--retry-failed"), stderr=subprocess.DEVNULL) as process:
        job.wait_for_more_than(3000, process, ".braid-retry")
        process.send_signal(stop)
    assert len({row["id"] for row in job.rows()}) == 800
    assert job.finish("--raw", "--resume").count(b'"error"') < 600
    assert job.finish("--raw", "--retry-failed") == whole
