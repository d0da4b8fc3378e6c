"""The base class of everything that people write by hand, and plain words for their mistakes."""

from collections.abc import Iterator
from typing import Annotated, Any, TypeVar, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError

from router.exact import paths
from router.model.errors import did_you_mean

T = TypeVar("T")


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Many = Annotated[tuple[T, ...], BeforeValidator(_listed)]
"""A list, of which a single item may be written without brackets."""
Expression = Annotated[str, AfterValidator(paths.check)]
"""Text that compiles as JMESPath."""


class StrictModel(BaseModel):
    """An immutable model that refuses keys that it does not know."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


def explain_errors(error: ValidationError, model: type[BaseModel]) -> str:
    """Name each key that is wrong, and why. Values are left out: one may be a misplaced secret."""
    problems = []
    for problem in error.errors(include_input=False)[:8]:
        where = " > ".join(str(part) for part in problem["loc"])
        if problem["type"] == "extra_forbidden":
            key, known = str(problem["loc"][-1]), list(_keys(model))
            advice = " It belongs at another level." if key in known else did_you_mean(key, known)
            problems.append(f"unknown key `{where}`.{advice}")
        elif problem["type"] == "missing":
            problems.append(f"`{where}` is required.")
        else:
            message = problem["msg"].removeprefix("Value error, ").rstrip(".")
            problems.append(f"`{where}`: {message}." if where else f"{message}.")
    return " ".join(problems)


def _keys(annotation: Any) -> Iterator[str]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield name
            yield from _keys(field.annotation)
    for argument in get_args(annotation):
        yield from _keys(argument)
