"""The manifest: what a spec does not say about an API.

The docstring of each key is its entry in the manual; `make reference` copies it there.

Each class adds keys to the one that it inherits from:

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
from router.config.access import AccessConfig, ByEnvironment, check_each, check_url, in_environment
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
    """The kind of failure that a matching reply counts as."""
    when: Expression | None = None
    """Matches if this expression over the reply is true."""
    status: Many[int] = ()
    """Matches if the reply has one of these HTTP statuses."""
    text: str | None = None
    """Matches if the reply's body contains this text. Case is ignored."""

    @model_validator(mode="after")
    def _has_a_condition(self) -> Self:
        if not (self.when or self.status or self.text):
            raise ValueError("give `when`, `status` or `text`")
        return self


class Provision(StrictModel):
    """How one operation serves one capability."""

    arguments: dict[str, Any] = Field(default_factory=dict)
    """The operation's arguments, as templates over the capability's inputs."""
    each: Expression | None = None
    """For a capability that returns a list, the expression that selects the items from the reply."""
    result: dict[str, Expression]
    """For each field of the capability's result, the expression that reads it from the reply or the item."""


class Fact(StrictModel):
    """A typed value, drawn from a call's arguments, for policy and audit."""

    money: Expression | None = None
    """Reads an amount of money. An expression that gives a list, such as `body.payments[].amount`, reads the total."""
    currency: Expression | None = None
    """Reads the currency of `money`. Write a fixed currency as `"'GBP'"`."""
    string: Expression | None = None
    """Reads a text. Several parts, as in `body.account.[sortCode, number]`, are joined by `/` where they are given."""
    integer: Expression | None = None
    """Reads a whole number."""
    boolean: Expression | None = None
    """Reads true or false."""
    minor_units: bool = False
    """Whether the amount is a whole number of the currency's smallest unit, such as cents."""
    optional: bool = False
    """Whether a call may leave the value out. Such a call has no fact of this name, and is not denied for that."""
    batch: str | None = Field(default=None, pattern=r"^body(\.[A-Za-z_][A-Za-z0-9_]*)+$")
    """A list in the body, such as `body.payments`, whose items look like the body. All the amounts are added."""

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
    """Where a call names the customers that it is about."""

    arguments: Many[Expression] = ()
    """Reads customer ids from the arguments and bound values."""
    reply: Many[Expression] = ()
    """Reads customer ids from each page of the provider's reply."""


class Pagination(StrictModel):
    """How a list continues on further pages."""

    style: Annotated[Literal["cursor", "page", "offset", "link"], BeforeValidator(_folded)]
    """How the next page is requested: by a cursor, a page number, an offset, or a link from the reply."""
    items: str | None = None
    """The keys that lead to the list, joined by dots. Leave it out if the reply itself is the list."""
    argument: str | None = None
    """The argument that takes the cursor, number or offset, such as `page` or `body.options.offset`. Not for `link`."""
    next: Expression | None = None
    """Reads the next cursor or link, such as `data[-1].id`. Without it, `link` reads the `Link` header."""
    next_header: str | None = Field(default=None, pattern=r"^[A-Za-z0-9_.-]+$")
    """The reply's header that holds the next cursor or link, in place of `next`."""
    more: Expression | None = None
    """Is true while there are more pages. Without it, `page` and `offset` stop at an empty page or at `no_data`."""
    total_pages: Expression | None = None
    """Reads the number of pages, for the style `page`. It saves a request for an empty page."""
    total_items: Expression | None = None
    """Reads the number of items, for the styles `page` and `offset`. It saves that request too."""
    first_page: int = 1
    """The number of the first page."""
    max_pages: int = Field(default=10, ge=1, le=1000)
    """The most pages that one call reads."""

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
    """A rule that was inferred from the spec. A reply that does not fit it is not treated as a failure."""


class SharedPagination(Pagination):
    """An API's rule as an operation inherits it. It applies only to the reads that it fits."""


class Dependency(StrictModel):
    """Where an argument's value can come from."""

    source: str
    """What supplies the value: an operationId of this API, an `API/operationId`, or a capability."""
    value: Expression
    """Reads the value from the source's reply."""
    one: bool = False
    """Whether several values are competing matches. If so, the plan asks which one is meant."""


class OperationConfig(AccessConfig):
    """The keys that hold for a whole API, and that an entry under `operations` may override."""

    server: Annotated[ByEnvironment, check_each(check_url)] = None
    """The base URL to call, in place of the spec's first server."""
    origin: Annotated[ByEnvironment, check_each(_origin)] = None
    """The scheme, host and port to call. Unlike `server`, it keeps the spec's base path."""
    owner: str | None = None
    """The team that is responsible for the API."""
    domain: str | None = None
    """A domain of the ontology, such as `MarketData`. Any other name is accepted with a warning."""
    delivers: Many[str] = ()
    """The ontology's data types that the operation returns. By default they are inferred."""
    supports: Many[str] = ()
    """The ontology's input types that the operation takes. By default they are inferred."""
    effect: Annotated[Effect | None, BeforeValidator(_folded)] = None
    """Whether the operation reads or writes. By default GET, HEAD, OPTIONS and QUERY read, and the rest write."""
    credential_owner: str | None = None
    """The team that is responsible for the API's credential."""
    rate_limits: Many[RateText] = ()
    """The provider's limits, each a sliding window. The limits of an API count all its operations together."""
    pool: str | None = None
    """A name under `pools` in the settings. The API shares that pool's rate limits with other APIs."""
    rate_limit_reset: Literal["seconds", "milliseconds", "epoch", "epoch_milliseconds", "date"] | None = None
    """The unit of the provider's `X-RateLimit-Reset`. Any unit but `milliseconds` is recognised without it."""
    cost_per_request: MoneyText | None = None
    """The provider's fee for one request. Budgets count an operation without a cost as free."""
    typical_latency_ms: int | None = Field(default=None, ge=0)
    """The usual time to answer. It is used until the router has observed real times."""
    data_delay: DurationText | None = None
    """How old the data is when it arrives, such as `15 minutes` for delayed prices."""
    license: str | None = None
    """Your own label for the terms of use, such as `enterprise`."""
    allowed_environments: Many[str] | None = Field(default=None, min_length=1)
    """The only environments in which the operation can be found and called. By default it is allowed in all."""
    data_classification: str | None = None
    """Your own label for how sensitive the data is, such as `restricted`."""
    untrusted: bool = False
    """Whether replies can hold text that an outsider wrote, such as mail or news."""
    data_retention: DurationText | None = None
    """How long the API's data may be kept, such as `7 years`."""
    deprecated: bool | None = None
    """Whether the operation is deprecated. If so, `find` lists it only with `include_deprecated`."""
    sunset: Annotated[date, BeforeValidator(_iso_date)] | None = None
    """The date after which calls are refused, written as `2031-03-24`."""
    successor: str | None = None
    """The operation to use instead of this one: an `API/operationId`, or an operationId of the same API."""
    bind: dict[str, Any] = Field(default_factory=dict)
    """The arguments that the router sets and callers cannot, each with its value or template."""
    facts: dict[str, Fact] = Field(default_factory=dict)
    """The values that policy and the audit log read from a request, by name."""
    customer: CustomerPlaces | None = None
    failures: Many[FailureRule] = ()
    """Rules for replies whose HTTP status hides or misstates a failure."""
    idempotency_header: str | None = Field(default=None, pattern=r"^[A-Za-z0-9_.-]+$")
    """The header for a write's idempotency key. Writes are then retried, so the provider must honour it."""
    idempotency_window: DurationText = Duration(300)
    """How long the provider remembers an idempotency key. A write with an unknown outcome is resent only within it."""
    allow_http: bool = False
    """Whether the API may be called over plain HTTP outside `dev`."""
    pagination: Pagination | None = None
    personal: dict[_PersonalPath, _PersonalMark] = Field(default_factory=dict)
    """For each path in the reply, the class of personal value that it holds. `false` removes a mark."""
    not_inferred: Many[str] = ()
    """What `infer` must leave out: keys such as `pagination`, or members such as `facts.amount`."""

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
        # Use the first server, but over https if the spec also lists it so.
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
    """The capabilities that the operation can serve, by name."""
    needs: dict[str, Many[Dependency]] = Field(default_factory=dict)
    """For each argument that a plan must supply, where its value can come from."""
    excludes: Many[str] = ()
    """The operations and capabilities that must never be in one plan with this operation."""
    audit_fields: dict[str, Expression] = Field(default_factory=dict)
    """The fields of the reply that the audit log keeps, each under a name of your choice."""


class ManifestDefaults(OperationConfig):
    """The API-wide keys, which a `_defaults.yaml` may set for every manifest in its folder."""

    schedule: Annotated[str, AfterValidator(cron.check)] | None = None
    """When to sync this API, instead of `ingest.schedule`. It takes effect once this version is served."""
    publish_safe_changes: bool = False
    """Whether a sync may publish safe changes without review. It applies once this manifest is approved."""
    infer: bool = False
    """Whether the router works out manifest entries from the spec. An entry that you write always wins."""
    issuer: Name | None = None
    """The system whose identifiers the API uses, by default the API itself. The APIs of one bank share an issuer."""


class Manifest(ManifestDefaults):
    """One API's manifest: its name and spec, its API-wide keys, and the overrides of single operations."""

    name: Name
    """The API's name, which is the first part of each operation's id. It cannot contain `/` or `@`."""
    spec: str
    """The spec's URL, or its path relative to the manifest. An API without a spec has `endpoints` instead."""
    format: Annotated[Literal["graphql", "mcp"] | None, BeforeValidator(_folded)] = None
    """The kind of API, where `spec` does not show it, as when it is the URL of a running server."""
    root: str | None = None
    """A wider folder or URL that the spec's `$ref`s may reach."""
    overlays: Many[str] = ()
    """The paths or URLs of overlays that correct the spec. They are applied in order."""
    spec_sha256: Annotated[str, AfterValidator(_sha256)] | None = None
    """The hash that the spec must have. Any other content is refused."""
    supersedes: Name | None = None
    """The name of the API that this one replaces."""
    sources: dict[str, Name] = Field(default_factory=dict)
    """For an Arazzo file, the API that each of its sources stands for, where their names differ."""
    operations: dict[str, FullOperationConfig] = Field(default_factory=dict)
    """The entries of single operations, each under its `METHOD path` or its operationId."""
    evidence: dict[str, dict[str, str]] = Field(default_factory=dict)
    """What each inferred entry rests on. The router sets it, and refuses it in a manifest that you write."""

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
