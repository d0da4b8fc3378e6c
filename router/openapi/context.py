"""What the operations of one document share."""

from functools import cached_property

from router.openapi.inputs import InputReader
from router.openapi.lenient import Node, as_mapping
from router.openapi.refs import AZURE_PATHS, Resolver
from router.openapi.security import read_schemes, read_security
from router.openapi.servers import read_servers, swagger_servers
from router.openapi.shapes import Shapes
from router.openapi.template import PathTemplate

_METHODS = frozenset({"get", "put", "post", "delete", "options", "head", "patch", "trace", "query"})


def operations_in(path_item: Node) -> Node:
    """The operations of a path item as written, by upper-case method."""
    found = {key.upper(): node for key, node in path_item.items() if key.lower() in _METHODS}
    for method, node in as_mapping(path_item.get("additionalOperations")).items():
        if method.replace("-", "").isalpha() and method.isascii():
            found.setdefault(method.upper(), node)
    return found


class Context:
    def __init__(self, document: Node, dialect: str, dumped: bytes | None) -> None:
        self.document = document
        self.dialect = dialect
        """One of 2.0, 3.0, 3.1 and 3.2."""
        self.resolver = Resolver(document, dumped)
        self.shapes = Shapes(self.resolver)
        paths, azure = (self.resolver.mapping(document.get(key)) for key in ("paths", AZURE_PATHS))
        self.azure_paths = {path: item for path, item in azure.items() if path not in paths}
        self.paths = paths | self.azure_paths
        self.schemes = read_schemes(self.resolver)
        self.security = read_security(self.resolver.follow(document.get("security")), self.schemes)
        self.inputs = InputReader(self.resolver, self.schemes.values(), swagger=dialect == "2.0")
        declared = read_servers(self.resolver, document.get("servers"))
        self.servers = declared or swagger_servers(document, document.get("schemes"))

    def template(self, path: str) -> PathTemplate:
        """The query of an Azure key only tells operations apart, as a fragment does."""
        return PathTemplate.parse(path.replace("?", "#", 1) if path in self.azure_paths else path)

    @cached_property
    def twins(self) -> dict[str, list[str]]:
        """Path keys that differ only in their placeholders' names, which is forbidden and done anyway."""
        by_identity: dict[str, list[str]] = {}
        for path in self.paths:
            by_identity.setdefault(self.template(path).identity(), []).append(path)
        return {identity: sorted(paths) for identity, paths in by_identity.items() if len(paths) > 1}
