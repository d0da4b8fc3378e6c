"""The customers that a record is about. Their ids are among its personal values, and are indexed by keyed hash."""

from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

from router.keyring import KeySet
from router.model.errors import InvalidArguments

CUSTOMERS = "customers"
"""The personal value that lists the ids."""

CustomerId = str | int


def ids_in(value: Any) -> list[str]:
    """Return the ids that a value holds: it is one, or a list of them at any depth. The number 42 is the id `42`."""
    if isinstance(value, list | tuple):
        return list(dict.fromkeys(found for item in value for found in ids_in(item)))
    if isinstance(value, bool) or not isinstance(value, str | int | Decimal):
        return []
    text = str(value).strip()
    return [text] if text and text.isprintable() else []


def named_in(personal: Any) -> list[str]:
    """Return the ids of the customers that a record's personal values name."""
    return ids_in(personal.get(CUSTOMERS)) if isinstance(personal, Mapping) else []


def naming(personal: Mapping[str, Any] | None, ids: Iterable[str]) -> dict[str, Any]:
    """Return personal values that name these customers too."""
    named = list(dict.fromkeys([*named_in(personal), *ids]))
    return {**(personal or {}), **({CUSTOMERS: named} if named else {})}


def checked_id(customer: Any) -> str:
    if isinstance(customer, list | tuple) or not (ids := ids_in(customer)):
        raise InvalidArguments("A customer's id must be printable text or a number.", hint="Give one id, not empty.")
    return ids[0]


class CustomerHash:
    """One customer, known only by the keyed hash of their id. That is all that a hold or an erasure records."""

    def __init__(self, key_set: KeySet, hex: str) -> None:
        self._key_set = key_set
        self.hex = hex

    @classmethod
    def of(cls, key_set: KeySet, customer: CustomerId) -> "CustomerHash":
        return cls(key_set, key_set.naming.mac(b"customer", checked_id(customer).encode()).hex())

    @property
    def term(self) -> int:
        """The entry in the index of search terms."""
        return int.from_bytes(bytes.fromhex(self.hex)[:8], signed=True)

    def is_in(self, personal: Any) -> bool:
        return any(map(self.matches, named_in(personal)))

    def matches(self, customer: str) -> bool:
        return CustomerHash.of(self._key_set, customer).hex == self.hex
