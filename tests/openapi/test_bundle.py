"""A spec in many files becomes one document, and nothing outside its root is read."""

from pathlib import Path

import pytest
from prance.util.resolver import RESOLVE_INTERNAL, RefResolver

from router.exact import exactjson
from router.model.errors import InvalidArguments, InvalidSpec, NotFound
from router.openapi import Spec, build_request, bundle, parse_document

FILES = {
    "api.yaml": """
        openapi: 3.0.3
        info: {title: Cards, version: '1'}
        paths: {'/cards/{id}': {$ref: paths/card.yaml}}
        components: {schemas: {Code: {type: string, maxLength: 3}}}""",
    "paths/card.yaml": """
        put:
          description: {$ref: ../about.md}
          parameters: [{$ref: '../common%20parts.yaml#/Id'}]
          requestBody: {content: {application/json: {schema: {$ref: '../common%20parts.yaml#/a~1b'}}}}
          responses:
            default: {content: {application/json: {schema: {$ref: '../common%20parts.yaml#/Money'}}}}""",
    "about.md": "Sets: a *limit*",
    "common parts.yaml": """
        Id: {name: id, in: path, schema: {type: string}}
        a/b: {properties: {example: {$ref: '#/Money'}}}
        Money: {properties: {currency: {$ref: 'api.yaml#/components/schemas/Code'}}}""",
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder / "api.yaml"


def bundled(file, reads=None, root=None):
    def read(location):
        (reads if reads is not None else []).append(location)
        return Path(location).read_bytes()

    return bundle(parse_document(file.read_bytes(), file.name), str(file), read, root)


def using(schema):
    body = {"requestBody": {"content": {"application/json": {"schema": schema}}}}
    return {"openapi": "3.1.0", "paths": {"/a": {"post": body, "get": {}}}}


def test_references_resolve_from_the_file_that_holds_them(tmp_path):
    (operation,) = Spec(bundled(write(tmp_path, FILES))).operations()
    assert (operation.warnings, operation.description) == ((), "Sets: a *limit*")
    assert operation.reply_schema_names()[0] == "Money"
    with pytest.raises(InvalidArguments, match=r"body\.example\.currency"):
        build_request(operation, {"id": "1", "body": {"example": {"currency": "EURO"}}})


def test_an_independent_resolver_agrees(tmp_path):
    file = write(tmp_path, FILES)
    resolver = RefResolver(bundled(file), str(file), resolve_types=RESOLVE_INTERNAL)
    resolver.resolve_references()
    operation = resolver.specs["paths"]["/cards/{id}"]["put"]
    money = {"properties": {"currency": {"type": "string", "maxLength": 3}}}
    assert operation["parameters"] == [{"name": "id", "in": "path", "schema": {"type": "string"}}]
    assert operation["requestBody"]["content"]["application/json"]["schema"] == {"properties": {"example": money}}


def test_the_result_does_not_depend_on_where_the_spec_is_kept(tmp_path):
    files = FILES | {"about.md": "x", "common parts.yaml": "Id: {$ref: gone.yaml}"}
    assert bundled(write(tmp_path / "a", files)) == bundled(write(tmp_path / "b/c", files))


def test_a_cycle_between_files_is_kept(tmp_path):
    files = {
        "api.yaml": exactjson.text(using({"$ref": "a.yaml"})),
        "a.yaml": "{type: object, properties: {b: {$ref: b.yaml}}}",
        "b.yaml": "{type: object, properties: {a: {$ref: ./a.yaml}}}",
    }
    with pytest.raises(InvalidArguments, match=r"body\.b\.a\.b"):
        build_request(Spec(bundled(write(tmp_path, files))).operation("POST", "/a"), {"body": {"b": {"a": {"b": 1}}}})


@pytest.mark.parametrize("keyword", ["$anchor", "$dynamicAnchor"])
def test_an_anchor_is_found_in_the_file_that_names_it(tmp_path, keyword):
    document = using({"properties": {"near": {"$ref": "#id"}, "far": {"$ref": "b.yaml#id"}}})
    files = {
        "api.yaml": exactjson.text(document | {"components": {"schemas": {"Id": {keyword: "id", "type": "string"}}}}),
        "b.yaml": exactjson.text({"$defs": {"Id": {keyword: "id", "type": "integer"}}}),
    }
    spec = Spec(bundled(write(tmp_path, files)) | {"info": {"title": "Ids"}})
    post = spec.operation("POST", "/a")

    assert (spec.warnings, post.warnings) == ([], ())
    assert build_request(post, {"body": {"near": "a", "far": 1}}).body == b'{"near":"a","far":1}'
    with pytest.raises(InvalidArguments, match=r"body\.far.*body\.near|body\.near.*body\.far"):
        build_request(post, {"body": {"near": 1, "far": "a"}})


def test_a_pointer_may_pass_through_a_reference(tmp_path):
    document = using({"$ref": "#/components/schemas/A"}) | {"components": {"schemas": {"$ref": "all.yaml"}}}
    files = {
        "api.yaml": exactjson.text(document),
        "all.yaml": "default: {$ref: a.yaml}\nA: {$ref: '#/default'}",
    }
    spec = Spec(bundled(write(tmp_path, files | {"a.yaml": "properties: {x: {}}"})))
    assert spec.operation("POST", "/a").body_fields() == ("x",)


@pytest.mark.parametrize("ref", ["../shared.yaml", "%2e%2e/shared.yaml", "link.yaml", "ABSOLUTE"])
def test_a_file_outside_the_folder_is_read_only_under_a_wider_root(tmp_path, ref):
    (tmp_path / "shared.yaml").write_text("properties: {x: {}}")
    schema = {"$ref": ref.replace("ABSOLUTE", str(tmp_path / "shared.yaml"))}
    file, reads = write(tmp_path / "api", {"api.yaml": exactjson.text(using(schema))}), []
    (tmp_path / "api/link.yaml").symlink_to(tmp_path / "shared.yaml")

    post, get = Spec(bundled(file, reads)).operations()

    assert (reads, get.warnings) == ([], ())
    assert "`root`" in post.warnings[0]
    assert Spec(bundled(file, root=str(tmp_path))).operations()[0].body_fields() == ("x",)


@pytest.mark.parametrize(
    ("ref", "root", "expected"),
    [
        ("../b.yaml", None, ["https://a.test/b.yaml"]),
        ("file:///b.yaml", "/", []),
        ("//b.test/b.yaml", None, []),
        ("http://a.test/b.yaml", None, []),
        ("https://b.test/ok/b.yaml", "https://b.test/ok", ["https://b.test/ok/b.yaml"]),
        ("https://b.test/okay/b.yaml", "https://b.test/ok", []),
        ("https://b.test/ok/%2e%2e/b.yaml", "https://b.test/ok", []),
    ],
)
def test_a_url_source_stays_at_its_origin(ref, root, expected):
    reads = []

    def read(location):
        reads.append(location)
        raise NotFound("gone")

    document = bundle(using({"$ref": ref}), "https://a.test/v1/api.yaml", read, root)
    assert reads == expected
    assert Spec(document).operation("POST", "/a").warnings


def test_ref_in_an_example_or_as_a_property_name_is_data():
    document = using({"example": {"$ref": "a.yaml"}, "properties": {"$ref": {"default": {"$ref": "#/no"}}}})
    assert bundle(document, "/specs/api.yaml", pytest.fail) == document
    assert Spec(document).operation("POST", "/a").warnings == ()


@pytest.mark.parametrize("key", ["paths", "x-ms-paths"])
@pytest.mark.parametrize("paths", [{"$ref": "../p.yaml"}, {"/a": {"$ref": "../p.yaml"}}, {"/a": {"$ref": "#/no"}}])
def test_losing_operations_is_an_error(key, paths):
    with pytest.raises(InvalidSpec, match="would be missing"):
        bundle({"openapi": "3.1.0", key: paths}, "/specs/api.yaml", pytest.fail)
