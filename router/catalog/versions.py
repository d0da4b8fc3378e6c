"""Reads stored API versions. They never change, so whatever is read of one can be cached."""

import copy
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property, lru_cache
from typing import Any

import msgspec
from sqlalchemy import bindparam, select

from router.arazzo.definition import Workflow, workflow_in
from router.catalog.ids import address_of
from router.config.manifest import FullOperationConfig, Manifest
from router.exact import exactjson
from router.model.cards import OperationCard, OperationNotes
from router.model.clock import from_micros
from router.model.results import Operation
from router.openapi import OperationSpec, SecurityScheme, Spec
from router.openapi.inputs import place_of
from router.runtime import forks
from router.store import documents, tables
from router.store.database import Database
from router.transport import origin_of

_CARD = msgspec.json.Decoder(OperationCard)
_SPECS_KEPT = 128
_NO_NOTES = OperationNotes()
_VERSION = select(tables.versions).where(tables.versions.c.id == bindparam("id"))
_LISTINGS = select(tables.operations).where(tables.operations.c.version_id == bindparam("id")).order_by("id")
OPERATION_COLUMNS = [column for column in tables.operations.c if column.name not in ("card", "key", "spec_id")]


@dataclass(frozen=True, kw_only=True, eq=False)
class Version:
    """One bundled spec with its manifest."""

    id: int
    api: str
    number: int
    content_hash: str
    spec_hash: str
    manifest: Manifest
    served_from: str | None
    """The spec's URL, where a relative server needs it."""
    title: str
    description: str
    source: str
    proposed_by: str | None
    created_at: datetime

    def config(self, method: str, path: str) -> FullOperationConfig:
        """Return the manifest's settings for one operation: its own entry over those of the API."""
        return (
            self.manifest.config_for(method, path) if f"{method} {path}" in self.manifest.operations else self._shared
        )

    @cached_property
    def _shared(self) -> FullOperationConfig:
        return self.manifest.config_for("", "")


@dataclass(frozen=True, kw_only=True, slots=True)
class Listing:
    """An operation with what search and the graph know of it."""

    key: int
    operation: Operation
    card: OperationCard
    config: FullOperationConfig
    notes: OperationNotes = _NO_NOTES


@dataclass(frozen=True, kw_only=True, eq=False)
class Entry:
    """An operation, ready to be described or called."""

    operation: Operation
    version: Version
    config: FullOperationConfig
    load: Callable[[str], Spec] = field(repr=False)
    today: Version | None = None
    """The version that is served, if this one is pinned."""
    default_server: Callable[[], str | None] = field(default=lambda: None, repr=False)
    """Gives the server of an operation that has none. Only a router with fake providers has one."""

    @cached_property
    def spec(self) -> OperationSpec:
        """The operation's spec, without the parameters that a credential or a signature fills."""
        return without_credentials(self.written_spec, self.config)

    @cached_property
    def written_spec(self) -> OperationSpec:
        return self.load(self.version.spec_hash).operation(self.operation.method, self.operation.path)

    @cached_property
    def workflow(self) -> Workflow | None:
        """What this operation runs, if it is a workflow. Nothing is ever sent to a workflow itself."""
        return workflow_in(self.written_spec.extensions)

    @cached_property
    def security_schemes(self) -> Mapping[str, SecurityScheme]:
        return self.load(self.version.spec_hash).security_schemes

    @cached_property
    def bindings(self) -> dict[str, Any]:
        """The manifest's `bind` templates that apply here, under the names that requests are built with."""
        templates = self.config.bind
        if self.config.idempotency_header and self.operation.effect == "write":
            templates = {f"header.{self.config.idempotency_header}": "{idempotency_key}", **templates}
        found = ((bound_name(self.spec, name), template) for name, template in templates.items())
        # Bound to nothing: no argument can reach these, and the credentials fill them last.
        reserved = {f"{location}.{name}": None for location, name in credential_places(self.spec, self.config)}
        return {name: template for name, template in found if name} | reserved

    def is_inferred(self, key: str) -> bool:
        """Say whether the router worked out an entry of this operation, such as `provides.PriceTick`."""
        return key in self.version.manifest.evidence.get(address_of(self.operation), ())

    def server(self, environment: str) -> str | None:
        """Return the base URL to call. A pinned version has none once the API has moved to another origin."""
        if environment not in self._servers:
            address = self.config.address(environment, self.spec.servers, self.version.served_from)
            moved = address and self.today and origin_of(address) not in self._origins(self.today, environment)
            self._servers[environment] = None if moved else address
        return self._servers[environment] or self.default_server()

    @cached_property
    def _servers(self) -> dict[str, str | None]:
        return {}

    def _origins(self, version: Version, environment: str) -> set[str]:
        addresses = {
            version.manifest.config_for(op.method, op.path).address(environment, op.servers, version.served_from)
            for op in self.load(version.spec_hash).operations()
        }
        return {origin_of(address) for address in addresses if address}


def credential_places(spec: OperationSpec, config: FullOperationConfig) -> tuple[tuple[str, str], ...]:
    """Return the location and name of each place that the manifest gives to a credential or a signature.

    Authorization and the places of the spec's own schemes are left out: the spec's reader guards those.
    """
    guarded = {*spec.context.inputs.key_places, ("header", "authorization")}
    return tuple(place for place in config.reserved_places() if place_of(*place) not in guarded)


def without_credentials(spec: OperationSpec, config: FullOperationConfig) -> OperationSpec:
    # Many servers ignore the case of a query's names too.
    places = {(location, name.lower()) for location, name in credential_places(spec, config)}
    if not places:
        return spec
    narrowed = copy.copy(spec)
    narrowed.parameters = tuple(
        param for param in spec.parameters if (param.location, param.name.lower()) not in places
    )
    return narrowed


def bound_name(spec: OperationSpec, name: str) -> str | None:
    """Return the argument that a `bind` name sets. A plain name must be declared; `header.X` need not be."""
    if declared := spec.argument_for(name):
        return declared
    if name.startswith(("header.", "query.")) or (name.startswith("body.") and spec.body):
        return name
    return None


def is_workflow(card: bytes) -> bool:
    """Say whether a stored card is a workflow's. A version holds only workflows, or none."""
    return _CARD.decode(card).uses is not None


def operation_of(row: Any, api: str, number: int) -> Operation:
    return Operation(
        id=f"{api}/{row.name}",
        api=api,
        version=number,
        method=row.method,
        path=row.path,
        summary=row.summary,
        effect=row.effect,
        deprecated=row.deprecated,
        provides=tuple(row.provides.split()),
    )


class Versions:
    """Reads versions, and keeps them for every revision that holds them."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.default_server: str | None = None
        self._known: dict[int, Version] = {}
        self._workflows: dict[int, dict[str, tuple[str, ...]]] = {}
        self._make_lock()
        forks.register(self, in_child=Versions._make_lock)
        self._cached_spec = lru_cache(maxsize=_SPECS_KEPT)(self._read_spec)

    def get(self, version_id: int) -> Version:
        if version_id not in self._known:
            with self._database.read() as connection:
                values = connection.execute(_VERSION, {"id": version_id}).one()._asdict()
            values["manifest"] = Manifest.model_validate(exactjson.loads(values["manifest"]))
            values["created_at"] = from_micros(values["created_at"])
            self._known[version_id] = Version(**values)
        return self._known[version_id]

    def spec(self, spec_hash: str) -> Spec:
        # One at a time: sixteen threads that start together would each parse a 47 MB document.
        with self._loading:
            return self._cached_spec(spec_hash)

    def document(self, spec_hash: str) -> Any:
        with self._database.read() as connection:
            return exactjson.loads(documents.get(connection, spec_hash))

    def entry(self, version: Version, name: str) -> Entry | None:
        table = tables.operations
        query = select(*OPERATION_COLUMNS).where(table.c.version_id == version.id, table.c.name == name)
        with self._database.read() as connection:
            row = connection.execute(query).first()
        if row is None:
            return None
        operation = operation_of(row, version.api, version.number)
        return Entry(
            operation=operation,
            version=version,
            config=version.config(row.method, row.path),
            load=self.spec,
            default_server=lambda: self.default_server,
        )

    def listings(self, version: Version) -> list[Listing]:
        with self._database.read() as connection:
            rows = connection.execute(_LISTINGS, {"id": version.id}).all()
        return [
            Listing(
                key=row.id,
                operation=operation_of(row, version.api, version.number),
                card=_CARD.decode(row.card),
                config=version.config(row.method, row.path),
            )
            for row in rows
        ]

    def workflows(self, version_id: int) -> dict[str, tuple[str, ...]]:
        """Return what each workflow of a version calls itself, by the workflow's id."""
        if version_id not in self._workflows:
            with self._database.read() as connection:
                first = connection.execute(_LISTINGS.limit(1), {"id": version_id}).first()
            listings = self.listings(self.get(version_id)) if first and is_workflow(first.card) else []
            self._workflows[version_id] = {listing.operation.id: listing.card.uses or () for listing in listings}
        return self._workflows[version_id]

    def _make_lock(self) -> None:
        self._loading = threading.Lock()

    def _read_spec(self, spec_hash: str) -> Spec:
        return Spec(self.document(spec_hash))
