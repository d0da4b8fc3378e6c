"""`execute` for a model that reads trimmed text: what it copied back would feed stumps to later steps."""

from dataclasses import replace
from typing import Any

from router.agent.definitions import ToolDefinition
from router.exact import exactjson
from router.model.errors import InvalidArguments

_SHOWN = ("complete", "questions", "problems", "results")


def remembering(execute: ToolDefinition) -> ToolDefinition:
    """The tool, keeping unfinished executions whole on this side, so that the model passes only plans."""
    stopped: dict[str, dict[str, Any]] = {}

    def function(plan: dict[str, Any], answers: dict[str, Any] | None = None) -> dict[str, Any]:
        if "results" in plan:
            raise InvalidArguments("This is a result, not a plan.", hint="Pass the same plan again to carry on.")
        key = exactjson.content_hash(plan)
        execution = execute(stopped.get(key, plan), answers)
        if execution["complete"]:
            stopped.pop(key, None)
        else:
            stopped[key] = execution
        return {name: execution[name] for name in _SHOWN}

    return replace(
        execute,
        description=(
            'Runs a plan. Returns {"complete", "questions", "problems", "results": {step: [{"inputs", "data"}]}}. '
            "To carry on after a question or an approval, pass the same plan again, with "
            "answers={argument: option}. Ask the user if you cannot tell which option is meant."
        ),
        properties={**execute.properties, "plan": {"type": "object", "description": "What plan returned, unchanged."}},
        function=function,
    )
