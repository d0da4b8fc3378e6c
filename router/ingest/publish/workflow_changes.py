"""What changed in a workflow's body, and which workflows a change to an API breaks."""

import difflib
from collections.abc import Iterator, Sequence
from typing import Any

from router.arazzo.definition import EXTENSION
from router.catalog import Revision
from router.catalog.ids import address_of
from router.exact import exactjson
from router.model.changes import Change, Impact
from router.openapi import Spec

_LOST_MAPPING = "The manifest's `provides`"


def body_changes(old: Spec | None, new: Spec) -> Iterator[Change]:
    """Yield each workflow that is new or runs differently. None is safe, since its body decides what is sent."""
    bodies = _bodies(new)
    before = _bodies(old) if old and bodies else {}
    for address, body in bodies.items():
        was, now = list(_lines(before.get(address, {}))), list(_lines(body))
        if body != before.get(address):
            patch = "\n".join(list(difflib.unified_diff(was, now, lineterm=""))[2:])
            head = "The workflow's body changes:" if address in before else "A new workflow:"
            yield Change(level="review", operation=address, message=f"{head}\n{patch}")


def broken_workflows(revision: Revision, api: str, changes: Sequence[Change]) -> Impact:
    """Name the served workflows of other APIs that use, however indirectly, an operation with a breaking change."""
    breaking = {
        change.operation
        for change in changes
        # A step calls an operation itself, so it does not depend on the capabilities that this provides.
        if change.level == "breaking" and not (change.inferred or change.message.startswith(_LOST_MAPPING))
    }
    causes = {}
    for workflow in revision.workflows if breaking else ():
        steps = (step.operation for step in revision.steps_of(workflow).values() if step)
        used = [step.id for step in steps if step.api == api and not breaking.isdisjoint({None, address_of(step)})]
        if used and workflow.api != api:
            causes[workflow.id] = ", ".join(used)
    broken = tuple(f"The workflow {name}, which uses {used}." for name, used in causes.items())
    return Impact(broken=broken, workflows=tuple(causes))


def _bodies(spec: Spec) -> dict[str, Any]:
    return {address_of(op): op.extensions[EXTENSION] for op in spec.operations() if EXTENSION in op.extensions}


def _lines(value: Any, path: str = "") -> Iterator[str]:
    """Write a body with one value on each line, so that a changed line says which step it belongs to."""
    if isinstance(value, dict) and value:
        for key, part in value.items():
            is_unset = part in (None, "", [], {}) and not (".arguments" in path or key == "value")
            if key == "code" and not path and part:
                yield from (f"code: {line}" for line in part.splitlines())
            elif not is_unset:
                yield from _lines(part, f"{path}.{key}" if path else key)
    elif isinstance(value, list) and value:
        for index, part in enumerate(value):
            is_step = path in ("steps", "depends_on")
            yield from _lines(part, f"{path}.{part['id']}" if is_step else f"{path}[{index}]")
    elif path:
        yield f"{path}: {exactjson.text(value)}"
