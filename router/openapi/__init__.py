"""Reads OpenAPI documents leniently, and builds requests that follow the specification exactly.

To read a spec: `parse_document`, `apply_overlay`, `bundle`, and then `Spec`, which lists each `OperationSpec`.
To call an operation: `coerce_arguments`, `build_request`, and then `decode_reply`.
"""

from router.openapi.bundling import bundle
from router.openapi.coercion import coerce_arguments
from router.openapi.describe import describe_operation
from router.openapi.diffing import diff
from router.openapi.document import is_spec, parse_document
from router.openapi.operation import OperationSpec
from router.openapi.overlay import apply_overlay
from router.openapi.reply import decode_reply
from router.openapi.request import build_request
from router.openapi.spec import Spec
from router.openapi.values import HttpRequest, Link, Parameter, RequestBody, SecurityScheme

__all__ = [
    "HttpRequest",
    "Link",
    "OperationSpec",
    "Parameter",
    "RequestBody",
    "SecurityScheme",
    "Spec",
    "apply_overlay",
    "build_request",
    "bundle",
    "coerce_arguments",
    "decode_reply",
    "describe_operation",
    "diff",
    "is_spec",
    "parse_document",
]
