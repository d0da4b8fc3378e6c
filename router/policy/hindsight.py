"""What a caller may discover of an earlier revision."""

from collections.abc import Callable

from router.catalog import Revision
from router.model.results import Operation
from router.policy.visibility import CallerAccess


class PastRevisionAccess(CallerAccess):
    """By today's rules, and as a pinned id is judged: an API that was reclassified since is hidden in the past too."""

    def __init__(self, revision: Revision, today: CallerAccess, environment: str) -> None:
        super().__init__(revision, today.caller, environment, draft=today.policy)
        self._today = today

    def sees_id(self, operation_id: str, read: Callable[[], Operation]) -> bool:
        if self.policy.hides_nothing:
            return True
        if not super().sees_id(operation_id, read):
            return False
        then = read()
        pinned = self._today.revision.entry(f"{then.api}@{then.version}/{operation_id.partition('/')[2]}")
        return pinned is None or self._today.sees_entry(pinned)
