"""JSONPath (RFC 9535) over data whose numbers are exact."""

from decimal import Decimal
from functools import lru_cache
from typing import Any

from router.openapi.serialize import map_leaves

Location = tuple[int | str, ...]


class _Number(float):
    """The library compares only integers and floats. This float compares as the decimal that it stands for."""

    exact: Decimal

    def __new__(cls, exact: Decimal) -> "_Number":
        number = super().__new__(cls, exact)
        number.exact = exact
        return number

    def __eq__(self, other: object) -> bool:
        return isinstance(other, int | float) and self.exact == _exact(other)

    def __lt__(self, other: float) -> bool:
        return self.exact < _exact(other)

    def __gt__(self, other: float) -> bool:
        return self.exact > _exact(other)

    __hash__ = float.__hash__


def _exact(number: float) -> Decimal:
    return number.exact if isinstance(number, _Number) else Decimal(str(number))


@lru_cache(maxsize=512)
def compiled(query: str) -> Any:
    """Parse a query. Raises ValueError."""
    import jsonpath_rfc9535

    try:
        return jsonpath_rfc9535.compile(query.strip())
    except (jsonpath_rfc9535.JSONPathError, RecursionError, ArithmeticError, ValueError) as error:
        raise ValueError(f"it is not JSONPath as RFC 9535 defines it ({error})") from None


def locations(query: str, data: Any) -> list[Location]:
    """Return the place of each match. Raises ValueError if the query cannot be applied."""
    import jsonpath_rfc9535

    try:
        return [node.location for node in compiled(query).finditer(map_leaves(data, Decimal, _Number))]
    except (jsonpath_rfc9535.JSONPathError, RecursionError, ArithmeticError) as error:
        raise ValueError(f"the query cannot be applied ({type(error).__name__})") from None
