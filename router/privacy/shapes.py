"""Recognising IBANs, card numbers, emails and phone numbers in free text, by shape and checksum.

The text is first reduced to its outline, in which every letter is `a` and every digit `0`. Each pattern then begins
with a literal, which `re` finds many times faster than a class of characters.
"""

import re
import string
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from router.exact.typed import File

Span = tuple[int, int, str]
"""The start, the end and the class of something that was recognised."""

_OUTLINE = bytes.maketrans((string.ascii_letters + string.digits).encode(), b"a" * 52 + b"0" * 10)
_COUNTRIES_BY_IBAN_LENGTH = {
    15: "NO",
    16: "BE",
    18: "DK FI FK FO GL NL SD",
    19: "MK SI",
    20: "AT BA EE KZ LT LU MN XK",
    21: "CH HR LI LV",
    22: "BG BH CR DE GB GE IE ME RS VA",
    23: "AE GI IL IQ OM SO TL",
    24: "AD CZ ES MD PK RO SA SE SK TN VG",
    25: "LY PT ST",
    26: "IS TR",
    27: "BI DJ FR GR IT MC MR SM",
    28: "AL AZ BY CY DO GT HN HU LB NI PL SV",
    29: "BR EG PS QA UA",
    30: "JO KW MU YE",
    31: "MT SC",
    32: "LC",
    33: "RU",
}
_IBAN_BY_COUNTRY = {
    country: re.compile(rf"(?: ?[A-Za-z0-9]){{{length}}}")
    for length, countries in _COUNTRIES_BY_IBAN_LENGTH.items()
    for country in countries.split()
}
_AS_DIGITS = {ord(letter): str(number) for number, letter in enumerate(string.ascii_uppercase, 10)}
_DOUBLED = str.maketrans("0123456789", "0246813579")

_IBAN_START = re.compile(rb"aa00(?:(?<![a0]aa00)|(?<=aaaaaa00))(?=[a0 ]{11})")
"""It begins a word, or follows a label such as `IBAN` without a space."""
_MANY_DIGITS = re.compile(rb"00(?<![a0]00)(?=[0 ().-]{7})(?!00-00-00[^0])(?:[ ().-]{0,2}0){7,}")
"""Nine digits or more, which do not begin with a date."""
_AT_DOMAIN = re.compile(r"(?:@|%40)(?:[\w-]{1,63}\.){1,8}[^\W\d_]{2,24}")
_LOCAL_PART_BACKWARDS = re.compile(r"[\w.+'%-]{0,63}\w")
_CARD = re.compile(
    r"(?<![0-9A-Za-z])(?<![0-9][.-])(?=[2-6])"
    r"(?:[0-9]{13,19}|[0-9]{4}([ -])(?:[0-9]{4}\1[0-9]{4}\1[0-9]{4}|[0-9]{6}\1[0-9]{4,5}))(?![0-9A-Za-z])"
)
_PHONE = re.compile(
    r"(?<![0-9A-Za-z])(?:\+[1-9](?:[ ().-]{0,2}[0-9]){7,14}"
    r"|(?<![./-])(?:\(?0[1-9][0-9]{0,3}\)?[ -][0-9]{3,4}[ -]?[0-9]{3,4}|0[1-9][0-9]{9}|0[1-9](?:[ .][0-9]{2}){4}"
    r"|(?:\([2-9][0-9]{2}\) ?|[2-9][0-9]{2}[.-])[0-9]{3}[.-][0-9]{4}))(?![0-9A-Za-z]|[.-][0-9])"
)
_NOT_DIGIT = re.compile(r"[^0-9]")


def recognise(text: str) -> Iterator[Span]:
    """Yield what the text holds, in no order. Spans may overlap."""
    outline = text.encode("ascii", "replace").translate(_OUTLINE)
    for found in _IBAN_START.finditer(outline):
        start = found.start()
        pattern = _IBAN_BY_COUNTRY.get(text[start : start + 2].upper())
        if pattern and (iban := pattern.match(text, start)) and _passes_mod_97(iban[0]):
            yield start, iban.end(), "Iban"
    for found in _MANY_DIGITS.finditer(outline):
        # A phone number may begin a little before its first two digits in a row, as `+1 (555)` does.
        start, end = max(found.start() - 4, 0), found.end() + 2
        for card in _CARD.finditer(text, start, end):
            if _passes_luhn(card[0]):
                yield *card.span(), "CardNumber"
        for phone in _PHONE.finditer(text, start, end):
            yield *phone.span(), "Phone"
    for sign in ("@", "%40") if "%" in text else ("@",):
        at = text.find(sign)
        while at >= 0:
            domain = _AT_DOMAIN.match(text, at)
            if domain and (local := _LOCAL_PART_BACKWARDS.match(text[max(at - 64, 0) : at][::-1])):
                yield at - local.end(), domain.end(), "Email"
            at = text.find(sign, at + 1)


def classes_in(value: Any) -> frozenset[str]:
    """Return the classes that are recognised anywhere in nested data."""
    return frozenset(name for _, _, name in recognise("\0".join(_texts(value))))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping):
        yield from _texts([*value, *value.values()])
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item)
    elif isinstance(value, File):
        yield from _texts([value.content, value.name])
    elif isinstance(value, bytes):
        yield value.decode(errors="replace")
    elif isinstance(value, str | int | Decimal):
        yield str(value)


def _passes_mod_97(written: str) -> bool:
    iban = written.replace(" ", "").upper()
    return int((iban[4:] + iban[:4]).translate(_AS_DIGITS)) % 97 == 1


def _passes_luhn(written: str) -> bool:
    digits = _NOT_DIGIT.sub("", written)
    return sum(map(int, digits[-1::-2] + digits[-2::-2].translate(_DOUBLED))) % 10 == 0
