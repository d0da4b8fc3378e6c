"""Checks a step's parameters and request body against what it calls, and writes them as templates."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl

from router.arazzo import jsonpath
from router.arazzo.definition import Replacement
from router.arazzo.document import Part
from router.arazzo.expressions import EMBEDDED, is_expression, is_selector, language_of
from router.arazzo.sources import Callee
from router.model.errors import did_you_mean
from router.openapi import RequestBody, media
from router.openapi.inputs import place_of
from router.openapi.json_parser import parse_json
from router.openapi.limits import UnreadableDocument

_LOCATIONS = ("path", "query", "querystring", "header", "cookie")
_SCALARS = ("string", "integer", "number", "boolean")
_STRUCTURED = (*media.STRUCTURED, "any")
_TEXT_OR_EXPRESSION = re.compile(rf'"(?:[^"\\]|\\.)*"|{EMBEDDED.pattern}')


@dataclass(frozen=True)
class WrittenParameter:
    part: Part
    name: str
    location: str
    value: Part


def parameters_in(listed: Part) -> list[WrittenParameter]:
    found: dict[tuple[str, str], WrittenParameter] = {}
    for item in listed.items():
        part = item.reused("parameters")
        if not (part and part.is_object("parameter", ("name", "in", "value", "description"))):
            continue
        name, location = part.required("name"), part["in"].text.lower()
        holder = item if "value" in item.value else part
        if "value" not in holder.value:
            part.refuse(f"The parameter {name!r} has no `value`.")
        if place_of(location, name) in found:
            item.refuse(f"The parameter {name!r} is given twice.")
        if location and location not in _LOCATIONS:
            part["in"].refuse(f"`in` must be one of {', '.join(_LOCATIONS)}. A body goes under `requestBody`.")
        elif name:
            found[place_of(location, name)] = WrittenParameter(item, name, location, holder["value"])
    return list(found.values())


@dataclass
class Arguments:
    """The arguments of one call. `template` checks a value's expressions, and returns it as it is stored."""

    callee: Callee
    template: Callable[[Part], Any]
    values: dict[str, Any] = field(default_factory=dict)
    types: dict[str, str] = field(default_factory=dict)
    replacements: list[Replacement] = field(default_factory=list)
    is_xml: bool = False
    _misnamed: bool = False

    def add_own(self, parameters: Iterable[WrittenParameter]) -> None:
        for parameter in parameters:
            if not self.add(parameter):
                self._misnamed = True
                self.template(parameter.value)
                self._refuse_unknown(parameter)

    def add(self, written: WrittenParameter) -> bool:
        """Add a parameter, or return False if the callee has no such thing."""
        spec, name = self.callee.spec, written.name
        place = name if self.callee.workflow or not written.location else f"{written.location}.{name}"
        argument = name if self.callee.workflow and name in self.callee.workflow.inputs else spec.argument_for(place)
        if self._is_set_by_router(argument or place, written):
            if name.lower() not in ("accept", "content-type"):
                written.part.warn(f"{name!r} is left out, since the router sets it from the manifest of the API.")
            return True
        if argument is None:
            return False
        value = written.value
        for parameter in (parameter for parameter in spec.parameters if parameter.argument == argument):
            shape = spec.context.shapes.of(parameter.written_schema)
            if len(shape.types) == 1 and shape.types[0] in _SCALARS:
                self.types[argument] = shape.types[0]
            if parameter.location == "querystring" and _is_literal_text(value.value) and shape.types != ["string"]:
                kind = media.kind_of(parameter.media_type or media.FORM)
                value = value.with_value(self._as_data(value, kind, parameter.written_schema))
        self.values[argument] = self.template(value)
        return True

    def add_body(self, part: Part) -> None:
        if not (part and part.is_object("request body", ("contentType", "payload", "replacements", "description"))):
            return
        if (body := self.callee.spec.body) is None or self.callee.workflow:
            part.refuse(f"{self.callee.id} takes no request body.")
            return
        payload, kind = part["payload"], self._kind(part["contentType"], body)
        if payload:
            if _is_literal_text(payload.value) and kind in ("json", "form"):
                payload = payload.with_value(self._as_data(payload, kind, body.written_schema))
            value = self.template(payload)
            self.values["body"], self.is_xml = value, kind == "xml" and _is_literal_text(value)
            self._check_fields(payload.with_value(value), body)
        for item in part["replacements"].items():
            if item.is_object("replacement", ("target", "value", "targetSelectorType")):
                self._add_replacement(item, kind)

    def check_complete(self, part: Part) -> None:
        """Refuse a call that lacks a required argument, unless a misnamed one explains that already."""
        spec, given = self.callee.spec, {*self.values, *self.callee.set_by_router}
        lacking = [
            repr(parameter.name)
            for parameter in spec.parameters
            if parameter.required
            and parameter.argument not in given
            and len(spec.context.shapes.of(parameter.written_schema).choices) != 1
        ]
        has_body = self.replacements or any(name.partition(".")[0] == "body" for name in given)
        if spec.body and spec.body.required and not has_body:
            lacking.append("a request body")
        if lacking and not self._misnamed:
            part.refuse(f"{self.callee.id} needs {' and '.join(lacking)}, which this call does not give.")

    def _is_set_by_router(self, argument: str, written: WrittenParameter) -> bool:
        place = place_of(written.location, written.name)
        if self.callee.workflow:
            return argument in self.callee.set_by_router
        headers = [("header", name) for name in ("authorization", "accept", "content-type")]
        if place in (*self.callee.spec.context.inputs.key_places, *headers):
            return True
        return argument.lower() in map(str.lower, self.callee.set_by_router)

    def _refuse_unknown(self, written: WrittenParameter) -> None:
        declared = {parameter.name: parameter.location for parameter in self.callee.spec.parameters}
        kind = "input" if self.callee.workflow else f"{written.location} parameter".strip()
        if written.name in declared:
            advice = f" It has one in the {declared[written.name]}."
        else:
            advice = did_you_mean(written.name, declared) or f" It takes {', '.join(list(declared)[:20]) or 'none'}."
        written.part.refuse(f"{self.callee.id} has no {kind} {written.name!r}.{advice}")

    def _kind(self, written: Part, body: RequestBody) -> str:
        """Return the kind of media type that the payload is written in."""
        sent, kind = media.kind_of(body.media_type), media.kind_of(written.text or body.media_type)
        if kind != sent and kind in _STRUCTURED and sent in _STRUCTURED:
            written.warn(f"The payload is sent as {body.media_type}, which the spec of {self.callee.id} gives.")
        elif kind != sent:
            written.refuse(f"The router sends the body of {self.callee.id} as {body.media_type}, not {written.text}.")
        return kind

    def _as_data(self, part: Part, kind: str, schema: Any) -> Any:
        """Parse a JSON or form text now, so that no value that is put in later can change its structure."""
        if alone := EMBEDDED.fullmatch(part.text):
            return alone[1]
        if kind == "form":
            fields: dict[str, list[str]] = {}
            for name, value in parse_qsl(part.text, keep_blank_values=True):
                fields.setdefault(name, []).append(value)
            return self._typed({name: found if found[1:] else found[0] for name, found in fields.items()}, schema)
        quoted = _TEXT_OR_EXPRESSION.sub(lambda found: f'"{found[1]}"' if found[1] else found[0], part.text)
        try:
            return self._typed(parse_json(quoted.encode(), True), schema)
        except (ValueError, UnreadableDocument) as error:
            if self.callee.spec.context.shapes.of(schema).types != ["string"]:
                part.refuse(f"This text is not JSON: {getattr(error, 'cause', error)}.")
            return part.value

    def _typed(self, value: Any, schema: Any) -> Any:
        """Let `"{$inputs.count}"` keep its value's type, except where the schema asks for text."""
        shapes = self.callee.spec.context.shapes
        if isinstance(value, dict):
            members = shapes.members(schema)
            return {key: self._typed(item, members.get(key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self._typed(item, shapes.of(schema).keywords.get("items")) for item in value]
        alone = EMBEDDED.fullmatch(value) if isinstance(value, str) else None
        return alone[1] if alone and "string" not in shapes.of(schema).types else value

    def _check_fields(self, payload: Part, body: RequestBody) -> None:
        shapes = self.callee.spec.context.shapes
        known, shape = shapes.members(body.written_schema), shapes.of(body.written_schema)
        others = shape.keywords.get("additionalProperties", shape.keywords.get("patternProperties"))
        if (
            not isinstance(payload.value, dict)
            or is_selector(payload.value)
            or not known
            or others not in (None, False)
        ):
            return
        for name in payload.value.keys() - known.keys():
            report = payload[name].refuse if others is False else payload[name].warn
            report(f"The body of {self.callee.id} has no field {name!r}.{did_you_mean(name, known)}")

    def _add_replacement(self, item: Part, kind: str) -> None:
        target, given = item["target"].text, item["targetSelectorType"]
        language = language_of(given.value) if given else "jsonpath" if target.startswith("$") else "jsonpointer"
        value = self.template(item["value"])
        if not item["target"] or "value" not in item.value:
            item.refuse("A replacement needs a `target` and a `value`.")
        elif kind not in _STRUCTURED:
            item.refuse("The router replaces values only in JSON and forms. Embed the expression in the payload.")
        elif is_valid_selector(item["target"], language):
            for embedded in EMBEDDED.findall(target):
                self.template(item["target"].with_value(embedded))
            is_query = language == "jsonpath"
            self.replacements.append(
                Replacement(target=target, value=value, type="jsonpath" if is_query else "jsonpointer")
            )


def is_valid_selector(part: Part, language: str) -> bool:
    """Tell whether a text is a JSON Pointer or a JSONPath query, and note the problem if it is not."""
    try:
        if language == "jsonpath":
            jsonpath.compiled(EMBEDDED.sub("1", part.text))
        elif language != "jsonpointer":
            raise ValueError(f"the router runs jsonpointer and jsonpath, and not {language}")
        elif not isinstance(part.value, str) or part.value[:1] not in ("", "/") or EMBEDDED.search(part.value):
            raise ValueError("a JSON Pointer begins with a slash, and embeds no expression")
    except ValueError as error:
        part.refuse(f"`{part.text}` cannot be used: {error}.")
        return False
    return True


def _is_literal_text(value: Any) -> bool:
    return isinstance(value, str) and not is_expression(value)
