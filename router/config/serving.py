"""The settings of `router serve`."""

from typing import Annotated

from pydantic import AfterValidator, Field

from router.config.access import check_url
from router.config.manifest import Many
from router.model.identity import Role
from router.model.strict import Strict
from router.model.units import Rate, RateText

Url = Annotated[str, AfterValidator(check_url)]


class OidcSettings(Strict):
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


class ServerSettings(Strict):
    public_url: Url | None = None
    """Where clients reach it. Its host and origin are accepted, besides loopback's."""
    allowed_hosts: Many[str] = ()
    allowed_origins: Many[Url] = ()
    max_request_bytes: int = Field(default=5_000_000, gt=0)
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
