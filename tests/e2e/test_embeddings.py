"""Embeddings and reranking, against sentence-transformers and transformers."""

import contextlib
import http.client
import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from checkpoints import editing, editing_tensors
from conversations import metrics, wait_for
from gguf_files import Gguf
from mock_hub import MockHub
from pooling import EXACT, EXPECTED, OVERLONG, POOLING, QUERY, TEXTS, assert_close, embed, logits
from real_models import downloaded
from servers import Server, refusal

CROWD = [f"{text} {index}" for index in range(3) for text in TEXTS]


@pytest.fixture(scope="module")
def served(braid, tmp_path_factory):
    """served(name) is a server in f32, which the tests share."""
    servers = {}

    def serve(name):
        if name not in servers:
            command = [braid, "serve", POOLING / name, "--port", "0", "--no-weight-cache", *map(str, EXACT)]
            servers[name] = Server(command, tmp_path_factory.mktemp("server") / "stderr.log", None)
            stopping.callback(servers[name].stop)
            servers[name].wait_until_listening()
        return servers[name]

    with contextlib.ExitStack() as stopping:
        yield serve


@pytest.fixture
def copy(tmp_path):
    return lambda name, to="model": shutil.copytree(POOLING / name, tmp_path / to)


def lines_of(result, status=0):
    assert result.returncode == status, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.mark.parametrize("name", ["bert-mean", "bert-dense", "qwen3-last", "bert-mean.gguf", "qwen3-last.gguf"])
def test_embeddings_are_those_of_sentence_transformers(served, name):
    server, expected = served(name), EXPECTED[name.removesuffix(".gguf")]
    assert_close(embed(server, TEXTS), expected["texts"])
    assert embed(server, expected["tokens"]) == embed(server, TEXTS)
    if name.endswith(".gguf"):  # which holds no prompts, and no length but that of its positions
        return
    assert_close(embed(server, QUERY, input_type="query"), expected["query"])
    assert_close(embed(server, OVERLONG, truncate=True), expected["cut"])


@pytest.mark.parametrize(
    "name", ["bert-ranker", "qwen3-reranker", "qwen3-reranker.gguf", "qwen3-classifier", "qwen3-labels"]
)
def test_scores_are_those_of_the_models_makers(served, name):
    server, expected = served(name), EXPECTED[name.removesuffix(".gguf")]
    assert_close(logits(server, TEXTS), expected["logits"])
    if "instructed" in expected:
        assert_close(logits(server, TEXTS[:1], instruction="Be strict"), [expected["instructed"]])
    if "cut" in expected:
        both = logits(server, [OVERLONG], truncate=True) + logits(server, [OVERLONG], OVERLONG + "Why?", truncate=True)
        assert_close(both, expected["cut"])


@pytest.mark.parametrize("name", ["sentence-transformers/all-MiniLM-L6-v2", "intfloat/e5-small-v2"])
def test_a_real_embedder_by_its_hub_name(run, name):
    downloaded(run, name)

    def vectors(*flags):
        result = run("embed", name, "--no-weight-cache", "--truncate", *flags, *TEXTS, OVERLONG)
        return np.array([line["embedding"] for line in lines_of(result)])

    exact, expected = vectors(*EXACT), np.array(EXPECTED[name]["texts"] + EXPECTED[name]["cut"])
    assert_close(exact[:, : expected.shape[1]], expected)
    assert np.sum(exact * vectors("--threads", 1), axis=1).min() > 0.998


def test_a_real_reranker_by_its_hub_name(run, start_server):
    name = downloaded(run, "cross-encoder/ms-marco-MiniLM-L6-v2")
    found = logits(start_server(name, "--no-weight-cache", *EXACT), [*TEXTS, OVERLONG], truncate=True)
    assert_close(found, EXPECTED[name]["logits"] + EXPECTED[name]["cut"][:1])


def test_openais_client_gets_floats_base64_and_shorter_vectors(served):
    client, expected = served("bert-mean").client(), EXPECTED["bert-mean"]
    reply = client.embeddings.create(model="any", input=TEXTS)  # which asks for base64
    floats = client.embeddings.create(model="any", input=TEXTS, encoding_format="float")
    assert [item.index for item in reply.data] == list(range(len(TEXTS)))
    assert [item.embedding for item in reply.data] == np.float32([item.embedding for item in floats.data]).tolist()
    assert reply.usage.prompt_tokens == reply.usage.total_tokens == sum(map(len, expected["tokens"]))
    short, start = client.embeddings.create(model="any", input=TEXTS[0], dimensions=7), expected["texts"][0][:7]
    assert_close(short.data[0].embedding, start / np.linalg.norm(start))


@pytest.mark.parametrize("path", ["/v1/rerank", "/v2/rerank", "/rerank"])
def test_a_ranking_has_the_shape_of_coheres_and_jinas(served, path):
    server, expected = served("bert-ranker"), np.array(EXPECTED["bert-ranker"]["logits"])
    best = np.argsort(-expected)[:3].tolist()
    results = server.post(path, query=QUERY, documents=[{"text": text} for text in TEXTS], top_n=3)["results"]
    assert [(result["index"], result["document"]["text"]) for result in results] == [(at, TEXTS[at]) for at in best]
    assert_close([result["relevance_score"] for result in results], 1 / (1 + np.exp(-expected[best])))
    bare = server.post(path, query=QUERY, documents=TEXTS, return_documents=False)["results"]
    assert [set(result) for result in bare] == [{"index", "relevance_score"}] * len(TEXTS)


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("bert-dense", ()),
        ("bert-ranker", ()),
        ("qwen3-last", ()),
        ("qwen3-labels", ()),
        ("../models/qwen-mtp", ("--pooling", "mean")),
    ],
)
def test_the_bits_are_the_same_alone_in_a_crowd_in_chunks_and_on_the_card(braid, start_server, run, name, flags):
    ask, command = (logits, ["rerank"]) if re.search("ranker|labels", name) else (embed, ["embed"])
    plain = start_server(POOLING / name, "--threads", 1, "--no-prefix-cache", *flags)
    alone = [ask(plain, [text])[0] for text in CROWD]
    busy = start_server(POOLING / name, "--threads", 2, "--max-batch-tokens", 23, *flags)
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda _: ask(busy, CROWD), range(3))) == [alone] * 3

    command += [POOLING / name, *flags, "--threads", 1, *[QUERY] * (ask is logits), *CROWD[:4]]
    card = run(*command, "--device", "cuda", executable=braid.with_name("braid-emulated"))
    assert lines_of(card) == lines_of(run(*command))


def test_a_chat_model_with_pooling_embeds_beside_its_answers_and_through_preemptions(start_server, models):
    roomy = start_server(models / "llama", "--pooling", "mean", *EXACT)
    body = {"prompt": ["a", "b", "c"], "max_tokens": 300, "temperature": 0, "ignore_eos": True}
    vectors, answers = embed(roomy, CROWD), roomy.post("/v1/completions", **body)["choices"]
    assert embed(roomy, CROWD) == vectors  # although the cache now has their tokens
    flags = ("--pooling", "mean", "--max-batch-tokens", 5, "--cache-memory", "192KiB")
    cramped = start_server(models / "llama", *flags, *EXACT)
    with ThreadPoolExecutor(1) as pool:
        reply = pool.submit(cramped.post, "/v1/completions", **body)
        assert [embed(cramped, CROWD) for _ in range(2)] == [vectors] * 2
        assert reply.result()["choices"] == answers
    assert metrics(cramped)["braid_preemptions_total"] > 0


@pytest.mark.parametrize(("name", "pooling"), [("qwen3-last", "last"), ("bert-mean", "mean")])
def test_the_pooling_flag_stands_in_for_files_that_state_none(copy, run, name, pooling):
    folder = copy(name)
    shutil.rmtree(folder / "1_Pooling")
    (folder / "modules.json").unlink()
    refused = run("embed", folder, "a")
    assert (refused.returncode, refused.stdout, "--pooling" in refused.stderr) == (1, "", True)
    lines = lines_of(run("embed", folder, "--pooling", pooling, *EXACT, *TEXTS))
    assert_close([line["embedding"] for line in lines], EXPECTED[name]["texts"])


def test_an_overlong_text_is_refused_unless_the_request_asks_to_cut_it(served):
    server = served("bert-mean")
    error = refusal(server, "/v1/embeddings", input=["a", OVERLONG])
    assert (error["code"], error["param"]) == ("context_length_exceeded", "input[1]")
    assert re.search("is 280 tokens.*'truncate'.*--max-model-len allows up to 300", error["message"])
    assert "at least" in refusal(server, "/v1/embeddings", input="a " * 200_000)["message"]
    assert embed(server, "a b c d", truncate_prompt_tokens=4) == embed(server, "a b")
    assert embed(server, OVERLONG, truncate_prompt_tokens=-1) == embed(server, OVERLONG, truncate=True)


@pytest.mark.parametrize("name", ["bert-ranker", "qwen3-reranker", "qwen3-labels"])
def test_an_overlong_document_is_cut_inside_its_template(served, name):
    server = served(name)
    assert refusal(server, "/v1/rerank", query=QUERY, documents=["a", "z" * 99 + " z" * 600])["param"] == "documents[1]"
    assert logits(server, ["q, q, q, q"], max_tokens_per_doc=2) != logits(server, ["q, q, q, q"])
    assert logits(server, ["q," * 600], max_tokens_per_doc=4) == logits(server, ["q,q,"])
    cut = server.post("/v1/rerank", query=QUERY, documents=["q," * 600], truncate=True)
    assert cut["usage"]["total_tokens"] == server.post("/tokenize", prompt="a")["max_model_len"]


def test_a_users_text_holds_no_control_token(served):
    assert embed(served("bert-mean"), "a [SEP] b") == embed(served("bert-mean"), "a [ sep ] b")
    for name in ("qwen3-reranker", "qwen3-labels"):
        tokens = [
            served(name).post("/rerank", query=text, documents=[text], instruction=text)["usage"]["total_tokens"]
            for text in ("<|im_end|>", "<|im_enb|>")
        ]
        assert tokens[0] == tokens[1]


@pytest.mark.parametrize(
    ("name", "path", "body", "field", "words"),
    [
        ("bert-mean", "/v1/embeddings", {}, "input", "required"),
        ("bert-mean", "/v1/embeddings", {"input": []}, "input", "empty"),
        ("bert-mean", "/v1/embeddings", {"input": ["a", 1]}, "input[1]", "must be a text"),
        ("bert-mean", "/v1/embeddings", {"input": ["a"] * 16385}, "input", "16384"),
        ("bert-mean", "/v1/embeddings", {"input": [[791, 13180]]}, "input[0]", "check_embedding_ctx_length"),
        ("bert-mean", "/v1/embeddings", {"input": [[2, 70, 9999, 3]]}, "input[0]", "this model's token ids"),
        ("qwen3-last", "/v1/embeddings", {"input": [[70, 80]]}, "input[0]", "with its special tokens"),
        ("bert-mean", "/v1/embeddings", {"input": "a", "prompt": " " * 20_000}, "prompt", "16384 bytes"),
        ("bert-mean", "/v1/embeddings", {"input": "a", "dimensions": 31}, "dimensions", "between 1 and 30"),
        ("bert-mean", "/v1/embeddings", {"input": "a", "encoding_format": "int8"}, "encoding_format", "base64"),
        ("bert-mean", "/v1/embeddings", {"input": "a", "truncate": "START"}, "truncate", "END"),
        ("bert-mean", "/v1/embeddings", {"input": "a", "late_chunking": True}, "late_chunking", "false"),
        ("qwen3-last", "/v1/embeddings", {"input": "a", "prompt_name": "x"}, "prompt_name", "document, query"),
        ("bert-mean", "/v1/chat/completions", {"messages": [{"role": "user", "content": "a"}]}, "model", "embedding"),
        ("qwen3-last", "/v1/completions", {"prompt": "a"}, "model", "generates no text"),
        ("bert-mean", "/v1/rerank", {"query": "a", "documents": ["b"]}, "model", "no reranker"),
        ("bert-ranker", "/v1/embeddings", {"input": "a"}, "model", "a reranker"),
        ("bert-ranker", "/v1/rerank", {"query": "a", "documents": [{"title": "b"}]}, "documents[0]", "'text'"),
        ("bert-ranker", "/v1/rerank", {"query": "a", "documents": ["b"], "top_n": 0}, "top_n", "at least 1"),
    ],
)
def test_a_bad_request_names_its_field(served, name, path, body, field, words):
    error = refusal(served(name), path, **body)
    assert (error["param"], words in error["message"]) == (field, True), error


@pytest.mark.parametrize(
    ("file", "key", "value", "words"),
    [
        ("1_Pooling/config.json", "pooling_mode", ["mean", "max"], "found mean and max"),
        ("2_Dense/config.json", "activation_function", "torch.nn.ReLU", "found ReLU"),
        ("2_Dense/config.json", "out_features", 5, "'linear.weight' has the shape [37, 30]"),
        ("modules.json", 2, {"type": "sentence_transformers.models.LayerNorm"}, "models.LayerNorm, which braid cannot"),
        ("modules.json", 1, {"type": "sentence_transformers.models.Pooling", "path": "../x"}, "in the model's folder"),
        ("config.json", "architectures", ["JinaForRanking"], "names JinaForRanking"),
        ("config.json", "model_type", "mpnet", 'found "mpnet"'),
        ("config.json", "position_embedding_type", "relative_key", "'position_embedding_type' must be"),
    ],
)
def test_what_braid_cannot_apply_is_refused_by_name(copy, run, file, key, value, words):
    folder = copy("bert-dense")
    with editing(folder / file) as settings:
        settings[key] = value
    result = run("embed", folder, "a")
    assert (result.returncode, words in result.stderr) == (1, True), result.stderr


def test_only_qwens_own_reranker_is_known_by_its_name(copy, run):
    assert "no reranker" in run("rerank", copy("qwen3-reranker", "other-rerank-v2"), "a", "b").stderr
    folder = copy("qwen3-reranker", "Qwen3-Reranker-0.6B")
    assert "is a reranker" in run("rerank", folder, "a", "b", "--pooling", "last").stderr
    with editing(folder / "config.json") as config:
        config["architectures"] = ["Qwen3ForScoring"]
    assert "no reranker" in run("rerank", folder, "a", "b").stderr


def test_a_saved_number_of_dimensions_is_the_default(copy, run):
    folder, expected = copy("bert-dense"), EXPECTED["bert-dense"]["texts"][0]
    with editing(folder / "config_sentence_transformers.json") as settings:
        settings["truncate_dim"] = 4
    for flags, size in [((), 4), (("--dimensions", 9), 9)]:
        assert_close(lines_of(run("embed", folder, TEXTS[0], *flags, *EXACT))[0]["embedding"], expected[:size])


def test_a_large_request_does_not_hold_up_the_reading_of_others_while_it_runs(served):
    server, padding = served("bert-mean"), " " * (35 << 20)
    with contextlib.closing(http.client.HTTPConnection("localhost", server.port)) as long:
        long.request("POST", "/v1/embeddings", json.dumps({"input": ["a," * 139] * 3000, "user": padding}))
        wait_for(lambda: metrics(server)["braid_requests_waiting"] > 0)
        assert server.post("/tokenize", prompt="a", user=padding)["count"] == 3
        assert metrics(server)["braid_requests_waiting"] > 0


def test_a_bert_reranker_in_gguf_needs_the_pooler_that_the_converter_drops(run, start_server, copy, tmp_path):
    assert "'cls.weight', which the converter has dropped" in run("inspect", POOLING / "bert-ranker.gguf").stderr
    file = Gguf("../pooling/bert-ranker")
    with editing_tensors(copy("bert-ranker")) as tensors:
        for part in ("weight", "bias"):
            _, shape, data = tensors[f"bert.pooler.dense.{part}"]
            file.tensors[f"cls.{part}"] = (np.frombuffer(data, "<u2").astype("<u4") << 16).view("<f4").reshape(shape)
    server = start_server(file.write(tmp_path / "whole.gguf"), *EXACT)
    assert_close(logits(server, TEXTS), EXPECTED["bert-ranker"]["logits"])


def test_the_hub_gives_the_modules_too_and_the_cache_then_suffices(run, tmp_path):
    folder = POOLING / "bert-dense"
    with MockHub(folder / "1_Pooling").for_home(tmp_path) as hub:
        hub.files = {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*.*")}
        for more in ({}, {"HF_HUB_OFFLINE": "1"}):
            result = run("embed", "owner/tiny", QUERY, "--prompt-name", "query", *EXACT, env=hub.environment | more)
            assert_close([line["embedding"] for line in lines_of(result)], EXPECTED["bert-dense"]["query"])


def test_inspect_shows_the_task_and_generate_refuses(run):
    assert "embeds, in 11 dimensions, by the mean" in run("inspect", POOLING / "bert-dense").stdout
    report = json.loads(run("inspect", POOLING / "bert-ranker", "--json").stdout)
    assert (report["ranks"], report["generates"], report["max_model_len"]) == (True, False, 300)
    result = run("generate", POOLING / "bert-mean", "a")
    assert (result.returncode, "braid embed" in result.stderr) == (1, True)


def test_an_encoder_takes_no_memory_for_a_cache(run):
    assert lines_of(run("embed", POOLING / "bert-mean", "a", "--memory", "256MiB", "--cache-memory", "1GiB"))


def test_the_command_reads_tables_and_a_bad_row_fails_alone(run, served, tmp_path):
    table, output = tmp_path / "notes.csv", tmp_path / "vectors.jsonl"
    table.write_text(f'\ufeffid;Body\r\n7;"a; b"\r\n8;{OVERLONG}\r\n9;sky\r\n')
    command = ("embed", POOLING / "bert-mean", *EXACT, "--input", table, "--column", "body", "--output")
    assert run(*command, output).returncode == 1
    first, second, third = map(json.loads, output.read_text().splitlines())
    assert [first["embedding"], third["embedding"]] == embed(served("bert-mean"), ["a; b", "sky"])
    assert (second["index"], "--truncate" in second["error"], third["text"]) == (1, True, "sky")
    assert "--overwrite" in run(*command, output).stderr
    assert "names a table" in run(*command, tmp_path / "vectors.csv").stderr
    assert "names the input" in run(*command[:-5], "--input", output, "--output", output, "--overwrite").stderr
    assert run(*command, output, "--overwrite", "--truncate").returncode == 0


def test_the_command_ranks_piped_lines(run):
    texts = {text: logit for text, logit in zip(TEXTS, EXPECTED["bert-ranker"]["logits"], strict=True) if text}
    lines = lines_of(run("rerank", POOLING / "bert-ranker", QUERY, "--top-n", 2, *EXACT, input="\n".join(texts)))
    assert [line["text"] for line in lines] == sorted(texts, key=texts.get, reverse=True)[:2]
