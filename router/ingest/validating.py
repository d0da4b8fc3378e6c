"""Prance's verdict on a bundled document."""

from decimal import Decimal
from typing import Any

from prance import BaseParser, ValidationError

_LONGEST = 300


class _InMemory(BaseParser):
    """Takes a parsed document. Prance's own reading fetches, and its resolving parser inlines every reference."""

    def __init__(self, document: Any) -> None:
        super().__init__(spec_string="{}", lazy=True, backend="openapi-spec-validator")  # type: ignore[no-untyped-call]
        self.specification = document

    def validate(self) -> None:
        self._validate()  # type: ignore[no-untyped-call]


def first_fault(document: dict[str, Any]) -> str | None:
    """Prance stops at the first."""
    try:
        _InMemory(_closed(document)).validate()
    except ValidationError as error:
        cause: Any = error.__cause__ or error.__context__ or error
        where = ".".join(map(str, getattr(cause, "absolute_path", ())))
        said = f"The reference {cause.ref!r} leads nowhere" if hasattr(cause, "ref") else _short(cause)
        return f"`{where}`: {said}" if where else said
    except Exception as error:
        # Its backend fails in many ways on documents that the router reads well, and this is only advice.
        return f"The validator could not finish ({type(error).__name__}): {_short(error)}"
    return None


def _short(error: Exception) -> str:
    """The middle goes: the validator quotes a whole node, and then says what is wrong with it."""
    text = " ".join(str(getattr(error, "message", error)).split())
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST // 2]} … {text[-_LONGEST // 2 :]}"


def _closed(node: Any, key: str = "") -> Any:
    """A copy that names nothing to fetch. Bundling leaves examples, extensions and schemas' own ids as they are."""
    if isinstance(node, list):
        return [_closed(item) for item in node]
    if not isinstance(node, dict):
        return float(node) if isinstance(node, Decimal) else node
    copy = {name: _closed(value, name) for name, value in node.items() if not _leads_out(name, value)}
    if key == "discriminator" and isinstance(mapping := copy.get("mapping"), dict):
        copy["mapping"] = {
            tag: target if str(target).startswith("#") else f"#/components/schemas/{target}"
            for tag, target in mapping.items()
        }
    return copy


def _leads_out(key: str, value: Any) -> bool:
    if not isinstance(value, str):
        return False
    is_reference = key in ("$ref", "$dynamicRef") and not value.startswith("#")
    return is_reference or key == "$id" or (key == "id" and ":" in value)
