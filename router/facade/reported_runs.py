"""Recording the runs of a host's or a remote client's own model, as they report them. Nothing is verified."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from router.exact.exactjson import storable
from router.facade.context import details_of_answer, details_of_ask
from router.model.errors import InvalidArguments
from router.model.results import AnswerStatus, WriteMode

if TYPE_CHECKING:
    from router.facade.toolbox import Toolbox


def record_question(
    tools: "Toolbox", model: str | None, question: str | None, writes: WriteMode = "allow", *, by: str = "client"
) -> str:
    """Record the question that a host or a client says it is about to put to its model."""
    tools._context.admit("ask")
    return _record(tools, by, "ask", details_of_ask(model, writes), {"question": question})


def uuid_seed(tools: "Toolbox", question: str | None) -> str:
    """Return the seed for the UUIDs that the code of a client's model makes."""
    return tools._context.uuid_seed(storable(question))


def record_answer(
    tools: "Toolbox",
    model: str | None,
    outcome: str,
    steps: Sequence[str | None] | None,
    answer: Any,
    status: AnswerStatus = "answered",
    *,
    by: str = "client",
) -> str:
    """Record how it says that its run ended. An agent that was suspended meanwhile may still report it."""
    from router.client.connection import error_kinds

    if outcome != "ok" and all(outcome != kind.code for kind in error_kinds()):
        raise InvalidArguments("The outcome is not one that a run can have.", hint="Give `ok`, or an error's code.")
    if steps is None:
        return _record(tools, by, "answer", {"model": model, "left_out": True}, {}, outcome=outcome)
    personal = {"steps": steps, "answer": storable(answer)} if outcome == "ok" else {"steps": steps}
    return _record(tools, by, "answer", details_of_answer(model, status), personal, outcome=outcome)


def _record(
    tools: "Toolbox", by: str, kind: str, details: dict[str, Any], personal: dict[str, Any], **fields: Any
) -> str:
    if tools._context.run.id is None:
        raise InvalidArguments("A report needs the id of its run.", hint="Send `Router-Run-Id`, as with its calls.")
    return tools._context.record(kind, details | {"reported_by": by}, personal, **fields)
