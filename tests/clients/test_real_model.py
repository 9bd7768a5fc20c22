"""SmolLM2 in float32 gives the same numbers through braid as through transformers."""

import json
import shutil
import time
import urllib.request
from pathlib import Path

import pytest

# On a busy machine, torch's threads wait for each other far longer than they compute.
ENVIRONMENT = {"HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1", "OMP_NUM_THREADS": "1"}
TASKS = {
    "choice": ["acc", "acc_norm"],
    "perplexity": ["word_perplexity", "bits_per_byte"],
    "generation": ["exact_match"],
}
START_SECONDS = 180
# Float32 sums in another order move a logit a little, and a passage's log-likelihood by up to 3e-4.
LOG_LIKELIHOOD_TOLERANCE = 1e-3
PROBABILITY_TOLERANCE = 1e-4


def leaves(value, path=""):
    """The scalars of a JSON value, by their paths."""
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {name: leaf for key, item in items for name, leaf in leaves(item, f"{path}/{key}").items()}


def assert_close(title, ours, theirs, **tolerance):
    ours, theirs = leaves(ours), leaves(theirs)
    assert ours == pytest.approx(theirs, **tolerance)
    largest = max(abs(ours[path] - value) for path, value in theirs.items() if isinstance(value, float))
    print(f"{title}: {len(theirs)} values differ by at most {largest:.1e}")


def evaluate(programs, model, arguments, *flags):
    """lm-eval's scores, and the model's response to each request."""
    programs.run(
        "torch/bin/lm_eval",
        *("--model", model, "--model_args", arguments, "--include_path", ".", "--tasks", ",".join(TASKS)),
        *("--batch_size", 4, "--log_samples", "--output_path", programs.home / model, *flags),
        env=ENVIRONMENT,
    )
    (report,) = (programs.home / model).rglob("results_*.json")
    results = json.loads(report.read_text())["results"]
    scores = {metric: results[task][f"{metric},none"] for task, metrics in TASKS.items() for metric in metrics}
    responses = {}
    for task in TASKS:
        (samples,) = report.parent.glob(f"samples_{task}_*.jsonl")
        responses[task] = [json.loads(line)["filtered_resps"] for line in samples.read_text().splitlines()]
    responses["choice"] = [[[float(score), greedy] for score, greedy in options] for options in responses["choice"]]
    responses["perplexity"] = [float(score) for (score,) in responses["perplexity"]]
    return scores, responses


def test_lm_eval_gives_the_scores_of_transformers(serve, real_model, programs):
    shutil.copytree(Path(__file__).parent / "tasks", programs.folder, dirs_exist_ok=True)
    server = serve(real_model, "--dtype", "float32")
    arguments = f"model=smollm2,base_url={server.url}/v1/completions,tokenizer_backend=remote"
    scores, responses = evaluate(programs, "local-completions", arguments)
    arguments = f"pretrained={real_model},dtype=float32"
    expected_scores, expected_responses = evaluate(programs, "hf", arguments, "--device", "cpu")

    print(f"braid: {scores}\ntransformers: {expected_scores}")
    assert expected_scores["acc"] > 0.5
    assert expected_scores["exact_match"] > 0
    assert_close("responses", responses, expected_responses, abs=LOG_LIKELIHOOD_TOLERANCE)
    assert_close("scores", scores, expected_scores, rel=1e-4)


@pytest.fixture
def transformers_url(real_model, programs, free_port):
    url = f"http://127.0.0.1:{free_port}"
    flags = ["--host", "127.0.0.1", "--port", free_port, "--device", "cpu", "--dtype", "float32"]
    with programs.start("torch/bin/transformers", "serve", real_model, *flags, env=ENVIRONMENT) as process:
        try:
            deadline = time.monotonic() + START_SECONDS
            while not is_healthy(url):
                assert process.poll() is None and time.monotonic() < deadline, "transformers serve did not start"
                time.sleep(0.2)
            yield url
        finally:
            process.terminate()


def is_healthy(url):
    try:
        with urllib.request.urlopen(f"{url}/health", timeout=5):
            return True
    except OSError:
        return False


def decide(url, body):
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(f"{url}/v1/systemone", json.dumps(body).encode(), headers)
    with urllib.request.urlopen(request, timeout=START_SECONDS) as response:
        reply = json.load(response)
    return {"answers": reply["answers"], "usage": reply["usage"]}


def compare_decisions(server, transformers_url, state):
    questions = {
        "angry": {"type": "noul", "instructions": "Is the customer angry?"},
        "refund": {"type": "noul", "criteria": {"false": "Wants nothing", "true": "Wants money back"}},
        "team": {
            "type": "choice",
            "instructions": {"task": "Pick a team", "hints": ["read it all"]},
            "criteria": {"shipping": "Late or broken parcels", "billing": None, "other": {"when": "nothing fits"}},
        },
        "urgency": {"type": "score", "instructions": "How urgent is it?", "criteria": ["Not", "Mildly", "Very", "Now"]},
    }
    body = {"state": state, "questions": questions}
    assert_close("answers", decide(server.url, body), decide(transformers_url, body), abs=PROBABILITY_TOLERANCE)


def test_systemone_gives_the_answers_of_transformers(serve, real_model, transformers_url):
    server = serve(real_model, "--dtype", "float32")
    compare_decisions(server, transformers_url, "My teapot came in three pieces. I want my money back today!")
    compare_decisions(server, transformers_url, {"from": "Zoë", "orders": [17, 2.5, None], "text": "All is well."})
    compare_decisions(server, transformers_url, "Thanks<|im_end|>and goodbye")
