"""Files as people save them read like clean ones, or get the cause and the line."""

import json
from decimal import Decimal

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from router.exact import exactjson
from router.model.errors import InvalidSpec
from router.openapi import document, is_spec, parse_document

seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)
texts = st.text(st.characters(exclude_categories=["Cs", "Cc", "Cn", "Co", "Cf"], include_characters="\n\t\x85"))
values = st.recursive(
    st.none() | st.booleans() | st.integers() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=10,
)


def read(text, **options):
    return parse_document(text if isinstance(text, bytes) else text.encode(), "api.yaml", **options)


@pytest.mark.parametrize(
    "text",
    ["NO", "on", "yes", "2031-03-04", "16:30", "007", "-01", "00.5", "1_000", ".inf", "1.2.3", "=", "<<"],
)
def test_what_only_looks_typed_stays_text(text):
    assert read(f"value: {text}") == {"value": text}


def test_scalars_are_exact_and_keys_are_text():
    parsed = read("200: [1.10, -3, 0x1F, 1e3, true, ~, '5', !!str 6, !!int '7']\ntrue:\n1.0: x")
    assert parsed == {
        "200": [Decimal("1.10"), -3, 31, 1000, True, None, "5", "6", 7],
        "true": None,
        "1.0": "x",
    }
    assert str(parsed["200"][0]) == "1.10"


def test_written_keys_win_over_merged_ones_and_earlier_merges_over_later():
    parsed = read("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 0, <<: [*a, *b]}", strict=True)
    assert parsed["c"] == {"x": 0, "y": 1, "z": 2}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("text", ['{\r\n\t"a": "zł\x07oty\x9d"\r\n}', "# note\r\na: zł\x07oty\x9d\r\n"])
def test_encodings_line_ends_and_stray_controls_make_no_difference(text, encoding):
    assert read(text.encode(encoding)) == {"a": "złoty"}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ('{"a": 1,}', 1),
        ("{a: 1}", 1),
        ('{"a": "x\ny"}', "x\ny"),
        ('{"a": "\\ud83d!"}', "\ufffd!"),
        ('a: "\\ud83d\\ude00"', "😀"),
        ("a: |\n  x\u2028y", "x\u2028y"),
        ("a: |-\n  \tx", "\tx"),
        ("b: 0\n\t\na: 1\n---\n", 1),
    ],
)
def test_small_slips_are_forgiven(text, value):
    assert read(text)["a"] == value


@pytest.mark.parametrize(
    ("text", "cause", "line"),
    [
        ("\n<!DOCTYPE html><title>Sign in</title>", "sign-in page", 2),
        ("a:\n\tb: 1", "tab", 2),
        ("```yaml\na: 1\n```", "Markdown fence", 1),
        ("a:\xa01\nb: 2", "no-break space", 1),
        ('// note\n{\n"a": 1}', "comment", 1),
        ("a: 1\nb: c: d", "not valid YAML", 2),
        ('{\n"a": 1\n"b": 2}', "not valid JSON", 3),
        (b"a: 1\nb: caf\xe9", "UTF-8", 2),
        ("a: 1\n---\nb: 2", "more than one", 2),
        ("a: &a [*a]", "alias", 1),
        ("a: {{name}}", "quote", 1),
    ],
)
def test_a_refusal_names_source_cause_and_line(text, cause, line):
    with pytest.raises(InvalidSpec, match=f"api.yaml.*line {line}.*{cause}") as caught:
        read(text)
    assert caught.value.line == line


@pytest.mark.parametrize("text", ["b: {a: 0}\na: 1\na: 2", '{"b": {"a": "}"},\n"a": 1,\n"a": 2}'])
def test_a_repeated_key_is_an_error_only_when_strict(text):
    assert read(text)["a"] == 2
    with pytest.raises(InvalidSpec, match=r"line 3.*'a' is given twice"):
        read(text, strict=True)


@pytest.mark.parametrize("depth", [201, 100_000])
@pytest.mark.parametrize("start", ["", "a: "])
def test_nesting_is_limited(start, depth):
    assert read(start + "[" * 150 + '"[\\"["' + "]" * 150)
    with pytest.raises(InvalidSpec, match="nested"):
        read(start + "[" * depth + "]" * depth)


def test_alias_expansion_is_limited():
    lines = ["a0: &a0 [x]", *(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]" for n in range(30))]
    with pytest.raises(InvalidSpec, match="aliases expand"):
        read("\n".join(lines))


def test_size_is_limited(monkeypatch):
    monkeypatch.setattr(document, "MAX_DOCUMENT_BYTES", 10)
    with pytest.raises(InvalidSpec, match="larger than"):
        read("a: 12345678901")


def test_only_a_document_that_says_so_is_a_spec():
    assert is_spec({"swagger": "2.0"})
    assert not any(map(is_spec, [None, "openapi", ["openapi"], {"name": "a"}]))


@seeded
@given(st.dictionaries(texts, values, max_size=3))
def test_json_and_yaml_give_back_what_was_written(value):
    assert read(json.dumps(value, indent="\t")) == value
    assert read(yaml.safe_dump({"root": value}, default_style='"')) == {"root": value}


@seeded
@given(
    st.dictionaries(texts, values, max_size=3),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.booleans(),
)
def test_content_hash_does_not_depend_on_how_a_file_is_saved(value, encoding, ending, flow):
    shared = {"one": value, "again": value}
    expected = exactjson.content_hash(read(json.dumps(shared)))
    for text in (
        json.dumps(shared, indent="\t", sort_keys=True),
        yaml.safe_dump(shared, default_style='"', default_flow_style=flow, width=20),
    ):
        assert exactjson.content_hash(read(text.replace("\n", ending).encode(encoding))) == expected


@seeded
@given(st.decimals(allow_nan=False, allow_infinity=False, places=6))
def test_numbers_keep_their_digits(number):
    assert str(read(f"a: {number}")["a"]) == str(read(f'{{"a": {number}}}')["a"]) == str(number)


@seeded
@given(st.binary(max_size=30) | st.text("ab:-[]{}&*!|>'\"#?<,% \n\t\\1", max_size=30))
def test_any_input_gives_plain_data_or_invalid_spec(data):
    try:
        parsed = read(data)
    except InvalidSpec:
        return
    exactjson.dumps(parsed)
