"""tools/gpu_check, rehearsed on the emulator from an unpacked bundle."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from conversations import wait_for
from gpu_checks import bundle
from gpu_checks.programs import Failure

ROOT = Path(__file__).resolve().parents[2]
EMULATED = Path(os.environ.get("BRAID_BINARY", ROOT / "build" / "release" / "braid")).with_name("braid-emulated")
STEPS = ["self-check", "equality", "sanitizer", "speed", "sweep", "cores", "llama-build", "llama"]
SANITIZER = 'echo "========= ERROR SUMMARY: {} errors" >"$6"; shift 6; exec "$@"'
# It takes llama-server's flags, of which the model comes first and the address last.
LLAMA_SERVER = """[ "$1" = --version ] && exit
model=$2; shift $(($# - 4)); exec "{}" serve "$model" --no-weight-cache --threads 1 "$@"
"""

pytestmark = pytest.mark.skipif(not EMULATED.is_file(), reason=f"{EMULATED} does not exist")


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    pack = [sys.executable, ROOT / "tools" / "gpu_check", "pack", "bundle.tar.gz", "--braid", EMULATED, "--no-llama"]
    subprocess.run(pack, cwd=folder, check=True)
    subprocess.run(["tar", "xzf", "bundle.tar.gz"], cwd=folder, check=True)
    return folder / "gpu_check"


@pytest.fixture
def check(unpacked, tmp_path):
    """check(*arguments, **environment) returns the status and the report. Python gets none of its packages."""

    def run(*arguments, **environment):
        command = [sys.executable, "-S", unpacked / "tools" / "gpu_check", "--work", tmp_path, *arguments]
        bare = {"HOME": tmp_path, "PATH": f"{tmp_path}:{os.defpath}"} | environment
        status = subprocess.run([*command, "--fixtures", "qwen-moe"], cwd=tmp_path, env=bare, timeout=300).returncode
        return status, (tmp_path / "report.md").read_text()

    return run


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def results(report):
    return {step: re.search(rf"^\| {step} \| (.+?) \|", report, re.MULTILINE)[1] for step in STEPS}


def test_every_step_passes_and_the_report_shows_no_speed(check, tmp_path):
    script(tmp_path / "compute-sanitizer", SANITIZER.format(0))
    status, report = check("--llama-server", script(tmp_path / "llama-server", LLAMA_SERVER.format(EMULATED.resolve())))
    assert (status, results(report)) == (0, dict.fromkeys(STEPS, "passed")), report
    assert "EMULATED" in report.splitlines()[0] and "- Card: Emulated card, sm_86" in report
    assert "| models/qwen-moe | together, in chunks with drafts, split by layers, experts on the CPU, alone |" in report
    assert "| Decode | 32 threads | emulated |" in report
    figures = re.findall(r"\| ([\d,.%]+) (?=\|)", report.partition("## speed")[2])
    assert set(figures) == {"1.0", "1.2", "2.0"}  # the targets
    assert not list((tmp_path / "models").iterdir())


def test_the_bundle_has_each_library_but_the_systems(unpacked):
    listing = subprocess.run(
        ["ldd", unpacked / "bin" / "braid"], env={"LD_LIBRARY_PATH": unpacked / "lib"}, capture_output=True, text=True
    ).stdout
    outside = {name for name, path in re.findall(r"(\S+)\.so\S* => (\S+)", listing) if str(unpacked) not in path}
    assert "libc" in outside and outside <= {"libc", "libm", "libresolv", "libgcc_s", "libstdc++"}


def test_a_wrong_digit_fails_its_case_alone(check, tmp_path):
    spoil = """sed -E 's/("token_logprobs":\\[-[0-9]+\\.[0-9]{8})/\\11/'"""
    text = f'case "$*" in *--cpu-experts*) "{EMULATED.resolve()}" "$@" | {spoil}; exit; esac'
    program = script(tmp_path / "braid", f'{text}\nexec "{EMULATED.resolve()}" "$@"')
    status, report = check("equality", "--braid", program)
    assert (status, results(report)["equality"]) == (1, "FAILED")
    assert "models/qwen-moe, experts on the CPU: request 0 differs at token 0" in report
    assert "split by layers, alone | experts on the CPU |" in report


def test_a_spoilt_kernel_is_named(check):
    status, report = check("self-check", BRAID_EMULATED_FLAW="delta_rule")
    assert (status, "- Result: FAILED" in report, "delta_rule" in report) == (1, True, True)


def test_a_finding_of_the_sanitizer_fails(check, tmp_path):
    script(tmp_path / "compute-sanitizer", SANITIZER.format(10).replace('exec "$@"', "exit 99"))
    status, report = check("sanitizer")
    assert (status, results(report)["sanitizer"], "10 errors" in report) == (1, "FAILED", True)


def has_ended(pid):
    try:
        return ") Z " in Path("/proc", pid, "stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_a_step_that_hangs_is_ended_and_loses_no_other(check, tmp_path):
    pids = tmp_path / "pids"
    script(tmp_path / "compute-sanitizer", f'echo $$ >>"{pids}"; exec sleep 200')
    assert check("self-check")[0] == 0
    # On a busy machine the time may be up before the first step hangs, or before the second has started.
    for minutes in ("0.07", "0.3", "1.2"):
        pids.write_text("")
        status, report = check("sanitizer", "llama", "--minutes", minutes)
        found, hung = results(report), pids.read_text().split()
        if hung and found["llama"] != "out of time":
            break
    assert (status, found["self-check"], found["sanitizer"], found["llama"]) == (1, "passed", "out of time", "skipped")
    assert hung
    wait_for(lambda: all(map(has_ended, hung)))


def test_results_of_another_card_are_not_shown(check):
    check("self-check")
    assert results(check("llama", BRAID_EMULATED_CARD="turing")[1])["self-check"] == "not run"


def test_without_a_card_it_stops_at_once(check):
    status, report = check(BRAID_EMULATED_CARD="no-driver")
    assert (status, results(report)["equality"], "no NVIDIA driver is installed" in report) == (1, "not run", True)


def test_a_bundle_that_is_too_large_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setattr(bundle, "MOST_BYTES", 1 << 20)
    with pytest.raises(Failure, match="must be under 1"):
        bundle.pack(tmp_path / "bundle.tar.gz", EMULATED, None)
    assert not list(tmp_path.iterdir())
