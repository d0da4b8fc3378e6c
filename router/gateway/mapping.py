"""Between a capability's one shape and each provider's own."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

from router.gateway.conversion import convert
from router.model import paths, templates
from router.model.errors import InvalidArguments, did_you_mean
from router.model.manifest import Provision
from router.model.vocabulary import Capability


class NoData(Exception):
    """The reply does not hold what the capability promises."""


def checked_inputs(capability: Capability, arguments: Mapping[str, Any]) -> dict[str, Any]:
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
class Translation:
    """One provider's mapping, applied to one call's inputs."""

    capability: Capability
    provision: Provision
    inputs: Mapping[str, Any]

    def arguments(self, now: datetime) -> dict[str, Any]:
        return self._filled(self.provision.arguments, now)

    def result(self, data: Any) -> Any:
        """Raises NoData, or ValueError if the reply has another shape than the mapping expects."""
        if not self.capability.many:
            return self._record(data)
        items = paths.search(self.provision.each or "@", data, self.inputs)
        if items is not None and not isinstance(items, list):
            raise ValueError("`each` selects no list")
        records = []
        for item in items or ():
            try:
                records.append(self._record(item))
            except NoData:
                continue
        if not records:
            raise NoData("the list is empty")
        return records

    def _record(self, data: Any) -> dict[str, Any]:
        record = {}
        for slot in self.capability.fields:
            expression = self.provision.result.get(slot.name)
            try:
                value = paths.search(expression, data, self.inputs) if expression else None
                record[slot.name] = convert(value, slot.datatype)
            except ValueError as error:
                if slot.required:
                    raise ValueError(f"`{slot.name}` {error}") from None
                record[slot.name] = None
            if slot.required and record[slot.name] is None:
                raise NoData(f"the reply has no `{slot.name}`")
        return record

    def _filled(self, template: Mapping[str, Any], now: datetime) -> dict[str, Any]:
        """A value that needs an optional input which was not given is left out."""
        filled = {}
        for name, part in template.items():
            try:
                nested = isinstance(part, Mapping)
                filled[name] = self._filled(part, now) if nested else templates.render(part, self.inputs, now)
            except templates.MissingValue:
                continue
        return filled
