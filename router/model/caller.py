"""Who is calling."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

from router.model.errors import InvalidArguments

_CUSTOMER_APIS = "customer_apis"


@dataclass(frozen=True, kw_only=True)
class Caller:
    """An agent, and the user it acts for. The host that embeds the router vouches for both."""

    agent: str
    user: str | None = None
    roles: Set[str] = frozenset()
    attributes: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """Facts such as a tenant or a customer, for `bind` values, capabilities' inputs and policies."""
    subject_token: str | None = field(default=None, repr=False, compare=False)
    """The user's own token. It goes only to the token endpoint of a manifest that exchanges it."""
    person: str | None = field(default=None, compare=False)
    """The user's id across all applications, where `user` differs between them. Limits and approvals go by it."""
    former_agent: str | None = field(default=None, repr=False, compare=False)
    """The name under which release 0.1.0 took this user for an agent. What it stored under that name is theirs."""

    def __post_init__(self) -> None:
        hint = 'Write Caller(agent="advisor", user="u17", roles={"advisor"}).'
        for name in ("agent", "user", "person", "former_agent"):
            value = getattr(self, name)
            if value is None and name != "agent":
                continue
            if not isinstance(value, str) or not value.strip() or not value.isprintable():
                raise InvalidArguments(f"A caller's {name} must be printable text, not empty.", hint=hint)
        if isinstance(self.roles, str) or not all(isinstance(role, str) for role in self.roles):
            raise InvalidArguments("A caller's roles must be a set of names.", hint=hint)
        token = self.subject_token
        if token is not None and not (isinstance(token, str) and token.strip() and token.isprintable()):
            raise InvalidArguments(
                "A caller's subject_token must be printable text, not empty.", hint="Give the token alone, or None."
            )
        object.__setattr__(self, "roles", frozenset(self.roles))
        object.__setattr__(self, "attributes", MappingProxyType(dict(self.attributes)))

    @property
    def customer_apis(self) -> frozenset[str]:
        """The APIs that hold its customer, from the attribute of this name: a list, or names with commas between."""
        given = self.attributes.get(_CUSTOMER_APIS)
        names = given.replace(",", " ").split() if isinstance(given, str) else given
        is_list = isinstance(names, list | tuple | Set)
        return frozenset(name for name in names or () if isinstance(name, str)) if is_list else frozenset()

    @property
    def agent_names(self) -> set[str]:
        """Every name under which its agent may be limited or suspended."""
        return {name for name in (self.agent, self.former_agent) if name}

    @property
    def user_names(self) -> set[str]:
        """Every name under which its user may be limited."""
        return {name for name in (self.user, self.person) if name}


def owner_of(caller: Caller) -> list[Any]:
    """Return what identifies the owner of a caller's conversations, tokens and workflow runs.

    Without a user, only the attributes tell one of an agent's customers from another.
    """
    return [caller.agent, caller.user or caller.attributes]
