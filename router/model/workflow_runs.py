"""What is known of a workflow's run, apart from its personal values."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from router.model.results import Write

WorkflowRunState = Literal["running", "waiting", "stopped", "succeeded", "failed", "cancelled", "expired"]


@dataclass(frozen=True, kw_only=True)
class WorkflowRun:
    """One run of a workflow. A `stopped` one met a fault that may pass, and its caller can resume it."""

    id: str
    """`resume`, `cancel` and `audit explain` take it."""
    workflow: str
    version: int
    state: WorkflowRunState
    agent: str
    user: str | None
    step: str | None
    """The step that it reached."""
    writes: tuple[Write, ...]
    approval_id: str | None
    confirmation_id: str | None
    due_at: datetime | None
    """When the scheduler will next look at it."""
    created_at: datetime
    expires_at: datetime
