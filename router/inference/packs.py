"""Recognises the operations of open standards by their structure, and gives the entries that their packs hold.

A bank republishes a standard under its own title, prefix and operationIds, so none of those is read. Each entry is cut
down to the fields and parameters that the bank's spec declares.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from router.config import templates
from router.exact import paths
from router.inference.api import WHOLE_API, Api, Inferred
from router.inference.declared import Place, follow
from router.inference.pack_files import Pack, PackMapping, PackOperation
from router.model.vocabulary import Capability
from router.openapi import OperationSpec, Parameter

VARIABLE = re.compile(r"\{([^{}]+)\}")
ANY_VARIABLE = "{}"
_BODY = re.compile(r"(?<![\w.'])body\b")


@dataclass(frozen=True)
class _Match:
    """An operation of the spec that is one of the standard's."""

    address: str
    operation: OperationSpec
    standard: PackOperation
    pattern: str
    """The one of the pack's addresses that fits."""

    def parameter(self, name: str) -> Parameter | None:
        """Return the parameter that the pack calls so: in the path by its position, and otherwise by its name."""
        ours, theirs = VARIABLE.findall(self.pattern), VARIABLE.findall(self.operation.path)
        if name in ours:
            their_name = theirs[ours.index(name) - len(ours)]
            return next((p for p in self.operation.parameters if (p.location, p.name) == ("path", their_name)), None)
        return _parameter(self.operation, name)


def infer_from_packs(api: Api) -> Iterator[Inferred]:
    """Yield the entries of each pack that some of the API's operations follow."""
    by_ending = _by_ending(api)
    for pack in api.packs:
        matches = [match for standard in pack.operations for match in _matches(api, standard, by_ending)]
        if sign := next((match for match in matches if match.standard.distinctive), None):
            yield from _headers(api, pack, f"The API follows {pack.name}, as `{sign.address}` shows")
            for match in matches:
                fields = ", ".join(f"`{field}`" for field in match.standard.fields)
                evidence = f"It is `{match.pattern}` of {pack.name}, since its path ends so and it declares {fields}."
                yield from (Inferred(match.address, key, value, evidence) for key, value in _entries(api, match))


def follows(api: Api, pack: Pack) -> bool:
    """Say whether the API has one of the operations that mark a standard."""
    by_ending = _by_ending(api)
    return any(any(_matches(api, standard, by_ending)) for standard in pack.operations if standard.distinctive)


def _by_ending(api: Api) -> Mapping[tuple[str, str], list[str]]:
    by_ending: dict[tuple[str, str], list[str]] = defaultdict(list)
    for address, operation in api.operations.items():
        if parts := segments(operation.path):
            by_ending[operation.method, parts[-1]].append(address)
    return by_ending


@lru_cache(maxsize=4096)
def segments(path: str) -> tuple[str, ...]:
    parts = re.split(r"[?#]", path)[0].lower().split("/")
    return tuple(ANY_VARIABLE if VARIABLE.fullmatch(part) else part for part in parts if part)


def _matches(api: Api, standard: PackOperation, by_ending: Mapping[tuple[str, str], list[str]]) -> Iterator[_Match]:
    for pattern in standard.match:
        method, _, path = pattern.partition(" ")
        ending = segments(path)
        for address in by_ending.get((method, ending[-1]), ()) if ending else ():
            operation = api.operations[address]
            if segments(operation.path)[-len(ending) :] == ending and _has_structure(api, operation, standard):
                yield _Match(address, operation, standard, pattern)


def _has_structure(api: Api, operation: OperationSpec, standard: PackOperation) -> bool:
    if not all(declared(api, operation, field) for field in standard.fields):
        return False
    for path, codes in standard.codes.items():
        place = declared(api, operation, path)
        if place and place.field and (choices := place.field.shape.choices) and not any(c in codes for c in choices):
            return False
    return True


def declared(api: Api, operation: OperationSpec, expression: str) -> Place | None:
    """Follow an expression through the request if it reads `body`, and otherwise through the reply."""
    if _BODY.search(expression):
        return follow(_BODY.sub("@", expression), Place.of(api.body(operation)))
    return follow(expression, Place.of(api.reply(operation)))


def _parameter(operation: OperationSpec, name: str) -> Parameter | None:
    for parameter in operation.parameters:
        is_header = parameter.location == "header"
        if parameter.name == name or (is_header and parameter.name.lower() == name.lower()):
            return parameter
    return None


def _is_bound(api: Api, address: str, parameter: Parameter) -> bool:
    names = (name.lower() for level in (WHOLE_API, address) for name in api.entries.get(level, {}).get("bind", ()))
    return not {parameter.name.lower(), f"{parameter.location}.{parameter.name.lower()}"}.isdisjoint(names)


def _headers(api: Api, pack: Pack, reason: str) -> Iterator[Inferred]:
    """Bind a header for the whole API, or operation by operation where only some can fill it."""
    for name, template in pack.bind.items():
        evidence = f"{reason}, and that standard has the client send `{name}`."
        used = templates.placeholders(template)
        extensions = [key.removeprefix("operation.") for key in used if key.startswith("operation.")]
        declaring = {at: found for at, operation in api.operations.items() if (found := _parameter(operation, name))}
        fillable = {
            address: parameter.argument
            for address, parameter in declaring.items()
            if not _is_bound(api, address, parameter)
            and all(api.operations[address].extensions.get(key) is not None for key in extensions)
        }
        if len(fillable) == len(declaring) and len(set(fillable.values())) == 1:
            fillable = {WHOLE_API: next(iter(fillable.values()))}
        for address, argument in fillable.items():
            yield Inferred(address, f"bind.{argument}", template, evidence)


def _entries(api: Api, match: _Match) -> Iterator[tuple[str, Any]]:
    standard, operation = match.standard, match.operation
    if standard.effect:
        yield "effect", standard.effect
    if delivers := [name for name in standard.delivers if api.vocabulary.concept(name, "type")]:
        yield "delivers", delivers
    yield from _bindings(api, match)
    if standard.idempotency_header and (header := match.parameter(standard.idempotency_header)):
        is_ours = api.is_open(match.address, "idempotency_header") and not _is_bound(api, match.address, header)
        if is_ours:
            yield "idempotency_header", header.name
        if is_ours and standard.idempotency_window:
            yield "idempotency_window", standard.model_dump(include={"idempotency_window"})["idempotency_window"]
    if paging := standard.pagination:
        items = follow(paging.items or "@", Place.of(api.reply(operation)))
        if items and items.is_list and (paging.argument is None or operation.argument_for(paging.argument)):
            yield "pagination", paging.model_dump(exclude_unset=True)
    for name, alternatives in standard.facts.items():
        fitting = (fact for fact in alternatives if all(_reads_request(api, match, e) for e in fact.expressions))
        if fact := next(fitting, None):
            yield f"facts.{name}", fact.model_dump(exclude_unset=True)
    for name, mapping in standard.provides.items():
        capability = api.vocabulary.capability(name)
        if capability and (provision := _provision(api, match, mapping, capability)):
            yield f"provides.{name}", provision


def _reads_request(api: Api, match: _Match, expression: str) -> bool:
    argument = paths.first_field(expression)
    if argument and argument != "body":
        return match.operation.argument_for(argument) is not None
    return declared(api, match.operation, expression) is not None


def _bindings(api: Api, match: _Match) -> Iterator[tuple[str, Any]]:
    """Bind an operation's parameters all together, and only if nothing else says what any of them holds."""
    parameters = [(match.parameter(name), template) for name, template in match.standard.bind.items()]
    for parameter, _ in parameters:
        if parameter is None or _is_bound(api, match.address, parameter):
            return
        if "default" in parameter.schema or "enum" in parameter.schema:
            return
    yield from ((f"bind.{parameter.argument}", template) for parameter, template in parameters if parameter)


def _provision(api: Api, match: _Match, mapping: PackMapping, capability: Capability) -> dict[str, Any] | None:
    """Return the mapping as it holds for this operation, or None if the operation lacks something essential."""
    arguments = _arguments(api, match, mapping, capability)
    if arguments is None:
        return None
    reply = Place.of(api.reply(match.operation))
    for selection in mapping.each or mapping.record or ["@"]:
        if (source := follow(selection, reply)) and source.is_list == capability.many:
            break
    else:
        return None
    result = {}
    for slot in capability.fields:
        if present := [given for given in mapping.result.get(slot.name, ()) if follow(given, source.item)]:
            result[slot.name] = f"{selection} | {_first_of(present)}" if mapping.record else _first_of(present)
        elif slot.required:
            return None
    provision = {"arguments": arguments, "each": mapping.each and selection, "result": result}
    return {key: value for key, value in provision.items() if value} if result else None


def _first_of(expressions: Sequence[str]) -> str:
    if len(expressions) == 1:
        return expressions[0]
    return " || ".join(f"({expression})" if "|" in expression else expression for expression in expressions)


def _arguments(api: Api, match: _Match, mapping: PackMapping, capability: Capability) -> dict[str, Any] | None:
    """Return the arguments that the operation takes, or None if a call without the others would mean something else."""
    inputs = {slot.name for slot in capability.inputs}
    # The gateway applies a bound to the records itself when the mapping does not send it.
    bounds = {slot.name for slot in capability.inputs if slot.lower_bound_of or slot.upper_bound_of}
    arguments = {}
    for name, template in mapping.arguments.items():
        used = set(templates.placeholders(template))
        parameter = match.parameter(name)
        if name == "body" and match.operation.body and used <= inputs:
            arguments[name] = template
        elif parameter and used <= inputs and not _is_bound(api, match.address, parameter):
            choices = api.spec.context.shapes.of(parameter.written_schema).choices
            if choices and not VARIABLE.search(str(template)) and template not in choices:
                return None
            arguments[parameter.argument] = template
        elif (used & inputs) - bounds or (parameter and not used):
            return None
    return None if any(_unfilled(api, match, arguments)) else arguments


def _unfilled(api: Api, match: _Match, arguments: Mapping[str, Any]) -> Iterable[Parameter]:
    """Yield the path's parameters that a bank's prefix added, and that nothing gives a value."""
    for parameter in match.operation.parameters:
        is_given = parameter.argument in arguments or _is_bound(api, match.address, parameter)
        is_fixed = len(api.spec.context.shapes.of(parameter.written_schema).choices) == 1
        if parameter.location == "path" and not (is_given or is_fixed):
            yield parameter
