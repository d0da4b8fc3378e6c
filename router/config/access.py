"""How the router reaches a provider and authenticates to it: a manifest's keys, and the network and Vault settings.

The docstring of each key is its entry in the manual; `make reference` copies it there.
"""

import ipaddress
import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from router.model.strict import StrictModel

LOOPBACK = ("127.0.0.1", "::1", "localhost")
"""The hosts that may be reached without TLS."""
CALLER_VALUE = re.compile(r"\{caller\.([A-Za-z_][\w.-]*)\}")
_VAULT = re.compile(r"vault:(?:([^#]+?)//|([^#/]+)/)([^#]+)#([^#]+)")
_WRITE_A_REFERENCE = "write a reference, `env:NAME`, `file:PATH` or `vault:MOUNT/PATH#KEY`, never the secret itself"


def is_reference(text: str) -> bool:
    return text.startswith(("env:", "file:", "vault:"))


def nested_references(value: object) -> Iterator[str]:
    """Yield every reference to a secret in plain data, at any depth."""
    if isinstance(value, str) and is_reference(value):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from nested_references(item)


def vault_parts(reference: str) -> tuple[str, str, str]:
    """Split a Vault reference into mount, path and key, or raise ValueError. A mount with slashes ends at `//`."""
    found = _VAULT.fullmatch(reference)
    if not found or not reference.isprintable():
        raise ValueError("write `vault:MOUNT/PATH#KEY`")
    mount, path, key = found[1] or found[2], found[3], found[4]
    if any(segment.strip() in ("", ".", "..") for segment in f"{mount}/{path}".split("/")):
        raise ValueError("no part of a Vault path can be empty, `.` or `..`")
    return mount, path, key


def _reference(text: str) -> str:
    plain = CALLER_VALUE.sub("x", text)
    if not re.fullmatch(r"env:[A-Za-z_]\w*|(file|vault):.+", plain):
        raise ValueError(_WRITE_A_REFERENCE)
    if text.startswith("vault:"):
        vault_parts(plain)
    if re.search(r"\{\s*caller" if text.startswith("file:") else "[{}]", plain):
        raise ValueError("the only placeholder in a reference is `{caller.NAME}`")
    # With `{caller.a}-{caller.b}`, the callers (x-y, z) and (x, y-z) would share a secret.
    if any(len(CALLER_VALUE.findall(segment)) > 1 for segment in re.split("[/#]", text)):
        raise ValueError("give each `{caller.NAME}` a path segment of its own")
    return text


def _reference_or_none(text: str) -> str:
    return text if text == "none" else _reference(text)


def _text_or_reference(text: str) -> str:
    return _reference(text) if is_reference(text) else text


def _local_reference(text: str) -> str:
    if not re.fullmatch(r"env:[A-Za-z_]\w*|file:.+", text):
        raise ValueError("write a reference, `env:NAME` or `file:PATH`, never the secret itself")
    return text


def _placement(text: str) -> str:
    if not re.fullmatch(r"bearer|basic|(header|query|cookie):[\w.-]+", text, re.ASCII):
        raise ValueError("write `bearer`, `basic`, `header:NAME`, `query:NAME` or `cookie:NAME`")
    return text


def is_url(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


def origin_of(url: str) -> str:
    """Return a URL's scheme, host and port, spelt so that equal origins compare equal."""
    parts = urlsplit(url)
    host = parts.hostname or ""
    port = parts.port or (443 if parts.scheme == "https" else 80)
    return f"{parts.scheme}://{f'[{host}]' if ':' in host else host}:{port}"


def check_url(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or re.search(r"[\s{}]", text):
        raise ValueError("write an absolute http or https URL")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise ValueError("a server's URL has no user, password, query or fragment")
    return text.rstrip("/")


def check_each(check: Any) -> Any:
    """Check a value, or every value of a map of them. A union would report each mistake twice."""

    def validate(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: validate(item) for key, item in value.items() if item is not None}
        return value if value is None else check(str(value).strip())

    return BeforeValidator(validate)


def check_token_url(text: str) -> str:
    """Check a token URL. Unlike a server's URL, it keeps its query and its last slash."""
    check_url(text.partition("?")[0])
    if re.search(r"[\s#]", text):
        raise ValueError("a token URL cannot contain a space or a fragment")
    return text


def _proxy_url(text: str) -> str:
    if urlsplit(text := check_url(text)).path:
        raise ValueError("a proxy's URL cannot have a path")
    return text


def _none_is(off: dict[str, str]) -> Any:
    """Read `none` as `off`, so that an operation or a manifest can switch off a block that it would inherit."""
    return BeforeValidator(lambda value: off if value == "none" else value)


def _as_proxy(value: Any) -> Any:
    """A bare URL is a proxy that asks for no password."""
    return {"url": None if value == "none" else value} if isinstance(value, str) else value


def in_environment(value: str | Mapping[str, str] | None, environment: str) -> str | None:
    return value.get(environment) if isinstance(value, Mapping) else value


ByEnvironment = str | dict[str, str] | None
Reference = Annotated[ByEnvironment, check_each(_reference)]
Text = Annotated[ByEnvironment, check_each(str)]
TextOrReference = Annotated[ByEnvironment, check_each(_text_or_reference)]
LocalReference = Annotated[str, AfterValidator(_local_reference)]
TextOrLocalReference = Annotated[
    str, AfterValidator(lambda text: _local_reference(text) if is_reference(text) else text)
]
Words = Annotated[tuple[str, ...], BeforeValidator(lambda value: value.split() if isinstance(value, str) else value)]
Algorithm = Literal["PS256", "ES256", "RS256"]

ACCESS_TOKEN = "urn:ietf:params:oauth:token-type:access_token"


class OAuth(StrictModel):
    """An OAuth 2 client, which gets its tokens from a token endpoint."""

    client_id: TextOrReference
    """The client's id."""
    token_url: Annotated[ByEnvironment, check_each(check_token_url)] = None
    """The token endpoint, by default the spec's. Plain HTTP outside `dev` needs the manifest's `allow_http`."""
    grant: Literal["client_credentials", "token_exchange"] = "client_credentials"
    """The grant type. `token_exchange` trades the user's token for one that the API accepts (RFC 8693)."""
    client_auth: Literal["basic", "post", "private_key_jwt", "tls"] | None = None
    """How the client logs in. The default is `basic` with a secret, `private_key_jwt` with a key, or else `tls`."""
    client_secret: Reference = None
    """The client's secret, for `basic` and `post`."""
    private_key: Reference = None
    """The key that signs the client assertion for `private_key_jwt`, in PEM and without a password."""
    kid: Text = None
    """The key id in the assertion's header."""
    algorithm: Algorithm = "PS256"
    """The algorithm that signs the assertion."""
    assertion_audience: Text = None
    """The assertion's `aud`, by default the token URL. Newer authorization servers expect their issuer."""
    assertion_typ: str | None = None
    """The assertion's `typ` header, such as `client-authentication+jwt`."""
    scopes: Words | None = None
    """The scopes to request, by default those that the spec gives the operation. `[]` requests none."""
    audience: Text = None
    """The `audience` parameter of the token request."""
    resource: Text = None
    """The `resource` parameter of the token request."""
    subject_token_type: str = ACCESS_TOKEN
    """The type of the user's token in a token exchange."""
    actor_token: Reference = None
    """The token of the acting party in a token exchange."""
    actor_token_type: str = ACCESS_TOKEN
    """The type of the actor token."""

    @property
    def method(self) -> str:
        return self.client_auth or ("basic" if self.client_secret else "private_key_jwt" if self.private_key else "tls")

    @model_validator(mode="after")
    def _has_one_client_credential(self) -> Self:
        if bool(self.client_secret) != (self.method in ("basic", "post")):
            raise ValueError("`client_secret` goes with the `client_auth` basic or post, and with no other")
        if bool(self.private_key) != (self.method == "private_key_jwt"):
            raise ValueError("`private_key` goes with the `client_auth` private_key_jwt, and never with a secret")
        if self.actor_token and self.grant != "token_exchange":
            raise ValueError("`actor_token` needs `grant: token_exchange`")
        return self


class TlsReferences(StrictModel):
    """The client certificate that the router presents, and the certificate authorities that it trusts."""

    certificate: Reference = None
    """The client's certificate chain, in PEM."""
    key: Reference = None
    """The client's private key, in PEM. It may be in the same file as the certificate."""
    key_password: Reference = None
    """The private key's password, if it has one."""
    ca: Reference = None
    """The authorities to trust, in PEM. They replace the deployment's authorities, including the public ones."""
    public_roots: bool = False
    """Whether to trust the deployment's authorities too, as for a token endpoint with a public certificate."""

    @model_validator(mode="after")
    def _has_a_pair(self) -> Self:
        if bool(self.certificate) != bool(self.key) or (self.key_password and not self.key):
            raise ValueError("`certificate` and `key` go together; both may name the same file")
        return self


class Proxy(StrictModel):
    """An outbound proxy, in place of the one under `[network]` in the settings."""

    url: Annotated[ByEnvironment, check_each(_proxy_url)]
    """The proxy's http or https URL."""
    user: TextOrReference = None
    """The user name for basic authentication at the proxy."""
    password: Reference = None
    """That user's password."""

    @model_validator(mode="after")
    def _has_a_pair(self) -> Self:
        if bool(self.user) != bool(self.password):
            raise ValueError("`user` and `password` go together")
        return self


def _signature_header(name: str) -> str:
    if not re.fullmatch(r"[\w.-]+", name, re.ASCII) or name.lower() in ("host", "content-length", "transfer-encoding"):
        raise ValueError("write the name of a header that the transport does not set")
    return name


SignatureHeader = Annotated[str, AfterValidator(_signature_header)]


class Signature(StrictModel):
    """A signature over the request as it is sent."""

    signer: str = Field(default="jws", pattern=r"^[\w.-]+$")
    """`jws` makes a detached JWS of the body. Any other name is a signer that an installed package offers."""
    header: SignatureHeader = "x-jws-signature"
    """The header that carries the signature."""
    other_headers: tuple[SignatureHeader, ...] = ()
    """The further headers that your own signer sets."""
    applies: Literal["always", "with_body", "where_declared"] = "always"
    """Which requests are signed: all, those with a body, or those of operations whose spec declares the header."""
    key: Reference = None
    """The signing key. For `jws` it is a private key in PEM, without a password."""
    kid: Text = None
    """The key's id."""
    algorithm: Algorithm = "PS256"
    """The algorithm of the JWS."""
    claims: dict[str, Any] = Field(default_factory=dict)
    """Further members of the JWS protected header."""
    crit: Words = ()
    """The members of the protected header that are marked as critical."""
    iat: bool | str = False
    """`true` adds the current time to the protected header as `iat`. A name adds it under that name."""
    b64: bool = True
    """`false` signs the body unencoded (RFC 7797)."""
    options: dict[str, Any] = Field(default_factory=dict)
    """The values that are passed to your own signer."""

    @property
    def time_claim(self) -> str | None:
        return "iat" if self.iat is True else self.iat or None

    @property
    def headers(self) -> tuple[str, ...]:
        return () if self.signer == "none" else (self.header, *self.other_headers)

    @model_validator(mode="after")
    def _makes_a_valid_jws(self) -> Self:
        if self.signer != "jws":
            return self
        if not self.key:
            raise ValueError("give `key`, a reference to the private key")
        if {*self.claims, self.time_claim} & {"alg", "kid", "crit", "b64"}:
            raise ValueError("alg, kid, crit and b64 have keys of their own, so leave them out of `claims`")
        if set(self.crit) - {*self.claims, self.time_claim, None if self.b64 else "b64"}:
            raise ValueError("`crit` names a claim that is not sent")
        return self


class AccessConfig(StrictModel):
    """The manifest's keys for authentication, TLS, proxy and signature."""

    credential: Annotated[str | dict[str, str | dict[str, str]] | None, check_each(_reference_or_none)] = None
    """A reference to the API key, token or `user:password`, or `none`. It may be a map by security scheme."""
    auth: Annotated[str, AfterValidator(_placement)] | None = None
    """Overrides where the credential goes: `bearer`, `basic`, `header:NAME`, `query:NAME` or `cookie:NAME`."""
    oauth: OAuth | None = None
    tls: Annotated[TlsReferences | None, _none_is({})] = None
    proxy: Annotated[Proxy | None, BeforeValidator(_as_proxy)] = None
    signature: Annotated[Signature | None, _none_is({"signer": "none"})] = None

    @property
    def has_credential(self) -> bool:
        certificate = self.tls and self.tls.certificate
        return bool(certificate or (self.credential != "none" and (self.credential or self.oauth)))

    def reserved_places(self) -> tuple[tuple[str, str], ...]:
        """Return the location and name of each value that these keys add to a request, beyond the spec's schemes."""
        location, _, name = (self.auth or "").partition(":")
        signed = self.signature.headers if self.signature else ()
        placed = [(location, name)] if name else []
        return (*placed, *(("header", header) for header in signed))


def _host_or_range(text: str) -> str:
    try:
        ipaddress.ip_network(text, strict=False)
    except ValueError:
        text = text.lower().removeprefix("*.").strip(".")
        if not re.fullmatch(r"[\w-]+(\.[\w-]+)*", text, re.ASCII):
            raise ValueError("write one host name, address or range such as `10.0.0.0/8`, without a port") from None
    return text


class NetworkSettings(StrictModel):
    """The certificate authorities and the proxy for every request that names none of its own.

    Its references cannot be in Vault, which is itself reached this way.
    """

    ca: LocalReference | None = None
    """Further certificate authorities to trust, in PEM."""
    public_roots: bool = True
    """Whether to trust the public authorities that come with the router."""
    proxy: Annotated[str, AfterValidator(_proxy_url)] | None = None
    """The http or https URL of the outbound proxy."""
    proxy_user: TextOrLocalReference | None = None
    """The user name for basic authentication at the proxy."""
    proxy_password: LocalReference | None = None
    """That user's password."""
    no_proxy: tuple[Annotated[str, AfterValidator(_host_or_range)], ...] = LOOPBACK
    """The host names, addresses and address ranges that are reached without the proxy."""

    @model_validator(mode="after")
    def _has_a_complete_login(self) -> Self:
        if bool(self.proxy_user) != bool(self.proxy_password) or (self.proxy_user and not self.proxy):
            raise ValueError("`proxy_user` and `proxy_password` go together, and with `proxy`")
        return self


class VaultSettings(StrictModel):
    """The Vault server from which `vault:` references are read."""

    address: Annotated[str, AfterValidator(check_url)] | None = None
    """The URL of the active node or its load balancer. Redirects are not followed."""
    namespace: str | None = Field(default=None, pattern=r"^[!-~]+$")
    """The Vault namespace, which is sent with every request."""
    ca: LocalReference | None = None
    """The certificate authority of the Vault server, in PEM. By default the authorities of `[network]` apply."""
    allow_http: bool = False
    """Whether Vault may be reached over plain HTTP outside `dev`."""
    login: Literal["token", "approle", "kubernetes"] = "token"
    """The method by which the router logs in."""
    login_mount: str | None = Field(default=None, pattern=r"^\w[\w.-]*(/\w[\w.-]*)*$")
    """The path at which that method is mounted. By default it is the method's name."""
    token: LocalReference = "env:VAULT_TOKEN"
    """The token for the `token` login. `~/.vault-token` is read only if you name it here by its full path."""
    role_id: TextOrLocalReference = ""
    """The role id for the `approle` login."""
    secret_id: LocalReference | None = None
    """The secret id for the `approle` login."""
    role: str | None = None
    """The role's name for the `kubernetes` login."""
    jwt: LocalReference = "file:/var/run/secrets/kubernetes.io/serviceaccount/token"
    """The service account token for the `kubernetes` login. The default is the pod's own."""
    cache_s: float = Field(default=60, ge=0, le=86400)
    """How long a secret is kept in memory."""
    timeout_s: float = Field(default=10, gt=0, le=600)
    """The deadline of one request to Vault."""

    @model_validator(mode="after")
    def _can_log_in(self) -> Self:
        if (self.login == "approle") != bool(self.role_id):
            raise ValueError('`role_id` goes with `login = "approle"`')
        if (self.login == "kubernetes") != bool(self.role):
            raise ValueError('`role` goes with `login = "kubernetes"`')
        return self
