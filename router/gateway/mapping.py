"""Between a capability's one shape and each provider's own."""

import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import Any

from router.config import templates
from router.config.manifest import Provision
from router.exact import paths
from router.model.clock import SECOND, from_micros
from router.model.errors import InvalidArguments, did_you_mean
from router.model.vocabulary import Capability, Datatype

_WHOLE = "?"
_NOTHING = ("", "none", "null", "n/a", "nan", "-")
_NUMBER = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?")
_DOTNET_TIME = re.compile(r"/Date\((-?[0-9]{1,15})(?:[+-][0-9]{4})?\)/")
_FINER_UNIT_FROM = 10**11
"""As seconds this is the year 5138; as milliseconds, 1973. So it is for each finer unit, down to nanoseconds."""


def convert(value: Any, datatype: Datatype) -> Any:
    """Read a value as the ontology's type, or as None if it stands for nothing.

    Raises ValueError, without quoting the value.
    """
    if value is None or value == "":
        return None
    if datatype != "string" and isinstance(value, str) and value.strip().lower() in _NOTHING:
        return None
    try:
        return _CONVERTERS[datatype](value)
    except (ValueError, TypeError, ArithmeticError, LookupError):
        raise ValueError(f"is not a {datatype}") from None


def _string(value: Any) -> str | None:
    if isinstance(value, bool) or not isinstance(value, str | int | Decimal):
        raise TypeError
    return None if value == "None" else str(value)


def _decimal(value: Any) -> Decimal:
    if isinstance(value, bool) or not _NUMBER.fullmatch(text := str(value).strip()):
        raise ValueError
    return Decimal(text)


def _integer(value: Any) -> int:
    if (number := _decimal(value)) != int(number):
        raise ValueError
    return int(number)


def _boolean(value: Any) -> bool:
    return {"true": True, "false": False}[str(value).lower()]


def _moment(value: Any) -> datetime:
    """Read a time in the zone that it gives, or else in UTC."""
    text = str(value).strip()
    if dotnet := _DOTNET_TIME.fullmatch(text):
        return from_micros(int(dotnet[1]) * 1000)
    compact_date = len(text) == 8 and text.isdigit()
    if _NUMBER.fullmatch(text) and not compact_date:
        seconds = _decimal(text)
        for _ in ("milliseconds", "microseconds", "nanoseconds"):
            if seconds >= _FINER_UNIT_FROM:
                seconds /= 1000
        return from_micros(int(seconds * SECOND))
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = parsedate_to_datetime(text)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _date(value: Any) -> date:
    return _moment(value).date()


_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "string": _string,
    "decimal": _decimal,
    "integer": _integer,
    "boolean": _boolean,
    "date": _date,
    "dateTime": lambda value: _moment(value).astimezone(UTC),
}


class NoData(Exception):
    """The reply does not hold what the capability promises."""


def checked_inputs(capability: Capability, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return a caller's arguments as the capability's typed inputs. Raises InvalidArguments."""
    names = [slot.name for slot in capability.inputs]
    hint = f"{capability.name} takes {', '.join(names) or 'no arguments'}."
    for name in arguments:
        if name not in names:
            raise InvalidArguments(
                f"{capability.name} has no argument `{name[:80]}`.{did_you_mean(name, names)}", hint=hint
            )
    inputs = {}
    for slot in capability.inputs:
        try:
            value = convert(arguments.get(slot.name), slot.datatype)
        except ValueError as error:
            raise InvalidArguments(f"`{slot.name}` {error}.", hint=hint) from None
        if value is None and slot.required:
            raise InvalidArguments(f"{capability.name} needs `{slot.name}`.", hint=hint)
        inputs[slot.name] = value.isoformat() if isinstance(value, date) else value
    return inputs


@dataclass(frozen=True)
class CapabilityMapping:
    """One provider's mapping, applied to one call's inputs."""

    capability: Capability
    provision: Provision
    inputs: Mapping[str, Any]

    def arguments(self, now: datetime) -> dict[str, Any]:
        return self._filled(self.provision.arguments, now)

    def explain(self, error: InvalidArguments) -> InvalidArguments:
        """Return a refusal of the provider's argument in terms of the input that fills it, if exactly one does."""
        part: Any = self.provision.arguments
        for key in re.sub(r"\[[0-9]+\]", "", str(error.details.get("argument"))).split("."):
            if not isinstance(part, Mapping):
                break
            part = part.get(key, part.get(key + _WHOLE))
        names = [name for name in set(templates.placeholders(part)) if name in self.inputs]
        if len(names) != 1:
            return error
        [name] = names
        fault = "needs" if self.inputs[name] is None else "cannot use this"
        return InvalidArguments(
            f"This provider of {self.capability.name} {fault} `{name}`. {error.message}",
            hint=f"Call {self.capability.name} again with a `{name}` that the provider takes.",
            **error.details | {"argument": name},
        )

    def result(self, data: Any) -> Any:
        """Return a reply in the capability's shape. Raises NoData, or ValueError if its shape is unexpected."""
        document = paths.Document(data)
        if not self.capability.many:
            return self._record(data, document)
        items = paths.search(self.provision.each or "@", data, self.inputs)
        if items is not None and not isinstance(items, list):
            raise ValueError("`each` selects no list")
        records = []
        for item in items or ():
            try:
                records.append(self._record(item, document))
            except NoData:
                continue
        if not records and not self._is_empty_answer(items, data):
            raise NoData("the list is empty")
        records = [record for record in records if self._is_within_bounds(record)]
        if not records and not self.capability.may_be_empty:
            raise NoData("the list is empty")
        return records

    def _is_empty_answer(self, items: list[Any] | None, data: Any) -> bool:
        """Say whether the reply says that there is nothing, as opposed to being of another shape."""
        if items is None:
            # Many providers leave an empty list out, but they still send the object that would hold it.
            return isinstance(data, dict) and paths.leading_field(self.provision.each or "@") in data
        return not items

    @cached_property
    def _unused_inputs(self) -> dict[str, Any]:
        """The inputs that were given, and that the mapping neither sends nor filters by."""
        used = {*templates.placeholders(self.provision.arguments), *paths.inputs_used(self.provision.each or "@")}
        return {name: value for name, value in self.inputs.items() if value is not None and name not in used}

    def _is_within_bounds(self, record: Mapping[str, Any]) -> bool:
        for slot in self.capability.inputs:
            if (bound := convert(self._unused_inputs.get(slot.name), slot.datatype)) is None:
                continue
            for name, is_outside in ((slot.lower_bound_of, operator.lt), (slot.upper_bound_of, operator.gt)):
                value = record.get(name) if name else None
                if value is not None and type(value) is type(bound) and is_outside(value, bound):
                    return False
        return True

    def _record(self, data: Any, document: paths.Document) -> dict[str, Any]:
        record = {}
        for slot in self.capability.fields:
            expression = self.provision.result.get(slot.name)
            try:
                value = paths.search(expression, data, self.inputs, document) if expression else None
                record[slot.name] = convert(value, slot.datatype)
            except ValueError as error:
                if slot.required:
                    raise ValueError(f"`{slot.name}` {error}") from None
                record[slot.name] = None
            if slot.required and record[slot.name] is None:
                raise NoData(f"the reply has no `{slot.name}`")
        if self.capability.may_be_empty and all(value is None for value in record.values()):
            raise NoData("the item has none of the fields")
        return record

    def _filled(self, template: Mapping[str, Any], now: datetime) -> dict[str, Any]:
        """Render a template of arguments, leaving out a value that needs an optional input which was not given.

        An object whose key ends in `?` is one value, so its constants are left out with it.
        """
        filled = {}
        for name, part in template.items():
            try:
                if not isinstance(part, Mapping):
                    filled[name] = templates.render(part, self.inputs, now)
                elif str(name).endswith(_WHOLE):
                    filled[name.removesuffix(_WHOLE)] = templates.render(part, self.inputs, now)
                else:
                    filled[name] = self._filled(part, now)
            except templates.MissingValue:
                continue
        return filled
