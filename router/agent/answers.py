"""The type that the host wants an answer in."""

from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from router.exact import exactjson
from router.model.errors import InvalidArguments

_MISFITS_TOLD = 10


class AnswerType:
    """Anything that pydantic can validate; None takes every answer as it is."""

    def __init__(self, wanted: Any) -> None:
        try:
            self._adapter: TypeAdapter[Any] | None = None if wanted is None else TypeAdapter(wanted)
            self.schema = exactjson.text(self._adapter.json_schema()) if self._adapter else None
        except (PydanticUserError, TypeError, NameError, SyntaxError):
            raise InvalidArguments(
                "`answer_type` is not a type that has a JSON Schema.",
                hint="Pass a pydantic model, a dataclass, a TypedDict, or a type such as list[str].",
            ) from None

    def validate(self, answer: Any) -> Any:
        """The answer as the wanted type. Raises InvalidArguments, naming each misfit."""
        try:
            return self._adapter.validate_python(answer) if self._adapter else answer
        except ValidationError as error:
            misfits = [f"{'.'.join(map(str, one['loc'])) or 'answer'}: {one['msg']}" for one in error.errors()]
            raise InvalidArguments(
                f"The answer does not fit its type. {'; '.join(misfits[:_MISFITS_TOLD])}.",
                hint="Correct the value and call final_answer again. Do not repeat the calls that gave it.",
            ) from None
