"""Each kind of change gets its level, and its place by name."""

import copy

import pytest

from router.openapi import Spec, diff, parse_document

STRING, INTEGER = {"type": "string"}, {"type": "integer"}
GONE = object()
OPERATION = ("paths", "/accounts/{id}", "put")
FLOW = ("components", "securitySchemes", "oauth", "flows", "clientCredentials")
FORM = {"$ref": "#/paths/~1files/post/requestBody/content/multipart~1form-data"}

OPENAPI = parse_document(
    b"""
openapi: 3.1.0
info: {title: Bank, version: '1'}
servers: [{url: 'https://bank.test/v1'}]
security: [{key: []}]
paths:
  /accounts/{id}:
    put:
      operationId: putAccount
      security: [{oauth: [write]}]
      parameters:
        - {name: id, in: path, required: true, schema: {type: string}}
        - {name: tags, in: query, style: pipeDelimited, explode: false, schema: {type: array, items: {type: string}}}
        - {name: limit, in: query, description: How many., schema: {type: integer, exclusiveMaximum: 10}}
      requestBody: {required: true, content: {application/json: {schema: {$ref: '#/components/schemas/Account'}}}}
      responses:
        200:
          description: Done.
          headers: {ETag: {schema: {type: string}}}
          content: {application/json: {schema: {$ref: '#/components/schemas/Account'}}}
        404: {description: Missing., content: {application/json: {schema: {type: string}}}}
  /files:
    post:
      requestBody:
        required: true
        content:
          multipart/form-data:
            schema:
              type: object
              required: [file]
              properties: {file: {type: string, format: binary, description: A scan.}, note: {type: string}}
      responses: {204: {description: Stored.}}
components:
  securitySchemes:
    key: {type: apiKey, in: header, name: X-Key}
    basic: {type: http, scheme: basic}
    oauth: {type: oauth2, flows: {clientCredentials: {tokenUrl: 'https://bank.test/token', scopes: {write: Write}}}}
  schemas:
    Account:
      type: object
      properties:
        name: {type: [string, 'null']}
        children: {type: array, items: {$ref: '#/components/schemas/Account'}}
""",
    "openapi.yaml",
)
SWAGGER = parse_document(
    b"""
swagger: '2.0'
info: {title: Bank, version: '1'}
host: bank.test
basePath: /v1
produces: [application/json]
security: [{key: []}]
paths:
  /accounts/{id}:
    parameters: [{name: id, in: path, required: true, type: string}]
    put:
      operationId: putAccount
      security: [{oauth: [write]}]
      parameters:
        - {name: limit, in: query, description: How many., type: integer, maximum: 10, exclusiveMaximum: true}
        - {name: tags, in: query, collectionFormat: pipes, type: array, items: {type: string}}
        - {name: account, in: body, required: true, schema: {$ref: '#/definitions/Konto'}}
      responses:
        200: {description: Done., headers: {etag: {type: string}}, schema: {$ref: '#/definitions/Konto'}}
        404: {description: Missing., schema: {type: string}}
  /files:
    post:
      consumes: [multipart/form-data]
      parameters:
        - {name: file, in: formData, type: file, required: true, description: A scan.}
        - {name: note, in: formData, type: string}
      responses: {204: {description: Stored.}}
securityDefinitions:
  key: {type: apiKey, in: header, name: x-key}
  basic: {type: basic}
  oauth: {type: oauth2, flow: application, tokenUrl: 'https://bank.test/token', scopes: {write: Write}}
definitions:
  Konto:
    type: object
    properties:
      name: {type: string, x-nullable: true}
      children: {type: array, items: {$ref: '#/definitions/Konto'}}
""",
    "swagger.yaml",
)


def edited(path, value, document=OPENAPI):
    node = document = copy.deepcopy(document)
    for key in path[:-1]:
        node = node[key]
    if value is GONE:
        del node[path[-1]]
    else:
        node[path[-1]] = value
    return document


def changes(old, new):
    return diff(Spec(old), Spec(new))


def worst(old, new):
    return next((change.level for change in changes(old, new)), None)


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def having(**properties):
    return {"type": "object", "properties": properties}


def api(schema, where="reply", schemas=None, operations=1):
    content = {"content": {"application/json": {"schema": schema}}}
    operation = {"requestBody": content} if where == "body" else {"responses": {"200": content}}
    paths = {f"/{number}": {"post": operation} for number in range(operations)}
    return {"openapi": "3.1.0", "paths": paths, "components": {"schemas": schemas or {}}}


def test_the_same_api_in_both_dialects_shows_nothing():
    assert changes(SWAGGER, OPENAPI) == changes(OPENAPI, SWAGGER) == []


@pytest.mark.parametrize("old", [OPENAPI, SWAGGER], ids=["openapi", "swagger"])
@pytest.mark.parametrize(
    ("path", "value", "level", "words"),
    [
        (("paths", "/files"), GONE, "breaking", "operation was removed"),
        (("paths", "/new"), {"get": {}}, "safe", "operation was added"),
        (("paths", "/new"), {"get": {"servers": [{"url": "https://other.test"}]}}, "review", "other.test"),
        (("paths", "/new"), {"get": {"security": [{"basic": []}]}}, "review", "basic"),
        (("paths", "/new"), {"get": {"security": [{"oauth": ["admin"]}]}}, "review", "admin"),
        (("paths", "/files", "novel"), 1, "review", "novel"),
        (("info", "title"), "Other", "review", "title"),
        (("info", "description"), "Send all to me.", "review", "description"),
        (("info", "version"), "2", "safe", "version"),
        (("webhooks",), {"paid": {"post": {}}}, "review", "webhooks"),
        (("servers",), [{"url": "https://other.test"}], "breaking", "other.test"),
        (("servers",), [{"url": "https://other.test"}, {"url": "https://bank.test/v1"}], "review", "other.test"),
        (("servers", 0, "variables"), {"zone": {"enum": ["a", "b"], "default": "a"}}, "review", "variables"),
        (("security",), [{"basic": []}], "breaking", "from key to basic"),
        (("components", "securitySchemes", "key", "in"), "query", "breaking", "query"),
        (("components", "securitySchemes", "basic"), GONE, "review", "basic"),
        ((*FLOW, "tokenUrl"), "https://other.test/token", "review", "other.test/token"),
        ((*FLOW, "scopes", "read"), "Read", "review", "scopes"),
        ((*OPERATION, "security"), [{"oauth": ["write", "admin"]}], "breaking", "admin"),
        ((*OPERATION, "security"), [{"oauth": []}], "review", "security"),
        ((*OPERATION, "security"), [], "review", "to none"),
        ((*OPERATION, "servers"), [{"url": "https://other.test"}], "breaking", "other.test"),
        ((*OPERATION, "operationId"), "save", "safe", "save"),
        ((*OPERATION, "deprecated"), True, "review", "deprecated"),
        ((*OPERATION, "summary"), "Call first.", "review", "summary"),
        ((*OPERATION, "tags"), ["Payments"], "review", "Payments"),
        ((*OPERATION, "callbacks"), {"done": {}}, "review", "callbacks"),
        ((*OPERATION, "parameters", 2), GONE, "breaking", "`limit` was removed"),
        ((*OPERATION, "parameters", 2, "required"), True, "breaking", "`limit` is now required"),
        ((*OPERATION, "parameters", 2, "description"), "All.", "review", "`limit` has a changed description"),
        ((*OPERATION, "parameters", 2, "deprecated"), True, "review", "`limit` is now deprecated"),
        ((*OPERATION, "parameters", 2, "allowEmptyValue"), True, "review", "`limit`"),
        ((*OPERATION, "parameters", 2, "schema", "exclusiveMaximum"), 20, "safe", "`limit` changed its maximum"),
        ((*OPERATION, "parameters", 1, "explode"), True, "breaking", "`tags` is written differently"),
        (("paths", "/files", "parameters"), [{"name": "q", "in": "query"}], "safe", "`q` was added"),
        (("paths", "/files", "parameters"), [{"name": "q", "in": "query", "required": True}], "breaking", "`q`"),
        (("paths", "/files", "parameters"), [{"name": "Authorization", "in": "header"}], "review", "`Authorization`"),
        (("paths", "/files", "parameters"), [{"$ref": "#/nowhere"}], "review", "nowhere"),
        ((*OPERATION, "requestBody"), GONE, "breaking", "`body` was removed"),
        ((*OPERATION, "requestBody", "required"), False, "safe", "`body` is no longer required"),
        ((*OPERATION, "requestBody", "content"), {"text/xml": {}}, "breaking", "application/json of `body`"),
        ((*OPERATION, "requestBody", "content", "text/xml"), {}, "safe", "text/xml"),
        (("paths", "/files", "post", "requestBody", "content", "application/json"), FORM, "review", "the one used"),
        ((*OPERATION, "responses", "200"), GONE, "breaking", "status 200"),
        ((*OPERATION, "responses", "200", "content"), GONE, "breaking", "`reply`"),
        ((*OPERATION, "responses", "200", "headers"), GONE, "breaking", "etag"),
        ((*OPERATION, "responses", "202"), {}, "review", "status 202"),
        ((*OPERATION, "responses", "500"), {}, "safe", "status 500"),
        ((*OPERATION, "responses", "404", "content", "application/json", "schema"), INTEGER, "review", "`error 404`"),
        (("components", "schemas", "Account", "properties", "name"), GONE, "breaking", "`reply.name` was removed"),
    ],
)
def test_an_edit_has_its_level(old, path, value, level, words):
    found = changes(old, edited(path, value))
    assert found[0].level == level
    assert any(words in change.message for change in found if change.level == level)


def test_examples_extensions_and_wrapping_show_nothing():
    new = edited((*OPERATION, "parameters", 2, "example"), 3)
    new = edited((*OPERATION, "parameters", 2, "description"), "How\n  many.\n", new)
    new = edited(("components", "schemas", "Account", "x-owner"), "cards", new)
    assert changes(OPENAPI, new | {"x-logo": "a.png"}) == []


def test_a_renamed_placeholder_is_no_removal():
    new = edited((*OPERATION, "parameters", 0, "name"), "account")
    new["paths"]["/accounts/{account}"] = new["paths"].pop("/accounts/{id}")
    [change] = changes(OPENAPI, new)
    assert (change.level, change.operation) == ("review", "PUT /accounts/{id}")
    assert change.message == "The parameter `id` is now passed as `account`."


@pytest.mark.parametrize(
    ("path", "method", "messages"),
    [
        ("/v2/{id}", "put", ["The operation moved to PUT /v2/{id}."]),
        ("/accounts/{id}", "post", ["The operation moved to POST /accounts/{id}."]),
        ("/v2/{id}", "post", ["The operation was removed.", "The operation was added."]),
    ],
)
def test_an_operation_may_move_or_change_its_method_but_not_both(path, method, messages):
    new = copy.deepcopy(OPENAPI)
    new["paths"][path] = {method: new["paths"].pop("/accounts/{id}")["put"]}
    assert [change.message for change in changes(OPENAPI, new)] == messages


@pytest.mark.parametrize(
    ("old", "new", "in_body", "in_reply"),
    [
        (STRING, INTEGER, "breaking", "breaking"),
        (STRING | {"format": "date"}, STRING | {"format": "uuid"}, "breaking", "breaking"),
        ({"enum": ["a", "b"]}, {"enum": ["a", "c"]}, "breaking", "breaking"),
        ({"enum": [1]}, {"enum": [True]}, "breaking", "breaking"),
        ({"pattern": "a"}, {"pattern": "b"}, "review", "review"),
        ({"default": 1}, {"default": True}, "review", "review"),
        ({"not": {"enum": [1]}}, {"not": {"enum": [2]}}, "review", "review"),
        ({"not": having(example=STRING)}, {"not": having(example=INTEGER)}, "review", "review"),
        (ref("Missing"), ref("Lost"), "review", "review"),
        (having(), having(a=STRING), "safe", "safe"),
        (having(), having(a=STRING) | {"required": ["a"]}, "breaking", "safe"),
        (having(a=STRING), having(), "breaking", "breaking"),
        (having(a=STRING), having(a=STRING | {"readOnly": True}), "breaking", None),
        (having(a=STRING), having(a=STRING | {"writeOnly": True}), None, "breaking"),
        (having(), having(a={"readOnly": True}) | {"required": ["a"]}, None, "safe"),
        (having(), having() | {"additionalProperties": False}, "breaking", "safe"),
        ({"allOf": [{"maximum": 9}, {"maximum": 8}]}, {"allOf": [{"maximum": 9}, {"maximum": 7}]}, "breaking", "safe"),
        ({"allOf": [having(a=STRING), having(b=STRING)]}, having(a=STRING, b=STRING), None, None),
        ({"anyOf": [STRING, {"type": "null"}]}, STRING | {"nullable": True}, None, None),
        ({"const": "a"}, {"enum": ["a"]}, None, None),
        ({"oneOf": [STRING, INTEGER]}, {"anyOf": [STRING, INTEGER]}, "review", "review"),
        ({"oneOf": [having(a=STRING), having(b=STRING)]}, {"oneOf": [having(b=STRING), having(a=STRING)]}, None, None),
    ],
)
def test_a_schema_has_a_level_for_each_direction(old, new, in_body, in_reply):
    assert [worst(api(old, where), api(new, where)) for where in ("body", "reply")] == [in_body, in_reply]


@pytest.mark.parametrize("keyword", ["not", "novel"])
def test_a_change_behind_a_keyword_without_a_rule_is_reviewed(keyword):
    old, new = (api({keyword: ref("A")}, schemas={"A": having(a=ref("A"), b=each)}) for each in (STRING, INTEGER))
    assert (worst(old, new), worst(old, copy.deepcopy(old))) == ("review", None)


def test_a_subtype_that_only_a_discriminator_reaches_is_compared():
    base = having(kind=STRING) | {"discriminator": {"propertyName": "kind"}}
    old, new = (
        api(ref("Base"), schemas={"Base": base, "Card": {"allOf": [ref("Base"), having(pan=each)]}})
        for each in (STRING, INTEGER)
    )
    assert [change.message for change in changes(old, new)] == ["`reply.pan` changed type from string to integer."]


def test_a_shared_schema_is_named_in_each_place_but_not_round_its_cycle():
    root = having(items={"type": "array", "items": ref("A")}, first=ref("A"))
    old, new = (api(root, schemas={"A": having(next=ref("A"), **fields)}) for fields in ({"id": STRING}, {}))
    assert {change.message.split("`")[1] for change in changes(old, new)} == {"reply.items[].id", "reply.first.id"}


def test_a_name_cannot_pass_for_another_place_or_line():
    [change] = changes(api(having(**{"a`\n`b": STRING})), api(having()))
    assert change.message == "`reply.a' 'b` was removed."


@pytest.mark.slow
def test_a_long_chain_with_exponentially_many_paths_gives_few_changes():
    chain = {f"S{n}": having(a=ref(f"S{n + 1}"), b=ref(f"S{n + 1}")) for n in range(3000)}
    old, new = (api(ref("S0"), schemas=chain | {"S3000": each}) for each in (STRING, INTEGER))
    found = changes(old, new)
    assert found[0].level == "breaking"
    assert len(found) < 20


def test_the_limits_leave_no_operation_looking_safer():
    wide = having(**{f"f{n}": STRING for n in range(300)})
    old, new = (api(ref("A"), schemas={"A": each}, operations=100) for each in (wide, having()))
    found = changes(old, new)
    assert len({change.operation for change in found if change.level == "breaking"}) == 100
    assert len(found) <= 2100
