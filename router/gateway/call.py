"""The state of one call, across its attempts."""

import time
from dataclasses import dataclass, field
from typing import Any

from router.audit import Event, new_id
from router.catalog import Entry, Revision
from router.model import iris
from router.model.caller import Caller
from router.model.results import Attempt


@dataclass(kw_only=True)
class Call:
    revision: Revision
    caller: Caller
    name: str
    """The operation or capability, as the caller wrote it."""
    run_id: str | None
    deadline: float
    id: str = field(default_factory=new_id)
    attempts: list[Attempt] = field(default_factory=list)
    _recorded: int = 0

    @property
    def remaining_s(self) -> float:
        return self.deadline - time.monotonic()

    def passed_over(self) -> list[dict[str, str]]:
        """The providers passed over since the last record, for the next one to name."""
        fresh, self._recorded = self.attempts[self._recorded :], len(self.attempts)
        return [{"operation": one.operation, "outcome": one.outcome} for one in fresh if not one.sent]

    def event(self, kind: str, entry: Entry | None, details: dict[str, Any], **more: Any) -> Event:
        if entry:
            operation = entry.operation
            more |= {"api": operation.api, "version": operation.version, "operation": operation.id}
            details = {"node": iris.operation_iri(operation.id), **details}
        return Event(
            kind=kind,
            call_id=self.id,
            run_id=self.run_id,
            agent=self.caller.agent,
            user=self.caller.user,
            revision=self.revision.number,
            details=details,
            **more,
        )
