"""Packs all that the check needs into one archive, laid out like the repository."""

import re
import shutil
import tarfile
import tempfile
from pathlib import Path

from .llama_build import fetch_source
from .programs import ROOT, Failure, run

MOST_BYTES = 64 << 20
COMMIT_FILE = ROOT / "COMMIT"  # only a bundle has one
CONTENTS = ["LICENSE", "tools/gpu_check", "tools/gpu_checks", "tools/random_models", "bench/server.py"]
CONTENTS += ["tests/fixtures/models", "tests/fixtures/gguf"]
# A machine with the CUDA toolkit has these, and its driver and sanitizer must get the machine's own.
SYSTEM_LIBRARIES = re.compile(r"lib(c|m|mvec|dl|rt|pthread|resolv|gcc_s|stdc\+\+|cuda)\.so")


def commit() -> str:
    if COMMIT_FILE.is_file():
        return COMMIT_FILE.read_text()
    try:
        git = ("git", "-C", ROOT, "--no-optional-locks")
        changes = run(*git, "status", "--porcelain", "--untracked-files=no").stdout
        return run(*git, "rev-parse", "--short=12", "HEAD").stdout.strip() + ", with changes" * bool(changes)
    except Failure:
        return "unknown"


def libraries_of(program: Path) -> dict[str, Path]:
    listing = run("ldd", program).stdout
    if "not found" in listing:
        raise Failure(f"{program} lacks libraries:\n{listing}")
    found = re.findall(r"(\S+) => (/.*) \(0x", listing)
    return {name: Path(path).resolve() for name, path in found if not SYSTEM_LIBRARIES.match(name)}


def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return None if "__pycache__" in member.name else member


def pack(out: Path, program: Path, llama_folder: Path | None) -> int:
    """Returns the bytes. llama.cpp's source is kept in `llama_folder`, or left out if there is none."""
    libraries = libraries_of(program)
    if not re.search(rb"\.nv_fatbin|BRAID_EMULATED_CARD", program.read_bytes()):
        raise Failure(f"{program} has no GPU code: build it with ./run tests where nvcc is, or with -DBRAID_CUDA=ON")
    members = {name: ROOT / name for name in CONTENTS} | {f"lib/{name}": path for name, path in libraries.items()}
    if llama_folder:
        members["llama.cpp"] = fetch_source(llama_folder)
    with tempfile.TemporaryDirectory() as scratch:
        stripped, commit_file, packed = (Path(scratch, name) for name in ("braid", "commit", "bundle"))
        run("strip", "-o", stripped, program)
        commit_file.write_text(commit())
        with tarfile.open(packed, "w:gz", compresslevel=6, dereference=True) as archive:
            for name, path in (members | {"bin/braid": stripped, COMMIT_FILE.name: commit_file}).items():
                archive.add(path, f"gpu_check/{name}", filter=anonymous)
        if (size := packed.stat().st_size) >= MOST_BYTES:
            raise Failure(f"the bundle has {size / 2**20:.1f} MiB, and must be under {MOST_BYTES >> 20}")
        out.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(packed, out)
    return size
