"""Describes an operation for a language model, within a budget of characters."""

import re
from collections.abc import Collection
from typing import Any

from router.model.errors import InvalidArguments, did_you_mean
from router.openapi import media
from router.openapi.arguments import HiddenArguments
from router.openapi.coercion import default_of
from router.openapi.examples import body_example, syntax_example
from router.openapi.lenient import as_text, shorten
from router.openapi.negotiation import ACCEPT, CONTENT_TYPE
from router.openapi.notation import DetailLevel, Path, SchemaRenderer, prose
from router.openapi.operation import OperationSpec
from router.openapi.outline import outline
from router.openapi.values import Parameter

_LEFT_OUT = re.compile(r"…(?! \*/)")
_BODY = ("body",)
_EXAMPLE = "example body (use your own values): "
_PLAIN_BODY_FIELDS = 6
_REPLY_CHARS_WITH_BODY = 900
"""Less of a reply is shown when the request has a body, since the reply mostly repeats it."""
_SIGNATURE_CHARS = 1100
_SIGNATURE_DETAIL = DetailLevel(1, 1, width=8, choices=6, limits=False)
_ARGUMENT_DETAILS = (
    DetailLevel(4, 4, choices=60, note_length=240),
    DetailLevel(3, 2, choices=20, note_length=120),
    DetailLevel(2, 1, choices=12, note_length=50),
    DetailLevel(1, 1, width=8, choices=6),
    DetailLevel(0, 0, width=2, choices=3),
)


def describe_operation(
    operation: OperationSpec, *, hidden: Collection[str] = (), path: str | None = None, budget: int = 5000
) -> str:
    """The operation, or the part of it at `path`, in at most `budget` characters.

    A path starts with `body`, `reply`, `arguments`, `description` or the name of an argument, as in
    `body.Data.Initiation`. An unknown one raises InvalidArguments, which lists what is there.
    The path `signature` gives the whole operation in brief, and `example` the spec's example of its body.
    """
    describer = _Describer(operation, HiddenArguments.of(operation, hidden))
    return shorten(describer.part(path, budget) if path else describer.whole(budget), budget)


class _Describer:
    def __init__(self, operation: OperationSpec, hidden: HiddenArguments) -> None:
        self._operation = operation
        self._hidden = hidden
        self._shapes = shapes = operation.context.shapes
        visible = (parameter for parameter in operation.parameters if parameter.argument not in hidden.arguments)
        self._parameters = sorted(visible, key=lambda parameter: not parameter.required)
        self._body = None if "body" in hidden.arguments else operation.body
        self._request = SchemaRenderer(shapes, request=True, hidden={("body", *path) for path in hidden.body_paths})
        self._reply = SchemaRenderer(shapes, request=False)

    def whole(self, budget: int) -> str:
        head, advice = self._head(budget // 7), self._advice()
        example = self._example_line(budget // 6) if self._has_complex_body() else ""
        choices = self._media_types(budget // 12)
        room = budget - len(head) - len(advice) - len(example) - len(choices) - 6
        # The arguments get room first, except for a share that is reserved for the body and for the reply.
        reply_share = len(self._reply_line(room // (8 if self._body else 4)))
        body_share = len(self._body_line(room * 2 // 3))
        arguments = self._arguments(room - reply_share - body_share)
        body = self._body_line(room - reply_share - len(arguments))
        reply = self._reply_line(room - len(arguments) - len(body))
        text = "\n".join(filter(None, (head, arguments, body, example, reply, choices)))
        return f"{text}\n{advice}" if "…" in text else text

    def part(self, path: str, budget: int) -> str:
        roots = self._roots()
        if path == "arguments" and path not in roots:
            return self._arguments(budget)
        if path == "description" and path not in roots:
            return self._head(budget)
        if path == "signature" and path not in roots:
            return self.signature(min(budget, _SIGNATURE_CHARS))
        if path == "example" and path not in roots:
            return self._example_line(budget) or "The spec has no example of the body that can be shown."
        schema, steps = self._walk(roots, re.sub(r"\[\d*\]", "", path.strip()) if path not in roots else path)
        parameter = next((candidate for candidate in self._parameters if (candidate.argument,) == steps), None)
        written = (parameter and parameter.description) or self._shapes.of(schema).keywords.get("description")
        note, label = prose(written, budget // 4), shorten(path.strip(), 200)
        advice = f'To see what "…" leaves out, add a field or a type to the path: "{label}.NAME".'
        notation = self._reply if steps[0] == "reply" else self._request
        shape = notation.fit(schema, budget - len(label) - len(note) - len(advice) - 4, steps)
        has_more = _LEFT_OUT.search(shape) and self._children(schema, steps)
        return "\n".join(filter(None, (f"{label}: {shape}", note, advice if has_more else "")))

    def signature(self, budget: int) -> str:
        """Enough for an ordinary call: the arguments without their notes, a plain body, and the reply's outline."""
        arguments = self._brief_arguments(budget * 2 // 5)
        body = self._brief_body(budget * 2 // 5)
        if body is None:
            return "It takes a large body. Describe it before you call it."
        reply = self._operation.reply
        room = budget - len(arguments) - len(body) - 10
        shape = reply and outline(
            self._shapes, reply.written_schema, min(room, budget // 3 if body else budget * 3 // 5)
        )
        return "\n".join(filter(None, (arguments, body, f"reply: {shape}" if shape else self._reply_line(room))))

    def _media_types(self, room: int) -> str:
        """Name the media types that a caller can choose between. Plain JSON is left out, under either name."""
        offers = (
            (CONTENT_TYPE, "the body", self._body.others if self._body else {}),
            (ACCEPT, "the reply", self._operation.reply_types if len(self._operation.reply_types) > 1 else {}),
        )
        lines = []
        for header, what, offered in offers:
            names = [name for name in media.ranked(offered) if "*" not in name and media.is_well_formed(name)]
            names = [name for name in names if media.essence(name) not in (media.JSON, "text/json")]
            if names and not self._hidden.covers_undeclared(header):
                lines.append(f"For {what} in another type, give the argument {header}: {' | '.join(names)}")
        return "\n".join(shorten(line, room // len(lines)) for line in lines)

    def _brief_arguments(self, room: int) -> str:
        # An optional header is seldom what a question is about, and a bank's API has half a dozen.
        shown = [one for one in self._parameters if one.required or one.location not in ("header", "cookie")]
        typed = [self._argument(one, _SIGNATURE_DETAIL).strip().removesuffix(": string") for one in shown]
        named = [
            text if one.required or syntax_example(self._operation, one) else f"{one.argument}?"
            for one, text in zip(shown, typed, strict=True)
        ]
        listed = ", ".join(typed if len(", ".join(typed)) <= room else named)
        return f"arguments: {shorten(listed, room)}" if listed else "" if self._body else "arguments: none"

    def _brief_body(self, room: int) -> str | None:
        """Return the whole body, or None if it is too long. A part could hide a field such as the account to debit."""
        if self._body is None:
            return ""
        whole = self._request.attempt(self._body.written_schema, DetailLevel(12, 12, limits=False), room, _BODY)
        if whole and media.essence(self._body.media_type) == media.JSON:
            return f"body{'' if self._body.required else '?'}: {whole}"
        return None

    def _has_complex_body(self) -> bool:
        fields = self._children(self._body.written_schema, _BODY) if self._body else {}
        is_nested = any(self._children(child, (*_BODY, name)) for name, child in fields.items())
        return is_nested or len(fields) > _PLAIN_BODY_FIELDS

    def _example_line(self, room: int) -> str:
        example = self._body and body_example(self._operation, self._request, room - len(_EXAMPLE))
        return _EXAMPLE + example if example else ""

    def _head(self, room: int) -> str:
        operation = self._operation
        summary = prose(operation.summary, min(room, 200))
        description = prose(operation.description, max(room - len(summary), 0))
        lines = [description] if description.startswith(summary) else [summary, description]
        return "\n".join(filter(None, lines))

    def _advice(self) -> str:
        example = "arguments"
        for root, schema in self._roots().items():
            children = self._children(schema, (root,)) if root in ("body", "reply") else {}
            nested = (name for name, child in children.items() if self._children(child, (root, name)))
            if children:
                example = shorten(f"{root}.{next(nested, next(iter(children)))}", 60)
                break
        return f'To see what "…" leaves out, describe again with a path, such as path="{example}".'

    def _arguments(self, room: int) -> str:
        if not self._parameters:
            return "" if self._body else "Arguments: none"
        for detail in _ARGUMENT_DETAILS:
            lines = [
                "Arguments (? = optional):",
                *(self._argument(parameter, detail) for parameter in self._parameters),
            ]
            if len(text := "\n".join(lines)) <= room:
                return text
        required = sum(parameter.required for parameter in self._parameters)
        optional = ", ".join(parameter.argument for parameter in self._parameters[required:])
        return shorten("\n".join([*lines[: required + 1], f"  optional…: {optional}"]), room)

    def _argument(self, parameter: Parameter, detail: DetailLevel) -> str:
        shape = self._shapes.of(parameter.written_schema)
        # One that has a default or a single allowed value is filled in when absent.
        is_needed = parameter.required and len(shape.choices) != 1 and default_of(self._operation, parameter) is None
        mark = "" if is_needed else "?"
        written = self._request.attempt(parameter.written_schema, detail, 900)
        written = written or self._request.fit(parameter.written_schema, 300)
        if example := syntax_example(self._operation, parameter):
            written += f" such as `{example}`"
        description = parameter.description or as_text(shape.keywords.get("description"))
        note = prose(description, detail.note_length) if detail.note_length else ""
        return f"  {parameter.argument}{mark}: {written}" + (note and f"  // {note}")

    def _body_line(self, room: int) -> str:
        if self._body is None:
            return ""
        kind = "" if media.essence(self._body.media_type) == media.JSON else f" ({self._body.media_type})"
        label = f"body{'' if self._body.required else '?'}{kind}: "
        upload = ""
        if form := self._body.multipart:
            upload = (
                f"\nbody with a File ({media.MULTIPART}): {self._request.fit(form.written_schema, room // 4, _BODY)}"
            )
        room -= len(label) + len(upload)
        return label + self._request.fit(self._body.written_schema, max(room, 1), _BODY) + upload

    def _reply_line(self, room: int) -> str:
        reply = self._operation.reply
        if reply is None:
            return ""
        is_json = reply.media_type is None or media.kind_of(reply.media_type) in ("json", "any")
        label = f"reply ({reply.status}{'' if is_json else f', {reply.media_type}'}): "
        if reply.written_schema is None:
            return label + (prose(reply.description, 120) or "not described")
        room = max(room - len(label), 1)
        # If the types do not fit, show names alone, which leaves room for the records inside an envelope.
        if self._reply.attempt(reply.written_schema, DetailLevel(12, 4, limits=False), room, ("reply",)) is None:
            names = outline(
                self._shapes, reply.written_schema, min(room, _REPLY_CHARS_WITH_BODY) if self._body else room
            )
            if names.strip("[]{}…"):
                return label + names
        return label + self._reply.fit(reply.written_schema, room, ("reply",))

    def _roots(self) -> dict[str, Any]:
        roots = {parameter.argument: parameter.written_schema for parameter in self._parameters}
        if self._body:
            roots["body"] = self._body.written_schema
        if self._operation.reply:
            roots["reply"] = self._operation.reply.written_schema
        return roots

    def _elements(self, schema: Any) -> list[Any]:
        """Return the schemas of a value's array items or map values."""
        keywords = [shape.keywords for shape in self._shapes.variants(schema)]
        found = (variant.get(key) for variant in keywords for key in ("items", "additionalProperties"))
        return [element for element in found if isinstance(element, dict)]

    def _children(self, schema: Any, steps: Path) -> dict[str, Any]:
        """Return the fields of a value or of its items, so that a path need not mention arrays."""
        level, members = [schema], self._shapes.members(schema)
        for _ in range(3):
            level = [element for parent in level for element in self._elements(parent)]
            for element in level:
                members = members | {k: v for k, v in self._shapes.members(element).items() if k not in members}
        notation = self._reply if steps[0] == "reply" else self._request
        return {name: child for name, child in members.items() if notation.shows((*steps, name), child)}

    def _non_field_steps(self, schema: Any) -> dict[str, Any]:
        """Return the path steps that enter no field: `items`, and the names of the value's alternatives."""
        elements = self._elements(schema)
        shapes = [shape for option in (schema, *elements) for shape in self._shapes.variants(option)]
        options = (one for shape in shapes for one in shape.alternatives or self._shapes.subtypes(shape).values())
        named = {self._shapes.of(option).name: option for option in options}
        named.pop("", None)
        return named | {"items": elements[0]} if elements else named

    def _walk(self, children: dict[str, Any], rest: str) -> tuple[Any, Path]:
        schema: Any = None
        steps: Path = ()
        while rest or not steps:
            # The longest match, because a name may hold dots itself.
            name = max((child for child in children if f"{rest}.".startswith(f"{child}.")), key=len, default=None)
            if name is not None:
                schema, steps = children[name], (*steps, name)
            elif (name := rest.partition(".")[0]) in (others := self._non_field_steps(schema)):
                schema = others[name]
            else:
                raise _no_such_part(steps, name, [*children, *others])
            children, rest = self._children(schema, steps), rest[len(name) + 1 :]
        return schema, steps


def _no_such_part(steps: Path, name: str, there: Collection[str]) -> InvalidArguments:
    listed = shorten(", ".join(there), 1500) or "no parts"
    return InvalidArguments(
        f"{'.'.join(steps) or 'The operation'} has no part {shorten(name, 80)!r}."
        f"{did_you_mean(name, there)} It has {listed}.",
        hint="Use one of those names in the path, or describe the operation without a path.",
        argument="path",
    )
