"""Runs the examples of the README and the manual as they are written, and checks what their prose names."""

import functools
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import scripted_model
from checkpoints import editing
from manual import blocks_of, prose_of
from scripts import tag_call

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests" / "fixtures"
MANUAL = sorted(ROOT.glob("docs/*.md"))
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *MANUAL]
MOST_PAGES, MOST_WORDS = 21, 19_500

# Every other block runs. Each is known by its page and by how it starts.
NOT_RUN = {
    ("README.md", "./run tests"): "it runs this test",
    ("CONTRIBUTING.md", "./run tests"): "it runs this test",
    ("development.md", "./run tests"): "it runs this test",
    ("architecture.md", "   cli "): "it is a picture",
    ("start.md", 'model = "qwen3.5"'): "it needs Codex; tools/test_clients runs that",
    ("start.md", "BRAID_API_KEY=none codex"): "it needs Codex; tools/test_clients runs that",
    ("clients.md", "ANTHROPIC_BASE_URL="): "it needs Claude Code and aider; see tools/test_clients",
    ("install.md", "python3 -m venv"): "it builds braid again; tools/test_packaging does that",
    ("install.md", "conda env create"): "it builds braid again; tools/test_packaging does that",
    ("install.md", "cmake --preset"): "it builds braid again; tools/test_packaging does that",
    ("deploy.md", "docker build"): "it needs a container engine; see tools/test_deploy",
    ("deploy.md", "sudo cmake"): "it changes the system; see tools/test_deploy",
    ("deploy.md", "openssl rand -hex 32 | kubectl"): "it needs a cluster; see tools/test_deploy",
    ("hardware.md", "braid serve unsloth/Qwen3.5-9B-GGUF:Q4_K_M --device cuda"): "it needs a card",
    ("hardware.md", "tools/gpu_check"): "it needs a card; tests/tools rehearses it on the emulator",
    ("library.md", "import ray"): "a cluster takes as long as all the rest; tests/python/test_ray.py starts one",
    ("performance.md", "./run --version && tools/build_peer.sh"): "it builds llama.cpp, and installs torch",
}
# Those that the prose names for other programs. Those of the project's scripts are found in their source.
FOREIGN_FLAGS = {
    *["--format", "--build-arg", "--gpus", "--modelfile", "--model-metadata-file", "--output-schema"],
    *["--policy", "--service-discovery", "--balance-abs-threshold", "--health-failure-threshold"],
    *["--cb-failure-threshold", "--cb-timeout-duration-secs"],
}
FLAG = r"(?<![\w-])--[a-z][a-z0-9-]+"
# --help leaves out some flags of `transformers serve`. test_transformers_serve.py and test_http.py try them.
TRANSFORMERS_FLAGS = {
    *["--continuous-batching", "--compile", "--attn-implementation", "--trust-remote-code", "--api-server-count"],
    *["--cb-block-size", "--cb-use-cuda-graph"],
}
NAME = r"(?:\b|(?<=-D))(?:BRAID_[A-Z_]+|braid_[a-z_]+)"
PROJECT_PATH = r"(?<![\w/.-])(?:src|tools|bench|tests|examples|deploy|web|cmake)/[a-z_*][\w/.*-]*"
# The pages name ports, so each gets a network of its own, with loopback alone. No process outlives it.
ISOLATED = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
ISOLATED += ["--map-root-user"] if os.getuid() else []
SCRIPT = {
    "": "Nothing to do.\n</think>\n\nHello there!",
    "ü": "I must look it up.\n</think>\n\n" + tag_call("weather", {"city": "Zurich"}),
    "<tool_response>": "That settles it.\n</think>\n\nSunny at noon.",
}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def is_listed(page, block):
    return any(page.name == name and block.text.startswith(start) for name, start in NOT_RUN)


@pytest.fixture(scope="module")
def hub_folder(tmp_path_factory):
    """Tiny models, under the names of those that the pages use."""
    hub = tmp_path_factory.mktemp("hub")
    scripted_model.write(SCRIPT, hub / "Qwen/Qwen3.5-0.8B")
    with editing(hub / "Qwen/Qwen3.5-0.8B/decision.json") as settings:
        settings["labels"] = {"noul": ["Y", "N"]}  # its tokenizer has no words
    template = hub / "gap.jinja"
    template.write_text("{# <|fim_prefix|><|fim_suffix|><|fim_middle|> #}")
    scripted_model.write({"<|fim_middle|>": "    return a + b"}, hub / "Qwen/Qwen2.5-Coder-1.5B", template)
    shutil.copytree(FIXTURES / "models/qwen-vision", hub / "Qwen/Qwen3.5-4B")
    with editing(hub / "Qwen/Qwen3.5-4B/generation_config.json") as settings:
        settings["max_new_tokens"] = 8
    shutil.copytree(FIXTURES / "pooling/bert-mean", hub / "sentence-transformers/all-MiniLM-L6-v2")
    shutil.copytree(FIXTURES / "pooling/bert-ranker", hub / "cross-encoder/ms-marco-MiniLM-L6-v2")
    for size, fixture in {"4B": "qwen-nested", "9B": "qwen-nested", "35B-A3B": "qwen-moe"}.items():
        (folder := hub / f"unsloth/Qwen3.5-{size}-GGUF").mkdir(parents=True)
        for kind in ("Q4_K_M", "Q8_0"):
            (folder / f"Qwen3.5-{size}-{kind}.gguf").symlink_to(FIXTURES / f"gguf/{fixture}.gguf")
    return hub


@pytest.fixture
def home(braid, tmp_path):
    """A reader's home folder: a built checkout, an installed library, and the files that the pages say they have."""
    links = {"braid/run": braid, "braid/build/release/braid": braid}
    links |= {f"braid/{folder}": ROOT / folder for folder in ("examples", "tools")}
    links |= {".local/include": ROOT / "include", ".local/lib": ROOT / "build/release"}
    links |= {"braid/receipt.jpg": FIXTURES / "images/rgb.jpg"}
    links |= {"braid/sql-adapter": FIXTURES / "adapters/qwen-vision"}
    for link, target in links.items():
        (tmp_path / link).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / link).symlink_to(target)
    (tmp_path / "braid/notes.txt").write_text("The cat sat.\nA dog barked.\n")
    return tmp_path


@each_page
def test_the_examples_run(page, hub_folder, home):
    if subprocess.run([*ISOLATED, "true"], capture_output=True).returncode != 0:
        pytest.skip("the examples run only in a network namespace of their own, and none can be made here")
    environment = {
        "HOME": str(home),
        "TMPDIR": str(home),
        "LANG": "C.UTF-8",
        "PATH": f"{home}/braid/build/release:{Path(sys.executable).parent}:{os.environ['PATH']}:/usr/sbin:/sbin",
        "PYTHONPATH": str(ROOT / "build/release/python"),
    }
    skipped = [str(block.line) for block in blocks_of(page) if is_listed(page, block)]
    follow = [sys.executable, Path(__file__).with_name("manual.py"), page, hub_folder, *skipped]
    command = [*ISOLATED, "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *follow]
    subprocess.run(command, env=environment, cwd=home / "braid", stdin=subprocess.DEVNULL, check=True, timeout=300)


def test_each_block_that_is_listed_as_not_run_is_there_once():
    starts = [(page.name, block.text) for page in PAGES for block in blocks_of(page)]
    for name, start in NOT_RUN:
        assert sum(page == name and text.startswith(start) for page, text in starts) == 1, (name, start)


@functools.cache
def flags_by_command(braid):
    def help_of(*words):
        return subprocess.run([braid, *words, "--help"], capture_output=True, text=True, check=True).stdout

    commands = re.findall(r"^  ([a-z]+)  ", help_of(), re.MULTILINE)
    return {command: {"--version", *re.findall(FLAG, help_of(command))} for command in commands}


@functools.cache
def source_of(*folders):
    files = [file for folder in folders for file in (ROOT / folder).rglob("*") if file.is_file()]
    return "\n".join(file.read_text(errors="replace") for file in files if file.suffix != ".pyc")


@functools.cache
def names_in_source():
    return set(re.findall(NAME, source_of("src", "tools", "cmake", "examples", "tests/e2e", "tests/support")))


@each_page
def test_what_is_not_run_names_only_real_flags_variables_and_files(page, braid):
    spans = re.findall(r"`([^`]+)`", prose_of(page))
    commands = [command for block in blocks_of(page) if is_listed(page, block) for command, _ in block.commands()]
    flags, scripts = flags_by_command(braid), source_of("bench", "tools")
    for text in spans + commands:
        if found := re.match(r"(?:braid|\./run) (?!tests)([a-z]+)", text):
            assert set(re.findall(FLAG, text)) <= flags[found[1]], text
        elif text in spans and text.startswith("--") or text.startswith(("bench/", "tools/")):
            for flag in set(re.findall(FLAG, text)).difference(FOREIGN_FLAGS, TRANSFORMERS_FLAGS, *flags.values()):
                assert f'"{flag}"' in scripts, text
        for name in re.findall(NAME, text):
            assert name in names_in_source(), text
        for path in re.findall(PROJECT_PATH, text):
            assert any(ROOT.glob(path)), text


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md", ROOT / "SECURITY.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page)):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors_of(target)), f"{path}#{anchor}"


def test_the_code_points_only_to_pages_that_exist():
    named = re.findall(r"docs/[a-z-]+\.md", source_of("src", "include", "python", "tools", "cmake", "bench", "web"))
    assert named and [name for name in named if not (ROOT / name).exists()] == []


def test_the_readme_lists_every_page():
    table = prose_of(ROOT / "README.md").partition("## Manual")[2]
    assert [page.name for page in MANUAL if f"(docs/{page.name})" not in table] == []


def test_the_manual_does_not_grow():
    assert len(MANUAL) <= MOST_PAGES
    assert sum(len(page.read_text().split()) for page in MANUAL) <= MOST_WORDS
