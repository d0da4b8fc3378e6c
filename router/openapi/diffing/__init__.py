"""How one spec differs from another, for those who call it.

A version whose changes are all safe may be published unseen, so a difference that no rule covers is to be reviewed.
A message's first backticks hold the place, written as `describe` writes it; values are quoted in other ways.
"""

from collections.abc import Iterator

from router.model.changes import LEVELS, Change
from router.openapi.diffing.access import AccessInUse, api_access, operation_access
from router.openapi.diffing.comparison import SpecComparison
from router.openapi.diffing.findings import AnyFinding, Finding, SharedFinding, match_operations
from router.openapi.diffing.operations import compare_operations
from router.openapi.lenient import Node
from router.openapi.operation import OperationSpec
from router.openapi.spec import Spec

_KNOWN = frozenset(
    {"openapi", "swagger", "info", "paths", "servers", "host", "basePath", "schemes", "consumes", "produces"}
    | {"security", "securityDefinitions", "components", "definitions", "parameters", "responses"}
)


def diff(old: Spec, new: Spec) -> list[Change]:
    """List the changes, breaking ones first. Within a level, those to the whole API precede the operations'."""
    changes = (
        Change(
            level=finding[0],
            operation=f"{operation.method} {operation.path}" if operation else None,
            message=finding[1],
            shared=finding.shared if isinstance(finding, SharedFinding) else None,
        )
        for operation, findings in _findings(old, new)
        for finding in findings
    )
    return sorted(dict.fromkeys(changes), key=lambda change: LEVELS.index(change.level))


def _findings(old: Spec, new: Spec) -> Iterator[tuple[OperationSpec | None, list[AnyFinding]]]:
    specs = SpecComparison(old.context, new.context)
    before = old.operations()
    used = AccessInUse(old.context, before)
    yield None, [*_about(specs), *api_access(specs, used)]
    for was, now in match_operations(before, new.operations()):
        if was and now:
            yield was, [*compare_operations(specs, was, now), *operation_access(specs, was, now)]
        elif now:
            yield now, [("safe", "The operation was added."), *used.introduced_by(now)]
        else:
            yield was, [("breaking", "The operation was removed.")]


def _about(specs: SpecComparison) -> Iterator[Finding]:
    old, new = specs.old.document, specs.new.document
    was, now = specs.mappings(old.get("info"), new.get("info"))
    yield from specs.texts(was, now, ("title", "summary", "description"), "the API")
    if specs.text_differs(was.get("version"), now.get("version")):
        yield "safe", "The version number of the API changed."
    yield from specs.others(was, now, {"title", "summary", "description", "version"}, "the API")
    yield from specs.others(_with_webhooks(old), _with_webhooks(new), _KNOWN, "the API")


def _with_webhooks(document: Node) -> Node:
    """Read `x-webhooks` as `webhooks`, since before OpenAPI 3.1 they could only be an extension."""
    return {"webhooks": document.get("x-webhooks")} | document
