"""Who a verified token says is there."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from router.model.caller import Caller

Role = Literal["agent", "admin", "approver", "auditor"]


@dataclass(frozen=True, kw_only=True)
class Identity:
    name: str
    """The actor of whatever it changes or reveals."""
    roles: frozenset[Role]
    """Which routes it may use. The roles that policy reads are the caller's."""
    caller: Caller
    expires_at: datetime


@dataclass(frozen=True, kw_only=True)
class ApiKey:
    """A key that the router issued. Only its hash is stored."""

    id: str
    name: str
    roles: tuple[Role, ...]
    user: str | None = None
    caller_roles: tuple[str, ...] = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)
    created_by: str | None
    created_at: datetime
    expires_at: datetime
    revoked: bool = False
