"""Arguments for a spec's operations, from its examples and schemas.

Nothing here uses the router's reader: a mistake shared with it would cancel out.
"""

import json
import re
from urllib.parse import unquote

import jsonschema
import yaml

from router.fakes.samples import sample_text

# OpenAPI says to ignore header parameters with these names, and HTTP clients set the last.
_NOT_ARGUMENTS = {"accept", "content-type", "authorization", "content-length"}
_OPTIONAL_DEPTH = 3


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
    """Leaves dates, and words such as NO, as text."""


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
_Loader.add_constructor(
    "tag:yaml.org,2002:bool",
    lambda _, node: {"true": True, "false": False}.get(node.value.lower(), node.value),
)


class Spec:
    def __init__(self, file):
        text = file.read_text(encoding="utf-8-sig")
        self.document = json.loads(text) if file.suffix == ".json" else yaml.load(text, _Loader)
        modern = str(self.document.get("openapi", "")).startswith(("3.1", "3.2"))
        validator = jsonschema.Draft202012Validator if modern else jsonschema.Draft4Validator
        self._validator = validator(self.document, format_checker=jsonschema.FormatChecker())

    def security_schemes(self):
        schemes = self.document.get("components", {}).get("securitySchemes")
        return schemes or self.document.get("securityDefinitions", {})

    def arguments(self, method, path, *, optional):
        """The required arguments of an operation, and with `optional` the others too."""
        item = self.document["paths"][path]
        operation = item[method.lower()]
        listed = map(self._resolve, [*item.get("parameters", []), *operation.get("parameters", [])])
        parameters = {(parameter["in"], parameter["name"]): parameter for parameter in listed}
        names = [name for _, name in parameters]
        arguments = {}
        for (place, name), parameter in parameters.items():
            if place == "body":
                arguments["body"] = self._value(parameter["schema"], optional)
            elif place == "header" and name.lower() in _NOT_ARGUMENTS:
                continue
            elif optional or parameter.get("required"):
                key = f"{place}.{name}" if names.count(name) > 1 or name == "body" else name
                schema = parameter.get("schema") or {k: v for k, v in parameter.items() if k != "required"}
                value = self._value(schema, optional, examples=self._examples(parameter))
                # Some examples are wrapped over lines, which no header can be.
                unwrap = place == "header" and isinstance(value, str)
                arguments[key] = " ".join(value.split()) if unwrap else value
        if content := self._resolve(operation.get("requestBody", {})).get("content"):
            media = next((content[kind] for kind in content if "json" in kind), next(iter(content.values())))
            # The spec's own body once, and one made from the schema once.
            examples = [] if optional else self._examples(media)
            arguments["body"] = self._value(media.get("schema", {}), optional, examples=examples)
        return arguments

    def _resolve(self, node):
        while "$ref" in node:
            keys = unquote(node["$ref"]).split("/")[1:]
            node = self.document
            for key in keys:
                key = key.replace("~1", "/").replace("~0", "~")
                node = node[int(key) if isinstance(node, list) else key]
        return node

    def _examples(self, node):
        examples = node.get("examples", [])
        if isinstance(examples, dict):
            examples = [self._resolve(example).get("value") for example in examples.values()]
        return [node.get("example"), *examples]

    def _fits(self, value, schema):
        try:
            return value not in (None, "", []) and self._validator.evolve(schema=schema).is_valid(value)
        except (re.error, TypeError):
            return False

    def _flatten(self, schema):
        """One schema that says what `allOf` and the first of any alternatives say together."""
        schema = dict(self._resolve(schema))
        parts = [*schema.pop("allOf", []), *schema.pop("oneOf", [])[:1], *schema.pop("anyOf", [])[:1]]
        for part in map(self._flatten, parts):
            properties = dict(schema.get("properties", {}))
            for name, child in part.get("properties", {}).items():
                properties[name] = {"allOf": [properties[name], child]} if name in properties else child
            required = [*schema.get("required", []), *part.get("required", [])]
            schema = {**part, **schema, "properties": properties, "required": required}
        return schema

    def _value(self, original, optional, *, examples=(), depth=0):
        schema = self._flatten(original)
        kind = schema.get("type") or ("object" if schema.get("properties") else "string")
        kind = kind[0] if isinstance(kind, list) else kind
        if kind != "object":
            examples = [*examples, *self._examples(schema), schema.get("default"), *schema.get("enum", [])]
        for example in examples:
            if self._fits(example, original) and not self._has_read_only(example, original):
                return example
        if kind == "object":
            full = self._object(schema, optional, depth)
            return full if not optional or self._fits(full, original) else self._object(schema, False, depth)
        if kind == "array":
            item = self._value(schema.get("items", {}), optional, depth=depth + 1)
            return [item] * max(1, schema.get("minItems", 1))
        if kind in ("integer", "number"):
            numbers = [12.5, 7, 1, schema.get("minimum", 0), schema.get("minimum", 0) + 1]
            return next((number for number in numbers if self._fits(number, original)), 1)
        return True if kind == "boolean" else sample_text(schema)

    def _object(self, schema, optional, depth):
        properties = schema.get("properties", {})
        wanted = list(properties) if optional and depth < _OPTIONAL_DEPTH else []
        required = schema.get("required", [])
        values = {
            name: self._value(properties.get(name, {}), optional, depth=depth + 1)
            for name in dict.fromkeys([*required, *wanted])
            if not self._flatten(properties.get(name, {})).get("readOnly")
        }
        return {k: v for k, v in values.items() if k in required or self._fits(v, properties[k])}

    def _has_read_only(self, value, schema):
        schema = self._flatten(schema)
        if isinstance(value, list):
            return any(self._has_read_only(item, schema.get("items", {})) for item in value)
        properties = schema.get("properties", {}) if isinstance(value, dict) else {}
        return schema.get("readOnly") or any(
            self._has_read_only(value[name], child) for name, child in properties.items() if name in value
        )
