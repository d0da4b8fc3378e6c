"""The manifest: what a spec does not say about an API. docs/reference/manifest.md describes each key.

Each class adds keys to the one that it stands under:

    OperationConfig          keys that an API passes down to its operations
      FullOperationConfig    plus those that only one operation can have
      ManifestDefaults       plus those that only a whole API can have
        Manifest             plus the API's name, its spec and its `operations`
"""

import re
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Annotated, Any, Literal, Self
from urllib.parse import urljoin, urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from router.config import cron
from router.config.access import AccessConfig, check_each, check_url, in_environment
from router.model.personal import PersonalClass, check_class, check_path
from router.model.results import Effect
from router.model.strict import Expression, Many, StrictModel
from router.model.units import Duration, DurationText, MoneyText, RateText

FailureKind = Literal["no_data", "throttled", "unauthorized", "invalid", "unavailable"]
NO_CURRENCY = "XXX"
"""The code that ISO 4217 keeps for no currency. A fact has it when the request does not say which."""


def check_name(name: str) -> str:
    if not re.fullmatch(r"[^/@\s](?:[^/@]{0,198}[^/@\s])?", name) or not name.isprintable():
        raise ValueError('a name has 1 to 200 printable characters, and no "/" or "@"')
    return name


def _origin(text: str) -> str:
    if urlsplit(text := check_url(text)).path:
        raise ValueError("an origin has no path; use `server` to replace the base path too")
    return text


def _folded(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _iso_date(value: Any) -> Any:
    """Pydantic would read a number as seconds since 1970."""
    if not re.match(r"\d{4}-\d\d-\d\d", text := str(value).strip()):
        raise ValueError("write the date as year-month-day, such as `2031-03-24`")
    return text


def _sha256(text: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{64}", text := text.strip().lower().removeprefix("sha256:")):
        raise ValueError("write the 64 hexadecimal digits of a SHA-256 hash")
    return text


Name = Annotated[str, AfterValidator(check_name)]
_PersonalPath = Annotated[str, AfterValidator(check_path)]
_PersonalMark = Annotated[PersonalClass | Literal[False], BeforeValidator(check_class)]


class FailureRule(StrictModel):
    """A rule that recognises a failed reply whose status hides or misstates the failure."""

    kind: Annotated[FailureKind, BeforeValidator(_folded)]
    when: Expression | None = None
    status: Many[int] = ()
    text: str | None = None

    @model_validator(mode="after")
    def _has_a_condition(self) -> Self:
        if not (self.when or self.status or self.text):
            raise ValueError("give `when`, `status` or `text`")
        return self


class Provision(StrictModel):
    """How one operation serves one capability."""

    arguments: dict[str, Any] = Field(default_factory=dict)
    each: Expression | None = None
    result: dict[str, Expression]


class Fact(StrictModel):
    """A typed value, drawn from a call's arguments, for policy and audit."""

    money: Expression | None = None
    currency: Expression | None = None
    string: Expression | None = None
    integer: Expression | None = None
    boolean: Expression | None = None
    minor_units: bool = False
    """The amount is a whole number of the currency's smallest unit, such as cents."""
    optional: bool = False
    """A call that gives no value has no such fact, and is not denied for that."""
    batch: str | None = Field(default=None, pattern=r"^body(\.[A-Za-z_][A-Za-z0-9_]*)+$")
    """A list that the body may hold, whose items are each shaped like the body. Their amounts add to its own."""

    def in_batch(self, expression: str) -> str:
        """Return the expression that reads the same field from each item of the batch."""
        return f"{self.batch}[].{expression.removeprefix('body.')}"

    @property
    def expressions(self) -> list[str]:
        own = [path for path in (self.money, self.currency, self.string, self.integer, self.boolean) if path]
        return [*own, *map(self.in_batch, own)] if self.batch else own

    @model_validator(mode="after")
    def _has_one_type(self) -> Self:
        if sum(path is not None for path in (self.money, self.string, self.integer, self.boolean)) != 1:
            raise ValueError("give exactly one of `money`, `string`, `integer` and `boolean`")
        if (self.money is None) != (self.currency is None):
            raise ValueError("`money` and `currency` go together")
        if self.minor_units and self.money is None:
            raise ValueError("`minor_units` is only for `money`")
        in_body = (re.fullmatch(r"body(\.\w+)+", path or "") for path in (self.money, self.currency))
        if self.batch and not all(in_body):
            raise ValueError("`batch` needs `money` and `currency` to be fields of the body, such as `body.amount`")
        return self


class CustomerPlaces(StrictModel):
    """Where a call names the customers that it is about. Each expression gives an id, or a list of them."""

    arguments: Many[Expression] = ()
    reply: Many[Expression] = ()


class Pagination(StrictModel):
    """How a list continues on further pages."""

    style: Annotated[Literal["cursor", "page", "offset", "link"], BeforeValidator(_folded)]
    items: str | None = None
    """The keys that lead to the list, joined by dots; None if the reply is the list."""
    argument: str | None = None
    next: Expression | None = None
    next_header: str | None = Field(default=None, pattern=r"^[A-Za-z0-9_.-]+$")
    """The reply's header that holds the next cursor or link, in place of `next`."""
    more: Expression | None = None
    total_pages: Expression | None = None
    total_items: Expression | None = None
    first_page: int = 1
    max_pages: int = Field(default=10, ge=1, le=1000)

    @model_validator(mode="after")
    def _fits_its_style(self) -> Self:
        if (self.style == "link") != (self.argument is None):
            raise ValueError("every style but `link` names its `argument`")
        if self.style == "cursor" and self.next is None and self.next_header is None:
            raise ValueError("a cursor needs `next`, its place in the reply, or `next_header`")
        if self.next and self.next_header:
            raise ValueError("give `next` or `next_header`, not both")
        if (self.total_pages and self.style != "page") or (self.total_items and self.style in ("cursor", "link")):
            raise ValueError("`total_pages` is for the style `page`, and `total_items` for `page` and `offset`")
        return self


class InferredPagination(Pagination):
    """A rule that was worked out from the spec, so a reply that it does not fit is no failure."""


class SharedPagination(Pagination):
    """An API's rule as an operation inherits it. It applies only to the reads that it fits."""


class Dependency(StrictModel):
    """Where an argument's value can come from."""

    source: str
    value: Expression
    one: bool = False


class OperationConfig(AccessConfig):
    """The keys that hold for a whole API, and that an entry under `operations` may override."""

    server: Annotated[str | dict[str, str] | None, check_each(check_url)] = None
    origin: Annotated[str | dict[str, str] | None, check_each(_origin)] = None
    owner: str | None = None
    domain: str | None = None
    delivers: Many[str] = ()
    supports: Many[str] = ()
    effect: Annotated[Effect | None, BeforeValidator(_folded)] = None
    credential_owner: str | None = None
    rate_limits: Many[RateText] = ()
    pool: str | None = None
    rate_limit_reset: Literal["seconds", "milliseconds", "epoch", "epoch_milliseconds", "date"] | None = None
    cost_per_request: MoneyText | None = None
    typical_latency_ms: int | None = Field(default=None, ge=0)
    data_delay: DurationText | None = None
    license: str | None = None
    allowed_environments: Many[str] | None = Field(default=None, min_length=1)
    data_classification: str | None = None
    untrusted: bool = False
    """Whether its replies can hold text that an outsider wrote."""
    data_retention: DurationText | None = None
    deprecated: bool | None = None
    sunset: Annotated[date, BeforeValidator(_iso_date)] | None = None
    successor: str | None = None
    bind: dict[str, Any] = Field(default_factory=dict)
    facts: dict[str, Fact] = Field(default_factory=dict)
    customer: CustomerPlaces | None = None
    failures: Many[FailureRule] = ()
    idempotency_header: str | None = Field(default=None, pattern=r"^[A-Za-z0-9_.-]+$")
    idempotency_window: DurationText = Duration(300)
    """How long the provider remembers a key."""
    allow_http: bool = False
    pagination: Pagination | None = None
    personal: dict[_PersonalPath, _PersonalMark] = Field(default_factory=dict)
    """By path in the reply, the class of a personal field. False unmarks one."""
    not_inferred: Many[str] = ()
    """The keys that `infer` must leave out, such as `pagination` or `facts.amount`."""

    @model_validator(mode="before")
    @classmethod
    def _blank_is_absent(cls, values: Any) -> Any:
        if values is None:
            return {}
        if isinstance(values, Mapping):
            return {key: value for key, value in values.items() if value is not None or key not in cls.model_fields}
        return values

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if self.server and self.origin:
            raise ValueError("give `server` or `origin`, not both")
        return self

    def address(self, environment: str, declared: Sequence[str], served_from: str | None) -> str | None:
        """Return the base URL to call, given the spec's servers, or None if this environment has none."""
        if self.server:
            return in_environment(self.server, environment)
        urls = [urljoin(served_from or "", url) for url in declared or ["/"]]
        # The first server, or its twin if the spec lists the same one under https.
        url = next((url for url in urls if url == urls[0].replace("http://", "https://", 1)), urls[0])
        if self.origin:
            origin = in_environment(self.origin, environment)
            return origin and f"{origin}/{urlsplit(url).path.strip('/')}".rstrip("/")
        try:
            return check_url(url)
        except ValueError:
            return None

    def allows(self, environment: str) -> bool:
        return self.allowed_environments is None or environment in self.allowed_environments


class FullOperationConfig(OperationConfig):
    """All the keys of one operation: the inheritable ones, and those that only an operation can have.

    An entry under `operations` holds only what was written there. `Manifest.config_for` fills in the API's keys.
    """

    provides: dict[str, Provision] = Field(default_factory=dict)
    needs: dict[str, Many[Dependency]] = Field(default_factory=dict)
    excludes: Many[str] = ()
    audit_fields: dict[str, Expression] = Field(default_factory=dict)


class ManifestDefaults(OperationConfig):
    """The API-wide keys, which a `_defaults.yaml` may set for every manifest in its folder."""

    schedule: Annotated[str, AfterValidator(cron.check)] | None = None
    publish_safe_changes: bool = False
    infer: bool = False
    issuer: Name | None = None
    """The system whose identifiers the API takes and gives, if several APIs share one. By default, its own name."""


class Manifest(ManifestDefaults):
    """One API's manifest: its name and spec, its API-wide keys, and the overrides of single operations."""

    name: Name
    spec: str
    format: Annotated[Literal["graphql", "mcp"] | None, BeforeValidator(_folded)] = None
    """The kind of API, where `spec` does not show it, as when it is the URL of the running server."""
    root: str | None = None
    overlays: Many[str] = ()
    spec_sha256: Annotated[str, AfterValidator(_sha256)] | None = None
    supersedes: Name | None = None
    sources: dict[str, Name] = Field(default_factory=dict)
    """For an Arazzo file, the API that a source stands for, where their names differ."""
    operations: dict[str, FullOperationConfig] = Field(default_factory=dict)
    evidence: dict[str, dict[str, str]] = Field(default_factory=dict)
    """Set by the router: for each operation and each key that was inferred for it, what that rests on."""

    def written(self) -> dict[str, Any]:
        """Return the keys that were given, in canonical spelling and with exact numbers."""
        return self.model_dump(exclude_unset=True)

    def config_for(self, method: str, path: str) -> FullOperationConfig:
        """Merge an operation's entry over the API's keys. Entries must be keyed `METHOD path`, as stored ones are."""
        merged = {name: getattr(self, name) for name in OperationConfig.model_fields}
        own = self.operations.get(f"{method} {path}")
        if own is not None:
            merged |= {name: getattr(own, name) for name in own.model_fields_set}
            merged["bind"] = self.bind | own.bind
            merged["facts"] = self.facts | own.facts
            merged["personal"] = self.personal | own.personal
            merged["failures"] = own.failures + self.failures
            merged["rate_limits"] = self.rate_limits + own.rate_limits
            if own.server or own.origin:
                merged["server"], merged["origin"] = own.server, own.origin
        if self.pagination and not (own and own.pagination):
            merged["pagination"] = SharedPagination.model_construct(**dict(self.pagination))
        elif own and own.pagination and "pagination" in self.evidence.get(f"{method} {path}", ()):
            merged["pagination"] = InferredPagination.model_construct(**dict(own.pagination))
        return FullOperationConfig.model_construct(**{"provides": {}, "audit_fields": {}, "needs": {}, **merged})
