"""Which of a spec's security schemes a call uses, and with which of the manifest's references."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from router.model.errors import CredentialUnavailable
from router.model.manifest import Terms
from router.openapi import OperationSpec, SecurityScheme

_PLACES = {"basic": "basic", "bearer": "bearer", "oauth2": "bearer", "openIdConnect": "bearer"}


@dataclass(frozen=True)
class Use:
    """One secret, and where it goes: `bearer`, `basic`, or `header:NAME` and its like."""

    reference: str
    place: str


def choose(
    operation: OperationSpec, terms: Terms, schemes: Mapping[str, SecurityScheme], environment: str
) -> list[Use]:
    """Meet the first of the operation's alternatives that the manifest can. Raises CredentialUnavailable."""
    credential = _for_environment(terms, schemes, environment)
    # `security: []` marks a public operation, unless the spec has no scheme at all and `auth` corrects that.
    if credential == "none" or (operation.security == () and (schemes or not terms.auth)):
        return []
    if terms.auth and isinstance(credential, str):
        return [Use(credential, terms.auth)]
    if credential is None and terms.credential is not None:
        raise CredentialUnavailable(
            f"The manifest has no credential for {environment}.", hint="Add one to `credential`, or `none`."
        )
    if operation.security is None and credential is None:
        return []
    # A spec that defines schemes and applies none has usually just forgotten to.
    alternatives = operation.security or tuple((scheme,) for scheme in schemes.values())
    for alternative in filter(None, alternatives):
        if uses := _meet(alternative, credential):
            return [use for use in uses if use.reference != "none"]
    if not all(alternatives):
        return []
    if not alternatives:
        raise CredentialUnavailable(
            "The spec does not say where a credential goes.",
            hint="Say so in the manifest: `auth: bearer`, `basic`, `header:NAME` or `query:NAME`.",
        )
    wanted = " or ".join(" and ".join(scheme.name for scheme in alternative) for alternative in alternatives)
    raise CredentialUnavailable(
        f"The spec asks for {wanted}, and the manifest has no credential that fits in {environment}.",
        hint="Give `credential: env:NAME` in a manifest, a map by scheme for several, or `none` if none is needed.",
    )


def unusable_credential(
    operation: OperationSpec, terms: Terms, schemes: Mapping[str, SecurityScheme], environment: str
) -> str | None:
    """Why a call would be refused, as advice at onboarding."""
    try:
        choose(operation, terms, schemes, environment)
    except CredentialUnavailable as error:
        return f"{error.message} {error.hint}"
    return None


def references(terms: Terms, schemes: Collection[str], environment: str) -> list[str]:
    """Every secret that a call might read."""
    credential = _for_environment(terms, schemes, environment)
    found = list(credential.values()) if isinstance(credential, Mapping) else [credential]
    return [reference for reference in found if isinstance(reference, str) and reference != "none"]


def _for_environment(terms: Terms, schemes: Collection[str], environment: str) -> str | Mapping[str, str] | None:
    """A map is by scheme if it names one of the spec's, and by environment otherwise; one may hold the other."""
    credential = terms.credential
    if not isinstance(credential, Mapping):
        return credential
    if environment in credential or not any(key in schemes for key in credential):
        return credential.get(environment)
    by_scheme = {name: one.get(environment) if isinstance(one, Mapping) else one for name, one in credential.items()}
    return {name: reference for name, reference in by_scheme.items() if reference}


def _meet(alternative: tuple[SecurityScheme, ...], credential: str | Mapping[str, str] | None) -> list[Use] | None:
    if isinstance(credential, str):
        credential = {alternative[0].name: credential}
    uses = []
    for scheme in alternative:
        reference = (credential or {}).get(scheme.name)
        place = f"{scheme.location}:{scheme.parameter}" if scheme.kind == "apiKey" else _PLACES.get(scheme.kind)
        if reference is None or (place is None and reference != "none"):
            return None
        uses.append(Use(reference, place or ""))
    return uses
