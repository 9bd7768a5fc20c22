"""The steps `self-check` and `equality`."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field, replace
from pathlib import Path

from .answers import Questions, compare
from .programs import Failure, core_count
from .report import Section
from .setting import CUDA, FIXTURES, WHOLE, Setting
from .stand_ins import TINY

Flags = tuple[object, ...]

PLAIN = ("--speculation", "off")
FORMATS: list[Flags] = [("--quantization", "4bit"), ("--dtype", "bfloat16"), ("--dtype", "float32")]
# Starting on a card takes about a second, so only these get every format: between them they have each kind of layer.
EVERY_FORMAT = ("qwen-moe", "qwen-nested", "nemotron-h-moe", "lfm2", "gemma3-text")


@dataclass(frozen=True)
class Case:
    title: str
    questions: Questions
    ways: dict[str, Flags] = field(default_factory=lambda: {"together": PLAIN})
    also_alone: bool = False


def self_check(setting: Setting, section: Section) -> None:
    section.add(setting.card.description)
    if setting.card.problem:
        section.fail(setting.card.problem)


def lengths(longest: int, requests: int) -> tuple[int, ...]:
    return (longest, *(1 + 5 * index % 23 for index in range(requests - 1)))


def splits(has_experts: bool, layers: int = 1) -> dict[str, Flags]:
    experts: dict[str, Flags] = {"experts on the CPU": ("--cpu-experts", "all")} if has_experts else {}
    return {"split by layers": ("--gpu-layers", layers), **experts}


def fixture_cases(setting: Setting, path: Path) -> Iterator[Case]:
    title, scale = str(path.relative_to(FIXTURES)), setting.scale
    flags = ("--threads", 1, "--cache-memory", "64MiB")
    questions = Questions(path, lengths(min(scale.long_tokens, 600), scale.crowd), min(scale.new_tokens, 12), flags)
    drafts = "mtp" if "mtp" in path.name else "lookup"
    ways: dict[str, Flags] = {"together": PLAIN}
    if path.is_dir() or drafts == "mtp":
        ways["in chunks with drafts"] = ("--max-batch-tokens", 24, "--speculation", drafts)
    if path.is_dir():
        ways |= splits("moe" in path.name or "next" in path.name)
    yield Case(title, questions, ways, also_alone=path.name in EVERY_FORMAT)
    for weights in FORMATS if path.name in EVERY_FORMAT else []:
        yield Case(f"{title}, {weights[1]}", replace(questions, flags=(*flags, *weights)))


def stand_in_cases(setting: Setting) -> Iterator[Case]:
    scale = setting.scale
    for model in scale.models:
        questions = Questions(setting.file_of(model), lengths(min(scale.prompt_tokens, 150), scale.crowd), 4)
        ways = {"together": (*PLAIN, *WHOLE)} | (
            splits(model.sizes.experts > 0, model.sizes.layers // 2) if model.bits == 4 else {}
        )
        yield Case(model.name, questions, ways, also_alone=True)


def check(setting: Setting, case: Case) -> tuple[list[str], list[str]]:
    """The cells of a row, and the failures."""
    try:
        expected = case.questions.ask_cpu(setting)
    except Failure as failure:
        return [case.title, "", "on the CPU"], [f"{case.title}, on the CPU: {failure}"]
    runs = [(way, case.questions, flags) for way, flags in case.ways.items()]
    if case.also_alone:
        runs.append(("alone", replace(case.questions, prompt_tokens=case.questions.prompt_tokens[:1]), PLAIN))
    equal, failures = [], {}
    for way, questions, flags in runs:
        try:
            compare(questions.ask(setting, *CUDA, *flags), expected)
            equal.append(way)
        except Failure as failure:
            failures[way] = f"{case.title}, {way}: {failure}"
    return [case.title, ", ".join(equal), ", ".join(failures)], list(failures.values())


def equality(setting: Setting, section: Section) -> None:
    def record(cells: list[str], failures: list[str]) -> None:
        section.row(*cells)
        for failure in failures:
            section.fail(failure)

    section.add(f"Tokens and logprobs of {setting.scale.crowd} requests, against the CPU's.")
    section.table("Model", "Equal", "Failed")
    cases = [case for path in setting.fixtures for case in fixture_cases(setting, path)]
    if not setting.card.is_emulated:
        for model in TINY:
            questions = Questions(setting.file_of(model), lengths(setting.scale.long_tokens, 3), 8, ("--threads", 2))
            cases.insert(0, Case(f"{model.name}, {setting.scale.long_tokens} tokens", questions, also_alone=True))
    # Each process takes some hundreds of MiB of the card.
    with ThreadPoolExecutor(max(1, min(core_count(), 8, int(setting.card.memory_gib) // 2))) as pool:
        for done in as_completed([pool.submit(check, setting, case) for case in cases]):
            record(*done.result())
    for case in stand_in_cases(setting):
        record(*check(setting, case))
