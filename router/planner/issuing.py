"""Carries the issuer of an identifier from the step that gave it to the step that takes it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from router.catalog import Revision, issuers
from router.model.plans import PlanStep, StepResult
from router.planner.actions import Action, graph_of


@dataclass(frozen=True)
class IssuerTracker:
    """What one step must know about the issuers of its values.

    It reads them from the earlier results alone, so they outlast replanning and a round trip through JSON.
    """

    _revision: Revision
    _action: Action
    _step: PlanStep

    def by_issuer(self, producer: str, result: StepResult) -> dict[str, Any]:
        """Return a result's data by issuer. Only a gathered list has more than one."""
        if is_gathered(self._revision, producer, result):
            records: dict[str, list[Any]] = {}
            for record in result.data:
                records.setdefault(record[issuers.ISSUER], []).append(record)
            return records
        entry = self._revision.entry(result.operation)
        return {issuers.issuer_of(entry) if entry else result.operation.partition("/")[0]: result.data}

    def carried(self, producer: str, issuer: str) -> dict[str, str] | None:
        """Return what the step's inputs must hold besides an issuer's values, or None if it cannot take those."""
        source = graph_of(self._revision).named(producer)
        if not (self._action.keeps_issuers_apart or (source and source.keeps_issuers_apart)):
            return {}
        if not self._action.is_capability:
            return {} if issuer in issuers.issuers_of(self._action.providers) else None
        return {self._action.issuer_key: issuer} if self._takes_identifier_from(producer) else {}

    def agree(self, values: Mapping[str, Any], others: Mapping[str, Any]) -> bool:
        """Say whether two sets of values may go into one call."""
        key = self._action.issuer_key
        return key not in values or key not in others or values[key] == others[key]

    def _takes_identifier_from(self, producer: str) -> bool:
        fed = {argument for argument, edge in self._step.takes.items() if edge.step == producer}
        types = (input.type for input in self._action.inputs if input.argument in fed)
        return any(issuers.is_issued(kind, self._revision.vocabulary) for kind in types)


def is_gathered(revision: Revision, step: str, result: StepResult) -> bool:
    """Say whether the gateway wrote an issuer into each record of a result."""
    capability = revision.vocabulary.capability(step)
    if capability is None or any(slot.name == issuers.ISSUER for slot in capability.fields):
        return False
    records = result.data if isinstance(result.data, list) else []
    return bool(records) and all(isinstance(record, Mapping) and issuers.ISSUER in record for record in records)
