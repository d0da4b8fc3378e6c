"""Adds versions and revisions. Nothing is overwritten, except to close a membership."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from msgspec.structs import replace
from sqlalchemy import Connection, func, insert, select, update

from router.catalog import ids
from router.config.manifest import Manifest
from router.exact import exactjson
from router.model.cards import OperationCard
from router.model.changes import CredentialGrant
from router.model.clock import to_micros
from router.model.results import Effect
from router.model.vocabulary import Vocabulary
from router.store import documents, tables

DOCUMENTS = ("ontology_hash", "vocabulary_hash", "policy_hash", "limits_hash")
Documents = dict[str, str | None]
"""Hashes, by column of a revision."""


@dataclass(frozen=True, kw_only=True, slots=True)
class NewOperation:
    """An operation that has no id yet. Its card's feeds name their targets as `METHOD path`."""

    identity: ids.OperationIdentity
    summary: str
    effect: Effect
    deprecated: bool
    provides: tuple[str, ...]
    card: OperationCard


@dataclass(frozen=True, kw_only=True)
class NewVersion:
    """A checked spec and manifest, ready to be stored."""

    manifest: Manifest
    content_hash: str
    spec: bytes
    spec_hash: str
    served_from: str | None
    source: str
    title: str
    description: str
    operations: Sequence[NewOperation]
    warnings: tuple[str, ...]
    missing: tuple[str, ...] = ()
    """The manifest keys, such as `server` and `owner`, that some operation has no value for."""
    grants: tuple[CredentialGrant, ...] = ()
    """For a submission, the pairs of secret and origin that publishing it would grant."""


@dataclass(frozen=True)
class Ontology:
    """Turtle by file name, and what it compiles to."""

    files: Mapping[str, str]
    content_hash: str
    vocabulary: Vocabulary
    vocabulary_hash: str

    @cached_property
    def packed(self) -> dict[str, bytes]:
        """Both documents as they are stored, by hash."""
        return {
            self.content_hash: documents.pack(exactjson.dumps(self.files)),
            self.vocabulary_hash: documents.pack(exactjson.dumps(self.vocabulary, sort_keys=True)),
        }


def lock(connection: Connection) -> int:
    """Take the catalog's write lock, and return its revision. Calls never wait for this row."""
    return connection.execute(select(tables.deployment.c.revision).with_for_update()).scalar_one()  # type: ignore[no-any-return]


def store_version(connection: Connection, version: NewVersion, *, actor: str | None, now: datetime) -> int:
    """Return the id of the version with this content, storing it first if it is new."""
    lock(connection)
    table, api = tables.versions, version.manifest.name
    same = select(table.c.id).where(table.c.api == api, table.c.content_hash == version.content_hash)
    if (existing := connection.scalar(same)) is not None:
        return int(existing)
    documents.put(connection, version.spec_hash, version.spec)
    number = (connection.scalar(select(func.max(table.c.number)).where(table.c.api == api)) or 0) + 1
    values = {
        "api": api,
        "number": number,
        "content_hash": version.content_hash,
        "spec_hash": version.spec_hash,
        "manifest": exactjson.dumps(version.manifest.written()),
        "served_from": version.served_from,
        "title": version.title,
        "description": version.description,
        "source": version.source,
        "proposed_by": actor,
        "created_at": to_micros(now),
    }
    version_id: int = connection.execute(insert(table).returning(table.c.id), values).scalar_one()
    _store_operations(connection, api, version_id, version.operations, _known(connection, api) if number > 1 else {})
    return version_id


def names_for(connection: Connection, api: str, operations: Sequence[NewOperation]) -> list[str]:
    """Return the names that these operations would have if they were stored now."""
    return ids.assign([op.identity for op in operations], _known(connection, api), _aliases(connection, api))[0]


def put_ontology(connection: Connection, ontology: Ontology) -> Documents:
    for content_hash in (ontology.content_hash, ontology.vocabulary_hash):
        if not documents.has(connection, content_hash):
            documents.put_packed(connection, content_hash, ontology.packed[content_hash])
    return {"ontology_hash": ontology.content_hash, "vocabulary_hash": ontology.vocabulary_hash}


def put_files(connection: Connection, files: Mapping[str, str]) -> str | None:
    """Store the texts of the policies or the limits, and return their hash. With no files there is none."""
    if not files:
        return None
    documents.put(connection, content_hash := exactjson.content_hash(files), exactjson.dumps(files))
    return content_hash


def currently_served(connection: Connection, apis: Collection[str]) -> tuple[dict[str, int], Documents]:
    """Return the versions that these APIs are served at, and the documents of the newest revision."""
    members, table = tables.memberships, tables.revisions
    query = select(members.c.api, members.c.version_id).where(members.c.to_revision.is_(None))
    serving = dict(connection.execute(query.where(members.c.api.in_(apis)) if len(apis) < 500 else query).all())
    row = connection.execute(select(*table.c[DOCUMENTS]).order_by(table.c.number.desc()).limit(1)).first()
    return serving, row._asdict() if row else {}


def ever_served(connection: Connection) -> set[str]:
    return set(connection.scalars(select(tables.memberships.c.api).distinct()))


def was_served(connection: Connection, api: str, version_id: int) -> bool:
    table = tables.memberships
    query = select(table.c.api).where(table.c.api == api, table.c.version_id == version_id)
    return connection.scalar(query.limit(1)) is not None


def publish(
    connection: Connection,
    versions: Mapping[str, int | None],
    replaced: Mapping[str, str | None],
    *,
    actor: str | None,
    note: str,
    now: datetime,
    commit: str | None = None,
) -> int:
    """Begin a revision that serves each API at the given version, or retires it for None, with these documents."""
    number, members = lock(connection) + 1, tables.memberships
    before, kept = currently_served(connection, versions)
    values = {"number": number, "actor": actor, "note": note, "commit": commit, "created_at": to_micros(now)}
    connection.execute(insert(tables.revisions), {**kept, **replaced, **values})
    changed = {api: version_id for api, version_id in versions.items() if before.get(api) != version_id}
    for api in changed.keys() & before.keys():
        serving = members.c.api == api, members.c.to_revision.is_(None)
        connection.execute(update(members).where(*serving).values(to_revision=number))
    rows = [{"api": api, "version_id": new, "from_revision": number} for api, new in changed.items() if new]
    if rows:
        connection.execute(insert(members), rows)
    connection.execute(update(tables.deployment).values(revision=number))
    return number


def _store_operations(
    connection: Connection,
    api: str,
    version_id: int,
    operations: Sequence[NewOperation],
    known: dict[str, ids.OperationIdentity],
) -> None:
    if not operations:
        return
    names, added = ids.assign([op.identity for op in operations], known, _aliases(connection, api))
    named = list(zip(names, operations, strict=True))
    by_address = {ids.address_of(op.identity): name for name, op in named}
    connection.execute(
        insert(tables.operations),
        [
            {
                "version_id": version_id,
                "name": name,
                "key": op.identity.key,
                "spec_id": op.identity.spec_id,
                "method": op.identity.method,
                "path": op.identity.path,
                "summary": op.summary,
                "effect": op.effect,
                "deprecated": op.deprecated,
                "provides": " ".join(op.provides),
                "card": exactjson.dumps(_with_named_feeds(op.card, by_address)),
            }
            for name, op in named
        ],
    )
    if added:
        aliases = [{"api": api, "alias": alias, "name": name} for alias, name in added.items()]
        connection.execute(insert(tables.aliases), aliases)
    provided = [
        {"capability": capability, "version_id": version_id, "name": name}
        for name, op in named
        for capability in op.provides
    ]
    if provided:
        connection.execute(insert(tables.provisions), provided)


def _with_named_feeds(card: OperationCard, by_address: Mapping[str, str]) -> OperationCard:
    if not card.feeds:
        return card
    return replace(card, feeds=tuple(replace(feed, operation=by_address[feed.operation]) for feed in card.feeds))


def _aliases(connection: Connection, api: str) -> dict[str, str]:
    table = tables.aliases
    return dict(connection.execute(select(table.c.alias, table.c.name).where(table.c.api == api)).all())


def _known(connection: Connection, api: str) -> dict[str, ids.OperationIdentity]:
    """Return every name that the API's operations ever had, with the identity it last stood for."""
    table = tables.operations
    latest = select(func.max(table.c.id)).join(tables.versions).where(tables.versions.c.api == api)
    query = select(table.c.name, table.c.method, table.c.path, table.c.key, table.c.spec_id)
    query = query.where(table.c.id.in_(latest.group_by(table.c.name).correlate(None))).order_by(table.c.id.desc())
    return {name: ids.OperationIdentity(*identity) for name, *identity in connection.execute(query)}
