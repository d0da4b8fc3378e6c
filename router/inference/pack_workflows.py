"""Fits the Arazzo workflows of a standard's pack to one bank's paths and parameters."""

from collections.abc import Iterator
from typing import Any

from router.inference.api import Api
from router.inference.packs import ANY_VARIABLE, VARIABLE, declared, follows, segments
from router.model.errors import InvalidManifest
from router.openapi import OperationSpec
from router.openapi.refs import escape_token, tokens_of

_Step = dict[str, Any]


def workflows_for(api: Api, name: str) -> dict[str, Any] | None:
    """Return an Arazzo document of the workflows whose every step the API has, or None if there are none."""
    workflows: dict[str, Any] = {}
    standards = []
    # An expression cannot name a source that has a dot in its name. With one source, it need not.
    source = "" if "." in name else f"{{$sourceDescriptions.{name}.url}}"
    for pack in (pack for pack in api.packs if pack.workflows and follows(api, pack)):
        for workflow in pack.workflows:
            try:
                steps = [_fitted(api, source, step) for step in workflow["steps"]]
                if all(steps) and workflow["workflowId"] not in workflows:
                    workflows[workflow["workflowId"]] = workflow | {"steps": steps}
                    standards.append(pack.name)
            except (LookupError, TypeError, AttributeError, ValueError) as error:
                raise InvalidManifest(
                    f"A workflow of the pack {pack.name} is not well formed ({type(error).__name__}: {error}).",
                    hint="Give it a `workflowId`, and `steps` with an `operationPath`. See docs/reference/packs.md.",
                ) from None
    if not workflows:
        return None
    return {
        "arazzo": "1.0.1",
        "info": {"title": f"{' and '.join(dict.fromkeys(standards))} workflows for {name}", "version": "1"},
        "sourceDescriptions": [{"name": name, "url": name, "type": "openapi"}],
        "workflows": list(workflows.values()),
    }


def _fitted(api: Api, source: str, step: _Step) -> _Step | None:
    """Return a step as it is written for this API, or None if no one operation is the one that it means."""
    _, path, method = tokens_of(step["operationPath"].partition("#")[2])
    found = sorted(_candidates(api, step, method.upper(), path), key=_looseness)
    if not found or (found[1:] and _looseness(found[0]) == _looseness(found[1])):
        return None
    operation = found[0]
    fitted = {key: value for key, value in step.items() if key != "x-fields"}
    fitted["operationPath"] = f"{source}#/paths/{escape_token(operation.path)}/{method}"
    if "parameters" in step:
        fitted["parameters"] = list(_parameters(step, path, operation))
    if replacements := step.get("requestBody", {}).get("replacements"):
        kept = [one for one in replacements if declared(api, operation, _field_at(one["target"]))]
        fitted["requestBody"] = step["requestBody"] | {"replacements": kept}
    return fitted


def _candidates(api: Api, step: _Step, method: str, path: str) -> Iterator[OperationSpec]:
    """Yield the operations whose path ends as the step's does. A bank may spell out what the step gives as a value."""
    given = {f"{{{one['name']}}}": str(one["value"]).lower() for one in step.get("parameters", ())}
    allowed = [{segments(part)[0], given.get(part)} for part in path.split("/") if part]
    for operation in api.operations.values():
        ending = segments(operation.path)[-len(allowed) :]
        if (
            (operation.method, len(ending)) == (method, len(allowed))
            and all(part in choices for part, choices in zip(ending, allowed, strict=True))
            and all(declared(api, operation, field) for field in step.get("x-fields", ()))
        ):
            yield operation


def _looseness(operation: OperationSpec) -> tuple[int, int]:
    parts = segments(operation.path)
    return parts.count(ANY_VARIABLE), len(parts)


def _parameters(step: _Step, path: str, operation: OperationSpec) -> Iterator[dict[str, Any]]:
    """Give each path parameter the bank's name for it, and leave out those that the bank's path spells out."""
    ours, theirs = (reversed(text.strip("/").split("/")) for text in (path, operation.path))
    places = dict(zip(ours, theirs, strict=False))
    for parameter in step["parameters"]:
        if parameter.get("in") != "path":
            yield parameter
        elif variable := VARIABLE.match(places[f"{{{parameter['name']}}}"]):
            yield parameter | {"name": variable[1]}


def _field_at(pointer: str) -> str:
    return "body" + "".join("[]" if token.isdigit() else f'."{token}"' for token in tokens_of(pointer))
