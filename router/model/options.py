"""What a caller may ask of one call, besides its arguments."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict, get_args

from pydantic import Field, ValidationError

from router.model.errors import InvalidArguments
from router.model.strict import Expression, Many, StrictModel, explain_errors
from router.model.units import DurationText, MoneyText

Preference = Literal["cheapest", "fastest", "most_reliable"]


class CallOptions(TypedDict, total=False):
    """The keyword arguments of `call_api`. `Options` says what each means."""

    timeout_s: float | None
    idempotency_key: str | None
    select: str | None
    max_pages: int | None
    continue_from: str | None
    prefer: Preference | None
    issuer: str | None
    first: str | None
    max_cost: str | None
    max_latency_ms: float | None
    max_data_delay: str | None
    licenses: Sequence[str] | None
    intent: str | None


class Options(StrictModel):
    """The options of one call, validated."""

    timeout_s: float | None = Field(default=None, ge=0, description="Shortens the call's deadline.")
    idempotency_key: str | None = Field(
        default=None, pattern=r"^[ -~]{1,255}$", description="A repeated call with this key returns the first result."
    )
    select: Expression | None = Field(default=None, description="JMESPath: the part of the reply to return.")
    max_pages: int | None = Field(default=None, ge=1, description="Lowers the manifest's bound on pages.")
    continue_from: str | None = Field(
        default=None, max_length=20_000, description="The `next` of the same call's earlier result: go on from there."
    )
    prefer: Preference = Field(default="cheapest", description="How to order a capability's providers.")
    issuer: str | None = Field(
        default=None, min_length=1, max_length=200, description="The only system to call, such as an account's bank."
    )
    first: str | None = Field(default=None, max_length=400, description="The provider to try first, by its id.")
    max_cost: MoneyText | None = Field(default=None, description="For one request, such as `0.01 USD`.")
    max_latency_ms: float | None = Field(
        default=None, ge=0, allow_inf_nan=False, description="Of the provider's expected latency."
    )
    max_data_delay: DurationText | None = Field(default=None, description="Such as `15 minutes`.")
    licenses: Many[str] | None = Field(default=None, description="The licences that are acceptable.")
    intent: str | None = Field(default=None, max_length=2000, description="What the call is for, for its approver.")


_DEFAULT = Options()


def check_options(given: Mapping[str, Any]) -> Options:
    """Validate a call's options, or raise InvalidArguments. An option that is None counts as absent."""
    stated = {name: value for name, value in given.items() if value is not None}
    try:
        return Options.model_validate(stated) if stated else _DEFAULT
    except ValidationError as error:
        hint = f"The options are {', '.join(Options.model_fields)}."
        raise InvalidArguments(f"An option is wrong: {explain_errors(error, Options)}", hint=hint) from None


def check_choice(value: object, literal: object, what: str) -> None:
    """Raise InvalidArguments unless the value is None or one that the `Literal` type allows."""
    if value is not None and value not in (allowed := get_args(literal)):
        raise InvalidArguments(f"{repr(value)[:60]} is not {what}.", hint=f"Write one of {', '.join(allowed)}.")


def check_page(limit: int, offset: int) -> None:
    """Raise InvalidArguments unless a database can take these as a query's limit and offset."""
    if not all(isinstance(number, int) and 0 <= number < 2**31 for number in (limit, offset)):
        raise InvalidArguments("`limit` and `offset` must be whole numbers from 0.", hint="Leave them out.")
