"""Turns a step and the context of its run into the name and the arguments of a call."""

from collections.abc import Sequence
from html import escape
from typing import Any

from router.arazzo import jsonpath
from router.arazzo.definition import Context, Replacement, Step
from router.arazzo.expressions import filled, interpolated, query_of
from router.model.errors import InvalidArguments
from router.openapi.json_schema import typed_choice
from router.openapi.refs import MISSING, tokens_of
from router.openapi.refs import step as member_of
from router.openapi.serialize import to_text


def call_of(step: Step, context: Context) -> tuple[str, dict[str, Any]]:
    """Return what `call_api` takes. An argument that has no value is left out. Raises InvalidArguments."""
    arguments = {}
    for name, template in step.arguments.items():
        if name == "body" and step.is_xml:
            value = interpolated(template, context, lambda value, _: escape(to_text(value)))
        else:
            value = filled(template, context)
        if value is not MISSING and value is not None:
            arguments[name] = typed_choice(value, [step.types[name]]) if name in step.types else value
    for replacement in step.replacements:
        try:
            arguments["body"] = _replaced(arguments.get("body", {}), replacement, context)
        except ValueError as error:
            message = f"Step {step.id!r} cannot set `{replacement.target}` in its payload: {error}."
            raise InvalidArguments(message, hint="Check the workflow's inputs against its replacements.") from None
    return step.operation, arguments


def _replaced(body: Any, replacement: Replacement, context: Context) -> Any:
    value = filled(replacement.value, context)
    places: Sequence[Sequence[int | str]]
    if replacement.type == "jsonpointer":
        places = [tokens_of(replacement.target)]
    else:
        query = query_of(replacement.target, context)
        places = [] if query is MISSING else jsonpath.locations(query, body)
    if not places:
        raise ValueError("it matches nothing")
    for place in reversed(places):
        body = _with(body, [str(token) for token in place], value)
    return None if body is MISSING else body


def _with(holder: Any, tokens: Sequence[str], value: Any) -> Any:
    """Return a copy with one place set. With no value the place is removed, so that a placeholder is never sent."""
    if not tokens:
        return value
    if holder is MISSING or holder is None:
        if value is MISSING:
            return holder
        holder = [] if tokens[0] in ("0", "-") else {}
    token, old = tokens[0], member_of(holder, tokens[0])
    new = _with(old, tokens[1:], value)
    if isinstance(holder, dict):
        return {key: item for key, item in (holder | {token: new}).items() if item is not MISSING}
    if not isinstance(holder, list) or (old is MISSING and token not in ("-", str(len(holder)))):
        raise ValueError(f"there is no place for `{token}`")
    at = len(holder) if old is MISSING else int(token)
    return [*holder[:at], *([] if new is MISSING else [new]), *holder[at + 1 :]]
