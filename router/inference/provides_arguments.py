"""Matches a capability's inputs to an operation's arguments."""

import re
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from router.catalog.versions import bound_name, without_credentials
from router.config.manifest import FullOperationConfig
from router.inference.api import WHOLE_API, Api
from router.inference.provides_amounts import literal
from router.meaning.words import Words, words_of
from router.model.vocabulary import Capability, CapabilityField
from router.openapi import OperationSpec
from router.openapi.lenient import as_text
from router.openapi.shapes import Shape

_PAIR_EXAMPLE = re.compile(r"[A-Z]{3}([/_-]?)[A-Z]{3}\b")
_FREE_TEXT = (("search",), ("query",), ("q",), ("keyword",))
_DEFAULT_PERIOD: dict[Words, str] = {("from",): "today-7d", ("start",): "today-7d", ("to",): "today", ("end",): "today"}


@lru_cache(maxsize=1024)
def names_of(slot: CapabilityField) -> tuple[Words, ...]:
    """Return what a spec may call an input or a field, best first."""
    return tuple(words_of(name) for name in (slot.name, *slot.known_as))


@dataclass(frozen=True)
class _Argument:
    """A parameter, or a member of the request's body."""

    name: str
    words: Words
    required: bool
    shape: Shape
    description: str
    in_body: bool = False


@dataclass
class Request:
    """The arguments of a mapping, and what is left over on either side."""

    arguments: dict[str, Any] = field(default_factory=dict)
    unsent: list[CapabilityField] = field(default_factory=list)
    """The required inputs that no argument takes."""
    unfilled: list[str] = field(default_factory=list)
    """The required arguments that no input gives."""
    key: str | None = None
    """JMESPath for what was asked for, by which a reply may key its records."""

    def send(self, argument: _Argument, template: Any) -> None:
        holder = self.arguments.setdefault("body", {}) if argument.in_body else self.arguments
        holder[argument.name] = template


def match_request(api: Api, address: str, capability: Capability) -> Request:
    """Give each input to the argument that is named for it, and fill the required arguments that remain."""
    request, free = Request(), _free_arguments(api, address)
    free = [_required_if_paired(argument, free) for argument in free]
    inputs = [] if _send_pair(request, capability, free) else capability.inputs
    for slot in inputs:
        fitting = ((argument, _template(slot, argument)) for argument in _named_for(slot, free))
        argument, template = next((pair for pair in fitting if pair[1]), (None, None))
        if argument:
            free.remove(argument)
            request.send(argument, template)
            request.key = request.key or f"input('{slot.name}')"
        elif slot.required:
            request.unsent.append(slot)
    for argument in free:
        if argument.required and (value := _constant(argument, capability)) is not None:
            request.send(argument, value)
        elif argument.required:
            request.unfilled.append(argument.name)
    return request


def _free_arguments(api: Api, address: str) -> list[_Argument]:
    """List the arguments that neither `bind` nor a credential sets."""
    config = api.written.config_for(*address.split(" ", 1))
    operation = without_credentials(api.operations[address], _with_inferred_auth(api, address, config))
    names = [name for level in (WHOLE_API, address) for name in api.entries.get(level, {}).get("bind", {})]
    bound = {bound_name(operation, name) for name in names}
    free = []
    for parameter in operation.parameters:
        shape = operation.context.shapes.of(parameter.written_schema)
        if parameter.argument not in bound and not (parameter.required and len(shape.choices) == 1):
            words = _parameter_words(operation, parameter.name) if parameter.location in ("path", "query") else ()
            free.append(_Argument(parameter.argument, words, parameter.required, shape, parameter.description))
    for name, member in api.body(operation).children.items():
        if f"body.{name}" not in bound:
            free.append(_Argument(name, member.words, member.is_required, member.outer, member.description, True))
    return free


def _required_if_paired(argument: _Argument, free: list[_Argument]) -> _Argument:
    """Take one end of a period as required if its description names the other, since they then go together."""
    if argument.words[:1] not in _DEFAULT_PERIOD:
        return argument
    others = (other for other in free if other is not argument and other.words[:1] in _DEFAULT_PERIOD)
    is_paired = any(
        other.words[1:] == argument.words[1:] != () and other.name in argument.description for other in others
    )
    return (
        replace(argument, required=True) if is_paired and argument.shape.keywords.get("format") == "date" else argument
    )


def _with_inferred_auth(api: Api, address: str, config: FullOperationConfig) -> FullOperationConfig:
    auth = api.value(address, "auth")
    if auth is None or config.auth is not None:
        return config
    return config.model_copy(update={"auth": FullOperationConfig.model_validate({"auth": auth}).auth})


def _parameter_words(operation: OperationSpec, name: str) -> Words:
    """Split a parameter's name. A bare `id` in a path is that of the resource before it."""
    resource = re.search(r"([^/{}]+)/\{id\}", operation.path) if name == "id" else None
    return words_of(f"{resource[1]} id" if resource else name)


def _named_for(slot: CapabilityField, free: list[_Argument]) -> list[_Argument]:
    named = [argument for name in names_of(slot) for argument in free if argument.words == name]
    # A search box takes this input only if it says that it does.
    topic = names_of(slot)[0][-1]
    named = [one for one in named if one.words not in _FREE_TEXT or topic in words_of(one.description[:300])]
    return sorted(named, key=lambda argument: not argument.required)


def _template(slot: CapabilityField, argument: _Argument) -> Any:
    if slot.datatype != "date":
        if str(argument.shape.keywords.get("format")).startswith("date"):
            return None
        return [f"{{{slot.name}}}"] if "array" in argument.shape.types else f"{{{slot.name}}}"
    is_end = slot.upper_bound_of is not None
    default = f" or {'today' if is_end else 'today-90d'}" if argument.required else ""
    return _day(slot.name + default, argument, is_end=is_end)


def _day(value: str, argument: _Argument, *, is_end: bool) -> str | None:
    """Write a day in the form that the argument takes, or return None if that is not stated."""
    form, text = argument.shape.keywords.get("format"), argument.description.lower()
    if form == "date" or (form is None and re.search(r"yyyy-mm-dd(?!t|'| ?h)", text)):
        return f"{{{value}}}"
    if form == "date-time":
        return f"{{{value}}}T{'23:59:59' if is_end else '00:00:00'}Z"
    if not is_end and re.search(r"unix|epoch", text) and re.search(r"\bseconds", text):
        return f"{{{value}|unix}}"
    return None


def _constant(argument: _Argument, capability: Capability) -> Any:
    """Return a value for a required argument that no input gives, if there is only one sensible value."""
    takes_a_period = any(slot.lower_bound_of for slot in capability.inputs)
    if capability.many and not takes_a_period and (day := _DEFAULT_PERIOD.get(argument.words[:1])):
        return _day(day, argument, is_end=day == "today")
    return next((choice for choice in argument.shape.choices if str(choice).lower() in capability.keeps), None)


def _send_pair(request: Request, capability: Capability, free: list[_Argument]) -> bool:
    """Send two currencies as one pair, if the argument's example shows how a pair is written."""
    names = [slot.name for slot in capability.inputs if slot.input_type == "Currency"]
    for argument in free if len(names) == len(capability.inputs) == 2 else ():
        example = _PAIR_EXAMPLE.match(as_text(argument.shape.keywords.get("example")))
        if example and "pair" in argument.words and "array" not in argument.shape.types:
            free.remove(argument)
            request.send(argument, example[1].join(f"{{{name}|upper}}" for name in names))
            request.key = f"upper(join({literal(example[1])}, [input('{names[0]}'), input('{names[1]}')]))"
            return True
    return False
