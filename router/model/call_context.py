"""What policy knows of a call beyond its caller, its operation and its facts."""

from collections.abc import Set
from dataclasses import dataclass

from router.model.errors import InvalidArguments
from router.model.personal import require_class


@dataclass(frozen=True, kw_only=True)
class CallContext:
    """What a call's run has read so far, and which personal classes its request carries."""

    classifications: Set[str] = frozenset()
    """Rules read them as `context.run.classifications`."""
    apis: Set[str] = frozenset()
    """Rules read them as `context.run.apis`."""
    carries: Set[str] = frozenset()
    """Rules read them as `context.carries`."""

    def __post_init__(self) -> None:
        for name in ("classifications", "apis", "carries"):
            texts = getattr(self, name)
            if not isinstance(texts, Set | list | tuple) or not all(isinstance(text, str) for text in texts):
                raise InvalidArguments(f"A call context's {name} must be a set of names.")
            object.__setattr__(self, name, frozenset(texts))
        for name in sorted(self.carries):
            require_class(name)

    def __or__(self, other: "CallContext") -> "CallContext":
        return CallContext(
            classifications=self.classifications | other.classifications,
            apis=self.apis | other.apis,
            carries=self.carries | other.carries,
        )


EMPTY_CONTEXT = CallContext()
