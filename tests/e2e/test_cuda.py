"""--device cuda on the emulator: the processor's bits, the plan for a card, and each reason not to use one."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image

from checkpoints import editing, with_near_head
from conversations import metrics
from images import drawing, encode, impression, refusal, shown
from real_models import SMOLLM2, downloaded
from rotations import write_twins
from servers import FIXTURES, Server, bits

EVERY_FIXTURE = sorted(
    str(path.relative_to(FIXTURES))
    for path in (*FIXTURES.glob("models/*"), *FIXTURES.glob("gguf/*"))
    if ".mmproj" not in path.name
)
CUDA = ("--device", "cuda")
GIB = 1 << 30


@pytest.fixture(scope="session")
def braid(braid):
    """In this file, the program is the one with the emulator."""
    return braid.with_name("braid-emulated")


def on_card(**settings):
    return os.environ | {f"BRAID_EMULATED_{name.upper()}": value for name, value in settings.items()}


def request(seed, length=21, **more):
    prompt = [(seed * 31 + index * index) % 290 + 1 for index in range(length)]
    return {
        "prompt": prompt,
        "max_tokens": 4,
        "temperature": 0.9,
        "seed": seed,
        "logprobs": 3,
        "ignore_eos": True,
    } | more


def test_rotated_weights_have_the_processors_bits(start_server, tmp_path):
    _, file = write_twins(tmp_path, "qwen-moe-mtp", 2)
    devices = [("--device", "cpu"), CUDA, (*CUDA, "--cpu-experts", 1), (*CUDA, "--gpu-layers", 1)]
    cpu, *others = (
        bits(start_server(file, "--threads", 1, "--cache-memory", "16MiB", *flags).complete(**request(0, 40)))
        for flags in devices
    )
    assert others == [cpu] * 3


@pytest.mark.parametrize("name", EVERY_FIXTURE)
def test_every_fixture_has_the_processors_bits(start_server, name):
    """Alone, in chunks, after a hit, in a crowd, and split. tests/executor/digest_test.cpp adds drafts and formats."""
    flags = ("--threads", 1, "--cache-memory", "16MiB")
    bodies = [request(0, 70), request(1, echo=True), request(2, 5, top_k=5), request(3, 40, temperature=0)]
    cpu = start_server(FIXTURES / name, *flags, "--device", "cpu")
    expected = [bits(cpu.complete(**body)) for body in bodies]

    card = start_server(FIXTURES / name, *flags, *CUDA, "--max-batch-tokens", 24)
    assert bits(card.complete(**bodies[0])) == expected[0]
    assert card.post("/v1/completions", **bodies[0])["usage"]["prompt_tokens_details"]["cached_tokens"] > 0
    assert list(map(bits, card.complete_together(bodies))) == expected

    splits = [("--gpu-layers", 1)] + [
        ("--cpu-experts", count) for count in (1, "all") if "moe" in name or "next" in name
    ]
    for split in splits:
        server = start_server(FIXTURES / name, *flags, *CUDA, *split)
        assert "and 0 B on the host" not in server.log.read_text() or "--cpu-experts" in split
        assert list(map(bits, server.complete_together(bodies))) == expected


def test_sixteen_streams(braid, start_server, models, tmp_path):
    def stream(server, seed):
        with server.client() as client:
            parts = client.completions.create(
                model="any", prompt=f"Stream {seed}", max_tokens=12, seed=seed, logprobs=2, stream=True
            )
            choices = [part.choices[0] for part in parts if part.choices]
        return "".join(choice.text for choice in choices), [
            logprob for choice in choices if choice.logprobs for logprob in choice.logprobs.token_logprobs
        ]

    model = models / "qwen-nested"
    command = [braid, "serve", "--force-model", model, *CUDA, "--continuous-batching", "--port", "0"]
    card, cpu = Server(command, tmp_path / "log", None), start_server(model)
    try:
        card.wait_until_listening()
        with ThreadPoolExecutor(16) as pool:
            found = list(pool.map(lambda seed: stream(card, seed), range(16)))
    finally:
        card.stop()
    assert "cuda:0, Emulated card" in card.log.read_text()
    assert all(logprobs for _, logprobs in found)
    assert found == [stream(cpu, seed) for seed in range(16)]


@pytest.mark.parametrize(
    "flags", [(), ("--gpu-layers", 0), ("--cpu-experts", "all"), ("--no-weight-cache", "--gpu-layers", 2)]
)
def test_a_draft_head_and_a_grammar(start_server, models, flags):
    bodies = [request(1, max_tokens=24), request(2, max_tokens=24, structured_outputs={"regex": "(ab[0-9]){9}"})]
    cpu = start_server(models / "qwen-moe-mtp", "--speculation", "off")
    card = start_server(models / "qwen-moe-mtp", "--speculation", "mtp", *CUDA, *flags)
    assert list(map(bits, card.complete_together(bodies))) == [bits(cpu.complete(**body)) for body in bodies]


@pytest.mark.parametrize(
    "settings",
    [
        {"top_k": 0},
        {"top_k": 20, "top_p": 0.9, "presence_penalty": 1.5},
        {"top_k": 20, "dry_multiplier": 3, "dry_allowed_length": 0, "presence_penalty": 1, "repeat_last_n": 2},
    ],
)
def test_a_head_draws_the_drafts_that_it_does_on_the_processor(start_server, copy_model, settings):
    model = with_near_head(copy_model("qwen-mtp"), 0.1)
    body = {"prompt": [5, 6], "max_tokens": 30, "temperature": 1, "seed": 1, "ignore_eos": True} | settings
    cpu, card = (
        start_server(model, "--speculation", "mtp", *flags).post("/v1/completions", **body) for flags in ((), CUDA)
    )
    assert (card["choices"], card["usage"]) == (cpu["choices"], cpu["usage"])
    assert card["usage"]["completion_tokens_details"]["accepted_prediction_tokens"] > 15


def test_an_image(start_server, model_with):
    model, image = (
        model_with("qwen-vision", (FIXTURES / "models/qwen-vision/chat_template.jinja").read_text()),
        shown(encode(drawing(140, 90))),
    )
    expected = impression(start_server(model), image)
    assert expected["content"]
    assert impression(start_server(model, *CUDA), image) == expected
    assert "--no-vision" in refusal(start_server(model, *CUDA, "--no-vision"), image)


def test_an_image_that_the_card_has_no_room_for_fails_alone(start_server, model_with):
    model = model_with("qwen-vision", (FIXTURES / "models/qwen-vision/chat_template.jinja").read_text())
    with editing(model / "preprocessor_config.json") as config:
        config["size"]["longest_edge"] = 1 << 24
    server = start_server(model, *CUDA, "--max-image-pixels", 1 << 24, env=on_card(memory="350MiB"))
    assert "the card has room for" in refusal(server, shown(encode(Image.new("RGB", (2400, 2400)))))


def test_an_idle_model_leaves_the_card_for_the_next(start_server, hub):
    environment = hub.environment | {"BRAID_EMULATED_MEMORY": "1GiB"}
    server = start_server("--device=cuda", "--cache-memory", "600MiB", env=environment)
    first, second = (bits(server.complete(model=name, **request(1))) for name in (hub.repository, "old/name"))
    assert first == second
    assert server.log.read_text().count("the GPU runs all") == 2


def test_preemption(start_server, model_with):
    model, bodies = model_with("llama"), [request(seed, 30, max_tokens=120) for seed in range(4)]
    card = start_server(model, *CUDA, "--cb-num-blocks", 1, "--speculation", "off")
    found = list(map(bits, card.complete_together(bodies)))
    assert metrics(card)["braid_preemptions_total"] > 0
    assert found == list(map(bits, start_server(model).complete_together(bodies)))


def test_the_card_and_the_processor_share_a_disk_cache(start_server, model_with, tmp_path):
    model, replies = model_with("qwen-moe"), []
    for turn, flags in enumerate([CUDA, (), (*CUDA, "--cpu-experts", 1), (*CUDA, "--no-weight-cache")]):
        server = start_server(model, "--disk-cache", tmp_path, *flags)
        reply = server.post("/v1/completions", **request(1, 700))
        assert (reply["usage"]["prompt_tokens_details"]["cached_tokens"] > 600) == (turn > 0)
        replies.append(reply["choices"])
        server.stop()
    assert replies == [replies[0]] * 4


def test_a_few_tokens_of_smollm2(run):
    name = downloaded(run, SMOLLM2)

    def answer(*flags):
        result = run("generate", name, "Paris is", "--raw", "--max-new-tokens", 3, "--seed", 1, *flags)
        assert result.returncode == 0, result.stderr
        return result.stdout

    assert answer(*CUDA) == answer()


@pytest.mark.parametrize(
    ("card", "cause"),
    [
        ("no-driver", "no NVIDIA driver is installed"),
        ("old-driver", "the NVIDIA driver is too old: it runs CUDA 11.4, and this braid needs 13.0"),
        ("no-card", "the NVIDIA driver finds no card"),
        ("old-card", "the card is too old: it is sm_61, and braid needs sm_75"),
    ],
)
def test_each_reason_not_to_use_a_card_is_named(run, models, card, cause):
    result = run("generate", models / "llama", "Hi", *CUDA, env=on_card(card=card))
    assert (result.returncode, cause in result.stderr) == (1, True)
    listing = run("devices", env=on_card(card=card))
    assert (listing.returncode, cause in listing.stdout) == (0, True)
    assert [each["usable"] for each in json.loads(run("devices", "--json", env=on_card(card=card)).stdout)] == [
        True,
        False,
    ]
    assert run("generate", models / "llama", "Hi", "--max-new-tokens", 1, env=on_card(card=card)).returncode == 0


def test_the_real_program_starts_with_or_without_a_driver(braid):
    listing = json.loads(
        subprocess.run([braid.with_name("braid"), "devices", "--json"], capture_output=True, check=True).stdout
    )
    assert (listing[0]["name"], listing[0]["usable"]) == ("cpu", True)
    assert listing[1]["name"].startswith("cuda") and (listing[1]["usable"] or listing[1]["problem"])


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (("--device", "cuda:1"), 1, "the last card is cuda:0"),
        (("--device", "cuda:x"), 2, "expected auto, cpu, cuda or cuda:N, found 'cuda:x'"),
        (("--gpu-layers", 1), 1, "--gpu-layers needs --device cuda"),
        ((*CUDA, "--cpu-experts", "some"), 2, "expected a whole number"),
        ((*CUDA, "--gpu-memory", "1MiB"), 1, "the card has too little memory"),
        ((*CUDA, "--cache-memory", "25GiB"), 1, "lower --cache-memory"),
    ],
)
def test_bad_flags(run, models, flags, status, message):
    result = run("generate", models / "llama", "Hi", *flags)
    assert (result.returncode, message in result.stderr) == (status, True), result.stderr


@pytest.mark.parametrize("memory", ["1MiB", "4MiB"])
def test_a_card_with_too_little_memory_says_so(run, models, memory):
    result = run("generate", models / "llama", "Hi", *CUDA, env=on_card(memory=memory))
    assert (result.returncode, "the card has too little memory" in result.stderr) == (1, True)


def test_a_cache_in_blocks_is_checked_before_the_load(run, models):
    result = run("serve", models / "llama", *CUDA, "--cb-num-blocks", 10_000_000)
    assert ("the card has too little memory" in result.stderr, "loading" in result.stderr) == (True, False)


def test_auto_stays_on_the_processor_and_mentions_the_card(run, models):
    def log(*flags, **card):
        return run("generate", models / "llama", "Hi", "--max-new-tokens", 1, *flags, env=on_card(**card)).stderr

    assert "kernels, threads" in log() and "--device cuda" in log()
    assert "--device cuda" not in log(card="no-driver") + log("--device", "cpu")


def test_a_kernel_that_differs_is_named(run, models):
    attention = ("attend_32_f16", "attend_32_int8")
    for kernel in ("multiply_few", "multiply_large_tiles", *attention, "delta_rule", "route", "summarize_logits"):
        result = run("generate", models / "llama", "Hi", *CUDA, env=on_card(flaw=kernel))
        assert (result.returncode, result.stdout) == (1, "")
        assert kernel in result.stderr.partition("does not give the processor's bits")[2], result.stderr


def test_a_fault_of_the_card_ends_the_server(start_server, model_with):
    server = start_server(model_with(), *CUDA, env=on_card(flaw="step:30"))
    with pytest.raises(ConnectionError):
        server.complete(**request(1, max_tokens=100))
    assert server.process.wait(30) == 1
    server.was_killed = True
    assert "the GPU failed" in server.log.read_text()


def test_the_oldest_card_and_any_tuning_give_the_same_bits(run, models):
    def answer(env, *flags):
        result = run(
            "generate", models / "qwen-moe", "word " * 40, "--raw", "--seed", 1, "--max-new-tokens", 9, *flags, env=env
        )
        return result.stdout or result.stderr

    expected = answer(None)
    assert answer(on_card(card="turing"), *CUDA) == expected
    for tuning in ("graphs=0,few_rows=0,tile_panels=4", "shared_segments=0,tile_queries=8,streamed_rows=1"):
        assert answer(os.environ | {"BRAID_CUDA_TUNING": tuning}, *CUDA, "--gpu-layers", 2) == expected
    assert "few_rows must be from 0 to 8" in answer(os.environ | {"BRAID_CUDA_TUNING": "few_rows=9"}, *CUDA)


def test_a_shape_that_no_kernel_takes_is_refused_before_the_load(run, copy_model):
    model = copy_model("qwen-text")
    with editing(model / "config.json") as config:
        config["linear_key_head_dim"] = 129
    (model / "model.safetensors").unlink()  # its tensors no longer suit the config, which would be said first
    result = run("inspect", model, *CUDA)
    assert (result.returncode, "a GPU takes at most 128" in result.stderr) == (1, True)


@pytest.mark.parametrize("name", ["Qwen3.5-27B", "Qwen3.5-35B-A3B"])
def test_the_plan_fills_a_card_and_needs_none(run, qwen_data, name):
    def plan(*flags):
        result = run(
            "inspect",
            qwen_data / name,
            *CUDA,
            "--quantization",
            "4bit",
            "--json",
            *flags,
            env=on_card(card="no-driver"),
        )
        return json.loads(result.stdout) if result.returncode == 0 else result.stderr

    last_host_bytes = 1 << 60
    for gib in (4, 8, 12, 16, 24, 80):
        report = plan("--gpu-memory", f"{gib}GiB")
        gpu = report["gpu"]
        taken = gpu["weight_bytes"] + gpu["activation_bytes"] + gpu["vision_bytes"] + report["cache_bytes"]
        assert min(gib - 1, 30) * GIB < taken <= gpu["usable_bytes"] < gib * GIB
        disk = report.get("disk")  # where this machine has too little memory free
        host_bytes = gpu["host_weight_bytes"] + (disk["expert_bytes"] - disk["memory_bytes"] if disk else 0)
        assert gpu["weight_bytes"] + host_bytes == report["weight_bytes"]
        assert host_bytes <= last_host_bytes
        assert report["capacity"][1]["requests"] >= 2
        last_host_bytes = host_bytes
    assert last_host_bytes == 0

    gpu = plan("--gpu-memory", "12GiB")["gpu"]
    assert (gpu["gpu_layers"] == 40 and 0 < gpu["cpu_experts"] < 40) if "A3B" in name else 20 < gpu["gpu_layers"] < 64
    given = ("--gpu-layers", gpu["gpu_layers"], "--cpu-experts", gpu["cpu_experts"])
    assert plan("--gpu-memory", "12GiB", *given)["gpu"] == gpu
    assert "too little memory" in plan("--gpu-memory", "12GiB", "--gpu-layers", "all")
    assert "give --gpu-memory" in plan()


def test_python_takes_the_same_options(braid, models):
    code = f"import braid; braid.LLM({str(models / 'llama')!r}, device='cuda:99', cpu_experts='all', gpu_layers=1)"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=braid.parent / "python")
    assert "cannot use" in result.stderr
