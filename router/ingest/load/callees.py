"""The APIs that an Arazzo file may call: those that the catalog serves, and those that are loaded with it."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from router.arazzo import workflow_in
from router.catalog import Catalog, writing
from router.catalog.versions import bound_name, credential_places
from router.config.manifest import Manifest
from router.exact import exactjson
from router.ingest.load.reader import locate
from router.model.errors import RouterError
from router.openapi import OperationSpec, Spec
from router.store.database import Database

if TYPE_CHECKING:
    from router.arazzo.sources import Callee


class Postponed(Exception):
    """An Arazzo file must be loaded after other files of its folder."""

    def __init__(self, api: str, location: str) -> None:
        self.api = api
        self.location = location


@dataclass(frozen=True)
class _Api:
    manifest: Manifest
    operations: dict[str, OperationSpec]
    writes: set[str]


class KnownApis:
    """Knows the APIs for one run of a loader. With `served` false, only those that the run has loaded count."""

    def __init__(self, catalog: Catalog, database: Database, *, served: bool) -> None:
        self._catalog = catalog
        self._database = database
        self._served = served
        self._loaded: dict[str, tuple[str, Callable[[], writing.NewVersion]]] = {}
        self._apis: dict[str, _Api] = {}
        self.together = False
        """Whether all that is loaded is published as one change, and so takes the place of what is served."""
        self.waiting: dict[str, str] | None = {}
        """The location of each Arazzo file that was postponed, by API. None while a folder's other files are read."""

    def add(self, api: str, spec_location: str, build: Callable[[], writing.NewVersion]) -> None:
        """Note a loaded API. A folder may hold thousands, so one is built again only if a workflow calls it."""
        (self.waiting or {}).pop(api, None)
        if self.together or api not in self._members:
            self._loaded[api] = spec_location, build
            self._apis.pop(api, None)

    @cached_property
    def _members(self) -> dict[str, int]:
        return self._catalog.current().members if self._served else {}

    def names(self) -> Collection[str]:
        return {*self._members, *self._loaded, *(self.waiting or ())}

    def at(self, url: str, beside: str) -> str | None:
        """Return the one API whose spec was read from this URL, or else from a copy beside the Arazzo file."""
        specs = {api: location for api, (location, _) in self._loaded.items()} | (self.waiting or {})
        for version in map(self._catalog.versions.get, self._members.values()):
            with suppress(RouterError, ValueError):
                specs.setdefault(version.api, locate(version.manifest.spec, version.source))
        for reference in (url, url.rpartition("/")[2]):
            with suppress(RouterError, ValueError):
                wanted = locate(reference, beside)
                if found := [api for api, location in specs.items() if location == wanted]:
                    return found[0] if len(found) == 1 else None
        return None

    def get(self, api: str) -> _Api:
        if api not in self._apis:
            self._apis[api] = self._from_run(api) if api in self._loaded else self._from_catalog(api)
        return self._apis[api]

    def _from_run(self, api: str) -> _Api:
        version = self._loaded[api][1]()
        with self._database.read() as connection:
            names = writing.names_for(connection, api, version.operations)
        spec, named = Spec(exactjson.loads(version.spec)), list(zip(names, version.operations, strict=True))
        operations = {name: spec.operation(new.identity.method, new.identity.path) for name, new in named}
        return _Api(version.manifest, operations, {name for name, new in named if new.effect == "write"})

    def _from_catalog(self, api: str) -> _Api:
        version = self._catalog.versions.get(self._members[api])
        spec, listings = self._catalog.versions.spec(version.spec_hash), self._catalog.versions.listings(version)
        named = {listing.operation.id.partition("/")[2]: listing.operation for listing in listings}
        operations = {name: spec.operation(operation.method, operation.path) for name, operation in named.items()}
        return _Api(version.manifest, operations, {name for name, op in named.items() if op.effect == "write"})


@dataclass(frozen=True)
class Callees:
    """The known APIs as one Arazzo file sees them."""

    known: KnownApis
    api: str
    location: str

    def names(self) -> Collection[str]:
        return set(self.known.names()) - {self.api}

    def match(self, name: str, url: str) -> str | None:
        api = name if name in self.names() else url and self.known.at(url, self.location)
        if self.known.waiting is None or (api != self.api and api in self.known.waiting):
            raise Postponed(self.api, self.location)
        return api if api and api != self.api else None

    def operations(self, api: str) -> Mapping[str, OperationSpec]:
        return self.known.get(api).operations

    def callee(self, api: str, name: str) -> "Callee":
        from router.arazzo.sources import Callee

        known = self.known.get(api)
        spec, writes = known.operations[name], name in known.writes
        config = known.manifest.config_for(spec.method, spec.path)
        taken = [*config.bind, *(".".join(place) for place in credential_places(spec, config))]
        taken += [f"header.{config.idempotency_header}"] if config.idempotency_header and writes else []
        return Callee(
            id=f"{api}/{name}",
            spec=spec,
            writes=writes,
            set_by_router={bound_name(spec, written) or written for written in taken},
            workflow=workflow_in(spec.extensions),
        )
