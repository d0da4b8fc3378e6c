"""Finds a capability's records in an operation's reply, and its fields in a record."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from router.inference.fields import Field
from router.inference.provides_amounts import Reading, has_unusual_unit, literal, path_from, read_amount
from router.inference.provides_arguments import Request, names_of
from router.meaning.words import STOP_WORDS, Words, words_of
from router.model.vocabulary import Capability, CapabilityField
from router.openapi import OperationSpec

_ENVELOPES = frozenset(
    {"data", "result", "response", "item", "record", "value", "content", "embedded", "payload", "list"}
)
_AMOUNT_MEMBERS = (("amount",), ("value",), ("minor", "unit"))
_UNIT_WORDS = frozenset({"minor", "unit", "cent", "in"})
_UNBOOKED = re.compile(r"pending|pdng|futur|schedul|declin|reject|cancel|fail|delet|void|held", re.IGNORECASE)
_DEFAULT_CURRENCY = re.compile(r"(?:[Aa]ssumed to be|[Dd]efaults? (?:to|is)|[Dd]efault:) \W?([A-Z]{3})\b")
_OTHER_TIME_FORMAT = re.compile(r"dd.mm.yy|mm.dd.yy", re.IGNORECASE)
_ABOUT_AMOUNTS = re.compile(r"(the |an? |all )?(amount|money|debit|credit|outgoing|incoming|negative|positive)")
_MOST_RECORDS = 30
_LONGEST_ABBREVIATION = 2


@dataclass
class Result:
    """The `each` and `result` of a mapping, with what supports them and what the spec leaves open."""

    each: str | None = None
    fields: dict[str, str] = field(default_factory=dict)
    reasons: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    is_narrowed_by_type: bool = False
    record: Field | None = None

    def take(self, slot: CapabilityField, reading: Reading) -> None:
        self.fields[slot.name] = reading.expression
        self.reasons += reading.reasons
        self.doubts += reading.doubts


class ReplyMatcher:
    """Matches one reply to one capability."""

    def __init__(self, operation: OperationSpec, capability: Capability, subjects: list[Words], request: Request):
        self._shapes = operation.context.shapes
        self._operation = operation
        self._capability = capability
        self._request = request
        self._subject_words = {word for subject in subjects for word in subject}
        self._subject_words |= {slot.name for slot in request.unsent}

    def best(self, reply: Field) -> Result | None:
        """Return the fullest reading of the reply that has every required field."""
        results = [result for record in self._records(reply) if (result := self._read(record))]
        return max(results, key=lambda result: (not result.doubts, len(result.fields)), default=None)

    def _records(self, reply: Field) -> Iterator[Field]:
        """Yield the lists, or else the objects, that lie inside nothing but envelopes."""
        known = _ENVELOPES | self._subject_words | set(self._capability.keeps)
        waiting = [reply]
        for holder in waiting:
            if holder.is_list or not self._capability.many:
                yield holder
            if not holder.is_list and len(waiting) < _MOST_RECORDS:
                waiting += (child for child in holder.children.values() if child.words and known >= set(child.words))

    def _read(self, record: Field) -> Result | None:
        if not self._capability.many and not record.children and not record.is_list:
            return self._read_keyed(record)
        result = self._read_fields(record)
        if result is None:
            return None
        if self._capability.many:
            return self._with_selection(result, record)
        place = self._kept_item(record) if record.is_list else record.path
        return None if self._request.unsent or place is None else _within(result, place)

    def _kept_item(self, record: Field) -> str | None:
        """Select the one item of a list whose type is best for the capability, such as the booked balance."""
        path = record.path.removesuffix("[]")
        for member in record.children.values():
            choices = {words_of(one): one for one in member.shape.choices if isinstance(one, str)}
            kept = [choices[words] for words in map(words_of, self._capability.keeps) if words in choices]
            if kept and member.words[-1:] == ("type",) and record.words[-1:] == words_of(self._capability.name)[-1:]:
                options = (f"{path}[?{path_from(record, member)} == {literal(choice)}]" for choice in kept)
                return f"({' || '.join(options)})[0]"
        return None

    def _read_keyed(self, holder: Field) -> Result | None:
        """Read an object whose keys are what was asked for, such as rates by currency."""
        values = Field(self._shapes, holder.shape.keywords.get("additionalProperties"))
        unsent, place = self._request.unsent, holder.path or "@"
        if values.children and not values.is_list and not unsent and self._request.key:
            result = self._read_fields(values)
            return result and _within(result, f"get({place}, {self._request.key})")
        required = [slot for slot in self._capability.fields if slot.required]
        if len(unsent) != 1 or len(required) != 1 or values.children or values.is_list or "object" not in holder.types:
            return None
        if unsent[0].input_type != "Currency" or not self._request.key or has_unusual_unit(values):
            return None
        if unsent[0] != self._capability.inputs[-1] or self._subject_words.isdisjoint(holder.words):
            return None
        expression = f"get({place}, upper(input('{unsent[0].name}')))"
        return Result(fields={required[0].name: expression}, reasons=[f"`{place}` has a member for each currency"])

    def _read_fields(self, record: Field) -> Result | None:
        leaves, slots = self._leaves(record), self._capability.fields
        found = {slot.name: leaf for slot in slots if (leaf := _leaf_for(slot, leaves))}
        amount = next((found[slot.name] for slot in slots if slot.money and slot.name in found), None)
        if amount and (own := _currency_beside(amount, slots)):
            found["currency"] = own
        if not found or any(slot.required and slot.name not in found for slot in slots):
            return None
        currency = _currency(record, found["currency"]) if "currency" in found else None
        result = Result(record=record)
        for slot in slots:
            if (leaf := found.get(slot.name)) is None:
                continue
            reading = Reading(currency if currency and slot.name == "currency" else path_from(record, leaf))
            if slot.money:
                reading = read_amount(record, leaf, currency, slot.money, self._said_of_amounts(record))
            elif slot.datatype == "decimal" and has_unusual_unit(leaf):
                reading.doubts.append(f"the unit of `{reading.expression}` is not stated")
            elif len(leaf.name) <= _LONGEST_ABBREVIATION and slot.datatype == "decimal":
                reading.reasons.append(f'`{leaf.name}` is described as "{_first_sentence(leaf)}"')
            if slot.required or not reading.doubts:
                result.take(slot, reading)
        return result if len(result.fields) > 1 or any(slot.required for slot in slots) else None

    def _said_of_amounts(self, record: Field) -> str:
        """Return the sentences about a record and its operation that speak of amounts in general."""
        reply = self._operation.reply
        texts = (record.description, reply.description if reply else "", self._operation.description)
        sentences = (sentence for text in texts for sentence in re.split(r"[.\n]", text[:2000].lower()))
        return " . ".join(sentence for sentence in sentences if _ABOUT_AMOUNTS.match(sentence.strip()))

    def _leaves(self, record: Field) -> dict[Words, Field]:
        """Return a record's single values by each name that they go by. A nested one has its holder's name first."""
        named: list[tuple[Words, Field]] = []
        for member in record.children.values():
            if not member.is_list and not member.children:
                named.append((member.words, member))
            for inner in () if member.is_list else member.children.values():
                if not inner.is_list and not inner.children:
                    words = tuple(dict.fromkeys(member.words + inner.words))
                    named.append((member.words if inner.words in _AMOUNT_MEMBERS else words, inner))
        named = [(words, leaf) for words, leaf in named if not {"object", "boolean"} & set(leaf.types)]
        # Where names are single letters, `T` and `t` are different fields.
        named = [
            ((leaf.name,) if len(leaf.name) == 1 and leaf.parent is record else words, leaf) for words, leaf in named
        ]
        # In a transaction, `transactionAmount` is the amount, and so is `amountInCents`.
        shortened = [(words[1:], leaf) for words, leaf in named if words[1:] and self._is_own_prefix(words[0], leaf)]
        shortened += [
            (tuple(word for word in words if word not in _UNIT_WORDS), leaf)
            for words, leaf in named
            if "minor" in words
        ]
        # In an object called `balance`, `amount` is the balance's amount.
        lengthened = [(record.words + words, leaf) for words, leaf in named]
        return dict(reversed(named + shortened + lengthened))

    def _is_own_prefix(self, word: str, leaf: Field) -> bool:
        """Say whether a word names the record itself. In a transaction, `account` names something else."""
        return word in words_of(self._capability.name) and leaf.words != ("id",)

    def _with_selection(self, result: Result, record: Field) -> Result | None:
        """Select the records that belong to the capability and to the inputs that could not be sent."""
        conditions = []
        for slot in self._request.unsent:
            leaf = _leaf_for(slot, self._leaves(record)) if slot.name.endswith("_id") else None
            if leaf is None:
                return None
            conditions.append(f"to_string({path_from(record, leaf)}) == input('{slot.name}')")
        if self._capability.keeps:
            conditions += self._kept(result, record)
        path = record.path.removesuffix("[]")
        result.each = f"{path}[?{' && '.join(conditions)}]" if conditions else path or "@"
        return result

    def _kept(self, result: Result, record: Field) -> Iterator[str]:
        keeps = set(self._capability.keeps)
        has_flow = any(slot.money == "flow" for slot in self._capability.fields)
        for member in record.children.values():
            name = path_from(record, member)
            choices = [] if member.is_list else [one for one in member.shape.choices if isinstance(one, str)]
            kept = [choice for choice in choices if keeps.intersection(words_of(choice)[-1:])]
            unbooked = [choice for choice in choices if _UNBOOKED.search(choice)]
            if not has_flow:
                if kept and member.words == ("type",) and len(kept) < len(choices):
                    result.is_narrowed_by_type = True
                    yield f"contains({literal(kept)}, {name})"
            elif member.words == ("pending",) and "boolean" in member.types:
                yield f"!{name}"
            elif unbooked and kept:
                yield f"contains({literal(kept)}, {name} || {literal(kept[0])})"
            elif unbooked and member.words[-1:] in (words_of("status"), ("state",)):
                if len(choices) - len(unbooked) > 1:
                    result.doubts.append(f"it is not stated which values of `{name}` mean booked")
                yield f"!contains({literal(unbooked)}, {name})"


def _within(result: Result, place: str) -> Result:
    """Make the expressions of a single record start from the reply's root."""
    for name, expression in result.fields.items() if place else ():
        is_path = re.fullmatch(r"[\w.]+", expression)
        result.fields[name] = f"{place}.{expression}" if is_path else f"{place} | {expression}"
    return result


def _leaf_for(slot: CapabilityField, leaves: dict[Words, Field]) -> Field | None:
    names = names_of(slot)
    found = next((leaves[name] for name in names if name in leaves), None)
    if found is None and slot.datatype == "decimal":
        abbreviated = [leaf for leaf in dict.fromkeys(leaves.values()) if len(leaf.name) <= _LONGEST_ABBREVIATION]
        described = [leaf for leaf in abbreviated if any(_is_described_as(leaf, name) for name in names)]
        found = described[0] if len(described) == 1 else None
    if found and slot.datatype in ("date", "dateTime"):
        shown = f"{found.description} {found.shape.keywords.get('example')}"
        return None if _OTHER_TIME_FORMAT.search(shown) else found
    return found


def _first_sentence(leaf: Field) -> str:
    return re.split(r"\.\s|\n", leaf.description[:120])[0].rstrip(". ")


def _is_described_as(leaf: Field, name: Words) -> bool:
    words = tuple(word for word in words_of(_first_sentence(leaf)) if word not in STOP_WORDS)
    return set(words) == set(name) or (len(name) > 2 and words[: len(name)] == name)


def _currency_beside(amount: Field, slots: tuple[CapabilityField, ...]) -> Field | None:
    """Return the currency in the amount's own object, which outranks any other in the record."""
    siblings = amount.parent.children.values() if amount.parent else ()
    leaves = {sibling.words: sibling for sibling in siblings if not sibling.children and not sibling.is_list}
    return next((_leaf_for(slot, leaves) for slot in slots if slot.name == "currency"), None)


def _currency(record: Field, leaf: Field) -> str:
    default = None if leaf.is_required else _DEFAULT_CURRENCY.search(leaf.description)
    return f"{path_from(record, leaf)} || '{default[1]}'" if default else path_from(record, leaf)
