"""Reads what a spec says of an amount's unit and sign, and writes the expression that follows from it."""

import json
import re
from dataclasses import dataclass, field

from router.inference.fields import Field
from router.meaning.words import words_of

_MINOR_UNITS = re.compile(
    r"minor[ -](currency )?unit|\b(cents|pence|pennies|centavos)\b|(smallest|lowest) (\w+ ){0,2}(unit|denomination)"
)
_OTHER_UNITS = re.compile(r"\b(thousands?|thousandths|millions?|milli-?units?|micros|scaled|multiplied|basis points)\b")
_MAJOR_UNITS = re.compile(r"major (currency )?unit|\bdecimal|\bin (dollars|euros|pounds)\b|\d\.\d\d\b")
_SCALE_WORDS = frozenset({"scale", "exponent", "precision", "decimal", "multiplier", "divisor"})

_OUT_FLAGS = frozenset({"debit", "dbit", "debito", "dr", "out", "outgoing", "outflow", "spend", "withdrawal"})
_IN_FLAGS = frozenset({"credit", "crdt", "credito", "cr", "in", "incoming", "inflow", "receive", "deposit"})
_FLAG_WORDS = frozenset({"debit", "direction", "sign", "indicator"})
_CLAUSE_END = re.compile(r"[.;,()\n]|\b(?:and|while|whereas|but)\b")
_MONEY_OUT = re.compile(r"\b(debit(s|ed)?|outgoing|outflows?|out|withdrawals?|leav(es?|ing)|spent)\b")
_MONEY_IN = re.compile(r"\b(credit(s|ed)?|incoming|inflows?|into|(money|moves|coming|paid) in|deposits?|received)\b")
_DEBT = re.compile(r"\b(ow(ed|es|ing)|debt|overdrawn|overdraft|outstanding)\b")
_DENIAL = re.compile(r"\b(not|never|non|no|always|unless|except)\b")
_KIND_OF_ACCOUNT = re.compile(r"\b(credit|debit)\W+(card|type|account)s?\b")


@dataclass
class Reading:
    """An expression for one result field, with what supports it and what the spec leaves open."""

    expression: str
    reasons: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)


def path_from(record: Field, member: Field) -> str:
    """Return the JMESPath of a field from the record that holds it."""
    return member.path.removeprefix(record.path).removeprefix(".")


def literal(value: object) -> str:
    """Write a value from a spec as a JMESPath literal."""
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, str) and re.fullmatch(r"[\w ./:-]*", value):
        return f"'{value}'"
    return "`" + json.dumps(value, default=str).replace("`", r"\`") + "`"


def read_amount(record: Field, amount: Field, currency: str | None, meaning: str, context: str) -> Reading:
    """Return an amount in major units, with the sign that `meaning` (a slot's `money`) asks for.

    `context` is what the operation says of its reply. It may give the sign if the amount's own description does not.
    """
    reading = Reading(path_from(record, amount))
    holders = [holder for holder in amount.ancestors if holder.depth > record.depth]
    text = " . ".join(part.description[:1500] for part in (amount, *holders)).lower()
    _apply_unit(reading, amount, text, currency)
    if meaning != "size":
        neighbours = [member for holder in (*holders, record) for member in holder.children.values()]
        if not _stated_signs(text, meaning) and _stated_signs(context, meaning):
            text = f"{text} . {context}"
        _apply_sign(reading, record, amount, neighbours, text, meaning)
    return reading


def has_unusual_unit(number: Field) -> bool:
    """Say whether a price or a rate may be other than a plain decimal number."""
    text = number.description.lower()
    return "integer" in number.types or bool(_MINOR_UNITS.search(text) or _OTHER_UNITS.search(text))


def _apply_unit(reading: Reading, amount: Field, text: str, currency: str | None) -> None:
    name = reading.expression
    siblings = amount.parent.children.values() if amount.parent else ()
    is_minor = _MINOR_UNITS.search(text) or "minor" in amount.words
    if _OTHER_UNITS.search(text) or any(_SCALE_WORDS.intersection(sibling.words) for sibling in siblings):
        reading.doubts.append(f"`{name}` is scaled")
    elif is_minor and currency and (_is_whole(amount) or not _shows_a_fraction(amount, text)):
        reading.expression = f"from_minor({name}, {currency})"
        reading.reasons.append(f"`{name}` is described as in minor units")
    elif not is_minor and not _is_whole(amount) and ("number" in amount.types or _shows_a_fraction(amount, text)):
        reading.reasons.append(f"`{name}` is a decimal number")
    else:
        reading.doubts.append(f"the unit of `{name}` is not stated")


def _is_whole(amount: Field) -> bool:
    return "integer" in amount.types or str(amount.shape.keywords.get("format")).startswith("int")


def _shows_a_fraction(amount: Field, text: str) -> bool:
    keywords = amount.shape.keywords
    shown = f"{keywords.get('example', '')} {keywords.get('examples', '')} {keywords.get('format', '')}"
    return bool(
        r"\." in str(keywords.get("pattern")) or re.search(r"\d\.\d|decimal", shown) or _MAJOR_UNITS.search(text)
    )


def _apply_sign(
    reading: Reading, record: Field, amount: Field, neighbours: list[Field], text: str, meaning: str
) -> None:
    name = path_from(record, amount)
    named_as_flags = [member for member in neighbours if _FLAG_WORDS.intersection(member.words)]
    # An account's `type` of credit or debit is its kind, and says nothing of its balance.
    kinds = [member for member in neighbours if meaning == "flow" and member.words in _type_names(record)]
    flags = [(member, sides) for member in named_as_flags + kinds if (sides := _sides(member))]
    stated = _stated_signs(text, meaning)
    if flags:
        flag, (outgoing, incoming) = flags[0]
        reading.expression = f"signed({reading.expression}, {path_from(record, flag)}, {outgoing}, {incoming})"
        reading.reasons.append(f"`{path_from(record, flag)}` gives its sign")
        if stated:
            reading.doubts.append(f"`{name}` has both a sign of its own and a flag")
    elif stated == {"negative"}:
        reading.reasons.append("the spec makes money out or owed negative")
    elif stated == {"positive"} and meaning == "flow":
        reading.expression = f"negate({reading.expression})"
        reading.reasons.append("the spec makes money out positive")
    elif meaning == "flow" or stated or named_as_flags or _DEBT.search(text) or _is_unsigned(amount, text):
        reading.doubts.append(f"the sign of `{name}` is not stated")


def _type_names(record: Field) -> list[tuple[str, ...]]:
    return [("type",), ("kind",), ("entry", "type"), ("transaction", "type"), (*record.words, "type")]


def _sides(flag: Field) -> tuple[str, str] | None:
    """Return the values that mean money out and money in, as literals, if every value means one or the other."""
    choices = [choice for choice in flag.shape.choices if choice is not None]
    outgoing = [choice for choice in choices if _OUT_FLAGS.intersection(words_of(str(choice))[:1])]
    incoming = [choice for choice in choices if _IN_FLAGS.intersection(words_of(str(choice))[:1])]
    names_a_product = any({"card", "note", "reversal", "refund"} & set(words_of(str(choice))) for choice in choices)
    if flag.is_list or names_a_product or not (outgoing and incoming) or len(outgoing + incoming) != len(choices):
        return None
    return literal(outgoing if outgoing[1:] else outgoing[0]), literal(incoming if incoming[1:] else incoming[0])


def _stated_signs(text: str, meaning: str) -> set[str]:
    """Return the signs that a description gives to money out, or to a debt. More than one means that it is unclear."""
    opposite = {"negative": "positive", "positive": "negative"}
    signs = set()
    for clause in _CLAUSE_END.split(_KIND_OF_ACCOUNT.sub("", text)):
        named = [sign for sign in opposite if sign in clause]
        is_out = bool((_MONEY_OUT if meaning == "flow" else _DEBT).search(clause))
        is_in = meaning == "flow" and bool(_MONEY_IN.search(clause))
        if not named or not (is_out or is_in):
            continue
        if len(named) > 1 or (is_out and is_in) or _DENIAL.search(clause):
            return set(opposite)
        signs.add(named[0] if is_out else opposite[named[0]])
    return signs


def _is_unsigned(amount: Field, text: str) -> bool:
    keywords = amount.shape.keywords
    pattern = re.sub(r"\w-\w", "", str(keywords.get("pattern", "-")))
    return "-" not in pattern or keywords.get("minimum") == 0 or bool(re.search(r"absolute|unsigned|positive", text))
