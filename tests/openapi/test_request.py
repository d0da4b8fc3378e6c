"""What goes on the wire, and what is refused before it."""

import datetime
import email.parser
import email.policy
import uuid
from decimal import Decimal
from urllib.parse import parse_qsl, unquote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from router.exact import exactjson
from router.model.errors import InvalidArguments
from router.openapi import Spec, build_request, decode_reply

seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)
LIST, OBJECT = ["blue", "black"], {"R": 100, "G": 200}
FORM = "application/x-www-form-urlencoded"
KEYS = {place: {"type": "apiKey", "in": place, "name": "api_key"} for place in ("query", "header", "cookie")}


def operation(*parameters, path="/a", version="3.2.0", **more):
    node = {"parameters": list(parameters), **more}
    document = {"openapi": version, "paths": {path: {"post": node}}, "components": {"securitySchemes": KEYS}}
    return Spec(document).operation("POST", path)


def parameter(location, name="c", **more):
    return {"name": name, "in": location, **more}


def with_body(media_type, schema=None, **more):
    return operation(requestBody={"content": {media_type: {"schema": schema or {}, **more}}})


def parts_of(request):
    head = f"Content-Type: {dict(request.headers)['Content-Type']}\r\n\r\n".encode()
    message = email.parser.BytesParser(policy=email.policy.HTTP).parsebytes(head + request.body)
    return [
        (
            part.get_param("name", header="content-disposition"),
            part.get_filename(),
            part.get_content_type(),
            part.get_payload(decode=True),
        )
        for part in message.iter_parts()
    ]


@pytest.mark.parametrize(
    ("style", "explode", "expected"),
    [
        ("simple", False, ["blue", "blue,black", "R,100,G,200"]),
        ("simple", True, ["blue", "blue,black", "R=100,G=200"]),
        ("label", False, [".blue", ".blue,black", ".R,100,G,200"]),
        ("label", True, [".blue", ".blue.black", ".R=100.G=200"]),
        ("matrix", False, [";c=blue", ";c=blue,black", ";c=R,100,G,200"]),
        ("matrix", True, [";c=blue", ";c=blue;c=black", ";R=100;G=200"]),
    ],
)
def test_path_styles(style, explode, expected):
    call = operation(parameter("path", style=style, explode=explode), path="/{c}")
    assert [build_request(call, {"c": value}).path[1:] for value in ("blue", LIST, OBJECT)] == expected


@pytest.mark.parametrize(
    ("written", "value", "query"),
    [
        ({}, LIST, "c=blue&c=black"),
        ({}, OBJECT, "R=100&G=200"),
        ({}, "", "c="),
        ({}, [], ""),
        ({"schema": {"default": 1}}, None, ""),
        ({"schema": {"enum": ["v2"]}, "required": True}, None, "c=v2"),
        ({"explode": False}, ["a,b", False, 0], "c=a%2Cb,false,0"),
        ({"style": "spaceDelimited"}, LIST, "c=blue%20black"),
        ({"style": "pipeDelimited"}, OBJECT, "c=R%7C100%7CG%7C200"),
        ({"style": "deepObject"}, {"a": 1, "b": {"c": [2]}}, "c%5Ba%5D=1&c%5Bb%5D%5Bc%5D%5B0%5D=2"),
        ({"allowReserved": True}, "a/b:c%20&d=#%", "c=a/b:c%20%26d%3D%23%25"),
        ({"content": {"application/json": {}}}, ["x"], "c=%5B%22x%22%5D"),
        ({"in": "querystring", "content": {FORM: {}}}, {"a": "b c"}, "a=b+c"),
        ({"in": "querystring", "content": {"application/json": {}}}, [1], "%5B1%5D"),
        ({}, [1e-7, 0.1, Decimal("1E+3"), Decimal("1.50")], "c=0.0000001&c=0.1&c=1000&c=1.50"),
        ({"schema": {"type": "integer"}}, 5.0, "c=5"),
        ({"schema": {"type": "string"}}, datetime.date(2031, 3, 4), "c=2031-03-04"),
        ({}, uuid.UUID(int=0), "c=00000000-0000-0000-0000-000000000000"),
    ],
)
def test_query_values(written, value, query):
    assert build_request(operation(parameter("query", **written)), {"c": value}).query == query


@pytest.mark.parametrize(
    ("written", "query"),
    [(None, "c=a,b"), ("ssv", "c=a%20b"), ("tsv", "c=a%09b"), ("pipes", "c=a%7Cb"), ("multi", "c=a&c=b")],
)
def test_swagger_collection_formats(written, query):
    fields = {"type": "array", "collectionFormat": written}
    call = operation(parameter("query", **fields), parameter("formData", **fields), version="2.0")
    request = build_request(call, {"c": ["a", "b"], "body": {"c": ["a", "b"]}})
    assert request.query == request.body.decode() == query


@pytest.mark.parametrize(
    ("key", "path", "query"),
    [
        ("/a/{c}.json#one", "/a/x%2Fy.json", ""),
        ("my files/{c+}:copy/", "/my%20files/x/y:copy/", ""),
        ("/q?function=QUOTE&of={c}&flag", "/q", "function=QUOTE&of=x%2Fy&flag"),
    ],
)
def test_path_keys(key, path, query):
    request = build_request(operation(parameter("path"), path=key), {"c": "x/y"})
    assert (request.path, request.query) == (path, query)


def test_a_fixed_query_value_cannot_be_changed():
    call = operation(parameter("query", required=True), path="/q?c=QUOTE")
    assert build_request(call, {}).query == build_request(call, {"c": "QUOTE"}).query == "c=QUOTE"
    with pytest.raises(InvalidArguments):
        build_request(call, {"c": "OTHER"})


def test_headers_and_cookies():
    declared = [parameter("header", name, required=True) for name in ("X-A", "Accept", "Host", "Authorization")]
    replies = {"200": {"content": {"text/csv": {}, "application/json": {}}}}
    call = operation(*declared, parameter("cookie"), parameter("cookie", "d"), responses=replies)
    request = build_request(call, {"x-a": ["a b", True], "c": "x; y", "cookie.d": 1})
    assert dict(request.headers) == {
        "Accept": "application/json",
        "X-A": "a b,true",
        "Cookie": "c=x%3B%20y; d=1",
    }


@pytest.mark.parametrize(
    ("written", "value"),
    [
        *((parameter("path"), value) for value in (None, "", ".", "..", [], [".."])),
        (parameter("header"), "a\r\nHost: b"),
        (parameter("query"), float("nan")),
        (parameter("query"), Decimal("1E+999999")),
        (parameter("query"), object()),
        (parameter("query"), "\ud800"),
        (parameter("query", required=True), []),
        (parameter("query"), {"API_KEY": "mine"}),
        (parameter("query"), {"api_key[]": "mine"}),
        (parameter("query"), {"tenant": "other"}),
        (parameter("querystring"), {"api_key": "mine"}),
        (parameter("cookie"), {"api_key": "mine"}),
        (parameter("cookie", style="cookie"), "a; api_key=mine"),
    ],
)
def test_values_that_would_change_the_request_are_refused(written, value):
    call = operation(written, path="/{c}" if written["in"] == "path" else "/a")
    with pytest.raises(InvalidArguments) as caught:
        build_request(call, {"c": value}, bound={"query.tenant": "t1"})
    assert caught.value.argument == "c"


def test_an_unknown_argument_gets_a_suggestion():
    with pytest.raises(InvalidArguments, match="Did you mean 'symbol'"):
        build_request(operation(parameter("query", "symbol")), {"symbl": "A"})
    with pytest.raises(InvalidArguments, match="under 'body'"):
        build_request(with_body("application/json", {"properties": {"memo": {}}}), {"memo": "A"})


def bound_call(arguments):
    schema = {"properties": {"by": {"properties": {"id": {"type": "integer"}}}}}
    call = operation(
        parameter("header", "X-V", required=True, schema={"type": "integer"}),
        parameter("query", "debug"),
        requestBody={"content": {"application/json": {"schema": schema}}},
    )
    bound = {"X-V": "3", "header.X-Tenant": "t1", "query.desk": "fx", "body.by.id": "42", "debug": None}
    return build_request(call, arguments, bound=bound)


def test_bound_values_take_their_places_and_types():
    arguments = {"body": {"by": {"name": "A"}}}
    request = bound_call(arguments)
    assert (request.query, request.body) == ("desk=fx", b'{"by":{"name":"A","id":42}}')
    assert dict(request.headers).items() >= {"X-V": "3", "X-Tenant": "t1"}.items()
    assert arguments == {"body": {"by": {"name": "A"}}}


@pytest.mark.parametrize(
    "arguments",
    [
        *({name: 1} for name in ("x-v", "header.X-V", "x-tenant", "query.desk", "query.debug")),
        *({"body": body} for body in ({"by": {"id": 1}}, {"By": {"ID": 1}}, {"by[id]": 1})),
    ],
)
def test_the_caller_cannot_supply_what_is_bound_even_to_nothing(arguments):
    with pytest.raises(InvalidArguments, match="set by the router"):
        bound_call(arguments)


@pytest.mark.parametrize(
    ("declared", "value", "sent_as", "content"),
    [
        ("application/json", [0.07, Decimal("0.00000001"), Decimal("1.50")], None, b"[0.07,0.00000001,1.50]"),
        ("application/merge-patch+json", {"a": None}, None, b'{"a":null}'),
        ("*/*", "a", "application/json", b'"a"'),
        ("application/json", 0, None, b"0"),
        ("text/plain", "é", "text/plain; charset=utf-8", "é".encode()),
        ("application/xml", "<a/>", None, b"<a/>"),
        ("application/pdf", b"\xff\0", None, b"\xff\0"),
        ("application/x-ndjson", [{"a": 1}, 2], None, b'{"a":1}\n2\n'),
        (
            FORM,
            {"a": "b &+", "n": [1, True], "o": {"k": 1}},
            None,
            b"a=b+%26%2B&n=1&n=true&o=%7B%22k%22%3A1%7D",
        ),
    ],
)
def test_bodies(declared, value, sent_as, content):
    request = build_request(with_body(declared), {"body": value})
    assert (dict(request.headers)["Content-Type"], request.body) == (sent_as or declared, content)


def test_an_object_becomes_xml_as_its_schema_says():
    tags = {"xml": {"wrapped": True}, "items": {"xml": {"name": "tag"}}}
    schema = {"xml": {"name": "Pay"}, "properties": {"id": {"xml": {"attribute": True}}, "tags": tags}}
    request = build_request(with_body("application/xml", schema), {"body": {"tags": ["a<"], "id": 1}})
    assert request.body == b'<Pay id="1"><tags><tag>a&lt;</tag></tags></Pay>'


def test_multipart_has_text_json_and_file_parts():
    schema = {"properties": {"scan": {"type": "string", "format": "binary"}}}
    call = with_body("multipart/form-data", schema, encoding={"scan": {"contentType": "image/png, image/gif"}})
    request = build_request(call, {"body": {"n": [1, 2], "meta": {"a": 1}, "scan": b"\xff\0"}})
    assert parts_of(request) == [
        ("n", None, "text/plain", b"1"),
        ("n", None, "text/plain", b"2"),
        ("meta", None, "application/json", b'{"a":1}'),
        ("scan", "scan", "image/png", b"\xff\0"),
    ]


@pytest.mark.parametrize(
    ("media_type", "body", "data"),
    [
        ("application/json", b"", None),
        ("Application/Problem+JSON; charset=utf-8", b"\xef\xbb\xbf[0.10]", [Decimal("0.10")]),
        ("application/json; charset=iso-8859-1", b'"\xe9"', "é"),
        ("text/plain", b"4.50", "4.50"),
        ("text/csv; charset=nonsense", b"a", "a"),
        ("application/xml", b"<a/>", "<a/>"),
        ("application/pdf", b"[]", b"[]"),
        (None, b" [1]", [1]),
        (None, b"4.50", b"4.50"),
    ],
)
def test_replies(media_type, body, data):
    assert decode_reply(media_type, body) == data


def test_a_reply_wrongly_labelled_json_is_an_error():
    with pytest.raises(ValueError, match="JSON"):
        decode_reply("application/json", b"<html>")


@seeded
@given(st.text(min_size=1).filter(lambda text: text not in (".", "..")))
def test_any_text_arrives_whole_and_in_its_own_place(text):
    call = operation(parameter("path"), parameter("query"), path="/a/{c}", requestBody={"content": {FORM: {}}})
    request = build_request(call, {"path.c": text, "query.c": text, "body": {text: text}})
    assert [unquote(segment) for segment in request.path.split("/")] == ["", "a", text]
    assert parse_qsl(request.query) == [("c", text)]
    assert parse_qsl(request.body.decode()) == [(text, text)]


@seeded
@given(st.decimals(allow_nan=False, allow_infinity=False) | st.floats(allow_nan=False, allow_infinity=False))
def test_any_number_keeps_its_value(number):
    call = operation(parameter("query"), requestBody={"content": {"application/json": {}}})
    request = build_request(call, {"c": number, "body": number})
    assert "e" not in request.query.lower()
    assert Decimal(request.query[2:]) == exactjson.loads(request.body) == Decimal(str(number))
