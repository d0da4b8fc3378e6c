"""Reads the parameters and the body of an operation, from either Swagger 2 or OpenAPI 3."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from router.openapi import media
from router.openapi.lenient import Node, as_flag, as_list, as_mapping, as_text
from router.openapi.refs import Resolver
from router.openapi.values import (
    PLACEHOLDER,
    FieldEncoding,
    Parameter,
    PathTemplate,
    RequestBody,
    SecurityScheme,
    Style,
    parameter_name,
)

Place = tuple[str, str]

PROTECTED_HEADERS = frozenset(
    {"host", "authorization", "proxy-authorization", "content-length", "transfer-encoding"}
    | {"connection", "upgrade", "te", "trailer", "expect", "accept-encoding"}
)
"""Set by the credential and the transport alone."""

_REROUTING = ("x-http-method-override", "x-http-method", "x-method-override", "x-forwarded-host", "forwarded")
"""With these an argument could make a read a write, or reach another host. A manifest may still bind them."""

FORMAT_KEY = "x-router-format"
"""The key under which a generated document names its format."""
TOKEN = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")

_STYLES = {
    "path": ("simple", "label", "matrix"),
    "query": ("form", "spaceDelimited", "pipeDelimited", "deepObject"),
    "header": ("simple",),
    "cookie": ("form", "cookie"),
    "querystring": ("form",),
}
_SEPARATORS = {"spaceDelimited": " ", "pipeDelimited": "|", "ssv": " ", "tsv": "\t", "pipes": "|"}
_NOT_SCHEMA = frozenset({"name", "in", "required", "description", "collectionFormat", "allowEmptyValue"})
_SKIP_ENCODING = "x-ms-skip-url-encoding"
_shared_style = cache(Style)


def place_of(location: str, name: str) -> Place:
    """Return the key that identifies a parameter's place in a request. Header names ignore case."""
    return location, name.lower() if location == "header" else name


def swagger_media_types(document: Node, operation: Node, key: str) -> list[str]:
    """Return an operation's `consumes` or `produces`, which default to the document's."""
    return [as_text(name) for name in as_list(operation.get(key) or document.get(key))]


@dataclass(frozen=True, slots=True)
class Inputs:
    parameters: tuple[Parameter, ...]
    body: RequestBody | None
    warnings: tuple[str, ...]


class InputReader:
    """Reads the inputs of the operations of one document, and each shared parameter only once."""

    def __init__(self, resolver: Resolver, schemes: Iterable[SecurityScheme], *, swagger: bool) -> None:
        self._resolver = resolver
        self._swagger = swagger
        self._shared: dict[str, Parameter | Node | str] = {}
        self.key_places = frozenset(
            place_of(scheme.location, scheme.parameter) for scheme in schemes if scheme.location and scheme.parameter
        )
        # The specification says to ignore Accept and Content-Type as parameters.
        ignored = {("header", name) for name in (*PROTECTED_HEADERS, *_REROUTING, "accept", "content-type")}
        self._reserved = self.key_places | ignored

    def read(self, template: PathTemplate, path_item: Node, operation: Node) -> Inputs:
        warnings: list[str] = []
        declared: dict[Place, Parameter] = {}
        body_parts: list[Node] = []
        for level in (path_item, operation):
            for written in as_list(self._resolver.follow(level.get("parameters"))):
                found = self._entry(written)
                if isinstance(found, Parameter):
                    declared[place_of(found.location, found.name)] = found
                elif isinstance(found, str):
                    warnings.append(found)
                else:
                    body_parts.append(found)
        _fit_to_template(declared, template, warnings)
        parameters = [parameter for place, parameter in declared.items() if place not in self._reserved]
        body = self._body(operation, body_parts, warnings)
        return Inputs(_with_distinct_arguments(parameters, self._resolver.document), body, tuple(warnings))

    def _entry(self, written: Any) -> Parameter | Node | str:
        """Read one entry of `parameters` as a parameter, a part of a Swagger body, or a warning."""
        ref = written.get("$ref") if isinstance(written, dict) and len(written) == 1 else None
        if not isinstance(ref, str):
            return self._read_entry(self._resolver.mapping(written))
        if ref not in self._shared:
            self._shared[ref] = self._read_entry(self._resolver.mapping(written))
        return self._shared[ref]

    def _read_entry(self, node: Node) -> Parameter | Node | str:
        name, location = as_text(node.get("name")).strip(), as_text(node.get("in")).lower()
        if location == "body" or (location == "formdata" and name):
            return node
        if not name:
            return "A parameter that has no name, or could not be read, was left out."
        if location not in _STYLES:
            return f"The parameter {name!r} has no known location (`in`) and was left out."
        if location in ("header", "cookie") and not TOKEN.fullmatch(name):
            return f"The parameter {name!r} is not a legal {location} name and was left out."
        content = as_mapping(node.get("content"))
        media_type = media.preferred(content) if content else None
        written = self._resolver.mapping(content[media_type]).get("schema") if media_type else _schema(node)
        return Parameter(
            name=name,
            location=location,
            argument=name,
            required=location == "path" or as_flag(node.get("required")),
            description=as_text(node.get("description")),
            schema=self._resolver.mapping(written),
            style=self._style(node, location),
            media_type=media_type or (media.FORM if location == "querystring" else None),
            written_schema=written,
        )

    def _style(self, node: Node, location: str) -> Style:
        if location in ("path", "query") and as_flag(node.get(_SKIP_ENCODING)):
            style = self._style({key: value for key, value in node.items() if key != _SKIP_ENCODING}, location)
            return replace(style, allow_reserved=True, keeps_slashes=location == "path")
        allowed = _STYLES[location]
        if "style" not in node and (self._swagger or "collectionFormat" in node):
            written = as_text(node.get("collectionFormat"))
            explode = location == "query" and (written == "multi" or node.get("type") == "object")
            return _shared_style(allowed[0], explode, _SEPARATORS.get(written, ","))
        name = node["style"] if node.get("style") in allowed else allowed[0]
        explode = name in ("form", "cookie") if node.get("explode") is None else as_flag(node["explode"])
        return _shared_style(name, explode, _SEPARATORS.get(name, ","), as_flag(node.get("allowReserved")))

    def _body(self, operation: Node, parts: list[Node], warnings: list[str]) -> RequestBody | None:
        if operation.get("requestBody") is not None:
            return self._request_body(self._resolver.mapping(operation["requestBody"]))
        if not parts:
            return None
        consumes = swagger_media_types(self._resolver.document, operation, "consumes")
        whole = [part for part in parts if part["in"].lower() == "body"]
        if not whole:
            return self._form_body(parts, consumes)
        if len(whole) < len(parts):
            warnings.append("It has both a body and form parameters; the form parameters were left out.")
        schema = _schema(whole[-1])
        body = self._build_body(whole[-1], media.preferred(consumes), schema, {})
        others = {name: self._build_body(whole[-1], name, schema, {}) for name in media.ranked(set(consumes))[1:]}
        return replace(body, declared=dict.fromkeys(consumes or ["*/*"], schema), others=others)

    def _request_body(self, node: Node) -> RequestBody:
        content = self._resolver.mapping(node.get("content"))
        body = self._body_as(node, content, media.preferred(content))
        declared = {name: self._resolver.mapping(entry).get("schema") for name, entry in content.items()}
        form = media.preferred(name for name in content if media.essence(name) == media.MULTIPART)
        is_second = form and media.kind_of(body.media_type) != "multipart"
        others = {name: self._body_as(node, content, name) for name in media.ranked(content)[1:]}
        multipart = others[form] if form and is_second else None
        return replace(body, declared=declared or {"*/*": None}, multipart=multipart, others=others)

    def _body_as(self, node: Node, content: Node, media_type: str | None) -> RequestBody:
        chosen = self._resolver.mapping(content.get(media_type or ""))
        encodings = {
            name: self._encoding(as_mapping(encoding)) for name, encoding in as_mapping(chosen.get("encoding")).items()
        }
        written = {"type": "array", "items": chosen["itemSchema"]} if "itemSchema" in chosen else None
        return self._build_body(node, media_type, chosen.get("schema", written), encodings)

    def _encoding(self, node: Node) -> FieldEncoding:
        styled = not node.keys().isdisjoint(("style", "explode", "allowReserved"))
        declared = tuple(filter(None, map(str.strip, as_text(node.get("contentType")).split(","))))
        media_type = media.concrete(declared[0], binary=True) if declared else None
        return FieldEncoding(self._style(node, "query") if styled else None, media_type, declared)

    def _form_body(self, parts: list[Node], consumes: list[str]) -> RequestBody:
        fields = {as_text(part["name"]): part for part in parts}
        required = [name for name, part in fields.items() if as_flag(part.get("required"))]
        properties = {
            name: as_mapping(_schema(part)) | {"description": as_text(part.get("description"))}
            for name, part in fields.items()
        }
        kinds = {media.kind_of(name) for name in consumes}
        has_file = any(part.get("type") == "file" for part in parts)
        multipart = has_file or ("multipart" in kinds and "form" not in kinds)
        body = self._build_body(
            {"required": bool(required)},
            media.MULTIPART if multipart else media.FORM,
            {"type": "object", "properties": properties, "required": required},
            {name: FieldEncoding(self._style(part, "query")) for name, part in fields.items()},
        )
        if "multipart" in kinds and not multipart:
            return replace(body, others={media.MULTIPART: replace(body, media_type=media.MULTIPART)})
        return body

    def _build_body(
        self, node: Node, media_type: str | None, written: Any, encodings: dict[str, FieldEncoding]
    ) -> RequestBody:
        schema = self._resolver.mapping(written)
        return RequestBody(
            required=as_flag(node.get("required")),
            media_type=media.concrete(media_type or "*/*", binary=schema.get("format") == "binary"),
            schema=schema,
            description=as_text(node.get("description")),
            encodings=encodings,
            written_schema=written,
        )


def _schema(parameter: Node) -> Any:
    """Return a parameter's schema, which Swagger writes among its other keys."""
    if "schema" in parameter:
        return parameter["schema"]
    return {key: value for key, value in parameter.items() if key not in _NOT_SCHEMA}


def _fit_to_template(declared: dict[Place, Parameter], template: PathTemplate, warnings: list[str]) -> None:
    """Make the path parameters those of the path key, which is what must be filled in."""
    names = [parameter_name(name) for name in PLACEHOLDER.findall(template.path)]
    for pair in template.query:
        if ("query", pair.partition("=")[0]) not in declared:
            names += map(parameter_name, PLACEHOLDER.findall(pair))
    for name in template.fixed_values() if template.query else ():
        declared.pop(("query", name), None)
    for location, name in list(declared):
        if location == "path" and name not in names:
            unmatched, plain = declared.pop((location, name)), parameter_name(name)
            if plain in names:
                declared[location, plain] = replace(unmatched, name=plain, argument=plain)
            else:
                warnings.append(f"The path parameter {name!r} is not in the path and was left out.")
    for name in names:
        if ("path", name) not in declared:
            warnings.append(f"The placeholder {{{name}}} is not declared; it takes any text.")
            declared["path", name] = Parameter(
                name=name,
                location="path",
                argument=name,
                required=True,
                description="",
                schema={},
                style=Style("simple"),
            )


def _with_distinct_arguments(parameters: list[Parameter], document: Node) -> tuple[Parameter, ...]:
    # An operation of another format has no request body, so the name is free.
    names = [*(() if FORMAT_KEY in document else ("body",)), *(parameter.name for parameter in parameters)]
    if len(set(names)) == len(names):
        return tuple(parameters)
    uses = Counter(names)
    uses.update(f"{parameter.location}.{parameter.name}" for parameter in parameters if uses[parameter.name] > 1)
    return tuple(
        replace(parameter, argument=f"{parameter.location}.{parameter.name}") if uses[parameter.name] > 1 else parameter
        for parameter in parameters
    )
