"""Which secrets a submitted manifest may have sent where: those in use, those listed, and those that may be granted."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from router.catalog import Catalog
from router.catalog.ids import address_of
from router.config.access import CALLER_VALUE, nested_references
from router.config.manifest import Manifest
from router.config.settings import DEV, GrantBounds, Settings
from router.credentials.auth_config import exposures
from router.model.changes import CredentialGrant
from router.model.errors import InvalidManifest
from router.openapi import OperationSpec, Spec
from router.transport import origin_of

NO_SERVER = "https://no-server.invalid"
_IN_DEV = (GrantBounds(credential="env:{API}_*", origin="*"),)
"""Where the operator has set no bounds, `dev` grants the variables that a draft suggests."""


def variable_name(text: str) -> str:
    return re.sub(r"^(?=[0-9])|[^A-Z0-9]+", "_", text.upper())


def pairs_in(
    manifest: Manifest,
    spec: Spec,
    operations: Sequence[OperationSpec],
    served_from: str | None,
    environment: str,
    *,
    without_server: str | None = NO_SERVER,
) -> list[CredentialGrant]:
    """List each secret that a version would use, with each origin that would receive it.

    An operation that has no server sends nothing, but a check of the deployment still reads its secrets.
    """
    found: dict[tuple[str, str], None] = {}
    distinct = {(op.servers, address_of(op) in manifest.operations and op.key): op for op in operations}
    for operation in distinct.values():
        config = manifest.config_for(operation.method, operation.path)
        if address := config.address(environment, operation.servers, served_from) or without_server:
            found |= dict.fromkeys(exposures(config, spec.security_schemes, environment, address))
    return [CredentialGrant(credential=credential, origin=origin) for credential, origin in found]


def unlisted(pairs: Iterable[CredentialGrant], settings: Settings) -> tuple[CredentialGrant, ...]:
    listed = {(pair.credential, origin_of(pair.origin)) for pair in settings.ingest.allow}
    return tuple(pair for pair in pairs if (pair.credential, pair.origin) not in listed)


def refusal(source: str, pair: CredentialGrant, otherwise: str = "") -> InvalidManifest:
    return InvalidManifest(
        f"{source} is remote, and would use {pair.credential} with {pair.origin}.",
        hint=f'If that is right, add `credential = "{pair.credential}"` and `origin = "{pair.origin}"` '
        f"under [[ingest.allow]] in router.toml.{otherwise}",
    )


@dataclass(frozen=True)
class Grants:
    """Checks requests for grants. None is stored: an API holds the pairs that its served, reviewed version uses."""

    catalog: Catalog
    settings: Settings
    may_request: bool = False

    def requested(self, api: str, pairs: Sequence[CredentialGrant], source: str) -> tuple[CredentialGrant, ...]:
        """Return the pairs that the API does not hold yet. Raises InvalidManifest for one that cannot be granted."""
        held = self._held(api) if pairs else []
        new = tuple(pair for pair in pairs if pair not in held)
        for pair in new:
            if not self.is_within_bounds(api, pair):
                raise self._out_of_bounds(api, pair, source)
            if not self.may_request:
                raise refusal(source, pair, " Or request it in a submission, for its reviewer to grant.")
        return new

    def is_within_bounds(self, api: str, pair: CredentialGrant) -> bool:
        if ".." in re.split(r"[/\\:]", pair.credential) or self._is_the_routers_own(pair.credential):
            return False
        origins = pair.origin, re.sub(r"^(https://.*):443$|^(http://.*):80$", r"\1\2", pair.origin)
        return any(
            _fits(_for_api(bounds.credential, api), pair.credential)
            and any(_fits(bounds.origin.lower().rstrip("/"), origin) for origin in origins)
            for bounds in self._bounds
        )

    @property
    def _bounds(self) -> Sequence[GrantBounds]:
        written = self.settings.ingest.grantable
        return (_IN_DEV if self.settings.environment == DEV else ()) if written is None else written

    def _held(self, api: str) -> list[CredentialGrant]:
        if (served := self.catalog.current().version(api)) is None:
            return []
        spec = self.catalog.versions.spec(served.spec_hash)
        return pairs_in(served.manifest, spec, spec.operations(), served.served_from, self.settings.environment)

    def _is_the_routers_own(self, credential: str) -> bool:
        """However wide the bounds are, they never cover the router's keys, its database or what its settings name."""
        written = self.settings.model_dump(exclude={"ingest": {"allow", "grantable"}})
        # A caller's value could complete the name of such a secret, and Windows ignores the case of a variable.
        pattern = CALLER_VALUE.sub("*", credential).lower()
        in_keys = credential.startswith("file:") and f"/{self.settings.keys_folder}/" in f"/{credential[5:]}"
        is_named = any(_fits(pattern, reference.lower()) for reference in nested_references(written))
        return in_keys or is_named or pattern.startswith("env:router_") or _fits(pattern, "env:router_database_url")

    def _out_of_bounds(self, api: str, pair: CredentialGrant, source: str) -> InvalidManifest:
        offered = "; ".join(f"`{_for_api(one.credential, api)}` with `{one.origin}`" for one in self._bounds)
        if self._is_the_routers_own(pair.credential):
            return refusal(source, pair, " It is one of the router's own secrets, which no reviewer can grant.")
        if not offered:
            return refusal(source, pair, " With bounds under [[ingest.grantable]], a reviewer can grant such pairs.")
        return refusal(source, pair, f" A reviewer can grant only {offered}.")


def _for_api(pattern: str, api: str) -> str:
    # A name's own `*` must not widen the pattern.
    return pattern.replace("{API}", variable_name(api)).replace("{api}", api.replace("*", "\0"))


def _fits(pattern: str, text: str) -> bool:
    """Say whether a text matches a pattern in which `*` stands for any characters, in linear time."""
    first, *rest = pattern.split("*")
    if not rest:
        return text == first
    at = len(first)
    for piece in rest[:-1]:
        if (at := text.find(piece, at)) < 0:
            return False
        at += len(piece)
    return text.startswith(first) and text[at:].endswith(rest[-1])
