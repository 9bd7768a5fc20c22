"""Random schemas and patterns go through the masks of grammar_probe, and jsonschema and re judge the outcome."""

import json
import os
import random
import re
import subprocess

import jsonschema
import pytest

SEED = int(os.environ.get("BRAID_FUZZ_SEED", "1"))
NAMES = ["a", "b", "ab", "é"]
SCALARS = [None, True, False, 0, 1, 2, -3, 10, 1.5, -0.25, "", "a", "ab", "b1", "é", 'q"\n', "1"]
PATTERNS = ["^a", "b$", "^[ab]*$", r"\d", "^(?!a)", "^.{2}$", r"^\w+$"]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]


@pytest.fixture
def probe(braid, models):
    def run(jobs):
        lines = "".join(json.dumps(job) + "\n" for job in jobs).encode()
        command = [braid.parent / "grammar_probe", models / "qwen-text"]
        output = subprocess.run(command, input=lines, stdout=subprocess.PIPE, check=True, timeout=300).stdout
        return [json.loads(line) for line in output.splitlines()]

    return run


def any_value(draw, depth=2):
    kind = draw.random() if depth else 0
    if kind < 0.6:
        return draw.choice(SCALARS)
    if kind < 0.8:
        return [any_value(draw, depth - 1) for _ in range(draw.randrange(3))]
    return {name: any_value(draw, depth - 1) for name in NAMES if draw.random() < 0.4}


def any_schema(draw, depth=3):
    def inner():
        return any_schema(draw, depth - 1) if draw.random() < 0.9 else draw.random() < 0.5

    def several():
        return [inner() for _ in range(draw.randint(1, 3))]

    makers = {
        "type": lambda: draw.choice([draw.choice(TYPES), draw.sample(TYPES, 2)]),
        "enum": lambda: [any_value(draw) for _ in range(4)],
        "const": lambda: any_value(draw),
        "pattern": lambda: draw.choice(PATTERNS),
        "format": lambda: draw.choice(["date", "ipv4", "ipv6", "email", "uuid", "regex"]),
        "multipleOf": lambda: draw.choice([1, 2, 3, 10, 0.5]),
        "required": lambda: draw.sample(NAMES, draw.randint(1, 2)),
        "uniqueItems": lambda: True,
        "dependentRequired": lambda: {draw.choice(NAMES): [draw.choice(NAMES)]},
    }
    for name in ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"):
        makers[name] = lambda: draw.choice([0, 1, -3, 10, 1.5, -0.25, 0.1, 999, 2**63 - 1, -(2**63), 1e30])
    for name in ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"):
        makers[name] = lambda: draw.randrange(4)
    kinds = list(makers) + ["type"] * 6
    if depth:
        nested = dict.fromkeys(["items", "additionalProperties", "not", "contains", "propertyNames", "if"], inner)
        nested |= dict.fromkeys(["anyOf", "oneOf", "allOf", "prefixItems"], several)
        nested["unevaluatedProperties"] = inner
        nested["properties"] = lambda: {name: inner() for name in NAMES if draw.random() < 0.5}
        nested["patternProperties"] = lambda: {draw.choice(PATTERNS): inner()}
        nested["dependentSchemas"] = lambda: {draw.choice(NAMES): inner()}
        makers |= nested
        kinds += [*nested, "properties", "properties", "oneOf", "not"]
    schema = {kind: makers[kind]() for kind in draw.sample(kinds, draw.randint(1, 3))}
    if "if" in schema:
        schema |= {"then": inner(), "else": inner()}
    if "properties" in schema and draw.random() < 0.1:
        schema["properties"]["b"] = {"$ref": "#"}
    return schema


def test_no_invalid_value_gets_through_a_strict_schema(probe):
    draw = random.Random(SEED)
    jobs = [
        {"schema": any_schema(draw), "texts": [json.dumps(any_value(draw)) for _ in range(12)], "walks": 6}
        for _ in range(500)
    ]
    valid = admitted = answers = 0
    for job, result in zip(jobs, probe(jobs), strict=True):
        judge = jsonschema.Draft202012Validator(job["schema"], format_checker=jsonschema.FormatChecker())
        for text, is_admitted in zip(job["texts"], result.get("admits", [False] * 12), strict=True):
            is_valid = judge.is_valid(json.loads(text))
            assert is_valid or not is_admitted, (job["schema"], text)
            valid += is_valid
            admitted += is_admitted
        for text in filter(None, result.get("answers", [])):
            assert judge.is_valid(json.loads(text)), (job["schema"], text)
            answers += 1
    assert admitted > 0.9 * valid and answers > 2000


@pytest.mark.parametrize(
    "calls", [2, 4, 9, 10, 11, 12, 13], ids=["ling", "olmo", "mistral list", "mistral", "kimi", "gemma", "gpt-oss"]
)
def test_what_a_strict_tools_grammar_allows_is_read_as_valid_arguments(probe, calls):
    draw = random.Random(SEED)
    schemas = [
        {"type": "object", "properties": {"a": any_schema(draw), "b": any_schema(draw, 1)}, "required": ["a"]}
        for _ in range(150 if calls in (2, 12) else 30)
    ]
    answers = 0
    for schema, result in zip(
        schemas, probe({"schema": own, "calls": calls, "walks": 4} for own in schemas), strict=True
    ):
        judge = jsonschema.Draft202012Validator(schema, format_checker=jsonschema.FormatChecker())
        for text in result.get("answers", []):
            assert text.startswith("{") and judge.is_valid(json.loads(text)), (schema, text)
            answers += 1
    assert answers > len(schemas)


def test_a_listed_object_names_no_property(probe):
    schema = {"enum": [{"a": 1}, {"b": "x"}], "unevaluatedProperties": {"type": "string"}}
    assert probe([{"schema": schema, "texts": ['{"a": 1}', '{"b": "x"}']}])[0]["admits"] == [False, True]


def test_no_schema_fails_a_request_that_is_not_strict(probe):
    draw = random.Random(SEED)
    jobs = [{"schema": any_schema(draw), "strict": False, "walks": 1} for _ in range(200)]
    assert [result["error"] for result in probe(jobs) if "error" in result] == []


def any_pattern(draw, depth=3):
    kind = draw.random() if depth else 0
    if kind < 0.3:
        return draw.choice(["a", "b", "é", ".", "[ab]", "[^a]", r"\s", r"\d", "^", "$"])
    first, second = any_pattern(draw, depth - 1), any_pattern(draw, depth - 1)
    if kind < 0.6:
        return first + second
    if kind < 0.7:
        return f"({first}|{second})"
    if kind < 0.8:
        return f"(?{draw.choice('=!')}{first}){second}"
    return f"(?:{first}){draw.choice(['*', '+', '?', '{2}', '{1,3}', '{2,}?'])}"


def test_patterns_match_as_in_python(probe):
    draw = random.Random(SEED)
    texts = ["".join(draw.choices("aab é1", k=draw.randrange(5))) for _ in range(40)]
    patterns = [any_pattern(draw) for _ in range(300)]
    whole = probe({"regex": pattern, "texts": texts, "walks": 3} for pattern in patterns)
    quoted = [json.dumps(text) for text in texts]
    searched = probe({"schema": {"pattern": pattern, "maxLength": 3}, "texts": quoted} for pattern in patterns)
    matches = admitted = 0
    for pattern, first, second in zip(patterns, whole, searched, strict=True):
        if "error" in second:
            assert "a repeated assertion" in second["error"]
            continue
        assert all(re.fullmatch(pattern, text) for text in first.get("answers", []) if text is not None), pattern
        expected = [bool(re.fullmatch(pattern, text)) for text in texts]
        expected += [bool(re.search(pattern, text)) and len(text) <= 3 for text in texts]
        found = first.get("admits", [False] * 40) + second.get("admits", [False] * 40)
        assert all(wanted or not got for wanted, got in zip(expected, found, strict=True)), pattern
        assert found == expected or re.search(r"(?<!\[)\^|\$|\(\?[=!]", pattern), pattern
        matches += sum(expected)
        admitted += sum(found)
    assert matches > 3000 and admitted > 0.95 * matches


def test_numbers_are_admitted_exactly_within_their_bounds(probe):
    numbers = [0, 1, -1, 9, 10, 99, 100, 101, 0.5, 0.05, -0.5, 1.25, 9.99, 10.01, -99.5, 2**53 + 1, 2**63 - 1, -(2**63)]
    texts = [json.dumps(number) for number in numbers]
    schemas = [
        {"type": kind, low: first, high: second}
        for kind in ("integer", "number")
        for low, high in (("minimum", "exclusiveMaximum"), ("exclusiveMinimum", "maximum"))
        for first in numbers
        for second in numbers
        if first < second
    ]
    for schema, result in zip(
        schemas, probe({"schema": own, "texts": texts, "walks": 2} for own in schemas), strict=True
    ):
        judge = jsonschema.Draft202012Validator(schema)
        assert result.get("admits", [False] * len(texts)) == [judge.is_valid(number) for number in numbers], schema
        assert all(judge.is_valid(json.loads(text)) for text in result.get("answers", [])), schema
