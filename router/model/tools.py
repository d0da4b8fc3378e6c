"""What an agent can do. Implemented by the toolbox, used by everything that drives one."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, Unpack

from router.model.options import CallOptions
from router.model.plans import Execution, Plan, PlanPreference
from router.model.results import CallResult, Description, Page, Selection


class Tools(Protocol):
    """The catalog and the gateway, as one caller sees them. Failures are `RouterError`s."""

    def find(self, intent: str | Sequence[str], *, limit: int = 10) -> Selection: ...

    def browse(self, *, domain: str | None = None, api: str | None = None, offset: int = 0) -> Page: ...

    def describe(self, name: str, path: str | None = None) -> Description: ...

    def call_api(
        self, name: str, arguments: Mapping[str, Any] | None = None, **options: Unpack[CallOptions]
    ) -> CallResult: ...

    def resume(self, approval_id: str, *, timeout_s: float | None = None) -> CallResult: ...

    def plan(
        self, want: Sequence[str], have: Mapping[str, Any] | None = None, *, prefer: PlanPreference = "cheapest"
    ) -> Plan: ...

    def execute(
        self, plan: Plan | Execution, *, answers: Mapping[str, Any] | None = None, timeout_s: float | None = None
    ) -> Execution: ...
