"""Identities and API keys, and the checks on the names and reasons that people give."""

import unicodedata
from collections.abc import Collection, Mapping, Set
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from router.model.caller import Caller
from router.model.errors import Denied, InvalidArguments
from router.model.notes import one_line

Role = Literal["agent", "admin", "approver", "auditor"]
_LONGEST = 1000
_LONGEST_ACTOR = 300


@dataclass(frozen=True, kw_only=True)
class Identity:
    """The holder of a verified token or API key."""

    name: str
    """The actor of whatever it changes or reveals."""
    roles: frozenset[Role]
    """Which routes it may use. The roles that policy reads are the caller's."""
    caller: Caller
    expires_at: datetime

    @property
    def as_approver(self) -> dict[str, Any]:
        """The keyword arguments with which it approves or rejects."""
        caller = self.caller
        return {"actor": self.name, "user": caller.user, "roles": caller.roles, "attributes": caller.attributes}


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


def named_actor(actor: str | None) -> str:
    if not (actor and is_name(actor) and len(actor) <= _LONGEST_ACTOR):
        raise Denied("This action must name the person who does it.", hint="Pass actor=, or --actor in the terminal.")
    return actor.strip()


def named_approver(
    actor: str | None, user: str | None, roles: Set[str] = frozenset(), attributes: Mapping[str, Any] | None = None
) -> Caller:
    """Return whoever decides a call or a proposal, as policy reads them."""
    if not isinstance(roles, Collection) or not isinstance(attributes, Mapping | None):
        hint = 'Write roles={"senior"}, attributes={"desk": "treasury"}.'
        raise InvalidArguments("An approver's roles must be a set of names, and the attributes a mapping.", hint=hint)
    user = named_actor(user) if user else None
    return Caller(agent=named_actor(actor), user=user, roles=roles, attributes=attributes or {})


def require_reason(reason: str | None) -> str:
    if not (isinstance(reason, str) and is_name(text := one_line(reason))):
        hint = "Pass reason=, or --reason in the terminal. It is not encrypted, so leave personal values out."
        raise InvalidArguments(f"This action needs a reason, of at most {_LONGEST:,} characters.", hint=hint)
    return text


def is_name(text: Any) -> bool:
    """Say whether the value is printable text that is neither blank nor overlong."""
    return isinstance(text, str) and bool(text.strip()) and text.isprintable() and len(text) <= _LONGEST


def folded_name(name: str) -> str:
    """Return the form in which names are compared: case and spacing do not make another person."""
    return one_line(unicodedata.normalize("NFKC", name)).casefold()


def same_person(first: str | None, second: str | None) -> bool:
    return bool(first and second and folded_name(first) == folded_name(second))
