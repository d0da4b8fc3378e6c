"""What differs between kinds of API, behind one protocol.

Every source is described to the rest of the router by an OpenAPI document, which is generated on load if need be.
Such a document names its format, and `format_of` returns the code that speaks it.
"""

from functools import cache
from importlib import import_module

from router.formats.protocol import PARTIAL, Format, Generated, Mark, Reading, Send, ServerConnection, named_arguments
from router.openapi import OperationSpec, Spec
from router.openapi.inputs import FORMAT_KEY

__all__ = [
    "FORMAT_KEY",
    "OPENAPI",
    "PARTIAL",
    "Format",
    "Generated",
    "Mark",
    "Reading",
    "Send",
    "ServerConnection",
    "format_named",
    "format_of",
    "named_arguments",
]

OPENAPI = Format()
_MODULES = {
    "graphql": "router.formats.graphql",
    "mcp": "router.formats.mcp",
}
"""Each has a `FORMAT`, and is imported when an API first needs it."""


@cache
def format_named(name: str) -> Format:
    found: Format = import_module(_MODULES[name]).FORMAT
    return found


def format_of(described: Spec | OperationSpec) -> Format:
    name = described.context.document.get(FORMAT_KEY)
    return format_named(name) if isinstance(name, str) and name in _MODULES else OPENAPI
