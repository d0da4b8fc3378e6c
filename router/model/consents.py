"""How far an approval or a proposal has come. Its row keeps this as JSON, in the column `progress`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from router.model.caller import Caller
from router.model.governance import Consent


@dataclass(frozen=True)
class GivenConsent:
    """A consent, with the attributes that policy needs to judge it again when the next person approves."""

    consent: Consent
    attributes: Mapping[str, Any]

    @property
    def approver(self) -> Caller:
        consent = self.consent
        return Caller(agent=consent.actor, user=consent.user, roles=set(consent.roles), attributes=self.attributes)


@dataclass(frozen=True, kw_only=True)
class Progress:
    given: tuple[GivenConsent, ...] = ()
    still_needed: int | None = None
    shown_to: frozenset[tuple[str, str | None]] = field(default_factory=frozenset)
    """The actor and user, as `folded_name` gives them, of everyone who was shown the arguments."""

    @classmethod
    def of(cls, row: Any) -> "Progress":
        return msgspec.json.decode(row.progress, type=cls) if row.progress else cls()

    @property
    def consents(self) -> tuple[Consent, ...]:
        return tuple(given.consent for given in self.given)

    def encode(self) -> bytes:
        return msgspec.json.encode(self)
