"""A deployment's settings: `router.toml` in its home, overridden by `ROUTER_` variables."""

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

_VARIABLES = {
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
    model: str | None = None
    base_url: str | None = None
    credential: str | None = None
    """A reference such as `env:OPENAI_API_KEY`, never the key."""
    max_steps: int = Field(default=8, ge=1, le=100)
    max_calls: int = Field(default=100, ge=0)
    """Calls of operations and capabilities in one run, those of plans included."""
    max_cost: MoneyText | None = None
    """What one run may spend at providers, such as `0.50 USD`."""
    timeout_s: float = Field(default=120, gt=0)
    attributes: Many[str] = ()
    """The names of the caller's attributes that the prompt shows."""
    confirm_within: DurationText = Duration(900)
    """How long a write waits for its user's confirmation."""
    refuse_unsupported: bool = False
    """Whether an answer with a figure that came from no reply fails its step."""
    conversation_lifetime: DurationText = Duration(86400)
    """Counted from its last turn."""


class SearchSettings(StrictModel):
    """The embedding model that ranks beside the words."""

    model: str = "Xenova/all-MiniLM-L6-v2"
    """A hub name, a folder, `none`, or with `base_url` the endpoint's name for its model."""
    base_url: str | None = None
    """An OpenAI-compatible endpoint to use in place of a local model."""
    credential: str | None = None
    timeout_s: float = Field(default=10, gt=0)
    embed_for_s: float = Field(default=120, ge=0)
    """How long onboarding goes on making vectors after it has published."""
    query_prefix: str | None = None
    """Put before each intent. By default `query: ` for an e5 model, and nothing for others."""
    passage_prefix: str | None = None
    """Put before the catalog's text. By default `passage: ` for an e5 model, and nothing for others."""


class GraphSettings(StrictModel):
    """Bounds on free SPARQL, and on the views that it runs over."""

    timeout_s: float = Field(default=10, gt=0, le=3600)
    memory_mb: int = Field(default=1024, ge=64, le=1_000_000)
    max_result_bytes: int = Field(default=20_000_000, gt=0)
    max_rows: int = Field(default=1000, ge=1)
    """The highest `limit` that a caller's tools honour."""
    workers: int = Field(default=4, ge=1, le=64)
    views_kept: int = Field(default=32, ge=2)
    max_validated: int = Field(default=5000, ge=1)
    """The most operations in one SHACL validation."""


class GatewaySettings(StrictModel):
    """Bounds on every call."""

    timeout_s: float = Field(default=30, gt=0)
    """The total deadline of a call, over all its attempts."""
    max_reply_bytes: int = Field(default=20_000_000, gt=0)
    """Counted after decompression."""
    connections: int = Field(default=32, ge=1, le=5000)
    """The requests that one process may have under way at each API."""
    retries: int = Field(default=2, ge=0, le=10)
    max_wait_s: float = Field(default=3, ge=0)
    """The longest that a call waits for a limit to lift, before it fails with `rate_limited`."""
    breaker_failures: int = Field(default=5, ge=1)
    breaker_rest_s: float = Field(default=30, gt=0)
    workflow_lifetime: DurationText = Duration(7 * 86400)
    """How long after its start a workflow's run can be carried on."""


class CallerLimit(StrictModel):
    """Rate limits, budgets and totals that each agent, user, run or payee has for itself."""

    per: Literal["agent", "user", "run", "payee"]
    name: str | None = None
    """Only this one."""
    api: str | None = None
    """Only its calls to this API."""
    rate_limits: Many[RateText] = ()
    budgets: Many[BudgetText] = ()
    amounts: Many[BudgetText] = ()
    """The most money that writes may move, by their fact `amount`."""
    beyond: Literal["approval", "deny"] = "approval"
    """What becomes of a payment that `amounts` has no room for."""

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
    max_parallel: int = Field(default=8, ge=1, le=64)
    max_fan_out: int = Field(default=50, ge=1, le=1000)
    """The most calls that one step makes for the values of a list."""
    refuse_repeats: bool = False
    """A run of a plan whose writes had all been made before is not `complete`."""


class PolicySettings(StrictModel):
    run_window: DurationText = Duration(3600)
    """How long reads and held writes are remembered by agent and user, where no host vouches for a run id."""


class ApprovalSettings(StrictModel):
    expire_after: DurationText = Duration(86400)
    """Counted from the request, for deciding and resuming together."""
    require_shown: bool = False
    """Whether a person must have been shown a call's arguments to approve it."""


class AuditSettings(StrictModel):
    retention: DurationText = Duration(7 * 365 * 86400)
    """How long personal values are kept. Records are kept for good."""
    customer_attribute: str | None = Field(default=None, min_length=1)
    """The caller's attribute that holds the id of the customer whom its records are about."""
    archive_folder: str = Field(default="archive", min_length=1)
    """Where archived records are kept, relative to the home."""


class PrivacySettings(StrictModel):
    classes: dict[PersonalClass, Treatment] = Field(default_factory=dict)
    """What a model gets for a value of each class. By default, a token."""
    token_lifetime: DurationText = Duration(86400)
    """Counted from the last reply or call that held the token."""
    match_words: int = Field(default=20, ge=0)
    """How many different words a run may give to `matches` in an hour, outside `ask`."""


class AllowedCredential(StrictModel):
    """A secret that a manifest from the network may have sent to one origin."""

    credential: str
    origin: str


class GrantBounds(StrictModel):
    """The secrets and origins that a submission may request, and its reviewer grant. `*` stands for any characters."""

    credential: str = Field(min_length=1)
    """`{api}` stands for the API's name, and `{API}` for that name as a variable spells it."""
    origin: str = Field(default="https://*", pattern=r"^(\*|https?://[^/\s]+/?)$")


class SourceCredential(StrictModel):
    """The secret for fetching specs and manifests from below one URL."""

    url: Url
    credential: str
    auth: str = Field(default="bearer", pattern=r"^(bearer|basic|header:[A-Za-z0-9_.-]+)$")


class IngestSettings(StrictModel):
    """Bounds on reading specs."""

    timeout_s: float = Field(default=60, gt=0)
    allow: tuple[AllowedCredential, ...] = ()
    grantable: tuple[GrantBounds, ...] | None = None
    """By default none, and in `dev` the variables that begin with the API's name."""
    credentials: tuple[SourceCredential, ...] = ()
    schedule: Annotated[str, AfterValidator(cron.check)] = "0 2 * * *"
    packs: str = Field(default="packs", min_length=1)
    """The folder of the deployment's own packs, relative to the home; or `none`, to use no packs at all."""


class OidcSettings(StrictModel):
    """Whose JWTs are trusted, and which claims say what. A claim's name may be a path with dots."""

    issuer: str
    audience: str
    jwks_url: Url | None = None
    """By default, the one that the issuer's discovery document names."""
    agent_claim: str = "azp"
    user_claim: str = "sub"
    person_claims: Many[str] = ("oid", "uid")
    """The first of these that a token has names its user across all applications."""
    roles_claim: str = "roles"
    attribute_claims: dict[str, str] = Field(default_factory=dict)
    role_names: dict[Role, Many[str]] = Field(default_factory=dict)
    """The values of the roles claim that grant each of the server's roles. By default, `router:ROLE`."""
    scopes: Many[Annotated[str, Field(pattern=r"^[!#-\[\]-~]+$")]] = ()
    """What an MCP client is told to ask the issuer for."""
    client_id: str | None = None
    client_secret: str | None = None
    """A reference. With `client_id`, it lets people sign in to the console."""


class ServerSettings(StrictModel):
    public_url: Url | None = None
    """Where clients reach it. Its host and origin are accepted, besides loopback's."""
    allowed_hosts: Many[str] = ()
    allowed_origins: Many[Url] = ()
    max_request_bytes: int = Field(default=5_000_000, gt=0)
    max_upload_bytes: int = Field(default=64_000_000, gt=0)
    """The largest form of the console's Onboard pages, which carries a spec and its other files."""
    rate_limit: RateText = Rate.parse("6000/minute")
    """For each identity, in each replica."""
    threads: int = Field(default=200, ge=1, le=10_000)
    """Requests that are worked on at once. The probes need none of them."""
    grace_s: float | None = Field(default=None, ge=0, le=3600)
    """How long a stop goes on serving while `/readyz` fails. By default 5, and in `dev` 0."""
    drain_s: float = Field(default=40, ge=0)
    allowed_spec_urls: Many[Url] = ()
    """A spec that is submitted over HTTP may be fetched only from below these."""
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
    database_url: str | None = Field(default=None, repr=False)
    lock_timeout_s: float = Field(default=10, gt=0)
    """How long a write waits for the database before it fails."""
    keys_folder: str = "keys"
    """Relative to the home."""
    keys_vault: Annotated[str, AfterValidator(_vault_folder)] | None = None
    """`MOUNT/PATH` in Vault, below which root keys are kept instead."""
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
    limits: tuple[CallerLimit, ...] = ()
    exchange_rates: dict[Annotated[str, AfterValidator(str.upper)], Annotated[Decimal, Field(gt=0)]] = Field(
        default_factory=dict
    )
    """The worth of each currency, in any one unit."""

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
    for variable, (*tables, key) in _VARIABLES.items():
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
    """Give the folder of packs its whole path. Only the default one may be absent."""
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
