"""What is wrong with a deployment, and how to mend it. It opens no router, so that it makes no home, table or key."""

import ssl
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from sqlalchemy import select

from router.admin import oidc
from router.admin.database import existing_database
from router.catalog import Catalog, Entry
from router.catalog.lookup import resolve
from router.config.access import CALLER_VALUE
from router.config.settings import Settings, load_settings
from router.controls.mismatches import unmatched_settings
from router.credentials import Credentials, open_transport
from router.credentials.auth_config import auth_config_for
from router.gateway.preparation import approved_server
from router.keyring import Keyring
from router.model.clock import Clock
from router.model.errors import CredentialUnavailable, Denied, InvalidSpec, ModelUnavailable, RouterError, first_few
from router.policy import policy_warnings
from router.store import schema, tables
from router.store.database import Database
from router.transport import TlsMaterial, UnusableTls

Status = Literal["ok", "warning", "failed", "skipped"]
_CheckResult = tuple[Status, str, str | None]
_NO_DATABASE: _CheckResult = ("skipped", "It needs the database.", None)


@dataclass(frozen=True, kw_only=True)
class DoctorFinding:
    """One result of one check."""

    check: str
    status: Status
    message: str
    hint: str | None = None


def examine(home: Path) -> list[DoctorFinding]:
    """Run every check. It contacts Vault, the embeddings endpoint, the issuer and the sources, but no provider."""
    try:
        settings = load_settings(home)
    except RouterError as error:
        return [DoctorFinding(check="settings", status="failed", message=error.message, hint=error.hint)]
    with ExitStack() as stack:
        doctor = _Doctor(home, settings, stack)
        checks = {
            "database": doctor.database,
            "keys": doctor.keys,
            "policy": doctor.policy,
            "limits": doctor.limits,
            "network": doctor.network,
            "vault": doctor.vault,
            "embedding model": doctor.embedding_model,
            "language model": doctor.language_model,
            "credentials": doctor.credentials,
            "servers": doctor.servers,
            "oidc": doctor.oidc,
            "sources": doctor.sources,
        }
        return [
            DoctorFinding(check=name, status=status, message=message, hint=hint)
            for name, check in checks.items()
            for status, message, hint in _guarded(check)
        ]


def _guarded(check: Callable[[], Iterable[_CheckResult]]) -> Iterator[_CheckResult]:
    try:
        yield from check()
    except RouterError as error:
        yield "failed", error.message, error.hint


class _Doctor:
    """Each public method is a check, and yields a status, a message and a hint for each thing it finds."""

    def __init__(self, home: Path, settings: Settings, stack: ExitStack) -> None:
        self._home, self._settings, self._stack = home, settings, stack
        self._transport = stack.enter_context(closing(open_transport(settings, Clock(), home)))
        self._secrets = stack.enter_context(closing(Credentials(settings, self._transport, Clock(), home)))
        self._database: Database | None = None

    def database(self) -> Iterator[_CheckResult]:
        environment = self._settings.environment
        database = self._stack.enter_context(closing(existing_database(self._home, self._settings)))
        if (found := schema.check(database, environment)) != schema.HEAD:
            state = f"has schema {found}" if found else "is empty"
            yield "warning", f"It {state}.", "The next start brings it up to date, and so does `router db upgrade`."
            return
        self._database = database
        yield "ok", f"{'SQLite' if database.is_sqlite else 'PostgreSQL'}, schema {found}, for {environment}.", None

    def keys(self) -> Iterator[_CheckResult]:
        if self._database is None:
            yield _NO_DATABASE
            return
        with self._database.read() as connection:
            named = connection.scalar(select(tables.deployment.c.key_id))
        if named is None:
            place = self._settings.keys_vault or self._home / self._settings.keys_folder
            yield "warning", "There is no root key yet.", f"The first start makes it in {place}. Back it up then."
            return
        keyring = Keyring(self._secrets.root_store(), self._database)
        contents = keyring.current().contents
        yield "ok", f"The root key {named} is in {keyring.store.place_of(named)}.", None
        if contents.is_retiring:
            yield "warning", "A key rotation has not finished.", "Unless it is running, run `router audit rotate-key`."
        if contents.next_root:
            keyring.check_root(contents.next_root)
            hint = "Once the doctor reports this on every replica, run `router audit rotate-key --retire --copied`."
            yield "warning", f"The next root key {contents.next_root} is here, and not yet in use.", hint

    def policy(self) -> Iterator[_CheckResult]:
        environment = self._settings.environment
        if self._database is None:
            yield _NO_DATABASE
            return
        revision = Catalog(self._database).current()
        if files := revision.policies():
            hint = "Correct the rule and run `router policy load`, or correct the manifest and onboard it again."
            warnings: list[_CheckResult] = [("warning", text, hint) for text in policy_warnings(revision, environment)]
            yield from warnings or [("ok", f"{len(files)} file(s) of rules are in force.", None)]
        elif environment == "dev":
            yield "ok", "No rules are loaded, so dev permits everything.", None
        else:
            hint = "Run `router policy load FILE --actor NAME`, and have a second person run `router review approve`."
            yield "warning", f"No rules are in force, so nothing can be found or called in {environment}.", hint

    def limits(self) -> Iterator[_CheckResult]:
        if self._database is None:
            yield _NO_DATABASE
            return
        revision = Catalog(self._database).current()
        mismatches = unmatched_settings(self._settings, revision)
        for mismatch in mismatches:
            yield "failed" if mismatch.refuses_calls else "warning", mismatch.message, mismatch.hint
        if not mismatches:
            count = len(self._settings.limits) + len(revision.limits)
            yield "ok", f"{count} limit(s) and {len(self._settings.pools)} pool(s) apply.", None

    def network(self) -> Iterator[_CheckResult]:
        """Sends nothing: the checks that follow go through the proxy."""
        network, settings = self._transport.network, self._settings.network
        roots = network.roots()
        network.proxy_login()
        try:
            self._transport.check(TlsMaterial(roots=roots))
        except UnusableTls as error:
            yield "failed", f"No TLS connection can be made: {error}.", "Correct what the reference points to."
            return
        if not (roots.public or roots.ca or roots.file or roots.folder):
            yield "failed", "No authority is trusted.", "Give `ca` under [network], or leave `public_roots` on."
            return
        yield "ok", f"Requests go {f'through {settings.proxy}' if settings.proxy else 'direct'} by default.", None
        if roots.file:
            try:
                ssl.create_default_context(cafile=roots.file)
            except OSError:
                message = f"SSL_CERT_FILE is ignored: {roots.file} is not a readable file of PEM certificates."
                yield "warning", message, "Correct the variable, or unset it."
        if network.is_set and self._settings.agent.model and self._settings.agent.provider == "litellm":
            yield "warning", "LiteLLM does not use [network].", "Set HTTPS_PROXY and SSL_CERT_FILE for it."

    def vault(self) -> Iterator[_CheckResult]:
        settings = self._settings.vault
        if not settings.address:
            yield "skipped", "No Vault address is set.", None
            return
        self._secrets.check_vault()
        yield "ok", f"The {settings.login} login works.", None

    def embedding_model(self) -> Iterator[_CheckResult]:
        settings = self._settings.search
        if settings.model.strip().lower() == "none":
            yield "skipped", "It is switched off.", None
        elif settings.base_url:
            from router.search.embedders import EndpointEmbedder

            key = self._secrets.read(settings.credential) if settings.credential else None
            model = EndpointEmbedder(
                settings.model, settings.base_url, self._transport, lambda: key, settings.timeout_s
            )
            yield "ok", f"{settings.model} answers with {model.embed(['doctor']).shape[1]} dimensions.", None
        else:
            from router.search.embedders import read_pooling
            from router.search.model_files import locate

            try:
                files = locate(settings.model, self._home, download=False)
            except ModelUnavailable as error:
                yield "warning", f"{error.message} Search goes by words alone.", error.hint
            else:
                read_pooling(settings.model, files.pooling)
                yield "ok", f"{files.weights} is there.", None

    def language_model(self) -> Iterator[_CheckResult]:
        settings = self._settings.agent
        if not settings.model:
            yield "skipped", "No model is set.", None
            return
        from router.agent.models import build_model

        key = self._secrets.read(settings.credential) if settings.credential else None
        build_model(settings, key, self._transport.network)
        yield "ok", f"{settings.model} has its library and settings. No request was sent to it.", None

    def credentials(self) -> Iterator[_CheckResult]:
        users: defaultdict[str, set[str]] = defaultdict(set)
        for reference, user in self._own_references():
            users[reference].add(user)
        if self._database is None:
            yield "skipped", "The APIs' credentials cannot be checked without the database.", None
        else:
            yield from self._add_api_references(self._database, users)
        shared = [reference for reference in users if not CALLER_VALUE.search(reference)]
        failures = [failure for reference in shared if (failure := self._unreadable(reference, users[reference]))]
        personal = len(users) - len(shared)
        untried = f" {personal} more depend on the caller, and were not tried." if personal else ""
        yield from failures or [("ok", f"{len(shared)} credential(s) can be read.{untried}", None)]

    def servers(self) -> Iterator[_CheckResult]:
        """Warn once for each API whose server the gateway would refuse to call."""
        warnings: dict[str, _CheckResult] = {}
        for entry in self._allowed_entries(self._database) if self._database else ():
            try:
                if entry.server(self._settings.environment):
                    approved_server(entry, self._settings.environment)
            except Denied as error:
                warnings.setdefault(entry.operation.api, ("warning", error.message, error.hint))
        yield from warnings.values()

    def oidc(self) -> Iterator[_CheckResult]:
        if (settings := self._settings.server.oidc) is None:
            yield "skipped", "No issuer is set.", None
            return
        url = settings.jwks_url or oidc.endpoint(oidc.discovery_document(self._transport, settings), "jwks_uri")
        keys = oidc.key_set(self._transport, url)["keys"]
        yield "ok", f"{settings.issuer} publishes {len(keys)} key(s).", None

    def sources(self) -> Iterator[_CheckResult]:
        if self._database is None:
            yield _NO_DATABASE
            return
        from router.ingest.load import tracking

        with self._database.read() as connection:
            tracked = tracking.load(connection).values()
        # An input without a hash was looked for and absent, as an optional file may be.
        places = sorted({place for source in tracked for place, seen in source.inputs.items() if seen})
        with ThreadPoolExecutor(8) as pool:
            failures = [failure for failure in pool.map(self._unreachable, places) if failure]
        yield from failures or [("ok", f"{len(places)} document(s) can be read.", None)]

    def _own_references(self) -> list[tuple[str, str]]:
        settings = self._settings
        named = [
            (settings.webhook.secret, "the webhook"),
            *((one.secret, f"the destination {one.name}") for one in settings.destinations),
            *((one.url, f"the destination {one.name}") for one in settings.destinations if "://" not in one.url),
            (settings.server.oidc.client_secret if settings.server.oidc else None, "signing in"),
            *((credential.credential, "fetching specs") for credential in settings.ingest.credentials),
        ]
        return [(reference, user) for reference, user in named if reference]

    def _allowed_entries(self, database: Database) -> Iterator[Entry]:
        revision = Catalog(database).current()
        for operation in revision.operations():
            entry = resolve(revision, operation.id)
            if isinstance(entry, Entry) and entry.config.allows(self._settings.environment):
                yield entry

    def _add_api_references(self, database: Database, users: defaultdict[str, set[str]]) -> Iterable[_CheckResult]:
        """Note which APIs use each reference. One that has none only gets a warning, since it may never be called."""
        environment = self._settings.environment
        warnings: dict[str, _CheckResult] = {}
        for entry in self._allowed_entries(database):
            operation = entry.operation
            try:
                server = entry.server(environment) or ""
                auth = auth_config_for(entry.written_spec, entry.config, entry.security_schemes, environment, server)
            except CredentialUnavailable as error:
                warnings.setdefault(operation.api, ("warning", f"{operation.id}: {error.message}", error.hint))
                continue
            for reference in auth.references:
                users[reference].add(operation.api)
        return warnings.values()

    def _unreadable(self, reference: str, users: set[str]) -> _CheckResult | None:
        try:
            self._secrets.read(reference)
        except CredentialUnavailable as error:
            return "failed", f"{error.message} It is for {first_few(sorted(users))}.", error.hint
        return None

    def _unreachable(self, place: str) -> _CheckResult | None:
        from router.ingest.load.reader import SourceReader

        try:
            SourceReader(self._transport, self._settings.ingest, self._secrets.read).read(place)
        except InvalidSpec as error:
            return "failed", error.message, f"{error.hint} If it has moved, onboard it from its new place."
        return None
