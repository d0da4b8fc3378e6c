"""The classes of personal data, and the paths by which a manifest marks reply fields with them."""

import json
import re
from typing import Any, Literal, NamedTuple, get_args

from router.exact.text import without_accents
from router.model.errors import InvalidArguments, did_you_mean

PersonalClass = Literal[
    "AccountNumber",
    "Address",
    "BirthDate",
    "CardNumber",
    "Email",
    "Iban",
    "IpAddress",
    "Name",
    "NationalId",
    "Phone",
    "TaxId",
]
PERSONAL_CLASSES: tuple[PersonalClass, ...] = get_args(PersonalClass)
TOKEN_CLASS = f"(?:{'|'.join(PERSONAL_CLASSES)})"
TOKEN = re.compile(rf"\[{TOKEN_CLASS}:[0-9a-f]{{12}}\]")
"""What a model gets in place of a personal value."""
Treatment = Literal["token", "partial", "drop", "clear"]

ANY_DEPTH = "**."
LIST = "[]"
_KEY = r'[^\s."*\[\]]+|"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"'
_STEP = rf"(?:{_KEY})(?:\[\])*"
_PATH = re.compile(rf"(?:\*\*\.|(?:\[\])+\.)?{_STEP}(?:\.{_STEP})*|(?:\[\])+")
_PART = re.compile(rf"\[\]|{_KEY}")


class PersonalPath(NamedTuple):
    """A path under `personal`. It covers the value that it leads to, and all that is below it."""

    at_any_depth: bool
    keys: tuple[str, ...]
    """The keys that lead to the value. Lists on the way add nothing to them."""


def parse_path(text: str) -> PersonalPath:
    """Read a path such as `Data.Account[].Name` or `**.email`. Raises ValueError."""
    if not _PATH.fullmatch(text):
        raise ValueError(
            "write keys joined by dots, with `[]` after a list, such as `accounts[].iban`. "
            "Begin with `**.` for any depth, and put an unusual key in double quotes"
        )
    tokens = (token for token in _PART.findall(text) if token != LIST)
    keys = tuple(json.loads(token) if token.startswith('"') else token for token in tokens)
    return PersonalPath(text.startswith(ANY_DEPTH), keys)


def check_path(text: str) -> str:
    parse_path(text)
    return text


def check_class(value: Any) -> Any:
    """Return a class's name, or False, which unmarks a field. Raises ValueError for anything else."""
    if value is not False and value not in PERSONAL_CLASSES:
        near = did_you_mean(str(value), PERSONAL_CLASSES)
        raise ValueError(f"give `false` or one of the classes {', '.join(PERSONAL_CLASSES)}.{near}")
    return value


def require_class(name: str) -> None:
    """Raise InvalidArguments unless a caller's argument names a personal class."""
    if name not in PERSONAL_CLASSES:
        message = f"There is no personal class {name[:60]!r}.{did_you_mean(name, PERSONAL_CLASSES)}"
        raise InvalidArguments(message, hint=f"Name one of {', '.join(PERSONAL_CLASSES)}.")


def words_of(text: str) -> set[str]:
    """Return the words of a text, in lower case and without accents."""
    return set(re.findall(r"[^\W_]+", without_accents(text).casefold()))
