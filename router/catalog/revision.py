"""Reads the catalog as it stands at one revision."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import Any, TypeVar

import msgspec
from sqlalchemy import ColumnElement, and_, func, or_, select

from router.catalog import notes
from router.catalog.ids import address_of
from router.catalog.versions import OPERATION_COLUMNS, Entry, Listing, Version, Versions, is_workflow, operation_of
from router.catalog.writing import DOCUMENTS
from router.config import limit_file
from router.config.manifest import FullOperationConfig
from router.config.settings import CallerLimit
from router.exact import exactjson
from router.model.clock import from_micros
from router.model.errors import NotFound, did_you_mean
from router.model.moments import Moment, RevisionInfo, end_of
from router.model.notes import Note
from router.model.results import Api, Operation
from router.model.vocabulary import Vocabulary
from router.runtime.batches import batches
from router.store import documents, tables
from router.store.database import Database
from router.store.statements import Statement

_ID = re.compile(r"(?P<api>[^/@]+)(?:@(?P<number>[0-9]{1,9}))?/(?P<name>.+)")
_ENTRIES_KEPT = 4096
_IDS_AT_ONCE = 500
T = TypeVar("T")
_VOCABULARIES_KEPT = 4
_VOCABULARIES: dict[str, Vocabulary] = {}
"""By content hash: most revisions share one."""
_CURRENT = Statement(select(tables.deployment.c.revision))
_KEPT_WHEN_PINNED = ("server", "origin", "failures", "provides", "pagination")


class Revision:
    """An immutable set of API versions and notes, with an ontology. Each part is read when it is first needed."""

    def __init__(self, database: Database, versions: Versions, number: int) -> None:
        self.number = number
        self._database = database
        self._versions = versions
        self._derived: dict[str, Any] = {}
        self.entry: Callable[[str], Entry | None] = lru_cache(maxsize=_ENTRIES_KEPT)(self._entry)
        """The operation with this id, alias or pinned id, if there is one."""
        self._stored_entry = lru_cache(maxsize=_ENTRIES_KEPT)(self._read_entry)
        self.providers: Callable[[str], tuple[Entry, ...]] = lru_cache(maxsize=1024)(self._providers)
        """The operations that a manifest maps onto this capability."""

    @cached_property
    def fingerprint(self) -> str:
        """Tells this revision from one of the same number in a database restored from an earlier backup."""
        return f"{self.number}-{self._row.created_at}" if self.number else "0"

    @property
    def vocabulary_hash(self) -> str:
        return str(self._row.vocabulary_hash) if self.number else ""

    @property
    def ontology_hash(self) -> str:
        return str(self._row.ontology_hash) if self.number else ""

    @cached_property
    def vocabulary(self) -> Vocabulary:
        if not self.number:
            return Vocabulary()
        found = _VOCABULARIES.get(self.vocabulary_hash)
        if found is None:
            found = msgspec.json.decode(self._document(self.vocabulary_hash), type=Vocabulary)
            if len(_VOCABULARIES) >= _VOCABULARIES_KEPT:
                _VOCABULARIES.clear()
            _VOCABULARIES[self.vocabulary_hash] = found
        return found

    def ontology(self) -> dict[str, str]:
        """Return the ontology's Turtle, by file name."""
        return exactjson.loads(self._document(self.ontology_hash)) if self.number else {}

    def policies(self) -> dict[str, str] | None:
        """Return the Cedar policies by file name, or None if none was ever loaded."""
        policy_hash = self._row.policy_hash if self.number else None
        return exactjson.loads(self._document(policy_hash)) if policy_hash else None

    def limit_files(self) -> dict[str, str]:
        """Return the text of the reviewed limits, by file name."""
        limits_hash = self._row.limits_hash if self.number else None
        return exactjson.loads(self._document(limits_hash)) if limits_hash else {}

    @cached_property
    def limits(self) -> tuple[CallerLimit, ...]:
        return limit_file.parse(self.limit_files())

    def documents(self) -> dict[str, str | None]:
        return {column: getattr(self._row, column) for column in DOCUMENTS} if self.number else {}

    def derived(self, name: str, make: Callable[[], T]) -> T:
        """Return a value that upper layers compute from this revision alone, calling `make` only the first time."""
        if name not in self._derived:
            self._derived.setdefault(name, make())
        return self._derived[name]  # type: ignore[no-any-return]

    def config(self, operation: Operation) -> FullOperationConfig:
        """Return the manifest's settings for an operation that this revision serves."""
        return self._versions.get(self.members[operation.api]).config(operation.method, operation.path)

    @cached_property
    def members(self) -> dict[str, int]:
        """The id of each API's version, by name."""
        table = tables.memberships
        with self._database.read() as connection:
            rows = connection.execute(select(table.c.api, table.c.version_id).where(self._is_member()))
            return dict(sorted((api, version_id) for api, version_id in rows))

    def api_fingerprints(self) -> dict[str, str]:
        """Return a text for each API that changes whenever its version or its notes do, for views to compare."""
        versions = tables.versions
        query = select(versions.c.api, versions.c.id, versions.c.created_at).join(tables.memberships)
        with self._database.read() as connection:
            noted = notes.last_changes(connection, self.number)
            rows = connection.execute(query.where(self._is_member()))
            fingerprints = {api: f"{key}-{at}" + (f"+{noted[api]}" if api in noted else "") for api, key, at in rows}
        # A workflow can become a write without a new version of its own.
        for api in {workflow.api for workflow in self.workflows}:
            effects = "".join(workflow.effect[0] for workflow in self.workflows if workflow.api == api)
            fingerprints[api] += f"~{exactjson.content_hash(effects)[:12]}"
        return fingerprints

    @cached_property
    def workflows(self) -> list[Operation]:
        """The operations that are workflows."""
        table, members = tables.operations, tables.memberships
        own = table.alias()
        first = select(func.min(own.c.id)).where(own.c.version_id == members.c.version_id).scalar_subquery()
        query = select(members.c.api, table.c.card).join_from(members, table, table.c.id == first)
        with self._database.read() as connection:
            rows = connection.execute(query.where(self._is_member(), table.c.method == "POST")).all()
        return [operation for api, card in sorted(rows) if is_workflow(card) for operation in self.operations(api)]

    def steps_of(self, operation: Operation) -> dict[str, Entry | None]:
        """Return all that a workflow may call, through other workflows too, as this revision serves it.

        What is no longer served is None. An operation that is no workflow has no steps.
        """
        steps: dict[str, Entry | None] = {}
        waiting = list(self._uses(operation))
        for name in waiting:
            if name not in steps:
                step = steps[name] = self._stored_entry(name)
                waiting += self._uses(step.operation) if step else ()
        return steps

    def _uses(self, operation: Operation) -> tuple[str, ...]:
        if operation.method != "POST":
            return ()
        version_id = self._version_id(operation.api, operation.version)
        return () if version_id is None else self._versions.workflows(version_id).get(operation.id, ())

    def _version_id(self, api: str, number: int) -> int | None:
        def read() -> int | None:
            table = tables.versions
            with self._database.read() as connection:
                query = select(table.c.id).where(table.c.api == api, table.c.number == number)
                found: int | None = connection.scalar(query)
            return found

        return self.derived(f"version {api}@{number}", read)

    def _as_served(self, operation: Operation) -> Operation:
        """Return the operation, as a write if it is a workflow of which a step has since become one."""
        steps = self.steps_of(operation).values() if operation.effect == "read" else ()
        writes = any(step and step.operation.effect == "write" for step in steps)
        return replace(operation, effect="write") if writes else operation

    def apis(self) -> list[Api]:
        table = tables.operations
        query = select(table.c.version_id, func.count()).group_by(table.c.version_id)
        query = query.where(table.c.version_id.in_(select(tables.memberships.c.version_id).where(self._is_member())))
        with self._database.read() as connection:
            counts = dict(connection.execute(query).all())
        return [
            Api(
                name=version.api,
                version=version.number,
                title=version.title,
                operations=counts.get(version.id, 0),
                owner=version.manifest.owner,
                source=version.source.partition("?")[0],
            )
            for version in self.versions()
        ]

    def version(self, api: str) -> Version | None:
        if "members" in self.__dict__:
            version_id = self.members.get(api)
        else:
            table = tables.memberships
            with self._database.read() as connection:
                version_id = connection.scalar(select(table.c.version_id).where(table.c.api == api, self._is_member()))
        return None if version_id is None else self._versions.get(version_id)

    def require(self, api: str) -> Version:
        if api.isprintable() and (version := self.version(api)):
            return version
        message = f"The catalog has no API named {api!r}.{did_you_mean(api, self.members)}"
        raise NotFound(message, hint="List the APIs with `router apis`.")

    def versions(self) -> list[Version]:
        return [self._versions.get(version_id) for version_id in self.members.values()]

    def history(self, api: str) -> list[Version]:
        """Return the versions of an API that were published up to this revision, oldest first."""
        table = tables.memberships
        query = select(table.c.version_id).where(table.c.api == api, table.c.from_revision <= self.number)
        with self._database.read() as connection:
            ids = connection.scalars(query.distinct().order_by(table.c.version_id)).all()
        return [self._versions.get(version_id) for version_id in ids]

    def listings(self, version: Version) -> list[Listing]:
        listings, in_force = self._versions.listings(version), self.notes(version.api)
        if listings and listings[0].card.uses is not None:
            listings = [replace(listing, operation=self._as_served(listing.operation)) for listing in listings]
        if not in_force:
            return listings
        noted = notes.by_operation(in_force, self.vocabulary)
        return [replace(listing, notes=noted.get(listing.operation.id, listing.notes)) for listing in listings]

    def notes(self, api: str) -> list[Note]:
        """Return the notes in force, including those on operations that the served version has dropped."""
        with self._database.read() as connection:
            return notes.in_force(connection, api, self.number)

    def operations(self, api: str | None = None) -> list[Operation]:
        return self._operations() if api is None else self._operations(tables.memberships.c.api == api)

    def representatives(self) -> list[Operation]:
        """Return an operation for each API, method, effect and state, and all of an API that has own entries."""
        table = tables.operations
        own = [version.id for version in self.versions() if version.manifest.operations]
        served = table.c.version_id.in_(
            select(tables.memberships.c.version_id).where(self._is_member()).correlate(None)
        )
        firsts = select(func.min(table.c.id)).where(served).correlate(None)
        firsts = firsts.group_by(table.c.version_id, table.c.method, table.c.effect, table.c.deprecated)
        found = self._operations(table.c.id.in_(firsts))
        for batch in batches(own, _IDS_AT_ONCE):
            found += self._operations(table.c.version_id.in_(batch))
        return found

    def _operations(self, *chosen: ColumnElement[bool]) -> list[Operation]:
        table, versions, members = tables.operations, tables.versions, tables.memberships
        query = (
            select(*OPERATION_COLUMNS, versions.c.api, versions.c.number)
            .join_from(members, versions)
            .join(table)
            .where(self._is_member(), *chosen)
            .order_by(members.c.api, table.c.id)
        )
        with self._database.read() as connection:
            operations = [operation_of(row, row.api, row.number) for row in connection.execute(query)]
        return [self._as_served(operation) for operation in operations]

    def _entry(self, operation_id: str) -> Entry | None:
        entry = self._stored_entry(operation_id)
        if entry is None or (served := self._as_served(entry.operation)) is entry.operation:
            return entry
        return replace(entry, operation=served)

    def _read_entry(self, operation_id: str) -> Entry | None:
        found = _ID.fullmatch(operation_id) if operation_id.isprintable() else None
        current = self.version(found["api"]) if found else None
        if not found or current is None:
            return None
        if found["number"] is None or int(found["number"]) == current.number:
            return self._named(current, found["name"])
        return self._pinned(current, int(found["number"]), found["name"])

    def _pinned(self, current: Version, number: int, name: str) -> Entry | None:
        """Return an operation of an earlier version, called as it was specified and governed as the API is today."""
        pinned = next((version for version in self.history(current.api) if version.number == number), None)
        entry = self._named(pinned, name) if pinned else None
        if entry is None:
            return None
        today = self._named(current, name)
        operation = entry.operation
        config = today.config if today else current.manifest.config_for("", "")
        kept = {name: getattr(entry.config, name) for name in _KEPT_WHEN_PINNED}
        # What is inferred today describes today's spec, so only what is written overrides the earlier version.
        evidence = current.manifest.evidence
        inferred = {*evidence.get("", ()), *(evidence.get(address_of(today.operation), ()) if today else ())}
        written_bind = {name: value for name, value in config.bind.items() if f"bind.{name}" not in inferred}
        written_facts = {name: fact for name, fact in config.facts.items() if f"facts.{name}" not in inferred}
        kept |= {"bind": entry.config.bind | written_bind, "facts": config.facts | entry.config.facts | written_facts}
        if "idempotency_header" in inferred:
            kept["idempotency_header"] = entry.config.idempotency_header
        # The earlier version's replies may hold personal fields that today's spec no longer names.
        kept["personal"] = entry.config.personal | config.personal
        if today is None:
            # Today's manifest says nothing of a removed operation, so its own entry still holds.
            own = entry.version.manifest.operations.get(address_of(operation))
            kept |= {name: getattr(entry.config, name) for name in (own.model_fields_set if own else ())}
        elif today.operation.effect == "write":
            operation = replace(operation, effect="write")
        if today.operation.deprecated if today else current.manifest.deprecated:
            operation = replace(operation, deprecated=True)
        return replace(entry, operation=operation, config=config.model_copy(update=kept), today=current)

    def _named(self, version: Version, name: str) -> Entry | None:
        if entry := self._versions.entry(version, name):
            return entry
        table = tables.aliases
        with self._database.read() as connection:
            known = connection.scalar(select(table.c.name).where(table.c.api == version.api, table.c.alias == name))
        return None if known is None else self._versions.entry(version, known)

    def _providers(self, capability: str) -> tuple[Entry, ...]:
        table, members = tables.provisions, tables.memberships
        names = [capability, *(old for old, new in self.vocabulary.former_names.items() if new == capability)]
        query = (
            select(members.c.api, table.c.name)
            .join_from(table, members, table.c.version_id == members.c.version_id)
            .where(table.c.capability.in_(names), self._is_member())
        )
        with self._database.read() as connection:
            ids = sorted({f"{api}/{name}" for api, name in connection.execute(query)})
        return tuple(entry for operation_id in ids if (entry := self.entry(operation_id)))

    def _is_member(self) -> ColumnElement[bool]:
        table = tables.memberships
        still = or_(table.c.to_revision.is_(None), table.c.to_revision > self.number)
        return and_(table.c.from_revision <= self.number, still)

    @cached_property
    def _row(self) -> Any:
        with self._database.read() as connection:
            query = select(tables.revisions).where(tables.revisions.c.number == self.number)
            return connection.execute(query).one()

    def _document(self, content_hash: str) -> bytes:
        with self._database.read() as connection:
            return documents.get(connection, content_hash)


class Catalog:
    """Returns revisions. One that a caller holds stays the same, whatever is published meanwhile."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.versions = Versions(database)
        self._latest = Revision(database, self.versions, 0)
        self._earlier = lru_cache(maxsize=8)(partial(Revision, database, self.versions))

    def current(self) -> Revision:
        number = self._database.fetch(_CURRENT)[0][0]
        latest = self._latest
        if number != latest.number:
            latest = self._latest = Revision(self._database, self.versions, number)
        return latest

    def at(self, moment: Moment | None) -> Revision:
        """Return a revision by number, or as the catalog stood at a time or at the end of a day. Raises NotFound."""
        current = self.current()
        if moment is None:
            return current
        if isinstance(moment, int) or (isinstance(moment, str) and re.fullmatch("[0-9]{1,7}", moment.strip())):
            number = int(moment)
        else:
            query = select(func.max(tables.revisions.c.number))
            with self._database.read() as connection:
                number = connection.scalar(query.where(tables.revisions.c.created_at <= end_of(moment))) or -1
        if not 0 <= number <= current.number:
            hint = f"Name a revision from 1 to {current.number}, or a date since the first."
            hint = hint if current.number else "Nothing is published yet."
            raise NotFound(f"The catalog has no revision at {moment}.", hint=hint)
        return current if number == current.number else self._earlier(number)

    def revisions(self, *, limit: int, offset: int) -> list[RevisionInfo]:
        """List revisions, newest first."""
        query = select(tables.revisions).order_by(tables.revisions.c.number.desc()).limit(limit).offset(offset)
        with self._database.read() as connection:
            return [
                RevisionInfo(
                    number=row.number,
                    created_at=from_micros(row.created_at),
                    actor=row.actor,
                    note=row.note,
                    commit=row.commit,
                )
                for row in connection.execute(query)
            ]

    def stored(self, api: str) -> list[Version]:
        """Return every version of an API, published or not, oldest first."""
        query = select(tables.versions.c.id).where(tables.versions.c.api == api).order_by(tables.versions.c.number)
        with self._database.read() as connection:
            ids = connection.scalars(query).all() if api.isprintable() else ()
        return [self.versions.get(version_id) for version_id in ids]

    def numbered(self, api: str, number: int) -> Version:
        """Return one version of an API, published or not. Raises NotFound."""
        if found := next((version for version in self.stored(api) if version.number == number), None):
            return found
        raise NotFound(f"{api[:200]!r} has no version {number}.", hint="Choose one from the list of its versions.")
