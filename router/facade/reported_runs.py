"""Recording, on the server, the runs that a client's own model makes and reports."""

from collections.abc import Sequence
from typing import Any

from router.client.connection import error_kinds
from router.exact.exactjson import storable
from router.facade.toolbox import Toolbox
from router.model.errors import InvalidArguments


def record_question(tools: Toolbox, model: str, question: str | None) -> str:
    """Record the question that a client says it is about to put to its model."""
    tools._context.admit("ask")
    return _record(tools, "ask", {"model": model}, {"question": question})


def record_answer(tools: Toolbox, model: str, outcome: str, steps: Sequence[str | None] | None, answer: Any) -> str:
    """Record how a client says that its run ended. An agent that was suspended meanwhile may still report it."""
    if outcome != "ok" and all(outcome != kind.code for kind in error_kinds()):
        raise InvalidArguments("The outcome is not one that a run can have.", hint="Give `ok`, or an error's code.")
    if steps is None:
        return _record(tools, "answer", {"model": model, "left_out": True}, {}, outcome=outcome)
    personal = {"steps": steps, "answer": storable(answer)} if outcome == "ok" else {"steps": steps}
    return _record(tools, "answer", {"model": model}, personal, outcome=outcome)


def _record(tools: Toolbox, kind: str, details: dict[str, Any], personal: dict[str, Any], **fields: Any) -> str:
    if tools._context.run.id is None:
        raise InvalidArguments("A report needs the id of its run.", hint="Send `Router-Run-Id`, as with its calls.")
    return tools._context.record(kind, details | {"reported_by": "client"}, personal, **fields)
