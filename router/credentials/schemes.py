"""Which of a spec's security schemes a call uses, and with which of the manifest's references."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from router.config.access import in_environment
from router.config.manifest import OperationConfig
from router.model.errors import CredentialUnavailable
from router.openapi import OperationSpec, SecurityScheme

_PLACES = {"basic": "basic", "bearer": "bearer", "oauth2": "bearer", "openIdConnect": "bearer"}
_AUTHORIZATION = ("bearer", "basic", "header:authorization")

Credential = str | Mapping[str, str] | None


@dataclass(frozen=True)
class Use:
    """One secret, and where it goes: `bearer`, `basic`, or `header:NAME` and its like."""

    reference: str | None
    """None stands for a token that the manifest's `oauth` client gets."""
    place: str
    scopes: tuple[str, ...] = ()
    token_url: str | None = None


def choose(
    operation: OperationSpec, terms: OperationConfig, schemes: Mapping[str, SecurityScheme], environment: str
) -> list[Use]:
    """Meet the first of the operation's alternatives that the manifest can. Raises CredentialUnavailable."""
    credential = _for_environment(terms, schemes, environment)
    # `security: []` marks a public operation, unless the spec has no scheme at all and `auth` corrects that.
    if credential == "none" or (operation.security == () and (schemes or not (terms.auth or terms.oauth))):
        return []
    if terms.auth and isinstance(credential, str):
        with_token = terms.oauth and terms.auth.lower() not in _AUTHORIZATION
        return [Use(credential, terms.auth), *([_token(operation, schemes, "bearer")] if with_token else [])]
    if terms.oauth and credential is None and (terms.auth or not operation.security):
        return [_token(operation, schemes, terms.auth or "bearer")]
    certificate = bool(terms.tls and in_environment(terms.tls.certificate, environment))
    if credential is None and terms.credential is not None and not terms.oauth:
        raise CredentialUnavailable(
            f"The manifest has no credential for {environment}.", hint="Add one to `credential`, or `none`."
        )
    if operation.security is None and credential is None:
        return []
    # A spec that defines schemes and applies none has usually just forgotten to.
    alternatives = operation.security or tuple((replace(scheme, scopes=()),) for scheme in schemes.values())
    for alternative in filter(None, alternatives):
        uses = _meet(alternative, credential, client=bool(terms.oauth), certificate=certificate)
        if uses is not None:
            return uses
    if not all(alternatives):
        return []
    raise _unmet(alternatives, environment)


def references(terms: OperationConfig, schemes: Collection[str], environment: str) -> list[str]:
    """Every secret under `credential` that a call might read."""
    credential = _for_environment(terms, schemes, environment)
    found = list(credential.values()) if isinstance(credential, Mapping) else [credential]
    return [reference for reference in found if isinstance(reference, str) and reference != "none"]


def _for_environment(terms: OperationConfig, schemes: Collection[str], environment: str) -> Credential:
    """A map is by scheme if it names one of the spec's, and by environment otherwise; one may hold the other."""
    credential = terms.credential
    if not isinstance(credential, Mapping):
        return credential
    if environment in credential or not any(key in schemes for key in credential):
        return credential.get(environment)
    by_scheme = {name: one.get(environment) if isinstance(one, Mapping) else one for name, one in credential.items()}
    return {name: reference for name, reference in by_scheme.items() if reference}


def _token(operation: OperationSpec, schemes: Mapping[str, SecurityScheme], place: str) -> Use:
    """A token that no scheme places, with whatever the spec says of scopes and endpoint."""
    applied = [one for alternative in operation.security or () for one in alternative if _takes_token(one)]
    token_url = next((one.token_url for one in (*applied, *schemes.values()) if one.token_url), None)
    return Use(None, place, applied[0].scopes if applied else (), token_url)


def _takes_token(scheme: SecurityScheme) -> bool:
    return _PLACES.get(scheme.kind) == "bearer"


def _meet(
    alternative: tuple[SecurityScheme, ...], credential: Credential, *, client: bool, certificate: bool
) -> list[Use] | None:
    needed = [scheme for scheme in alternative if not (certificate and scheme.kind == "mutualTLS")]
    if isinstance(credential, str):
        # A lone reference goes where the client's token cannot; failing that, it stands in for the token.
        takers = sorted(needed, key=lambda scheme: client and _takes_token(scheme))
        credential = {scheme.name: credential for scheme in takers[:1]}
    uses = []
    for scheme in needed:
        reference = (credential or {}).get(scheme.name)
        place = f"{scheme.location}:{scheme.parameter}" if scheme.kind == "apiKey" else _PLACES.get(scheme.kind)
        if reference == "none":
            continue
        if place is None or (reference is None and not (client and _takes_token(scheme))):
            return None
        uses.append(Use(reference, place, scheme.scopes, scheme.token_url))
    return uses


def _unmet(alternatives: tuple[tuple[SecurityScheme, ...], ...], environment: str) -> CredentialUnavailable:
    if not alternatives:
        return CredentialUnavailable(
            "The spec does not say where a credential goes.",
            hint="Say so in the manifest: `auth: bearer`, `basic`, `header:NAME` or `query:NAME`.",
        )
    wanted = " or ".join(" and ".join(scheme.name for scheme in alternative) for alternative in alternatives)
    kinds = {scheme.kind for alternative in alternatives for scheme in alternative}
    hint = "Give `credential: env:NAME` in a manifest, a map by scheme for several, or `none` if none is needed."
    hint += " A client certificate goes under `tls`." if "mutualTLS" in kinds else ""
    hint += " An OAuth client goes under `oauth`." if kinds & {"oauth2", "openIdConnect"} else ""
    return CredentialUnavailable(
        f"The spec asks for {wanted}, and the manifest has no credential that fits in {environment}.", hint=hint
    )
