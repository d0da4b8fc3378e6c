"""Reads Arazzo documents, checks them against the catalog's operations, and evaluates their expressions."""

from router.arazzo.definition import MAX_DEPTH, MAX_STEPS_RUN, Action, Context, Criterion, Step, Workflow, workflow_in

__all__ = ["MAX_DEPTH", "MAX_STEPS_RUN", "Action", "Context", "Criterion", "Step", "Workflow", "workflow_in"]
