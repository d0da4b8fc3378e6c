"""Names the kinds of API description that the router cannot take, so that none is mistaken for something else."""

import re

from router.exact.text import decode_text

HINT = "Describe the operations in OpenAPI, or under `endpoints` in a manifest."

_WSDL, _PROTO = "a WSDL file (SOAP)", "a .proto file (gRPC)"
_BY_ENDING = {".wsdl": _WSDL, "?wsdl": _WSDL, "?singlewsdl": _WSDL, ".proto": _PROTO}
_BY_ENDING |= {".raml": "a RAML file", ".apib": "an API Blueprint file", ".wadl": "a WADL file"}
_WSDL_ROOT = re.compile(r"<(\w+:)?(definitions|description)\s[^>]*/wsdl")
_PROTO_SYNTAX = re.compile(r"""^syntax\s*=\s*["']proto[23]["']\s*;""", re.MULTILINE)


def unsupported_kind(location: str, data: bytes = b"") -> str | None:
    """Return what a file is, such as `a WSDL file (SOAP)`, if its first lines or its name show it to be unsupported."""
    start = decode_text(data[:16_384], "ignore")
    if start.lstrip().startswith("<") and _WSDL_ROOT.search(start):
        return _WSDL
    if _PROTO_SYNTAX.search(start):
        return _PROTO
    if re.search(r"""(?m)\A\s*{|^["']?(openapi|swagger|spec)["']?\s*:""", start):
        return None
    return next((kind for ending, kind in _BY_ENDING.items() if location.lower().endswith(ending)), None)
