"""Works out a JSON Schema from example values. The schema holds their shape, and none of the values."""

import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number", Decimal: "number"}
_FORMATS = {
    "date": re.compile(r"\d{4}-\d\d-\d\d"),
    "date-time": re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)"),
}


def schema_of(samples: Sequence[Any], is_data: Callable[[str], bool] = lambda key: False) -> dict[str, Any]:
    """Return a schema that all the samples fit. A key that `is_data`, such as an id, is not taken for a field's name.

    Examples cannot show that a field is required, or that a number is always whole, so the schema says neither.
    """
    types = sorted({_TYPES[type(sample)] for sample in samples if sample is not None})
    if not types:
        return {}
    types += ["null"] if any(sample is None for sample in samples) else []
    schema: dict[str, Any] = {"type": types[0] if len(types) == 1 else types}
    fields: dict[str, list[Any]] = {}
    for sample in samples:
        for key, value in sample.items() if isinstance(sample, dict) else ():
            fields.setdefault(key, []).append(value)
    if named := {key: schema_of(values, is_data) for key, values in fields.items() if not is_data(key)}:
        schema["properties"] = named
    if "array" in types:
        schema["items"] = schema_of([item for sample in samples if type(sample) is list for item in sample], is_data)
    texts = [sample for sample in samples if isinstance(sample, str)]
    for name, pattern in _FORMATS.items():
        if texts and all(map(pattern.fullmatch, texts)):
            schema["format"] = name
    return schema
