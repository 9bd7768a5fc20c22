"""generate reads CSV, however it was saved."""

import csv
import io
import random
import zipfile

import pytest

from row_files import as_json_lines, rows_of, written

HEADER = ["id", "prompt", "system", "temperature", "max_tokens", "note"]
TABLE = [
    ["a1", "Why is the sky blue?", "Be brief.", "0.5", "5", "x"],
    ["ä2", 'Café, “naïve” "quoted"\n\nfor 5 €', "", "0", "6", ""],
    ["007", "Größe; three rivers", "Be kind.", "1.25", "4", "z"],
]


CLEAN = written([HEADER, *TABLE])
GERMAN = written([HEADER, *([*row[:3], row[3].replace(".", ","), *row[4:]] for row in TABLE)], delimiter=";")
TABS = written([HEADER, *TABLE], delimiter="\t")
SAVED = {
    "bom": CLEAN.encode("utf-8-sig"),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "german": GERMAN.replace("\n", "\r\n").encode(),
    "sep-line": ("sep=;\n" + GERMAN).encode("utf-8-sig"),
    "unicode-text": TABS.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": ("\ufeff" + GERMAN).encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "all-quoted": written([HEADER, *TABLE], quoting=csv.QUOTE_ALL).encode(),
    "blank-rows": written([[], HEADER, [""] * 6, TABLE[0], [], [" "], *TABLE[1:], [""] * 6]).encode(),
    "empty-columns": written(["", *row, "", ""] for row in [HEADER, *TABLE]).encode(),
    "title": ("Prompts;;;;;\nExported: May 1, 2024;;;;;\n;;;;;\n" + GERMAN).encode(),
    "title-like-a-header": ("Prompt\n\n" + CLEAN).encode(),
    "group-names": ("Key,Input,,Settings,,\n" + CLEAN).encode(),
    "header-as-typed": written(
        [["ID", " Prompt\xa0", "System Prompt", "TEMPERATURE", "Max\nTokens", ""], *TABLE]
    ).encode(),
    "reversed": written(row[::-1] for row in [HEADER, *TABLE]).encode(),
    "joined": (written([HEADER, TABLE[0]]) + "\ufeff" + written([HEADER, *TABLE[1:]])).encode(),
}


@pytest.fixture
def generate(run, model_with, tmp_path):
    """generate(content, *flags, name=...) is the finished process, with its output as `rows`."""
    model = model_with("llama", "{% for m in messages %}{{ m.role }}:{{ m.content }}|{% endfor %}")

    def answer(content, *flags, name="in.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        result = run("generate", model, "-i", tmp_path / name, "--seed", 1, "--max-new-tokens", 4, *flags)
        result.rows = rows_of(result.stdout)
        return result

    return answer


def test_a_table_gives_what_its_chats_give_however_it_was_saved(generate):
    chats = [
        {
            "id": key,
            "messages": [{"role": "system", "content": system}] * bool(system) + [{"role": "user", "content": prompt}],
            "temperature": float(temperature),
            "max_tokens": int(tokens),
        }
        for key, prompt, system, temperature, tokens, _ in TABLE
    ]
    expected = generate(as_json_lines(chats), name="in.jsonl").rows
    assert [(row["id"], row["custom_id"], len(row["token_ids"])) for row in expected] == [
        ("req_0", "a1", 5),
        ("req_1", "ä2", 6),
        ("req_2", "007", 4),
    ]
    steering = ["--sampling-columns", "Temperature,max_tokens"]
    for name, content in (SAVED | {"clean": CLEAN}).items():
        assert generate(content, *steering).rows == expected, name
        assert generate(content, *steering, name="in.txt").rows == expected, name
    assert generate(GERMAN.encode("cp1252"), *steering, "--encoding", "windows-1252").rows == expected


@pytest.mark.parametrize("seed", range(8))
def test_random_tables_are_read_as_python_reads_them(generate, seed):
    """The ids come back, so they show the cells exactly."""
    rng = random.Random(seed)
    delimiter, quoting = ",;\t|"[seed % 4], [csv.QUOTE_MINIMAL, csv.QUOTE_ALL][seed // 4]
    pieces = [*',;\t|""\n\n \\\'aZ', "\r\n", "é", "🙂", "语", "\u2028", "x" * 300]

    def cell():
        text = "".join(rng.choices(pieces, k=rng.randrange(12)))
        return text if quoting == csv.QUOTE_ALL else text.strip(" \t")

    header = rng.sample(["id", "prompt", "a", "b", "c"], 5)
    rows = [header] + [["p" if name == "prompt" else cell() for name in header] for _ in range(600)]
    text = written(rows, delimiter=delimiter, quoting=quoting, lineterminator="\r\n")
    expected = [row["id"] for row in csv.DictReader(io.StringIO(text, newline=None), delimiter=delimiter)]
    encoding = ["utf-8", "utf-16", "utf-16-le", "gb18030"][(seed + seed // 4) % 4]
    result = generate(text.encode(encoding), "--encoding", encoding, "--raw", "--max-new-tokens", 1)
    assert [row.get("custom_id", "") for row in result.rows] == expected
    assert not any("error" in row for row in result.rows)


def test_the_column_of_prompts_is_found_or_named(generate):
    prompts = ["One, two; three", '"Hi" is a word', "input", "Two\nlines"]
    expected = generate(as_json_lines({"prompt": prompt} for prompt in prompts), name="in.jsonl").rows
    column = 'One, two; three\n"Hi" is a word\ninput\n"Two\nlines"\n'
    pairs = [[number, prompt] for number, prompt in enumerate(prompts)]
    assert generate("Prompt\n" + column).rows == expected
    assert generate("Prompt\n\nprompt\n" + column).rows == expected
    assert generate("My list\n\nQuestion\n" + column).rows == expected
    assert generate(written([["no", "text"], *pairs])).rows == expected
    assert generate(written([["text", "prompt"], *pairs]), "--input-format", "csv", name="in.dat").rows == expected
    western = written([["no", "Frage à"], *pairs]).encode("cp1252")
    assert generate(western, "--prompt-column", "frage à", "--encoding", "cp1252").rows == expected
    assert "line 1 is not valid UTF-8 text; name" in generate(western, "--prompt-column", "frage à").stderr
    bare = generate(column)
    assert bare.rows == expected and "every row is a prompt" in bare.stderr


def test_a_header_inside_a_prompt_is_part_of_it(generate):
    prompts = ["Explain:\nid,prompt\n1,a", "b"]
    expected = generate(as_json_lines({"prompt": prompt} for prompt in prompts), name="in.jsonl").rows
    assert generate(written([cell] for cell in ["prompt", *prompts])).rows == expected


def test_a_row_is_not_taken_for_the_header(generate):
    prompts = ["Say hi", "Rank these: user, system, prompt", "ÄÖÜäöüß"]
    expected = generate(as_json_lines({"prompt": prompt} for prompt in prompts), name="in.jsonl").rows
    assert generate("\n".join(["prompt", *prompts])).rows == expected
    assert generate(written([["question", "in", "out"], *([p, "text", "image"] for p in prompts)])).rows == expected
    for kind, gap in ("question", ""), ("Text", "\n"), ("prompt", ""):
        rows = zip(["task", *prompts], ["kind", "chat", kind, "chat"], strict=True)
        table = written(rows, delimiter=";", lineterminator="\n" + gap)
        refused = generate(table)
        assert (refused.returncode, refused.rows, "--prompt-column" in refused.stderr) == (1, [], True)
        assert generate(table, "--prompt-column", "task").rows == expected
    for title in "Author,Ada\nYear,2024\n\n", "Mine, of May\n":
        assert generate(title + written([["no", "question"], *enumerate(prompts)])).rows == expected


def test_a_table_is_known_without_its_extension(generate):
    prompts = ["Say hi", "Two\nlines"]
    expected = generate(as_json_lines({"prompt": prompt} for prompt in prompts), name="in.jsonl").rows
    for delimiter in ",\t":
        table = written([["no", "question"], *enumerate(prompts)], delimiter=delimiter)
        assert generate(table.encode("utf-16"), name="in.txt").rows == expected
    assert generate(written([["Mine"], [], ["prompt"], *zip(prompts)]), name="in.txt").rows == expected
    unnamed = generate(written([["Nr", "Frage"], *enumerate(prompts)], delimiter="\t"), name="in.txt")
    assert (unnamed.returncode, "'Nr', 'Frage'" in unnamed.stderr) == (1, True)


def test_a_system_message_goes_beside_messages_too(generate):
    system, asked = {"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}
    rows = [{"messages": [system, asked]}, {"messages": [asked]}]
    rows += [row | {"system": "Be brief."} for row in [*rows, {"prompt": [1, 2]}]]
    inside, none, both, beside, ids = generate(as_json_lines(rows), "--temperature", 0, name="in.jsonl").rows
    assert inside["token_ids"] == both["token_ids"] == beside["token_ids"] != none["token_ids"]
    assert "'system' needs a chat template" in ids["error"]


def test_columns_steer_sampling_only_when_they_are_named(generate):
    weather = "N,prompt,temperature,stop,seed\n3,Is it warm?,21,Main Street,rye\n2,And now?,0,Harbour,oat\n"
    plain = generate("prompt\nIs it warm?\nAnd now?\n", "--temperature", 0).rows
    result = generate(weather, "--temperature", 0)
    assert result.rows == plain and "--sampling-columns stop,seed,n,temperature" in result.stderr
    named = generate(weather, "--temperature", 0, "--sampling-columns", "n").rows
    assert [row["token_ids"] for row in named] == [plain[0]["token_ids"]] * 3 + [plain[1]["token_ids"]] * 2
    for content, column, name, cause in [
        (weather, "top_p", "in.csv", "names 'top_p', and the header has 'N', 'prompt'"),
        (weather, "wind", "in.csv", "expected names among stop, max_tokens"),
        ("prompt,seed,Seed\na,1,2\n", "seed", "in.csv", "two columns are called 'seed'"),
        ('{"prompt": "a"}', "seed", "in.jsonl", "needs a table"),
    ]:
        refused = generate(content, "--sampling-columns", column, name=name)
        assert refused.returncode != 0 and cause in refused.stderr


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("windows-1250", "Gdzie leży Łódź?"),
        ("iso-8859-9", "Işık nedir?"),
        ("latin-1", "Où est le café?"),
        ("cp1251", "Да"),
        ("shift_jis", "表を見せて"),
        ("cp1255", "שלום"),
    ],
)
def test_a_code_page_is_named_and_never_guessed(generate, encoding, text):
    for name, content in [
        ("in.csv", f"id;prompt\n1;plain\n2;{text}"),
        ("in.txt", f"plain\n{text}"),
        ("in.jsonl", f'{{"prompt": "plain"}}\n{{"prompt": "{text}"}}'),
    ]:
        expected = generate(content, name=name).rows
        assert generate(content.encode(encoding), "--encoding", encoding, name=name).rows == expected
        result = generate(content.encode(encoding), name=name)
        assert result.rows[0] == expected[0] and result.rows[1]["error"] in result.stderr
        assert "not valid UTF-8 text; name the input's encoding with --encoding" in result.rows[1]["error"]


def test_a_byte_order_mark_wins_and_damage_costs_one_row(generate):
    expected = generate("prompt\nŁódź\nb\nc").rows
    assert generate("prompt\nŁódź\nb\nc".encode("utf-8-sig"), "--encoding", "cp1252").rows == expected
    for encoding in "utf-16", "utf-32":
        first, broken, last = generate("prompt\nŁódź\nb\ud800\nc".encode(encoding, "surrogatepass")).rows
        assert [first, last] == expected[::2] and f"not valid {encoding.upper()}LE" in broken["error"]
    assert "zero bytes" in generate("prompt\na".encode("utf-16-le"), "--encoding", "cp1252").stderr
    for name in "klingon", "utf-8//IGNORE", "":
        refused = generate("a", "--encoding", name)
        assert refused.returncode == 2 and "--encoding" in refused.stderr


def test_prose_is_not_taken_for_a_table(generate):
    assert len(generate("Be kind, prompt, and brief\nprompt\nid,text\n", name="in.txt").rows) == 3
    assert len(generate("id,prompt\n1,a\n", "--input-format", "text").rows) == 2


def test_a_bad_row_fails_alone_and_says_why(generate):
    lines = [
        ('1,"never closed,4', "quote"),
        ("2,fine,4", None),
        ('3,"fine, too",4', None),
        ("4,one, two,4", "needs quotes"),
        ("5,,4", "must not be empty"),
        ("6,a,n/a", "max_tokens"),
        ("7,a,1.000", "thousands"),
        ("8,Привет,4", "UTF-8"),
        ("9,Да,4", "UTF-8"),
        ('10,"open to the end', "quote"),
        ("11,short", None),
    ]
    result = generate(
        "\n".join(["id,prompt,max_tokens", *(line for line, _ in lines)]).encode("cp1251"),
        "--sampling-columns",
        "max_tokens",
    )
    assert result.returncode == 0
    for number, (row, (_, cause)) in enumerate(zip(result.rows, lines, strict=True), 1):
        assert row["custom_id"] == str(number)
        assert (f"line {number + 1}:" in row["error"] and cause in row["error"]) if cause else "text" in row


def workbook():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("xl/workbook.xml", "<workbook/>")
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        pytest.param(workbook(), "save the sheet as CSV", id="xlsx"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", ".xls"),
        ("name;town\nAda;London\n", "'name', 'town'. Name the column with --prompt-column"),
        ("instruction,input\na,b\n", "'instruction', 'input' may each hold the prompts"),
        ("prompt,id,ID\na,1,2\n", "two columns are called 'id'"),
        pytest.param("prompt\na\n".encode("utf-16-le"), "--encoding utf-16le", id="unmarked-utf-16"),
        pytest.param("你好\n再见\n".encode("utf-16-le"), "--encoding utf-16le", id="unmarked-chinese"),
        pytest.param("id,prompt\n" + 'a","b\n' * 5000, "too many quotes", id="quotes"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(generate, content, cause):
    result = generate(content)
    assert (result.returncode, result.rows) == (1, [])
    assert cause in result.stderr


def test_a_column_names_images(run, models, tmp_path):
    images = models.parent / "images"
    flags = ["generate", models / "qwen-vision", "--temperature", 0, "--max-new-tokens", 12, "--ignore-eos"]
    expected = [run(*flags, "Look", *shown, cwd=images).stdout for shown in (["--image", "rgb.png"], [])]
    (tmp_path / "in.csv").write_text("Prompt;Image path\nLook;rgb.png\nLook;\n")
    rows = run(*flags, "--input", tmp_path / "in.csv", cwd=images).stdout
    assert expected[0] != expected[1] and rows.replace("req_1", "req_0") == "".join(expected)
