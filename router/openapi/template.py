"""A key of `paths`, taken apart."""

import re
from dataclasses import dataclass
from urllib.parse import unquote_plus

PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
_QUERY_EXPANSION = re.compile(r"\{[?&][^{}]*\}")


@dataclass(frozen=True, slots=True)
class PathTemplate:
    """Authors add `?fixed=query` or `#fragment` to tell apart operations that share a path."""

    path: str
    query: tuple[str, ...]
    """Each `name=value` as written."""
    fragment: str

    @classmethod
    def parse(cls, key: str) -> "PathTemplate":
        rest, _, fragment = _QUERY_EXPANSION.sub("", key.strip()).partition("#")
        path, _, query = rest.partition("?")
        pairs = tuple(pair for pair in query.split("&") if pair) if query else ()
        return cls(path if path.startswith("/") else f"/{path}", pairs, fragment)

    def identity(self) -> str:
        """The same for two keys that differ only in placeholder names or the order of the fixed query."""
        query = "?" + "&".join(sorted(self.query)) if self.query else ""
        return PLACEHOLDER.sub("{}", self.path + query) + (self.fragment and f"#{self.fragment}")

    def fixed_values(self) -> dict[str, str]:
        """The query values that the key settles, decoded."""
        pairs = (pair.partition("=") for pair in self.query if "{" not in pair)
        return {unquote_plus(name): unquote_plus(value) for name, _, value in pairs if value}


def parameter_name(placeholder: str) -> str:
    """Gateways mark a placeholder that spans segments as `{name+}` or `{+name}`."""
    return placeholder.strip("+* ")
