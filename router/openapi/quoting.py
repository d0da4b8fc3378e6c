"""One spelling for the values of a spec that people write with and without quotes, so that quoting is no change."""

from decimal import Decimal

from router.exact import exactjson
from router.openapi.lenient import Node, as_flag
from router.openapi.refs import mappings_under

_FLAGS = frozenset(
    {"required", "deprecated", "explode", "allowReserved", "allowEmptyValue", "attribute", "wrapped"}
    | {"nullable", "x-nullable", "readOnly", "writeOnly", "uniqueItems", "exclusiveMinimum", "exclusiveMaximum"}
)


def with_text_versions(spec: Node) -> Node:
    """With `swagger: 2.0` and `version: 1.10` as the text that they stand for."""

    def as_text(node: Node, *keys: str) -> Node:
        return node | {key: str(node[key]) for key in keys if type(node.get(key)) in (int, Decimal)}

    info = {"info": as_text(spec["info"], "version")} if isinstance(spec.get("info"), dict) else {}
    return as_text(spec, "openapi", "swagger") | info


def with_plain_flags(spec: Node, dumped: bytes) -> tuple[Node, bytes]:
    """Both with `required: "false"` and its like as booleans. Its JSON is searched, to spare most specs a walk."""
    if not any(_has_quoted_flag(dumped, ending) for ending in (b'":"false"', b'":"true"')):
        return spec, dumped
    # A copy in which no part is shared: a YAML alias may repeat a schema as an example.
    spec = exactjson.loads(dumped)
    for node in mappings_under(spec):
        node.update({key: as_flag(node[key]) for key in _FLAGS.intersection(node) if node[key] in ("true", "false")})
    return spec, exactjson.dumps(spec)


def _has_quoted_flag(dumped: bytes, ending: bytes) -> bool:
    at = 0
    while (at := dumped.find(ending, at + 1)) > 0:
        if dumped[dumped.rfind(b'"', 0, at) + 1 : at].decode() in _FLAGS:
            return True
    return False
