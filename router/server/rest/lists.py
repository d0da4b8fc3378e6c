"""Paged lists, and the bounded values that staff routes take."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Annotated, Any, Generic, TypeVar

from fastapi import Depends, Query, Response
from pydantic import BaseModel, ConfigDict, Field

from router.server.exact import answer

T = TypeVar("T")
Text = Annotated[str, Field(min_length=1, max_length=1000, pattern=r"^[^\x00-\x1f]*$")]
Number = Annotated[int, Field(ge=1, le=10**9)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


@dataclass(frozen=True)
class Page(Generic[T]):
    items: Sequence[T]
    next_offset: int | None
    """None on the last page."""


@dataclass(frozen=True)
class _Paging:
    limit: Annotated[int, Query(ge=1, le=1000)] = 100
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0

    def of(self, items: Iterable[Any]) -> Response:
        return self.read(lambda limit, offset: list(islice(items, offset, offset + limit)))

    def read(self, listed: Callable[..., Sequence[Any]]) -> Response:
        """Return one page. It reads one item more than it returns, to know whether another page follows."""
        items = listed(limit=self.limit + 1, offset=self.offset)
        return answer(Page(items[: self.limit], self.offset + self.limit if len(items) > self.limit else None))


Paging = Annotated[_Paging, Depends(_Paging)]
