"""The agent's tools, defined once and for no framework: a name, a JSON Schema, and plain data in and out."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from types import MethodType
from typing import Any

from router.agent.files import Files
from router.agent.finding import FOUND_TOKENS
from router.agent.functions import ToolFunctions
from router.agent.values import as_data
from router.exact import exactjson
from router.exact.trimming import trimmed
from router.model.errors import InvalidArguments, RouterError
from router.model.tools import Tools

_PYTHON_TYPES = {"string": str, "integer": int, "boolean": bool, "object": dict, "array": list}
_DETAIL_CHARS = 2000


@dataclass(frozen=True, kw_only=True)
class ToolDefinition:
    """One tool. Calling it checks the arguments and runs it; every failure is a `RouterError`."""

    name: str
    description: str
    properties: Mapping[str, Mapping[str, Any]]
    """The JSON Schema of each parameter. The function gives their order and defaults."""
    function: Callable[..., Any]
    read_only: bool = True
    """False if calling it can change something at a provider."""
    brief: str | None = None
    """A shorter description for the code agent's prompt, which explains what the tools have in common only once."""

    @property
    def schema(self) -> dict[str, Any]:
        """The JSON Schema of its arguments, as one object."""
        return {
            "type": "object",
            "properties": deepcopy({name: dict(schema) for name, schema in self.properties.items()}),
            "required": self.required,
            "additionalProperties": False,
        }

    @property
    def required(self) -> list[str]:
        """The parameters that have no default."""
        parameters = inspect.signature(self.function).parameters.values()
        return [parameter.name for parameter in parameters if parameter.default is parameter.empty]

    @property
    def usage(self) -> str:
        """Such as `find_tools(needs, limit=8)`."""
        parameters = inspect.signature(self.function).parameters.values()
        return f"{self.name}({', '.join(str(p.replace(annotation=p.empty)) for p in parameters)})"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        hint = f"Write {self.usage}."
        try:
            given = inspect.signature(self.function).bind(*args, **kwargs).arguments
        except TypeError as error:
            raise InvalidArguments(f"{self.name}: {error}.", hint=hint) from None
        values = {name: as_data(v) for name, v in given.items() if v is not None or name in self.required}
        for name, value in values.items():
            expected = _PYTHON_TYPES[self.properties[name]["type"]]
            if expected is list and isinstance(value, str):
                values[name] = [value]
            elif expected is dict and isinstance(value, str):
                values[name] = self._parsed_object(name, value)
            elif type(value) is not expected:
                raise InvalidArguments(f"{self.name}: `{name}` must be of type {expected.__name__}.", hint=hint)
        return self.function(**values)

    def _parsed_object(self, name: str, text: str) -> dict[str, Any]:
        """Read JSON text. Gemini has no free-form objects, so some bindings declare such a parameter as a string."""
        with suppress(ValueError):
            if isinstance(parsed := exactjson.loads(text.strip() or "{}"), dict):
                return parsed
        message = f"{self.name}: `{name}` must be of type dict, or the JSON text of one."
        raise InvalidArguments(message, hint=f"Write {self.usage}.")


_NAME = {"type": "string", "description": "An operation's id or a capability's name."}
_APPROVAL_ID = {"type": "string", "description": "From the approval_required error."}
_TOOLS = (
    ToolDefinition(
        name="find_tools",
        description=(
            "Finds operations. Give one short, generic phrase for each thing you need, without names, ids or "
            'figures: ["latest stock price", "company news"]. Returns {"confident", "candidates": '
            '[{"name", "summary", "effect", "capabilities", "why"}]}, best first, '
            'some with "alternatives" or "prerequisite_of"; and any "processes", which set an order of calls. '
            'A "signature" is enough to call it. If confident is false, reword the need, or browse.'
        ),
        brief="One short, generic phrase for each need, with no names, ids or figures. Best candidates first.",
        properties={
            "needs": {"type": "array", "items": {"type": "string"}, "description": "One phrase for each need."},
            "limit": {"type": "integer", "description": "The most candidates to return."},
        },
        function=ToolFunctions.find_tools,
    ),
    ToolDefinition(
        name="browse_catalog",
        description="Lists the domains; given a domain, its APIs; given an API, its operations.",
        brief="Lists what there is.",
        properties={
            "domain": {"type": "string", "description": "A domain from the first list."},
            "api": {"type": "string", "description": "An API's name."},
            "offset": {"type": "integer", "description": "The last page's next_offset."},
        },
        function=ToolFunctions.browse_catalog,
    ),
    ToolDefinition(
        name="describe_tool",
        description=(
            "Returns text that says what an operation or a capability takes and gives. "
            "Where the text says that a part was left out, pass its path to see it."
        ),
        brief="All that it takes and gives, as text.",
        properties={
            "name": _NAME,
            "path": {"type": "string", "description": "One part of a large schema."},
        },
        function=ToolFunctions.describe_tool,
    ),
    ToolDefinition(
        name="call_api",
        description=(
            "Calls an operation or a capability. Arguments are one dict: parameters by name, a request "
            'body under "body". Returns '
            '{"data", "status", "headers", "operation", "audit_id", "notes", "complete"}: '
            "data is the reply, or the part that select (JMESPath) names; complete is false if pages are unread. "
            "For a write, say why in intent."
        ),
        brief=(
            'arguments is one dict, with any request body under "body". Returns {"data": the reply, "complete", '
            '"next"}. issuer is the bank that an id came from. For a write, say why in intent.'
        ),
        properties={
            "name": _NAME,
            "arguments": {"type": "object", "description": 'Parameters by name; the body under "body".'},
            "select": {"type": "string", "description": "JMESPath: the part of the reply to return."},
            "issuer": {"type": "string", "description": "The bank that an id came from, or that is to pay."},
            "continue_from": {"type": "string", "description": 'The same call\'s last "next", to read on.'},
            "intent": {"type": "string", "description": "Why this write is made, for whoever must approve it."},
        },
        function=ToolFunctions.call_api,
        read_only=False,
    ),
    ToolDefinition(
        name="plan",
        description=(
            "Finds the chain of calls from known values to the capabilities or operations wanted: "
            'plan(["PriceTick"], {"company_name": "Acme"}). Calls nothing. Returns a plan with "steps" and "cost".'
        ),
        brief='Chains calls from known values: plan(["PriceTick"], {"company_name": "Acme"}).',
        properties={
            "want": {"type": "array", "items": {"type": "string"}, "description": "Capabilities or operations."},
            "have": {"type": "object", "description": "Known values, by the names of inputs."},
            "prefer": {"type": "string", "enum": ["cheapest", "fastest"], "description": "What to aim for."},
        },
        function=ToolFunctions.plan,
    ),
    ToolDefinition(
        name="execute",
        description=(
            'Runs a plan. Returns {"complete", "results": {step: [{"inputs", "data"}]}, "problems", "questions"}. '
            "To carry on after a question or an approval, pass that whole result back, with "
            "answers={argument: option}. Ask the user if you cannot tell which option is meant."
        ),
        brief=(
            'Runs a plan. Returns {"complete", "results": {step: [{"inputs", "data"}]}, "problems", "questions"}. '
            "To carry on, pass that back, with answers={argument: option}."
        ),
        properties={
            "plan": {"type": "object", "description": "What plan or execute returned, unchanged."},
            "answers": {"type": "object", "description": "One of a question's options, by its argument."},
        },
        function=ToolFunctions.execute,
        read_only=False,
    ),
    ToolDefinition(
        name="resume",
        description="Makes a call that a person has since approved. Returns what call_api does.",
        brief="Makes a call that has since been approved.",
        properties={"approval_id": _APPROVAL_ID},
        function=ToolFunctions.resume,
        read_only=False,
    ),
    ToolDefinition(
        name="approval_status",
        description='Returns the "state" of your approval.',
        brief='Returns its "state".',
        properties={"approval_id": _APPROVAL_ID},
        function=ToolFunctions.approval_status,
    ),
    ToolDefinition(
        name="matches",
        description="Keeps the [Name:…] tokens that hide the user's words. Use any token whole, as its value.",
        brief="Keeps those of a list of tokens whose hidden values have these words of the user's.",
        properties={
            "values": {"type": "array", "items": {"type": "string"}, "description": "Tokens from replies."},
            "words": {"type": "string", "description": "Whole words that the user wrote, such as a name."},
        },
        function=ToolFunctions.matches,
    ),
)
"""Each function is unbound until `define_tools` gives it a run's `ToolFunctions`."""


def define_tools(
    tools: Tools,
    *,
    remaining_s: Callable[[], float | None] = lambda: None,
    question: str | None = None,
    found_tokens: int = FOUND_TOKENS,
    files: Files | None = None,
) -> tuple[ToolDefinition, ...]:
    """Define the tools of one run. `remaining_s` gives each call its deadline, and `question` is the user's.

    `found_tokens` bounds what one `find_tools` returns. `files` is for handles that must outlast these tools.
    """
    functions = ToolFunctions(tools, remaining_s, question, found_tokens, files or Files())
    return tuple(replace(tool, function=MethodType(tool.function, functions)) for tool in _TOOLS)


def error_text(error: RouterError) -> str:
    """Render a failure as JSON for a model: code, message and hint first, then the details, each trimmed."""
    essentials = {"code": error.code, "message": error.message, "hint": error.hint}
    try:
        details = {name: _detail(name, value) for name, value in error.details.items()}
        if (body := details.get("body")) is not None:
            # A model pays for every copy of the provider's reply.
            essentials["message"] = error.message.removesuffix(f" It said: {exactjson.text(body)}")
            if error.details.get("partial") == error.details["body"]:
                del details["partial"]
        return exactjson.text(essentials | details)
    except (TypeError, ValueError, RecursionError):
        return exactjson.text(essentials)


def _detail(name: str, value: Any) -> Any:
    # A provider's body is plain already, and may be large or bytes. It goes under its name for the paths in notes.
    return trimmed({name: value if name == "body" else exactjson.plain(value)}, _DETAIL_CHARS)[name]
