"""Reads Arazzo documents, checks them against the catalog's operations, and evaluates their expressions.

To onboard a document: `compiler.compile_document`. To run a step: `call_of`, and then `is_met` and `evaluate`.
"""

from router.arazzo.calls import call_of
from router.arazzo.criteria import is_met
from router.arazzo.definition import MAX_DEPTH, MAX_STEPS_RUN, Action, Context, Criterion, Step, Workflow, workflow_in
from router.arazzo.expressions import evaluate

__all__ = [
    "MAX_DEPTH",
    "MAX_STEPS_RUN",
    "Action",
    "Context",
    "Criterion",
    "Step",
    "Workflow",
    "call_of",
    "evaluate",
    "is_met",
    "workflow_in",
]
