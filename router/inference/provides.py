"""Maps a read onto a capability, where the spec's own text establishes the fields, the unit and the sign.

The ontology says what specs call each capability and its slots (`r:knownAs`). A match that leaves something open is
never inferred. Drafts offer it to a person, with its doubts.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from router.config import templates
from router.inference.api import Api, Inferred
from router.inference.fields import Field
from router.inference.provides_arguments import match_request, names_of
from router.inference.provides_results import ReplyMatcher
from router.meaning.words import STOP_WORDS, Words, words_of
from router.model.vocabulary import Capability, Vocabulary
from router.openapi import OperationSpec

_FILLER = STOP_WORDS | {"get", "list", "retrieve", "read", "fetch", "return", "show", "all", "json", "api", "v"}
_QUALIFIER = re.compile(r"\(|\b(?:for|of|by|on|in|from)\b", re.IGNORECASE)
_HOLDER = re.compile(r"\b(?:customer|client|user)['\u2019]s\b", re.IGNORECASE)
"""Says whose the records are, and names no other kind of data."""
_NOT_THE_PRESENT = frozenset({"historical", "history", "previous", "delayed", "sandbox", "deleted", "pending"})
_SIGNS_OF_A_BANK = re.compile(
    r"\b(iban|bban|sort code|routing number|bank|banking|bsb|overdraft|creditor|payee|pan|cardholder|last (4|four))\b"
)
_LONGEST_LABEL = 3
_MOST_CANDIDATES = 20


@dataclass(frozen=True)
class Match:
    """The operation that best fits a capability."""

    address: str
    capability: str
    provision: dict[str, Any]
    evidence: str
    doubts: tuple[str, ...]
    """What the spec leaves open. A match with none is established."""
    sends_every_input: bool
    """False if it reads every account's records and then picks some out."""


def infer_provides(api: Api) -> Iterator[Inferred]:
    """Yield the established mapping of each capability that the API does not provide yet."""
    for match in best_matches(api):
        if not match.doubts:
            yield Inferred(match.address, f"provides.{match.capability}", match.provision, match.evidence)


def best_matches(api: Api) -> Iterator[Match]:
    """Yield the best match, established or not, of each capability that the API does not provide yet."""
    provided = [api.vocabulary.capability(name) for entry in api.entries.values() for name in entry.get("provides", {})]
    candidates = _candidates(api)
    labels = _type_labels(api.vocabulary) if candidates else {}
    for capability, addresses in candidates.items():
        if capability not in provided:
            shortest = sorted(addresses, key=len)[:_MOST_CANDIDATES]
            matches = [match for address in shortest if (match := _match(api, address, capability, labels))]
            if matches:
                yield max(matches, key=_sort_key)


def _sort_key(match: Match) -> tuple[bool, bool, bool, int]:
    """Rank a match. An operation for balances alone outranks an account's details, which may leave them out."""
    is_dedicated = words_of(match.capability)[-1] in words_of(match.address)
    return not match.doubts, match.sends_every_input, is_dedicated, len(match.provision["result"])


def _subjects_of(capability: Capability, vocabulary: Vocabulary) -> list[Words]:
    return [words_of(name) for name in (vocabulary.concepts[capability.name].labels[0], *capability.known_as)]


def _candidates(api: Api) -> dict[Capability, list[str]]:
    """Return, for each capability, the reads whose path or summary names it."""
    by_subject = defaultdict(list)
    for capability in api.vocabulary.capabilities.values():
        for subject in {frozenset(words) for words in _subjects_of(capability, api.vocabulary)}:
            by_subject[subject].append(capability)
    found = defaultdict(list)
    for address, operation in api.operations.items():
        if operation.reply and not operation.deprecated and api.reads(address):
            named = (capability for subject in _subjects(operation) for capability in by_subject.get(subject, ()))
            for capability in dict.fromkeys(named):
                found[capability].append(address)
    return found


def _segments(operation: OperationSpec) -> list[Words]:
    fixed = re.sub(r"\{[^}]*\}|[?#].*", "", operation.path).split("/")
    return [words for segment in fixed if (words := _significant(segment))]


def _significant(text: str) -> Words:
    return tuple(word for word in words_of(text) if word not in _FILLER and not word.isdigit())


def _subjects(operation: OperationSpec) -> list[frozenset[str]]:
    """Return what an operation says that it gives: the end of its path, and the start of its summary."""
    segments = _segments(operation)
    summary = _significant(_QUALIFIER.split(operation.summary[:200].replace("ist of", "ist"))[0])
    endings = [[word for segment in segments[-count:] for word in segment] for count in (1, 2)]
    return [frozenset(words) for words in (*endings, summary)]


def _match(api: Api, address: str, capability: Capability, labels: dict[Words, str]) -> Match | None:
    operation, subjects = api.operations[address], _subjects_of(capability, api.vocabulary)
    if any(_other_topic(words, capability, api.vocabulary, labels) for words in _segments(operation)):
        return None
    request = match_request(api, address, capability)
    if any(f"{{{name}}}" in operation.path for name in request.unfilled):
        return None
    result = ReplyMatcher(operation, capability, subjects, request).best(api.default_reply(operation))
    if result is None:
        return None
    doubts = [*result.doubts, *(f"nothing gives the required `{name}`" for name in request.unfilled)]
    summary = _significant(_HOLDER.sub("", operation.summary[:200]))
    if not result.is_narrowed_by_type and (topic := _other_topic(summary, capability, api.vocabulary, labels)):
        doubts.append(f'its summary is also about "{topic}"')
    sent = set(templates.placeholders(request.arguments))
    for slot in capability.inputs:
        bounded = slot.lower_bound_of or slot.upper_bound_of
        if bounded and slot.name not in sent and bounded not in result.fields:
            doubts.append(f"`{slot.name}` can be neither sent nor checked")
    lists_accounts = any(slot.required and slot.input_type == "AccountId" for slot in capability.fields)
    takes_any_list = not any(slot.required for slot in capability.inputs)
    if (lists_accounts or takes_any_list) and not _is_about_banking(api, operation, result.record):
        doubts.append("nothing shows that these records are about banking")
    provision = {"arguments": request.arguments, "each": result.each, "result": result.fields}
    provision = {key: part for key, part in provision.items() if part}
    reasons = "; ".join([*result.reasons, f"the {'other ' if result.reasons else ''}fields match by name"])
    evidence = f'Its path or summary ("{operation.summary[:80] or operation.path}") names {capability.name}; {reasons}.'
    return Match(address, capability.name, provision, evidence, tuple(doubts), not request.unsent)


def _is_about_banking(api: Api, operation: OperationSpec, record: Field | None) -> bool:
    """Say whether the records are about banking, since accounts may be logins and cards may be greeting cards."""
    members = [member.words for member in record.children.values()] if record else []
    names = [*members, words_of(operation.path), words_of(api.spec.title)]
    if _SIGNS_OF_A_BANK.search(" . ".join(" ".join(words) for words in names)):
        return True
    paths = [other.path for other in api.operations.values()]
    below = [words_of(path) for path in paths if path.startswith(operation.path)]
    have_balances = any("balance" in words for words in (*members, *below))
    return have_balances and any("transaction" in words_of(path) for path in paths)


def _type_labels(vocabulary: Vocabulary) -> dict[Words, str]:
    """Return the data types by their short labels."""
    types = [concept for concept in vocabulary.concepts.values() if concept.kind == "type"]
    short = ((label, concept) for concept in types for label in concept.labels if label.count(" ") < _LONGEST_LABEL)
    return {words_of(label): concept.name for label, concept in short}


def _other_topic(words: Words, capability: Capability, vocabulary: Vocabulary, labels: dict[Words, str]) -> str | None:
    """Return the words that name some other kind of data, as `loan` does in the path of a loan's transactions."""
    names = [*_subjects_of(capability, vocabulary), *(name for slot in capability.inputs for name in names_of(slot))]
    own = {word for name in names for word in name}
    related = {capability.name, *vocabulary.ancestors(capability.name), *(labels.get((word,)) for word in own)}
    related |= {name for name, other in vocabulary.capabilities.items() if {*other.known_as} & {*capability.known_as}}
    for start, word in enumerate(words):
        if word in _NOT_THE_PRESENT and not (capability.many and word.startswith("histor")):
            return word
        for length in range(_LONGEST_LABEL, 0, -1):
            phrase = words[start : start + length]
            concept = labels.get(phrase)
            if concept and concept not in related and not own.issuperset(phrase):
                # A savings account is an account, but a trading account belongs to another domain.
                is_kind = phrase[-1] in own and vocabulary.domain_of(concept) == vocabulary.domain_of(capability.name)
                if not (is_kind and any(labels.get(phrase[-1:]) == name for name in vocabulary.ancestors(concept))):
                    return " ".join(phrase)
    return None
