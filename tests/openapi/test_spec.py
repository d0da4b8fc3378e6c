"""What is read from a spec, flaws and all."""

import contextlib
import copy
from decimal import Decimal

import pytest

from router.model.errors import InvalidArguments, InvalidSpec, UnknownOperation
from router.openapi import Link, Spec, build_request, bundle, describe_operation, parse_document

BANK = parse_document(
    b"""
openapi: 3.2.0
info: {title: Bank, version: 1.10}
servers: [{url: 'https://{region}.test/v1', variables: {region: {default: eu}}}]
security: [{key: [], oauth: [read]}, {}]
paths:
  x-owner: {get: {}}
  /accounts/{id}:
    parameters: [{$ref: '#/components/parameters/Id'}, {name: X-Branch, in: header}]
    get:
      operationId: getAccount
      tags: [Accounts]
      x-version: 2
      parameters:
        - {name: id, in: query, style: form, schema: {type: array, items: {enum: [a], pattern: a}}}
        - {name: x-branch, in: header, required: 'true', schema: {minLength: 1}}
        - {name: body, in: query, content: {application/json: {schema: {minimum: 1}}}}
        - {name: x-key, in: header, required: true}
      responses:
        200:
          content: {application/json: {schema: {items: {$ref: '#/components/schemas/Account'}}}}
          links:
            self: {operationRef: '#/paths/~1accounts~1{id}/query', parameters: {id: $response.body#/id}}
    query:
      security: []
      servers: [{url: /search}]
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/Account'}}}}
    additionalOperations: {COPY: {deprecated: true}}
components:
  parameters: {Id: {name: id, in: path, schema: {type: string}}}
  schemas:
    Account:
      required: [id]
      discriminator: {propertyName: id, mapping: {a: Account}}
      oneOf: [{$ref: '#/components/schemas/Account'}, {not: {required: [x]}}]
      allOf: [{properties: {owner: {properties: {name: {}}}, id: {}}, additionalProperties: false}]
  securitySchemes:
    key: {type: apiKey, in: header, name: X-Key}
    oauth: {type: oauth2, flows: {clientCredentials: {tokenUrl: /token, scopes: {read: '', write: ''}}}}
""",
    "bank.yaml",
)


def with_paths(paths, **more):
    return Spec({"openapi": "3.0.3", "paths": paths, **more})


def test_an_operation_has_what_its_path_and_document_give_it():
    spec = Spec(BANK)
    get, query, duplicate = spec.operations()
    assert (spec.title, spec.version, spec.warnings) == ("Bank", "1.10", [])
    assert (get.key, get.tags, get.extensions) == ("GET /accounts/{}", ("Accounts",), {"x-version": 2})
    assert (get.servers, query.servers) == (("https://eu.test/v1",), ("/search",))
    assert (query.method, duplicate.method, duplicate.deprecated) == ("QUERY", "COPY", True)
    assert get.reply_fields() == query.body_fields() == ("owner", "id", "name")
    assert get.reply_schema_names() == ("Account",)
    parameters = {"id": "$response.body#/id"}
    assert get.links == (Link(operation_id=None, method="QUERY", path="/accounts/{id}", parameters=parameters),)


def test_clashing_names_are_qualified_and_a_credential_is_no_parameter():
    get = Spec(BANK).operation("get", "/accounts/{id}")
    arguments = {each.argument: each.required for each in get.parameters}
    assert arguments == {"path.id": True, "x-branch": True, "query.id": False, "query.body": False}
    names = ["header.X-BRANCH", "X-Branch", "path.id", "id", "body", "x-key"]
    assert [get.argument_for(name) for name in names] == ["x-branch", "x-branch", "path.id", None, None, None]


def test_security_tells_silence_from_none():
    get, query, _ = Spec(BANK).operations()
    (key, oauth), anonymous = get.security
    assert (key.location, key.parameter, oauth.scopes, oauth.token_url) == (
        "header",
        "X-Key",
        ("read",),
        "/token",
    )
    assert anonymous == query.security == ()
    assert with_paths({"/a": {"get": {}}}).operations()[0].security is None


def test_swagger_servers_prefer_https():
    document = {"swagger": Decimal("2.0"), "host": "a.test", "basePath": "/v1", "schemes": ["http", "https"]}
    get, put = Spec(document | {"paths": {"/a": {"get": {}, "put": {"schemes": ["http"]}}}}).operations()
    assert (get.servers[0], put.servers) == ("https://a.test/v1", ("http://a.test/v1",))


def test_keys_are_distinct_even_for_paths_that_should_not_both_exist():
    paths = ["/a/{x}", "/a/{y}", "/q?b=2&a=1", "/q#one"]
    keys = [each.key for each in with_paths({path: {"get": {}} for path in paths}).operations()]
    assert keys == ["GET /a/{}", "GET /a/{} /a/{y}", "GET /q?a=1&b=2", "GET /q#one"]


@pytest.mark.parametrize(
    "document",
    [
        None,
        "text",
        {},
        {"openapi": "4.0.0", "paths": {}},
        {"openapi": "3.10", "paths": {}},
        {"swagger": "2.0"},
    ],
)
def test_what_is_no_spec_is_refused(document):
    with pytest.raises(InvalidSpec):
        Spec(document)


def test_webhooks_are_not_operations():
    spec = Spec({"openapi": "3.1.0", "webhooks": {"paid": {"post": {}}}})
    assert spec.operations() == []
    with pytest.raises(UnknownOperation):
        spec.operation("POST", "paid")


class TestAzurePaths:
    def spec(self, *keys, paths=None):
        comp = {"name": "comp", "in": "query", "required": True, "type": "string", "enum": ["list"]}
        item = {"get": {"parameters": [{"name": "box", "in": "path"}, comp]}}
        more = {"x-ms-paths": dict.fromkeys(keys, item)} | ({"paths": paths} if paths else {})
        return Spec({"swagger": "2.0", "info": {"title": "Blobs"}, **more})

    def test_they_are_operations_whose_query_only_tells_them_apart(self):
        spec = self.spec("/{box}?comp=list", "/{box}?comp=list&flat", paths={"/{box}": {"get": {}}})

        _, tree, flat = operations = spec.operations()

        assert len({one.key for one in operations}) == 3
        request = build_request(spec.operation("GET", "/{box}?comp=list&flat"), {"box": "b"})
        assert (request.path, request.query) == ("/b", "comp=list")
        assert (tree.warnings, "'flat'" in flat.warnings[0]) == ((), True)

    def test_a_spec_may_have_no_other_paths(self):
        assert len(self.spec("/{box}?comp=list").operations()) == 1

    def test_one_that_repeats_a_path_is_a_warning(self):
        spec = self.spec("/{box}", paths={"/{box}": {"put": {}}})

        assert ([one.method for one in spec.operations()], "/{box}" in spec.warnings[0]) == (["PUT"], True)


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        ({"items": {"$dynamicRef": "#node"}}, "`$dynamicRef` '#node'"),
        ({"items": {"$ref": "#tag"}, "not": {"$anchor": "tag"}}, "`$anchor` 'tag'"),
        ({"items": {"$ref": "#tag"}, "not": {"$id": "urn:unused"}}, None),
        ({"properties": {"$id": {}, "$dynamicRef": {}}, "example": {"$dynamicRef": "#a", "$anchor": "tag"}}, None),
    ],
)
def test_references_that_are_not_read_as_written_are_warnings(schema, words):
    schemas = {"Pet": schema, "Tag": {"$anchor": "tag"}}

    warnings = with_paths({}, info={"title": "Pets"}, components={"schemas": schemas}).warnings

    assert [words in one for one in warnings] == ([True] if words else [])


def test_flaws_are_warnings_on_the_operations_that_have_them():
    flawed = {"parameters": [{"$ref": "#/x"}, {"name": "gone", "in": "path"}], "security": [{"no": []}]}
    spec = with_paths({"/a/{id}": {"get": flawed}, "/b": {"get": {}}}, x={"schema": {"$ref": "#/nothing"}})
    first, second = spec.operations()
    assert all(word in " ".join(first.warnings) for word in ("#/nothing", "'gone'", "{id}", "'no'"))
    assert second.warnings == ()
    assert build_request(first, {"id": 7}).path == "/a/7"


def places(node, trail=()):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield (*trail, key)
        if isinstance(child, dict | list):
            yield from places(child, (*trail, key))


@pytest.mark.parametrize("junk", [None, True, 3, "x", [], [None, {}, []], {}, {"a": None}, {"$ref": "#/paths"}])
@pytest.mark.slow
def test_junk_in_any_one_place_is_never_a_crash(junk):
    for *trail, last in places(BANK):
        document = holder = copy.deepcopy(BANK)
        for key in trail:
            holder = holder[key]
        holder[last] = junk
        try:
            operations = Spec(bundle(document, "/specs/bank.yaml", lambda _: b"")).operations()
        except InvalidSpec:
            assert not trail
            continue
        assert len(operations) == 3 or len(trail) < 3 or trail[2] == "additionalOperations"
        for each in operations:
            facts = each.warnings, each.links, each.reply_fields(), each.reply_schema_names()
            assert each.key and all(isinstance(fact, tuple) for fact in facts)
            assert len(describe_operation(each, budget=600)) <= 600
            arguments = {parameter.argument: "a" for parameter in each.parameters}
            with contextlib.suppress(InvalidArguments):
                build_request(each, arguments | ({"body": {"id": "a"}} if each.body else {}))
