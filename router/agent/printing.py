"""A `print` for the sandbox that has the host trim large data by its structure."""

from typing import Any

from router.agent.output import Output
from router.agent.values import as_data
from router.exact import exactjson
from router.exact.trimming import trimmed
from router.model.errors import InvalidArguments

HOST_FUNCTION = "_shortened"
_VALUE_CHARS = 6500
_LEAST_CHARS = 900

# Each trim is a request to the host. Their number is capped, so that printing in a loop cannot end a run.
PRELUDE = f"""
def _trimming(write, trims):
    def is_large(value):
        is_json = isinstance(value, str) and value[:1] in ("[", "{{")
        return (is_json or isinstance(value, (dict, list, tuple, bytes))) and len(str(value)) > {_VALUE_CHARS}

    def print(*values, **options):
        values = list(values)
        large = [index for index, value in enumerate(values) if is_large(value)]
        for index in large:
            if trims:
                trims.pop()
                try:
                    values[index] = {HOST_FUNCTION}(values[index], len(large))
                except Exception:
                    pass
        write(*values, **options)

    return print

print = _trimming(print, [None] * 100)
"""


def shortened(output: Output, value: Any, among: Any = 1) -> str:
    """As JSON that fits its share of the room left in a step's output. Raises InvalidArguments if it is not data."""
    room = min(max(output.room - 100, _LEAST_CHARS), _VALUE_CHARS)
    share = room // among if isinstance(among, int) and among > 0 else room
    try:
        data = exactjson.loads(value) if isinstance(value, str) else as_data(value)
        return exactjson.text(trimmed(data, share))
    except ValueError:
        raise InvalidArguments("The value is not JSON.") from None
