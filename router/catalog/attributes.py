"""Which of a capability's inputs the caller's attributes can fill."""

from typing import Any

from router.catalog.issuers import is_issued
from router.model.caller import Caller
from router.model.vocabulary import Capability, CapabilityField, Vocabulary


def inputs_from(caller: Caller, capability: Capability, vocabulary: Vocabulary) -> dict[str, Any]:
    """Return the value of each required input that an attribute matches.

    An optional input is never filled, since that would narrow a list unasked. Nor is an amount or a rate.
    """
    if not caller.attributes:
        return {}
    known = {
        _folded(name): value for name, value in caller.attributes.items() if type(value) in (str, int) and value != ""
    }
    filled = {}
    for slot in capability.inputs:
        if slot.required and slot.datatype != "decimal":
            names = [name for name in map(_folded, _names_of(slot, capability, vocabulary)) if name in known]
            if names:
                filled[slot.name] = known[names[0]]
    return filled


def _names_of(slot: CapabilityField, capability: Capability, vocabulary: Vocabulary) -> list[str]:
    """Only an identifier goes by its type's other names: the caller's `iban` must not become a payee's."""
    kind = slot.input_type
    is_only_one = sum(other.input_type == kind for other in capability.inputs) == 1
    if kind and is_only_one and is_issued(kind, vocabulary):
        return [slot.name, kind, *vocabulary.concepts[kind].parameter_names]
    return [slot.name]


def _folded(name: object) -> str:
    return "".join(filter(str.isalnum, str(name))).lower()
