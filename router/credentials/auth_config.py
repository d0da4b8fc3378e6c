"""Works out how an operation is authenticated, from its spec's security schemes and its manifest.

Nothing here depends on the caller, reads a secret or uses the network.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import TypeVar
from urllib.parse import urljoin

from router.config.access import (
    CALLER_VALUE,
    OAuth,
    Proxy,
    Signature,
    TlsReferences,
    check_token_url,
    in_environment,
    is_reference,
)
from router.config.manifest import OperationConfig
from router.config.settings import DEV
from router.credentials import signers
from router.model.errors import CredentialUnavailable
from router.model.strict import StrictModel
from router.openapi import OperationSpec, SecurityScheme
from router.transport import origin_of

_PLACES = {"basic": "basic", "bearer": "bearer", "oauth2": "bearer", "openIdConnect": "bearer"}
_AUTHORIZATION = ("bearer", "basic", "header:authorization")

Credential = str | Mapping[str, str] | None


@dataclass(frozen=True)
class SecretPlacement:
    """One secret and its place in a request: `bearer`, `basic`, `header:NAME`, `query:NAME` or `cookie:NAME`."""

    reference: str | None
    """None stands for a token that the manifest's `oauth` client gets."""
    place: str
    scopes: tuple[str, ...] = ()
    token_url: str | None = None


def choose_placements(
    operation: OperationSpec, config: OperationConfig, schemes: Mapping[str, SecurityScheme], environment: str
) -> list[SecretPlacement]:
    """Place secrets for the first security alternative that the manifest can meet. Raises CredentialUnavailable."""
    credential = _credential_in(config, schemes, environment)
    # `security: []` marks a public operation, unless the spec has no scheme at all and `auth` corrects that.
    if credential == "none" or (operation.security == () and (schemes or not (config.auth or config.oauth))):
        return []
    if config.auth and isinstance(credential, str):
        with_token = config.oauth and config.auth.lower() not in _AUTHORIZATION
        return [
            SecretPlacement(credential, config.auth),
            *([_token_placement(operation, schemes, "bearer")] if with_token else []),
        ]
    if config.oauth and credential is None and (config.auth or not operation.security):
        return [_token_placement(operation, schemes, config.auth or "bearer")]
    certificate = bool(config.tls and in_environment(config.tls.certificate, environment))
    if credential is None and config.credential is not None and not config.oauth:
        raise CredentialUnavailable(
            f"The manifest has no credential for {environment}.", hint="Add one to `credential`, or `none`."
        )
    if operation.security is None and credential is None:
        return []
    # A spec that defines schemes and applies none has usually just forgotten to.
    alternatives = operation.security or tuple((replace(scheme, scopes=()),) for scheme in schemes.values())
    for alternative in filter(None, alternatives):
        placements = _satisfy(alternative, credential, client=bool(config.oauth), certificate=certificate)
        if placements is not None:
            return placements
    if not all(alternatives):
        return []
    raise _no_credential_fits(alternatives, environment)


def credential_references(config: OperationConfig, schemes: Collection[str], environment: str) -> list[str]:
    """List every reference under the manifest's `credential` that a call might read."""
    credential = _credential_in(config, schemes, environment)
    found = list(credential.values()) if isinstance(credential, Mapping) else [credential]
    return [reference for reference in found if isinstance(reference, str) and reference != "none"]


def _credential_in(config: OperationConfig, schemes: Collection[str], environment: str) -> Credential:
    """Pick an environment's credential. A map is by scheme if it names one, and otherwise by environment."""
    credential = config.credential
    if not isinstance(credential, Mapping):
        return credential
    if environment in credential or not any(key in schemes for key in credential):
        return credential.get(environment)
    by_scheme = {
        name: value.get(environment) if isinstance(value, Mapping) else value for name, value in credential.items()
    }
    return {name: reference for name, reference in by_scheme.items() if reference}


def _token_placement(operation: OperationSpec, schemes: Mapping[str, SecurityScheme], place: str) -> SecretPlacement:
    """Place an OAuth token where the manifest says, with any scopes and endpoint that the spec gives."""
    applied = [scheme for alternative in operation.security or () for scheme in alternative if _takes_token(scheme)]
    token_url = next((scheme.token_url for scheme in (*applied, *schemes.values()) if scheme.token_url), None)
    return SecretPlacement(None, place, applied[0].scopes if applied else (), token_url)


def _takes_token(scheme: SecurityScheme) -> bool:
    return _PLACES.get(scheme.kind) == "bearer"


def _satisfy(
    alternative: tuple[SecurityScheme, ...], credential: Credential, *, client: bool, certificate: bool
) -> list[SecretPlacement] | None:
    """Return a placement for each scheme of one alternative, or None if the manifest lacks one of them."""
    needed = [scheme for scheme in alternative if not (certificate and scheme.kind == "mutualTLS")]
    if isinstance(credential, str):
        # A lone reference goes where the client's token cannot; failing that, it stands in for the token.
        takers = sorted(needed, key=lambda scheme: client and _takes_token(scheme))
        credential = {scheme.name: credential for scheme in takers[:1]}
        if not client and takers and _takes_token(takers[0]):
            # A request has one bearer token, so it meets every scheme that asks for one, such as OpenID with OAuth2.
            credential |= {scheme.name: "none" for scheme in takers[1:] if _takes_token(scheme)}
    placements = []
    for scheme in needed:
        reference = (credential or {}).get(scheme.name)
        place = f"{scheme.location}:{scheme.parameter}" if scheme.kind == "apiKey" else _PLACES.get(scheme.kind)
        if reference == "none":
            continue
        if place is None or (reference is None and not (client and _takes_token(scheme))):
            return None
        placements.append(SecretPlacement(reference, place, scheme.scopes, scheme.token_url))
    return placements


def _no_credential_fits(
    alternatives: tuple[tuple[SecurityScheme, ...], ...], environment: str
) -> CredentialUnavailable:
    if not alternatives:
        return CredentialUnavailable(
            "The spec does not say where a credential goes.",
            hint="Name the place in the manifest: `auth: bearer`, `basic`, `header:NAME` or `query:NAME`.",
        )
    wanted = " or ".join(" and ".join(scheme.name for scheme in alternative) for alternative in alternatives)
    kinds = {scheme.kind for alternative in alternatives for scheme in alternative}
    hint = "Give `credential: env:NAME` in a manifest, a map by scheme for several, or `none` if none is needed."
    if "mutualTLS" in kinds:
        hint += " A client certificate goes under `tls`."
    if kinds & {"oauth2", "openIdConnect"}:
        hint += " An OAuth client goes under `oauth`."
    return CredentialUnavailable(
        f"The spec asks for {wanted}, and the manifest has no credential that fits in {environment}.", hint=hint
    )


Block = TypeVar("Block", bound=StrictModel)


def resolved_text(value: str | Mapping[str, str] | None) -> str:
    """Return a value from a block that `for_environment` has resolved, or an empty string if it is unset."""
    return value if isinstance(value, str) else ""


@dataclass(frozen=True, kw_only=True)
class AuthConfig:
    """The secrets, OAuth client, TLS, proxy and signature of one operation in one environment."""

    server: str
    placements: tuple[SecretPlacement, ...]
    oauth: OAuth | None
    """The OAuth client, with its token URL and scopes resolved."""
    tls: TlsReferences | None
    proxy: Proxy | None
    direct: bool
    """The manifest says `proxy: none`, so the deployment's proxy is not used either."""
    signature: Signature | None

    @property
    def exchanges_token(self) -> bool:
        return bool(self.oauth and self.oauth.grant == "token_exchange")

    @cached_property
    def identity(self) -> tuple[str, ...]:
        """List the references by which a provider knows who is calling."""
        used = [placement.reference for placement in self.placements if placement.reference]
        return (*used, *references_in(self.oauth), *references_in(self.tls), *references_in(self.signature))

    @cached_property
    def references(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.identity, *references_in(self.proxy))))

    @cached_property
    def caller_references(self) -> tuple[str, ...]:
        return tuple(reference for reference in self.identity if CALLER_VALUE.search(reference))


_HOLD_REFERENCES = {
    OAuth: ("client_id", "client_secret", "private_key", "actor_token"),
    TlsReferences: ("certificate", "key", "key_password", "ca"),
    Proxy: ("user", "password"),
    Signature: ("key",),
}


def references_in(block: OAuth | TlsReferences | Proxy | Signature | None) -> list[str]:
    values = [resolved_text(getattr(block, name)) for name in _HOLD_REFERENCES[type(block)]] if block else []
    return [value for value in values if is_reference(value)]


def for_environment(block: Block | None, environment: str) -> Block | None:
    """Copy a manifest block, replacing each map by environment with this environment's value."""
    if block is None:
        return None
    maps = {name: value for name, value in block if isinstance(value, dict) and name not in ("claims", "options")}
    return block.model_copy(update={name: value.get(environment) for name, value in maps.items()})


def resolve_token_url(oauth: OAuth, declared: str | None, server: str, environment: str) -> str | None:
    """Return the manifest's token URL, or else the spec's, which may be relative to the server."""
    if isinstance(oauth.token_url, dict):
        return oauth.token_url.get(environment)
    try:
        return oauth.token_url or (check_token_url(urljoin(f"{server}/", declared)) if declared else None)
    except ValueError:
        return None


def auth_config_for(
    operation: OperationSpec,
    config: OperationConfig,
    schemes: Mapping[str, SecurityScheme],
    environment: str,
    server: str,
) -> AuthConfig:
    """Build an operation's AuthConfig. Raises CredentialUnavailable if the manifest lacks something."""
    placements = choose_placements(operation, config, schemes, environment)
    tls, proxy = for_environment(config.tls, environment), for_environment(config.proxy, environment)
    if tls and (tls.certificate or tls.key):
        _require(tls, "tls", environment, "certificate", "key")
        _require_https(server, "server")
    if proxy and proxy.url and (proxy.user or proxy.password):
        _require(proxy, "proxy", environment, "user", "password")
    token = next((placement for placement in placements if placement.reference is None), None)
    return AuthConfig(
        server=server,
        placements=tuple(placements),
        oauth=_oauth_client(config, token, tls, server, environment) if token else None,
        tls=tls,
        proxy=proxy if proxy and proxy.url else None,
        direct=config.proxy is not None and config.proxy.url is None,
        signature=_signature(operation, config.signature, environment),
    )


def unusable_credential(
    operation: OperationSpec,
    config: OperationConfig,
    schemes: Mapping[str, SecurityScheme],
    environment: str,
    served_from: str | None,
) -> str | None:
    """Explain why the operation's calls could not be authenticated, so that onboarding can warn of it."""
    server = config.address(environment, operation.servers, served_from)
    try:
        auth_config_for(operation, config, schemes, environment, server or "")
    except CredentialUnavailable as error:
        return f"{error.message} {error.hint}"
    return None


def _oauth_client(
    config: OperationConfig, token: SecretPlacement, tls: TlsReferences | None, server: str, environment: str
) -> OAuth:
    oauth = for_environment(config.oauth, environment)
    assert config.oauth and oauth
    url = resolve_token_url(config.oauth, token.token_url, server, environment)
    method = config.oauth.method
    scopes = token.scopes if oauth.scopes is None else oauth.scopes
    oauth = oauth.model_copy(update={"token_url": url, "scopes": scopes, "client_auth": method})
    _require(oauth, "oauth", environment, "client_id", "token_url")
    if method == "tls":
        if not (tls and tls.certificate):
            raise CredentialUnavailable(
                f"The OAuth client has no secret, private key or certificate in {environment}.",
                hint="Give `oauth.client_secret`, `oauth.private_key` or `tls.certificate` in the manifest.",
            )
        _require_https(resolved_text(url), "oauth.token_url")
    else:
        _require(oauth, "oauth", environment, "private_key" if method == "private_key_jwt" else "client_secret")
    if environment != DEV and not resolved_text(url).lower().startswith("https:") and not config.allow_http:
        raise CredentialUnavailable(
            f"The token endpoint uses plain HTTP, which is not allowed in {environment}.",
            hint="Give an https `oauth.token_url` in the manifest, or set `allow_http: true`.",
        )
    return oauth


def _signature(operation: OperationSpec, written: Signature | None, environment: str) -> Signature | None:
    signature = for_environment(written, environment)
    if written is None or signature is None or signature.signer == "none":
        return None
    signers.check_installed(signature.signer)
    if signature.applies == "where_declared":
        declared = {(parameter.location, parameter.name.lower()) for parameter in operation.parameters}
        if ("header", signature.header.lower()) not in declared:
            return None
    if written.key:
        _require(signature, "signature", environment, "key")
    return signature


def _require(block: StrictModel, name: str, environment: str, *keys: str) -> None:
    for key in keys:
        if not getattr(block, key):
            raise CredentialUnavailable(
                f"The manifest has no `{name}.{key}` for {environment}.", hint="Add it, and onboard the API again."
            )


def _require_https(url: str, key: str) -> None:
    if url.lower().startswith("http:"):
        raise CredentialUnavailable(
            "A client certificate cannot be presented over plain HTTP.",
            hint=f"Give an https `{key}` in the manifest, or name the certificate only for other environments.",
        )


def exposures(
    config: OperationConfig, schemes: Mapping[str, SecurityScheme], environment: str, server: str
) -> Iterator[tuple[str, str]]:
    """Yield each secret reference with an origin that would receive it, for checking against an allowlist.

    What has no reference is named `subject_token`, `signer:NAME` or `proxy`.
    """
    tls = references_in(for_environment(config.tls, environment))
    used = [
        *credential_references(config, schemes, environment),
        *tls,
        *references_in(for_environment(config.signature, environment)),
    ]
    if config.signature and config.signature.signer not in ("jws", "none"):
        used.append(f"signer:{config.signature.signer}")
    if config.oauth:
        client = references_in(for_environment(config.oauth, environment))
        if config.oauth.grant == "token_exchange":
            client.append("subject_token")
        # The token that these secrets obtain goes to the server, so the server counts as receiving them.
        used += client
        declared = [None, *(scheme.token_url for scheme in schemes.values())]
        urls = filter(None, (resolve_token_url(config.oauth, url, server, environment) for url in declared))
        yield from product([*client, *tls], map(origin_of, urls))
    yield from product(used, [origin_of(server)])
    if (proxy := for_environment(config.proxy, environment)) and proxy.url:
        yield from product(["proxy", *references_in(proxy)], [origin_of(resolved_text(proxy.url))])
