"""What an output records of its run, by which --resume refuses another input, model or option."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import tempfile
import time

import pytest

import scripted_model
from jobs import MENDED, ROWS
from mock_hub import MockHub, url_of


def test_an_output_of_something_else_is_refused(job):
    lines = job.finish().splitlines(keepends=True)
    assert "with --n 2, and this run has --n 3" in job.refusal("--n", 3)
    assert "with --n 2, and this run has no --n" in job.refusal("--n", 1)
    assert "more rows than the input's 2" in job.refusal("--samples", 2)
    for content, cause in [
        (b"my notes", "line 1 is no result"),
        (b'{"id": "req_0", "prompt": "one"}\n', "line 1 is no result"),
        (b"".join(lines[:2] + lines[5:]), 'line 3 has the id "req_2" where "req_1" is due'),
        (b"".join([lines[0][:20], b"\n", *lines[1:]]), "line 1 is no result"),
        (lines[0].replace(b'"a"', b'"b"'), 'custom_id "b"'),
        (lines[0].replace(b'"version":2', b'"version":3'), "this version of braid cannot read"),
        (lines[0].replace(b'"version":2', b'"version":1'), "its --seed drew other tokens"),
    ]:
        job.output.write_bytes(content)
        assert cause in job.refusal()


def test_other_prompts_under_the_same_ids_are_noticed(job):
    whole = job.finish()
    job.output.unlink()
    job.output.write_bytes(whole)  # a copy has no extended attributes
    for old in ("one", "three", "five"):
        job.input.write_text("\n".join(ROWS).replace(old, "other"))
        assert "answers another prompt" in job.refusal()
    job.input.write_text("\r\n\r\n".join(ROWS).replace('"top_p": 7', '"top_p": 1'), encoding="utf-16")
    assert job.finish("--resume") == whole


CHANGES_ANSWERS = [
    ["--max-new-tokens", 5],
    ["--temperature", 0.5],
    ["--top-k", 3],
    ["--top-p", 0.5],
    ["--min-p", 0.1],
    ["--seed", 6],
    ["--repetition-penalty", 1.5],
    ["--presence-penalty", 1],
    ["--frequency-penalty", 1],
    ["--dry-multiplier", 0.8],
    ["--dry-base", 2],
    ["--dry-allowed-length", 3],
    ["--dry-penalty-last-n", 64],
    ["--dry-sequence-breaker", "none"],
    ["--logit-bias", "3=1"],
    ["--stop", "x"],
    ["--ignore-eos"],
    ["--min-tokens", 2],
    ["--allowed-token-ids", "3,4"],
    ["--bad-words", "hello"],
    ["--allow-special-token", "<|im_end|>"],
    ["--include-stop-str-in-output"],
    ["--no-skip-special-tokens"],
    ["--n", 3],
    ["--raw"],
    ["--system-prompt", "Be brief."],
    ["--json-schema", '{"type": "object"}'],
    ["--chat-template", scripted_model.TEMPLATES / "tag_calls.jinja"],
    ["--chat-template-kwargs", '{"a": 1}'],
    ["--reasoning", "on"],
    ["--thinking-budget", 3],
    ["--image", "cat.png"],
    ["--max-image-pixels", 4096],
    ["--dtype", "bfloat16"],
    ["--quantization", "4bit"],
    ["--kv-cache-dtype", "int8"],
    ["--max-model-len", 100],
]
CHANGES_NONE = [
    ["--device", "cpu"],
    ["--no-vision"],
    ["--threads", 2],
    ["--kernels", "portable"],
    ["--memory", "1GiB"],
    ["--cache-memory", "64MiB"],
    ["--max-batch-tokens", 7],
    ["--speculation", "off"],
    ["--lookup-memory", "0"],
    ["--no-weight-cache"],
    ["--weight-cache-size", "1GiB"],
    ["--preallocate"],
    ["--pooling", "mean"],
    ["--log-level", "error"],
    ["--allowed-media-domains", "example.com"],
    ["--allowed-local-media-path", "."],
    ["--no-prefix-cache"],
    ["--quantization", "8bit"],
    ["--kv-cache-dtype", "float16"],
    ["--temperature", "1.0"],
    ["--reasoning", "auto"],
]
# These decide what is read and written, or have tests of their own.
OTHER_FLAGS = """--help --input --input-format --encoding --prompt-column --sampling-columns --samples --output --resume
    --retry-failed --overwrite --mmproj --disk-cache --disk-cache-size --gpu-layers --cpu-experts --gpu-memory
    --prompt-template --lora --adapter --log-format"""


def test_each_option_that_changes_answers_is_refused_by_name(job):
    job.finish("--samples", 2)
    for flags in CHANGES_ANSWERS:
        assert re.search(f"this run has [^,]*{flags[0]}", job.refusal(*flags)), flags
    message = job.refusal("--seed", 6, "--raw")
    assert "with --seed 5, no --raw, and this run has --seed 6, --raw" in message


def test_a_greedy_run_goes_on_from_the_first_version_of_the_record(job):
    lines = job.finish("--temperature", 0).splitlines(keepends=True)
    old = b"".join(lines[:2]).replace(b'"version":2', b'"version":1')
    job.output.write_bytes(old)
    assert old.count(b'"version":1') == 2
    assert job.finish("--temperature", 0, "--resume") == b"".join([old, *lines[2:]])


@pytest.mark.parametrize("is_batch", [False, True])
def test_the_first_version_of_the_record_is_refused_for_a_rows_own_seed(run, models, tmp_path, is_batch):
    def resume(*flags, **fields):
        row = {"prompt": "a", "max_tokens": 2} | fields
        line = json.dumps({"custom_id": "a", "url": "/v1/completions", "body": row} if is_batch else row) + "\n"
        command = ["generate", models / "llama", "--input", "-", "--output", tmp_path / "out", *flags]
        run(*command, "--overwrite", input=line, check=True)
        (tmp_path / "out").write_text((tmp_path / "out").read_text().replace('"version":2', '"version":1'))
        return run(*command, "--resume", input=line * 2)

    assert "a row's seed drew other tokens" in resume(seed=1).stderr
    assert "its --seed drew other tokens" in resume("--seed", 1, "--temperature", 0, temperature=1).stderr
    assert resume(seed=1, temperature=0).returncode == resume("--seed", 1, seed=-1).returncode == 0


def test_options_that_change_no_answer_may_differ(job):
    whole = job.finish()
    job.finish("--samples", 2, "--overwrite")
    assert job.finish("--resume", *(word for flags in CHANGES_NONE for word in flags)) == whole


def test_every_option_is_known_to_change_answers_or_not(run):
    """A new option fails here, until --resume compares it or it is listed as harmless."""
    listed = set(re.findall(r"^ +(?:-\w, *)?(--[\w-]+)", run("generate", "--help").stdout, re.MULTILINE))
    assert listed == {flags[0] for flags in CHANGES_ANSWERS + CHANGES_NONE} | set(OTHER_FLAGS.split())


def test_a_model_is_known_by_its_contents(job, copy_model, models, tmp_path):
    whole = job.finish()
    job.model = models / "llama"
    assert "the model qwen-nested, and this run has another model, llama" in job.refusal()
    job.output.write_bytes(start := whole[: whole.index(b'{"id":"req_2"')])
    assert "the model qwen-nested, and this run has another model, llama" in job.refusal()

    job.model = copy_model("qwen-nested")
    weights = min(job.model.glob("*.safetensors"))
    sound = weights.read_bytes()
    weights.write_bytes(sound[:-100] + bytes([sound[-100] ^ 1]) + sound[-99:])
    assert "the files of this run's model of that name differ" in job.refusal()
    weights.write_bytes(sound)
    job.model = job.model.rename(tmp_path / "moved")
    assert job.finish("--resume") == whole

    job.output.write_bytes(start)
    (job.model / "chat_template.jinja").write_text("{{ messages[0].content }}!")
    assert "another model, moved" in job.refusal()


def test_a_large_files_digest_is_remembered_only_until_it_changes(job, copy_model, weight_cache):
    job.model = copy_model("llama")
    large = job.model / "preprocessor_config.json"
    large.write_text(json.dumps({"padding": "a" * 2**23}))
    time.sleep(3)  # a file that has only just changed is always read
    job.finish("--samples", 1)
    assert len(list((weight_cache / "digests").iterdir())) == 1
    job.finish("--samples", 2, "--resume")
    before = large.stat()
    large.write_text(large.read_text().replace("aaaa", "aaab", 1))
    os.utime(large, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "the files of this run's model of that name differ" in job.refusal()


def test_answers_of_the_stand_by_are_not_mixed_with_the_default_models(run, models, tmp_path):
    command = ["generate", "--max-new-tokens", 2, "--output", tmp_path / "out", "--resume", "--samples"]
    with contextlib.closing(MockHub(models / "llama")) as hub:
        hub.repository = "HuggingFaceTB/SmolLM2-135M-Instruct"
        env = {"HOME": str(tmp_path), "HF_HOME": str(tmp_path / "hf"), "HF_ENDPOINT": url_of(hub.front)}
        run(*command, 1, env=env, check=True)
        run(*command, 2, env=env, check=True)
    with contextlib.closing(MockHub(models / "qwen-nested")) as hub:
        hub.repository, env["HF_ENDPOINT"] = "Qwen/Qwen3.5-0.8B", url_of(hub.front)
        result = run(*command, 3, env=env)
    assert result.returncode == 1 and "SmolLM2-135M-Instruct, and this run has another model, Qwen/" in result.stderr
    run(*command, 3, models / "llama", env=env, check=True)


def test_images_and_towers_are_known_by_their_contents(job, models, tmp_path):
    fixtures, image, tower = models.parent, tmp_path / "a.png", tmp_path / "tower.gguf"
    job.model, flags = fixtures / "gguf" / "qwen-vision.gguf", ["--image", image, "--mmproj", tower]
    shutil.copy(fixtures / "images" / "rgb.png", image)
    tower.write_bytes(sound := (fixtures / "gguf" / "qwen-vision.mmproj.gguf").read_bytes())
    job.finish(*flags, "--samples", 1)
    tower.write_bytes(sound[:-100] + bytes([sound[-100] ^ 1]) + sound[-99:])
    assert "another vision tower" in job.refusal(*flags)
    assert "is also the model's vision tower" in job.run(*flags, "--output", tower, "--overwrite").stderr
    tower.write_bytes(sound)
    job.finish("--image", fixtures / "images" / "rgb.png", "--mmproj", tower, "--resume", "--samples", 2)
    image.write_bytes(image.read_bytes() + b"\0")
    assert "this run has --image" in job.refusal(*flags)


def rows_with_image(path):
    chat = {"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": f"file://{path}"}}]}]}
    responses = {"input": [{"role": "user", "content": [{"type": "input_image", "image_url": path}]}]}
    return {
        "image": {"prompt": "What?", "image": path},
        "images": {"prompt": "What?", "images": [path]},
        "messages": chat,
        "chat batch": {"custom_id": "a", "url": "/v1/chat/completions", "body": chat},
        "responses batch": {"custom_id": "a", "url": "/v1/responses", "body": responses},
    }


@pytest.mark.parametrize("kind", rows_with_image(""))
def test_a_rows_image_is_known_by_its_contents_and_may_be_gone(job, models, tmp_path, kind):
    image, flags = tmp_path / "a.png", ["--allowed-local-media-path", tmp_path]
    job.model = models.parent / "gguf" / "qwen-vision.gguf"
    job.input.write_text(json.dumps(rows_with_image(str(image))[kind]))
    image.write_bytes(sound := (models.parent / "images" / "rgb.png").read_bytes())
    whole = job.finish(*flags)
    assert job.finish(*flags, "--resume") == whole
    image.write_bytes(sound + b"\0")
    assert "a file that the input's line 1 names has changed" in job.refusal(*flags)
    image.unlink()
    assert job.finish(*flags, "--resume") == whole


def test_an_answer_that_the_context_cut_off_ties_the_output_to_that_context(job):
    flags = ["--raw", "--ignore-eos", "--max-new-tokens", 30]
    job.finish(*flags, "--samples", 1, "--max-model-len", 20)
    assert "a context of 20 tokens has cut off" in job.refusal(*flags, "--max-model-len", 21)
    assert "a context of 20 tokens has cut off" in job.refusal(*flags)
    job.finish(*flags, "--resume", "--max-model-len", 20)


def test_a_record_that_nests_without_end_is_refused(job):
    deep = b'"options":{"--deep":' + b"[" * 200_000 + b"]" * 200_000 + b","
    job.output.write_bytes(job.finish("--samples", 1).replace(b'"options":{', deep, 1))
    assert "was written with --deep" in job.refusal()


def test_a_redirected_output_is_checked_too(job):
    with job.output.open("wb") as file:
        subprocess.run(job.command("--output", "-", "--samples", 2), stdout=file, check=True)
    assert "this run has --seed 6" in job.refusal("--seed", 6)
    with tempfile.TemporaryFile() as nameless:
        subprocess.run(job.command("--output", "-", "--samples", 2), stdout=nameless, check=True)
        nameless.seek(0)
        assert [json.loads(line) for line in nameless] == job.answers()


@pytest.mark.parametrize("has_attribute", [False, True])
def test_an_output_of_release_565a4d7_resumes(job, models, has_attribute):
    """That release wrote the fixture for the first four rows, with Job's options."""
    stored = models.parent / "outputs"
    job.finish("--top-k", 0, "--top-p", 1, "--presence-penalty", 0)  # that release knew no makers' settings
    rest = job.answers()[-3:]
    job.output.unlink()
    job.output.write_bytes(start := (stored / "565a4d7.jsonl").read_bytes())
    if has_attribute:
        try:
            os.setxattr(job.output, "user.braid.input", (stored / "565a4d7.attribute").read_bytes())
        except OSError:
            pytest.skip("this file system has no extended attributes")
        job.input.write_text("\n".join(ROWS).replace("three", "other"))
        assert "answer other prompts" in job.refusal()
        job.input.write_text("\n".join(ROWS))
    assert "is --n the same?" in job.refusal("--n", 3)
    result = job.run("--resume")
    assert result.returncode == 0 and "it is up to you that the model" in result.stderr
    assert job.output.read_bytes().startswith(start) and job.answers()[-3:] == rest and len(job.rows()) == 10
    assert "this run has --seed 6" in job.refusal("--seed", 6)
    job.input.write_text("\n".join(MENDED))
    job.finish("--retry-failed")
    assert len(job.rows()) == 12 and not any("error" in row for row in job.rows())


def test_answers_without_a_record_go_on_as_greedily_as_they_began(run, models, tmp_path):
    output = tmp_path / "out.jsonl"
    command = ["generate", models / "qwen-nested", "one", "two", "three", "--max-new-tokens", 12]
    greedy = run(*command, "--temperature", 0).stdout.splitlines(keepends=True)
    assert run(*command).stdout != "".join(greedy)
    output.write_text(greedy[0])
    assert run(*command, "--output", output, "--resume").returncode == 0
    tokens = [[json.loads(line)["token_ids"] for line in lines] for lines in (greedy, output.read_text().splitlines())]
    assert tokens[0] == tokens[1]
