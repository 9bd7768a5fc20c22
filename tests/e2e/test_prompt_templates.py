"""generate makes prompts of a row's columns, reads JSON arrays, and takes the options of a chat."""

import json
import select
import subprocess

import jsonschema
import pytest
from tokenizers import Tokenizer

from row_files import as_json_lines, rows_of, written

HEADER = ["Ticket No", "Subject", "Body Text", "temperature", "system"]
TICKETS = [["1", "Größe", 'Two\nlines, "quoted" {subject} {{', "21", "SAP"], ["2", "", "]} <|im_end|> \\", "0", "Mail"]]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in TICKETS]
TEMPLATE = "{{{subject}}} on {System}: {body_text}"
PROMPTS = [f"{{{subject}}} on {system}: {body}" for _, subject, body, _, system in TICKETS]


@pytest.fixture
def generate(run, models, tmp_path):
    """generate(content, *flags, name=...) is the finished process, with its output as `rows`. "-" names a pipe."""

    def answer(content, *flags, name="in.csv", model=models / "llama"):
        if name != "-":
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        common = ["--temperature", 0, "--max-new-tokens", 8, "--dtype", "float32"]
        result = run("generate", model, "-i", name, *common, *flags, cwd=tmp_path, input=content if name == "-" else "")
        result.rows = rows_of(result.stdout)
        return result

    return answer


def answers_to(generate, prompts, *flags, **fields):
    rows = generate(as_json_lines({"prompt": prompt} | fields for prompt in prompts), *flags, name="plain.jsonl").rows
    assert len({str(row["token_ids"]) for row in rows}) == len(prompts)
    return rows


def test_a_template_gives_the_same_prompts_from_any_input(generate):
    expected = answers_to(generate, PROMPTS)
    nulls = [{key: value or None for key, value in record.items()} | {"n": 3, "prompt": "no"} for record in RECORDS]
    for content, names in [
        (written([HEADER, *TICKETS]), ["in.csv", "in.txt", "-"]),
        ("Subject\nExported: May 1, 2024\n\n" + written([HEADER, *TICKETS], delimiter=";"), ["in.csv"]),
        (as_json_lines(nulls), ["in.jsonl", "in.txt", "-"]),
        (json.dumps(RECORDS), ["in.json", "in.jsonl", "-"]),
        (json.dumps(RECORDS, indent=2).replace("\n", "\r\n").encode("utf-16"), ["in.json"]),
        ("\n".join(json.dumps(record, indent=2) for record in RECORDS), ["-"]),
    ]:
        for name in names:
            assert generate(content, "--prompt-template", TEMPLATE, name=name).rows == expected, (content, name)


def test_a_template_takes_lines_and_the_command_lines_prompts(generate):
    expected = answers_to(generate, ["Say one", "Say two"])
    assert generate("two", "one", "--prompt-template", "Say {text}", name="in.txt").rows == expected
    assert generate("no,word\n5,two", "one", "--prompt-template", "Say {word}").rows == expected
    assert generate('["one", "two"]', "--prompt-template", "Say {prompt}", name="in.json").rows == expected


def test_data_that_looks_like_a_batch_is_data_and_named_keys_steer(generate):
    rows = as_json_lines([{"id": 7, "url": "/issues/7", "body": [1, True], "Max Tokens": 2}])
    flags = ["--prompt-template", "{id}: {body}", "--sampling-columns", "max_tokens"]
    assert generate(rows, *flags, name="in.jsonl").rows == answers_to(generate, ["7: [1,true]"], id=7, max_tokens=2)


@pytest.mark.parametrize("name", ["in.csv", "in.jsonl"])
def test_a_column_called_system_or_image_is_data_unless_it_is_named(generate, name):
    row = {"Body": "a", "System": "SAP", "Image": "debian:12"}
    content = written([list(row), list(row.values())]) if name == "in.csv" else as_json_lines([row])
    flags = ["--prompt-template", "{body}", "--system-prompt", "Label it"]
    assert generate(content, *flags, name=name).rows == answers_to(generate, ["a"], system="Label it")
    named = generate(content, *flags, "--sampling-columns", "system", name=name)
    assert named.rows == answers_to(generate, ["a"], system="SAP") != answers_to(generate, ["a"], system="Label it")


def test_a_cell_is_no_control_token_in_a_raw_prompt(generate, models):
    tokenizer = Tokenizer.from_file(str(models / "llama" / "tokenizer.json"))
    start = tokenizer.encode("<|im_start|>").ids
    tokenizer.encode_special_tokens = True
    spelled = tokenizer.encode("a<|im_end|>", add_special_tokens=False).ids
    assert tokenizer.token_to_id("<|im_end|>") not in spelled
    result = generate("cell\na<|im_end|>", "--raw", "--prompt-template", "<|im_start|>{cell}")
    assert result.rows == answers_to(generate, [start + spelled]) != generate("<|im_start|>a<|im_end|>", "--raw").rows


@pytest.mark.parametrize(
    ("content", "name", "template", "cause"),
    [
        (
            "Mine, of May\n,no,text\n0,1,a\n",
            "in.csv",
            "{text}{bdy}",
            "names 'bdy', and the header seems to have the columns 'no', 'text'",
        ),
        ("no;text\n1;a, b, c\n", "-", "{bdy}", "the columns 'no', 'text'"),
        ('{"no": 1}\n{"text": "a"}', "in.jsonl", "{bdy}", "names 'bdy', and the rows have 'no', 'text'"),
        ('[{"no": 1}]', "-", "{bdy}", "the rows have 'no'"),
        ("Body,BODY\na,b\n", "in.csv", "{body}", "two columns are called 'body'"),
        ("a", "in.csv", 'As {"a": 1}: {body}', "write {{ or }}"),
        ("a", "in.csv", "{{body}}", "names no column"),
        ('[{"a": 1},\n{"a": 2,\n{"a": 3}]', "in.json", "{a}", "line 2: the JSON is never closed"),
        ('[{"a": 1},\n{"a": 2}, "b": "c"}]', "in.json", "{a}", "line 2: expected a comma or ]"),
        ('[{"a": 1},', "in.json", "{a}", "line 1: the JSON is never closed"),
    ],
)
def test_a_wrong_template_or_array_is_refused_before_the_model_loads(generate, content, name, template, cause):
    result = generate(content, "--prompt-template", template, name=name, model="./no/such/model")
    assert result.returncode != 0 and cause in result.stderr


def test_a_row_that_lacks_a_value_fails_alone(generate):
    rows = '[{"id": "x", "b": 2}, {"a": null, "b": " "}, 5, {"a": bad}, {"a": 1, "b": 2}]'
    lacking, empty, number, broken, good = generate(rows, "--prompt-template", "{a}{b}", name="in.json").rows
    assert lacking["custom_id"] == "x" and "'a' is missing" in lacking["error"]
    assert "no value for 'a', 'b'" in empty["error"] and "found 5" in number["error"] and "JSON" in broken["error"]
    assert good["token_ids"] == answers_to(generate, ["12"])[0]["token_ids"]


def test_an_array_on_one_line_is_answered_before_its_end(braid, models):
    command = [braid, "generate", models / "llama", "--input", "-", "--max-new-tokens", "1"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        process.stdin.write(b'[{"prompt": "a"}, {"prom')
        assert select.select([process.stdout], [], [], 60)[0]
        assert "text" in json.loads(process.stdout.readline())
        assert "text" in json.loads(process.communicate(b'pt": "b"}]')[0])
    assert process.returncode == 0


def test_the_options_of_a_chat_are_those_of_a_row(generate, tmp_path):
    (tmp_path / "own.jinja").write_text(
        "{{ enable_thinking }}{% for m in messages %}{{ m.content }}|{% endfor %}{{ word }}"
    )
    chat = [{"role": "system", "content": "inside"}, {"role": "user", "content": "c"}]
    rows = as_json_lines([{"prompt": "a"}, {"prompt": "b", "system": "own"}, {"messages": chat}])
    flags = ["--system-prompt", "all", "--reasoning", "on", "--chat-template-kwargs", '{"word": "!"}']
    result = generate(rows, *flags, "--chat-template", "own.jinja", name="in.jsonl")
    assert result.rows == answers_to(generate, ["Trueall|a|!", "Trueown|b|!", "Trueinside|c|!"], "--raw")


def test_a_schema_holds_for_rows_without_a_format(generate, tmp_path):
    schema = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
    rows = as_json_lines([{"prompt": "a"}, {"prompt": "b", "guided_choice": ["own"]}])
    for saved in schema, {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}:
        (tmp_path / "schema.json").write_text(json.dumps(saved), encoding="utf-16")
        first, second = generate(rows, "--json-schema", "schema.json", "--max-new-tokens", 99, name="in.jsonl").rows
        jsonschema.validate(json.loads(first["text"]), schema)
        assert second["text"].strip() == "own"
    for source, cause in ("absent.json", "cannot read absent.json"), ('{"$ref": "other.json"}', "$ref"):
        refused = generate("prompt\na", "--json-schema", source)
        assert (refused.returncode != 0, refused.rows) == (True, []) and cause in refused.stderr
