"""A deployment's `router.toml` and `ROUTER_` variables. `make reference` copies each key's docstring to the manual."""

import os
import tomllib
import uuid
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, ValidationError, model_validator

from router.config import cron
from router.config.access import NetworkSettings, VaultSettings, check_url, vault_parts
from router.config.destinations import Destination, WebhookSettings, check_names
from router.exact.text import decode_text
from router.model.errors import InvalidSettings
from router.model.identity import Role, named_actor
from router.model.personal import PersonalClass, Treatment
from router.model.strict import Many, StrictModel, explain_errors
from router.model.units import BudgetText, Duration, DurationText, MoneyText, Rate, RateText

DEV = "dev"
NO_PACKS = "none"
Url = Annotated[str, AfterValidator(check_url)]
_Currency = Annotated[str, AfterValidator(str.upper)]

VARIABLES = {
    "ROUTER_ENVIRONMENT": ("environment",),
    "ROUTER_DATABASE_URL": ("database_url",),
    "ROUTER_INGEST_PACKS": ("ingest", "packs"),
    "ROUTER_SEARCH_MODEL": ("search", "model"),
    "ROUTER_AGENT_PROVIDER": ("agent", "provider"),
    "ROUTER_AGENT_MODEL": ("agent", "model"),
    "ROUTER_AGENT_BASE_URL": ("agent", "base_url"),
    "ROUTER_AGENT_CREDENTIAL": ("agent", "credential"),
}

_STARTER = """\
# Settings of this router; docs/reference/settings.md lists them all.
# The database records the environment when it is made, and refuses any other.
environment = "{environment}"

# The language model behind `router ask`:
# [agent]
# provider = "openai"                 # any OpenAI-compatible endpoint; or "huggingface", "litellm"
# model = "MODEL-NAME"
# base_url = "http://127.0.0.1:8080/v1"
# credential = "env:OPENAI_API_KEY"
"""


class AgentSettings(StrictModel):
    """The language model that `ask` uses when it is given none, and the bounds of a run."""

    provider: Literal["openai", "huggingface", "litellm"] = "openai"
    """The client for the model. `openai` works with any OpenAI-compatible endpoint."""
    model: str | None = None
    """The model's name. Without a model, `ask` answers only the simple questions that the planner can read."""
    base_url: str | None = None
    """The URL of the model's endpoint."""
    credential: str | None = None
    """A reference to the model's API key, such as `env:OPENAI_API_KEY`."""
    max_steps: int = Field(default=8, ge=1, le=100)
    """The most turns that the model gets in one run."""
    max_calls: int = Field(default=100, ge=0)
    """The most calls of operations and capabilities in one run, including those that plans make."""
    max_cost: MoneyText | None = None
    """The most that one run may spend at API providers, such as `0.50 USD`."""
    timeout_s: float = Field(default=120, gt=0)
    """The deadline of one run."""
    attributes: Many[str] = ()
    """The caller's attributes that the prompt shows to the model, such as `["first_name", "locale"]`."""
    confirm_within: DurationText = Duration(900)
    """How long a write waits for the user to confirm it."""
    refuse_unsupported: bool = False
    """Whether the agent's step fails when its answer has a figure that came from no reply."""
    conversation_lifetime: DurationText = Duration(86400)
    """How long a conversation can be continued after its last turn."""


class SearchSettings(StrictModel):
    """The embedding model that search uses in addition to word matching."""

    model: str = "Xenova/all-MiniLM-L6-v2"
    """A Hugging Face name, a folder, or `none`. With `base_url`, it is the endpoint's name for the model."""
    base_url: str | None = None
    """An OpenAI-compatible endpoint to use instead of a local model, such as `http://127.0.0.1:8080/v1`."""
    credential: str | None = None
    """A reference to that endpoint's API key, such as `env:OPENAI_API_KEY`."""
    timeout_s: float = Field(default=10, gt=0)
    """The deadline of one request to that endpoint."""
    embed_for_s: float = Field(default=120, ge=0)
    """How long onboarding or a change to notes then spends on making vectors. 0 leaves them to `router embed`."""
    query_prefix: str | None = None
    """The text put before each intent. By default it is `query: ` for an e5 model, and empty for others."""
    passage_prefix: str | None = None
    """The text put before the catalog's text. By default it is `passage: ` for an e5 model, and empty for others."""


class GraphSettings(StrictModel):
    """Limits on the SPARQL queries and SHACL validations that callers write."""

    timeout_s: float = Field(default=10, gt=0, le=3600)
    """How long a query may run before it is killed. It is also the longest wait for a free query process."""
    memory_mb: int = Field(default=1024, ge=64, le=1_000_000)
    """The memory that each query process may use."""
    max_result_bytes: int = Field(default=20_000_000, gt=0)
    """The size of the largest answer to a query."""
    max_rows: int = Field(default=1000, ge=1)
    """The highest `limit` that a caller's graph tools use. A higher one is lowered to this."""
    workers: int = Field(default=4, ge=1, le=64)
    """How many queries run at once, and how many idle query processes are kept."""
    views_kept: int = Field(default=32, ge=2)
    """How many graph snapshots are kept on disk for callers who may see only part of the catalog.

    The server keeps as many `.rete` files.
    """
    max_file_operations: int = Field(default=20_000, ge=0)
    """The most operations in a `.rete` file that the server builds on request. `router export` has no such limit."""
    max_validated: int = Field(default=5000, ge=1)
    """The most operations that one `validate_shacl` may check."""


class GatewaySettings(StrictModel):
    """Deadlines, retries and size limits for every call."""

    timeout_s: float = Field(default=30, gt=0)
    """The deadline of a call, over all its attempts."""
    max_reply_bytes: int = Field(default=20_000_000, gt=0)
    """The size of the largest reply, after decompression."""
    connections: int = Field(default=32, ge=1, le=5000)
    """How many requests one process may have in flight at each API."""
    retries: int = Field(default=2, ge=0, le=10)
    """How many times a failed request is retried, for each provider and page."""
    max_wait_s: float = Field(default=3, ge=0)
    """The longest wait for a rate limit or a `Retry-After`. A call that would wait longer fails at once."""
    breaker_failures: int = Field(default=5, ge=1)
    """How many calls in a row must fail to open an API's circuit breaker."""
    breaker_rest_s: float = Field(default=30, gt=0)
    """The cool-down before a trial request. Each failed trial adds this much again, up to ten times this value."""
    workflow_lifetime: DurationText = Duration(7 * 86400)
    """How long a workflow's run can be resumed after it started."""


class CallerLimit(StrictModel):
    """Rate limits, budgets and totals that each agent, user, run or payee has for itself."""

    per: Literal["agent", "user", "run", "payee"]
    """Who gets a separate allowance: each agent, each user, each run or each payee."""
    name: str | None = None
    """Applies the rule only to the agent, user, run or payee of this name. Case is ignored."""
    api: str | None = None
    """Applies the rule only to calls of this API. Case is ignored."""
    rate_limits: Many[RateText] = ()
    """How many calls each may make, such as `60/minute`."""
    budgets: Many[BudgetText] = ()
    """How much each may spend on the providers' fees, such as `5 USD/day`."""
    amounts: Many[BudgetText] = ()
    """How much money the writes of each may move, such as `2000 GBP/day`. It sums the fact `amount`."""
    beyond: Literal["approval", "deny"] = "approval"
    """Whether a payment that would exceed `amounts` waits for approval or is denied."""

    @model_validator(mode="after")
    def _limits_something(self) -> Self:
        if not (self.rate_limits or self.budgets or self.amounts):
            raise ValueError("give `rate_limits` or `budgets`, or `amounts`")
        if self.per == "payee" and (self.rate_limits or self.budgets):
            raise ValueError("a limit per payee takes only `amounts`")
        if "beyond" in self.model_fields_set and not self.amounts:
            raise ValueError("`beyond` is only for `amounts`")
        if self.per != "run" and not all(amount.window for amount in self.amounts):
            raise ValueError("the total of an agent, a user or a payee needs a window, such as `2000 GBP/day`")
        if self.per != "run" and not all(budget.window for budget in self.budgets):
            raise ValueError("the budget of an agent or a user needs a window, such as `5 USD/day`")
        return self


class PlannerSettings(StrictModel):
    """Limits on running a plan."""

    max_parallel: int = Field(default=8, ge=1, le=64)
    """How many calls of one plan run at once."""
    max_fan_out: int = Field(default=50, ge=1, le=1000)
    """The most calls that one step may make when it runs once for each value of a list."""
    refuse_repeats: bool = False
    """If true, running a plan again does not count as `complete` when all its writes had already been made."""


class PolicySettings(StrictModel):
    """What policy remembers about a caller's earlier calls."""

    run_window: DurationText = Duration(3600)
    """How long an agent and user's reads and held writes are remembered, unless your own program chose the run id."""


class ApprovalSettings(StrictModel):
    """The rules for calls that wait for a person's approval."""

    expire_after: DurationText = Duration(86400)
    """How long after the request an approval can still be decided and its call resumed."""
    require_shown: bool = False
    """Whether a person must have been shown a call's arguments before approving it."""


class AuditSettings(StrictModel):
    """What the audit log keeps, and where."""

    retention: DurationText = Duration(7 * 365 * 86400)
    """How long personal values are kept. The records themselves are kept permanently."""
    customer_attribute: str | None = Field(default=None, min_length=1)
    """The caller's attribute that holds the id of the customer whom the caller's records are about."""
    archive_folder: str = Field(default="archive", min_length=1)
    """The folder for archived records, relative to the home."""


class PrivacySettings(StrictModel):
    """How personal values are masked before a model sees them."""

    classes: dict[PersonalClass, Treatment] = Field(default_factory=dict)
    """What a model gets for each class of personal value, such as `CardNumber`. A class not listed gets a token."""
    token_lifetime: DurationText = Duration(86400)
    """How long a token stays usable after the last reply or call that held it."""
    match_words: int = Field(default=20, ge=0)
    """How many different words a run may test against tokens with `matches` in an hour, outside `ask`."""


class AllowedCredential(StrictModel):
    """A secret that a manifest from the network may have sent to one origin."""

    credential: str
    """The reference that the manifest may use, such as `env:FINNHUB_KEY`."""
    origin: str
    """The origin that the secret may be sent to, such as `https://finnhub.io`."""


class GrantBounds(StrictModel):
    """The secrets and origins that a submission may request, and its reviewer grant. `*` stands for any characters."""

    credential: str = Field(min_length=1)
    """A pattern of references. `{api}` stands for the API's name, and `{API}` for that name as a variable spells it."""
    origin: str = Field(default="https://*", pattern=r"^(\*|https?://[^/\s]+/?)$")
    """A pattern of origins. Any port other than the default one must be written out."""


class SourceCredential(StrictModel):
    """The secret for fetching specs and manifests from below one URL."""

    url: Url
    """The secret is sent when the router fetches this URL, or any URL below it."""
    credential: str
    """A reference to the secret."""
    auth: str = Field(default="bearer", pattern=r"^(bearer|basic|header:[A-Za-z0-9_.-]+)$")
    """How the secret is sent: `bearer`, `basic` or `header:NAME`."""


class IngestSettings(StrictModel):
    """How specs are fetched, and which secrets a manifest from the network may use."""

    timeout_s: float = Field(default=60, gt=0)
    """The deadline for fetching one document."""
    allow: tuple[AllowedCredential, ...] = ()
    """The secrets that a manifest fetched from a URL may use, each with the origin that it may go to."""
    grantable: tuple[GrantBounds, ...] | None = None
    """The secrets that a submission may request and its reviewer grant. By default none; in `dev`, `env:{API}_*`."""
    credentials: tuple[SourceCredential, ...] = ()
    """The secrets for fetching specs and manifests."""
    schedule: Annotated[str, AfterValidator(cron.check)] = "0 2 * * *"
    """When `router schedule` syncs an API whose manifest has no `schedule`: five cron fields, in UTC."""
    packs: str = Field(default="packs", min_length=1)
    """The folder of your own packs, relative to the home. `none` switches off all packs, including the shipped ones."""


class OidcSettings(StrictModel):
    """The identity provider whose JWTs the server accepts, and how their claims are read."""

    issuer: str
    """The value that a token's `iss` must have."""
    audience: str
    """The value that a token's `aud` must have. `/mcp` also accepts its own address."""
    jwks_url: Url | None = None
    """The URL of the issuer's public keys, on HTTPS or loopback. By default it comes from the discovery document."""
    agent_claim: str = "azp"
    """The claim that names the agent."""
    user_claim: str = "sub"
    """The claim that names the user. If its value equals the agent, the caller has no user."""
    person_claims: Many[str] = ("oid", "uid")
    """The claims that identify a person across applications. The first that a token has is used."""
    roles_claim: str = "roles"
    """The claim with the roles that policy reads, as a list or as words separated by spaces."""
    attribute_claims: dict[str, str] = Field(default_factory=dict)
    """For each attribute of the caller, the claim that supplies it."""
    role_names: dict[Role, Many[str]] = Field(default_factory=dict)
    """For each of the server's roles, the values of the roles claim that grant it. By default it is `router:ROLE`."""
    scopes: Many[Annotated[str, Field(pattern=r"^[!#-\[\]-~]+$")]] = ()
    """The scopes that an MCP client is told to request. The default depends on the identity provider."""
    client_id: str | None = None
    """The client id with which people sign in to the console."""
    client_secret: str | None = None
    """A reference to that client's secret."""


class ServerSettings(StrictModel):
    """The HTTP server that `router serve` starts."""

    public_url: Url | None = None
    """The URL at which clients reach the server. Its host and origin are accepted, as are the loopback hosts."""
    allowed_hosts: Many[str] = ()
    """Further names that the `Host` header may have, without a port."""
    allowed_origins: Many[Url] = ()
    """Further values that the `Origin` header may have. The server sends no CORS headers."""
    max_request_bytes: int = Field(default=5_000_000, gt=0)
    """The size of the largest request body."""
    max_upload_bytes: int = Field(default=64_000_000, gt=0)
    """The size of the largest upload to the console's Onboard pages: a spec together with its other files."""
    rate_limit: RateText = Rate.parse("6000/minute")
    """The limit for each verified agent and user, and for bad tokens from each address, in each replica or worker."""
    threads: int = Field(default=200, ge=1, le=10_000)
    """How many requests are handled at once. If you leave it unset, it is at least `gateway.connections` + 100."""
    grace_s: float | None = Field(default=None, ge=0, le=3600)
    """How long a stopping server keeps serving while `/readyz` fails. By default it is 5, and 0 in `dev`."""
    drain_s: float = Field(default=40, ge=0)
    """How long the server then waits for the requests in flight."""
    allowed_spec_urls: Many[Url] = ()
    """The URLs below which the server may fetch a spec that is submitted over HTTP."""
    oidc: OidcSettings | None = None


class McpSettings(StrictModel):
    """What MCP clients are offered, over HTTP and on standard input."""

    run_code: bool = True
    """Whether the tool `run_code` is offered, which runs a client's Python within the limits under `[agent]`."""
    sandboxes: int = Field(default=8, ge=1, le=32)
    """How many calls of `run_code` one process runs at once."""
    graph_tools: bool = False
    """Whether the seven tools that query the catalog's graph are offered."""
    unattended_agents: Many[str] = ()
    """Agents that are not asked to confirm writes, even if their client supports elicitation. `*` stands for all."""


def _vault_folder(text: str) -> str:
    path = text.removeprefix("vault:").rstrip("/")
    try:
        vault_parts(f"vault:{path}#key")
    except ValueError:
        raise ValueError("write `MOUNT/PATH`, such as `secret/router/keys`") from None
    return path


class Settings(StrictModel):
    """Everything that `router.toml` can say."""

    environment: str = Field(default=DEV, pattern=r"^[a-z][a-z0-9_-]{0,31}$")
    """The name of this deployment, such as `prod`. The database records it, and then refuses any other."""
    database_url: str | None = Field(default=None, repr=False)
    """A `postgresql://` URL, which needs the `postgres` extra, or a `sqlite:///` URL. Set `environment` with it."""
    lock_timeout_s: float = Field(default=10, gt=0)
    """How long a write waits for the database before it fails."""
    keys_folder: str = "keys"
    """The folder of the router's own keys, relative to the home."""
    keys_vault: Annotated[str, AfterValidator(_vault_folder)] | None = None
    """A `MOUNT/PATH` in Vault, below which root keys are kept instead of in `keys_folder`."""
    agent: AgentSettings = AgentSettings()
    search: SearchSettings = SearchSettings()
    gateway: GatewaySettings = GatewaySettings()
    graph: GraphSettings = GraphSettings()
    ingest: IngestSettings = IngestSettings()
    network: NetworkSettings = NetworkSettings()
    vault: VaultSettings = VaultSettings()
    planner: PlannerSettings = PlannerSettings()
    server: ServerSettings = ServerSettings()
    mcp: McpSettings = McpSettings()
    policy: PolicySettings = PolicySettings()
    approvals: ApprovalSettings = ApprovalSettings()
    audit: AuditSettings = AuditSettings()
    privacy: PrivacySettings = PrivacySettings()
    webhook: WebhookSettings = WebhookSettings()
    destinations: Annotated[tuple[Destination, ...], AfterValidator(check_names)] = ()
    pools: dict[str, Many[RateText]] = Field(default_factory=dict)
    """Named rate limits. All APIs whose manifest names the same `pool` share its limits."""
    limits: tuple[CallerLimit, ...] = ()
    exchange_rates: dict[_Currency, Annotated[Decimal, Field(gt=0)]] = Field(default_factory=dict)
    """The value of each currency in any one common unit. Budgets, totals and cost comparisons use it."""

    @property
    def all_destinations(self) -> tuple[Destination, ...]:
        return (*self.webhook.as_destinations(), *self.destinations)


def require_actor(environment: str, actor: str | None) -> str | None:
    """Return the name of the person who acts, or raise Denied. Only `dev` allows no name."""
    return None if environment == DEV and not actor else named_actor(actor)


def default_home() -> Path:
    """Return `ROUTER_HOME`, or else `.router` in the working folder."""
    return Path(os.environ.get("ROUTER_HOME") or ".router")


def load_settings(home: Path, *, variables: bool = True) -> Settings:
    """Read a home's settings, or raise InvalidSettings. With `variables`, the environment overrides the file."""
    file = home / "router.toml"
    try:
        values = tomllib.loads(decode_text(file.read_bytes())) if file.exists() else {}
    except (OSError, ValueError) as error:
        raise InvalidSettings(f"{file} cannot be read: {error}") from None
    for variable, (*tables, key) in VARIABLES.items():
        if variables and (value := os.environ.get(variable)):
            table = values.setdefault(tables[0], {}) if tables else values
            if isinstance(table, dict):
                table[key] = value
    if values.get("database_url") and "environment" not in values:
        raise InvalidSettings(
            "A database URL needs an explicit environment, so that a shared database is never taken for dev.",
            hint="Set ROUTER_ENVIRONMENT, or `environment` in router.toml.",
        )
    try:
        settings = Settings.model_validate(values)
    except ValidationError as error:
        raise InvalidSettings(f"{file}: {explain_errors(error, Settings)}") from None
    return settings.model_copy(update={"ingest": _with_packs_located(settings.ingest, home)})


def _with_packs_located(ingest: IngestSettings, home: Path) -> IngestSettings:
    """Make the path of the packs folder absolute. Only the default one may be absent."""
    if ingest.packs == NO_PACKS:
        return ingest
    folder = home.absolute() / ingest.packs
    if ingest.packs != IngestSettings().packs and not os.path.isdir(folder):  # noqa: PTH112
        raise InvalidSettings(
            f"`ingest.packs` names {folder}, which is not a folder.",
            hint=f"Name a folder of packs, or `{NO_PACKS}` to use none.",
        )
    return ingest.model_copy(update={"packs": str(folder)})


def create_home(home: Path, environment: str) -> None:
    """Make the folder and its `router.toml`, unless they are there."""
    try:
        home.mkdir(parents=True, exist_ok=True, mode=0o700)
        if not (home / "router.toml").exists():
            draft = home / f"router.toml.{uuid.uuid4().hex}"
            draft.write_text(_STARTER.format(environment=environment), encoding="utf-8")
            draft.replace(home / "router.toml")
    except OSError as error:
        raise InvalidSettings(
            f"The home {home} cannot be made: {error.strerror}.",
            hint="Name a folder that you can write to, with --home or ROUTER_HOME.",
        ) from None
