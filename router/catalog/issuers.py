"""Which system an operation belongs to, and which calls must stay within one system.

An *issuer* is a system that gives out identifiers, such as one bank. Its account ids mean nothing to another bank, or
they mean somebody else's account.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from router.catalog.versions import Entry
from router.model.vocabulary import Capability, CapabilityField, Vocabulary

ISSUER = "issuer"
"""The key under which a gathered record names its issuer."""
_ISSUED_TYPE = "IssuedIdentifier"


def issuer_of(entry: Entry) -> str:
    """Return the manifest's `issuer`, or else the API's name."""
    return (entry.today or entry.version).manifest.issuer or entry.operation.api


def issuers_of(entries: Iterable[Entry]) -> list[str]:
    return sorted({issuer_of(entry) for entry in entries})


def holding(providers: Sequence[Entry], holders: Collection[str]) -> list[Entry]:
    """Keep the providers of the issuers that hold the customer, or all of them if none of those is among them."""
    return [entry for entry in providers if issuer_of(entry) in holders] or list(providers)


def is_issued(input_type: str | None, vocabulary: Vocabulary) -> bool:
    """Say whether a value of this type has a meaning only in the system that issued it."""
    return input_type is not None and _ISSUED_TYPE in vocabulary.ancestors(input_type)


def keeps_issuers_apart(capability: Capability, providers: Sequence[Entry], vocabulary: Vocabulary) -> bool:
    """Say whether a capability concerns identifiers or makes a change, and its providers may be different systems.

    Whoever writes mappings by hand, and names no `issuer`, vouches that the providers can stand in for one another.
    """
    if not any(_is_separate_issuer(entry, capability, vocabulary) for entry in providers):
        return False
    return _writes(providers) or bool(_issued([*capability.inputs, *capability.fields], vocabulary))


def needs_one_issuer(
    capability: Capability, inputs: Mapping[str, Any], providers: Sequence[Entry], vocabulary: Vocabulary
) -> bool:
    """Say whether a call with these inputs sends an identifier or makes a change, so that only one issuer is right."""
    sends_identifier = any(
        slot.required or inputs.get(slot.name) not in (None, "") for slot in _issued(capability.inputs, vocabulary)
    )
    return keeps_issuers_apart(capability, providers, vocabulary) and (sends_identifier or _writes(providers))


def sharing_identifiers(capability: Capability, inputs: Mapping[str, Any], vocabulary: Vocabulary) -> list[Capability]:
    """Return the capabilities that take or give a kind of identifier which a call with these inputs sends."""
    given = (slot for slot in _issued(capability.inputs, vocabulary) if inputs.get(slot.name) not in (None, ""))
    sent = {slot.input_type for slot in given}
    return [
        other
        for other in vocabulary.capabilities.values()
        if any(slot.input_type in sent for slot in (*other.inputs, *other.fields))
    ]


def gathers(
    capability: Capability, inputs: Mapping[str, Any], providers: Sequence[Entry], vocabulary: Vocabulary
) -> bool:
    """Say whether a call with these inputs lists things of which each issuer has its own, such as accounts."""
    return (
        capability.many
        and keeps_issuers_apart(capability, providers, vocabulary)
        and not needs_one_issuer(capability, inputs, providers, vocabulary)
        and bool(_issued(capability.fields, vocabulary))
        and all(slot.name != ISSUER for slot in capability.fields)
    )


def _is_separate_issuer(entry: Entry, capability: Capability, vocabulary: Vocabulary) -> bool:
    """Say whether a provider names its `issuer`, or has an inferred mapping, for which no person has vouched."""
    if (entry.today or entry.version).manifest.issuer:
        return True
    names = (name for name in entry.config.provides if vocabulary.capability(name) is capability)
    return any(entry.is_inferred(f"provides.{name}") for name in names)


def _issued(slots: Iterable[CapabilityField], vocabulary: Vocabulary) -> list[CapabilityField]:
    return [slot for slot in slots if is_issued(slot.input_type, vocabulary)]


def _writes(providers: Iterable[Entry]) -> bool:
    return any(entry.operation.effect == "write" for entry in providers)
