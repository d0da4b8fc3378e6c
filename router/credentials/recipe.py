"""All that authenticates one operation in one environment. It depends on no caller, and holds no secret."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar
from urllib.parse import urljoin

from router.config.access import CALLER_VALUE, OAuth, Proxy, Signature, TlsReferences, check_token_url, is_reference
from router.config.manifest import OperationConfig
from router.config.settings import DEV
from router.credentials import signers
from router.credentials.schemes import Use, choose
from router.model.errors import CredentialUnavailable
from router.model.strict import StrictModel
from router.openapi import OperationSpec, SecurityScheme

Block = TypeVar("Block", bound=StrictModel)


def one(value: str | Mapping[str, str] | None) -> str:
    """A value of a recipe's block, where maps by environment are already settled; empty if there is none."""
    return value if isinstance(value, str) else ""


@dataclass(frozen=True, kw_only=True)
class AuthConfig:
    server: str
    uses: tuple[Use, ...]
    oauth: OAuth | None
    """With its token URL and scopes settled."""
    tls: TlsReferences | None
    proxy: Proxy | None
    direct: bool
    """The manifest says `proxy: none`, so the deployment's proxy is not used either."""
    signature: Signature | None

    @property
    def exchanges(self) -> bool:
        return bool(self.oauth and self.oauth.grant == "token_exchange")

    @cached_property
    def identity(self) -> tuple[str, ...]:
        """The references by which a provider knows who is calling."""
        used = [use.reference for use in self.uses if use.reference]
        return (*used, *references_in(self.oauth), *references_in(self.tls), *references_in(self.signature))

    @cached_property
    def references(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.identity, *references_in(self.proxy))))

    @cached_property
    def personal(self) -> tuple[str, ...]:
        return tuple(reference for reference in self.identity if CALLER_VALUE.search(reference))


_HOLD_REFERENCES = {
    OAuth: ("client_id", "client_secret", "private_key", "actor_token"),
    TlsReferences: ("certificate", "key", "key_password", "ca"),
    Proxy: ("user", "password"),
    Signature: ("key",),
}


def references_in(block: OAuth | TlsReferences | Proxy | Signature | None) -> list[str]:
    values = [one(getattr(block, name)) for name in _HOLD_REFERENCES[type(block)]] if block else []
    return [value for value in values if is_reference(value)]


def settled(block: Block | None, environment: str) -> Block | None:
    """With each map by environment replaced by this environment's value."""
    if block is None:
        return None
    maps = {name: value for name, value in block if isinstance(value, dict) and name not in ("claims", "options")}
    return block.model_copy(update={name: value.get(environment) for name, value in maps.items()})


def token_url(oauth: OAuth, declared: str | None, server: str, environment: str) -> str | None:
    """The manifest's; or else the spec's, which may be relative to the server."""
    if isinstance(oauth.token_url, dict):
        return oauth.token_url.get(environment)
    try:
        return oauth.token_url or (check_token_url(urljoin(f"{server}/", declared)) if declared else None)
    except ValueError:
        return None


def recipe_for(
    operation: OperationSpec,
    terms: OperationConfig,
    schemes: Mapping[str, SecurityScheme],
    environment: str,
    server: str,
) -> AuthConfig:
    """Raises CredentialUnavailable."""
    uses = choose(operation, terms, schemes, environment)
    tls, proxy = settled(terms.tls, environment), settled(terms.proxy, environment)
    if tls and (tls.certificate or tls.key):
        _require(tls, "tls", environment, "certificate", "key")
        _require_https(server, "server")
    if proxy and proxy.url and (proxy.user or proxy.password):
        _require(proxy, "proxy", environment, "user", "password")
    token = next((use for use in uses if use.reference is None), None)
    return AuthConfig(
        server=server,
        uses=tuple(uses),
        oauth=_client(terms, token, tls, server, environment) if token else None,
        tls=tls,
        proxy=proxy if proxy and proxy.url else None,
        direct=terms.proxy is not None and terms.proxy.url is None,
        signature=_signature(operation, terms.signature, environment),
    )


def unusable_credential(
    operation: OperationSpec,
    terms: OperationConfig,
    schemes: Mapping[str, SecurityScheme],
    environment: str,
    served_from: str | None,
) -> str | None:
    """Why a call would be refused, as advice at onboarding."""
    server = terms.address(environment, operation.servers, served_from)
    try:
        recipe_for(operation, terms, schemes, environment, server or "")
    except CredentialUnavailable as error:
        return f"{error.message} {error.hint}"
    return None


def _client(terms: OperationConfig, token: Use, tls: TlsReferences | None, server: str, environment: str) -> OAuth:
    oauth = settled(terms.oauth, environment)
    assert terms.oauth and oauth
    url, method = token_url(terms.oauth, token.token_url, server, environment), terms.oauth.method
    scopes = token.scopes if oauth.scopes is None else oauth.scopes
    oauth = oauth.model_copy(update={"token_url": url, "scopes": scopes, "client_auth": method})
    _require(oauth, "oauth", environment, "client_id", "token_url")
    if method == "tls":
        if not (tls and tls.certificate):
            raise CredentialUnavailable(
                f"The OAuth client has nothing to prove itself with in {environment}.",
                hint="Give `oauth.client_secret`, `oauth.private_key` or `tls.certificate` in the manifest.",
            )
        _require_https(one(url), "oauth.token_url")
    else:
        _require(oauth, "oauth", environment, "private_key" if method == "private_key_jwt" else "client_secret")
    if environment != DEV and not one(url).lower().startswith("https:") and not terms.allow_http:
        raise CredentialUnavailable(
            f"A token would be asked for over plain HTTP in {environment}.",
            hint="Give an https `oauth.token_url` in the manifest, or consent with `allow_http: true`.",
        )
    return oauth


def _signature(operation: OperationSpec, written: Signature | None, environment: str) -> Signature | None:
    signature = settled(written, environment)
    if written is None or signature is None or signature.signer == "none":
        return None
    signers.check_installed(signature.signer)
    if signature.applies == "where_declared":
        declared = {(each.location, each.name.lower()) for each in operation.parameters}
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
