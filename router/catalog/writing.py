"""Adding versions and revisions. Nothing is overwritten, except to close a membership."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from sqlalchemy import Connection, func, insert, select, update

from router.catalog import ids
from router.model import exactjson
from router.model.cards import Card
from router.model.clock import to_micros
from router.model.manifest import Manifest
from router.model.results import Effect
from router.model.vocabulary import Vocabulary
from router.store import documents, tables


@dataclass(frozen=True, kw_only=True, slots=True)
class DraftOperation:
    """An operation that has no id yet. Its card's feeds name their targets as `METHOD path`."""

    identity: ids.Identity
    summary: str
    effect: Effect
    deprecated: bool
    provides: tuple[str, ...]
    card: Card


@dataclass(frozen=True, kw_only=True)
class Draft:
    """A checked spec and manifest, ready to be stored."""

    manifest: Manifest
    content_hash: str
    spec: bytes
    spec_hash: str
    served_from: str | None
    source: str
    title: str
    description: str
    operations: Sequence[DraftOperation]
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class Ontology:
    """Turtle by file name, and what it compiles to."""

    files: Mapping[str, str]
    content_hash: str
    vocabulary: Vocabulary


def lock(connection: Connection) -> int:
    """Take the catalog's turn to write, and return its revision. Calls never wait for this row."""
    return connection.execute(select(tables.deployment.c.revision).with_for_update()).scalar_one()  # type: ignore[no-any-return]


def store_version(connection: Connection, draft: Draft, *, actor: str | None, now: datetime) -> int:
    """Return the id of the version with this content, storing it first if it is new."""
    lock(connection)
    table, api = tables.versions, draft.manifest.name
    same = select(table.c.id).where(table.c.api == api, table.c.content_hash == draft.content_hash)
    if (existing := connection.scalar(same)) is not None:
        return int(existing)
    documents.put(connection, draft.spec_hash, draft.spec)
    number = (connection.scalar(select(func.max(table.c.number)).where(table.c.api == api)) or 0) + 1
    values = {
        "api": api,
        "number": number,
        "content_hash": draft.content_hash,
        "spec_hash": draft.spec_hash,
        "manifest": exactjson.dumps(draft.manifest.written()),
        "served_from": draft.served_from,
        "title": draft.title,
        "description": draft.description,
        "source": draft.source,
        "proposed_by": actor,
        "created_at": to_micros(now),
    }
    version_id: int = connection.execute(insert(table).returning(table.c.id), values).scalar_one()
    _store_operations(connection, api, version_id, draft.operations)
    return version_id


def publish(
    connection: Connection,
    changes: Mapping[str, int | None],
    ontology: Ontology,
    *,
    actor: str | None,
    note: str,
    now: datetime,
) -> int:
    """Serve each API at the given version, or retire it for None, in one new revision.

    Returns the revision that then stands, which is the old one if nothing differs.
    """
    current, members = lock(connection), tables.memberships
    serving = members.c.to_revision.is_(None)
    query = select(members.c.api, members.c.version_id).where(serving)
    before = dict(connection.execute(query.where(members.c.api.in_(changes)) if len(changes) < 500 else query).all())
    changed = {api: version_id for api, version_id in changes.items() if before.get(api) != version_id}
    previous = select(tables.revisions.c.ontology_hash).where(tables.revisions.c.number == current)
    if not changed and connection.scalar(previous) == ontology.content_hash:
        return current

    vocabulary = exactjson.dumps(ontology.vocabulary, sort_keys=True)
    vocabulary_hash = exactjson.content_hash(ontology.vocabulary)
    documents.put(connection, ontology.content_hash, exactjson.dumps(ontology.files))
    documents.put(connection, vocabulary_hash, vocabulary)
    number = current + 1
    hashes = {"ontology_hash": ontology.content_hash, "vocabulary_hash": vocabulary_hash}
    connection.execute(
        insert(tables.revisions).values(number=number, actor=actor, note=note, created_at=to_micros(now), **hashes)
    )
    for api in changed.keys() & before.keys():
        connection.execute(update(members).where(members.c.api == api, serving).values(to_revision=number))
    rows = [{"api": api, "version_id": one, "from_revision": number} for api, one in changed.items() if one]
    if rows:
        connection.execute(insert(members), rows)
    connection.execute(update(tables.deployment).values(revision=number))
    return number


def advance(connection: Connection, *, actor: str | None, note: str, now: datetime) -> int:
    """Begin a revision with the same versions and ontology, for a change to its annotations."""
    current, table = lock(connection), tables.revisions
    same = select(table.c.ontology_hash, table.c.vocabulary_hash).where(table.c.number == current)
    values = {"number": current + 1, "actor": actor, "note": note, "created_at": to_micros(now)}
    connection.execute(insert(table), values | connection.execute(same).one()._asdict())
    connection.execute(update(tables.deployment).values(revision=current + 1))
    return current + 1


def _store_operations(connection: Connection, api: str, version_id: int, drafts: Sequence[DraftOperation]) -> None:
    if not drafts:
        return
    table = tables.aliases
    aliases = dict(connection.execute(select(table.c.alias, table.c.name).where(table.c.api == api)).all())
    names, added = ids.assign([draft.identity for draft in drafts], _known(connection, api), aliases)
    named = list(zip(names, drafts, strict=True))
    by_address = {f"{draft.identity.method} {draft.identity.path}": name for name, draft in named}
    connection.execute(
        insert(tables.operations),
        [
            {
                "version_id": version_id,
                "name": name,
                "key": draft.identity.key,
                "spec_id": draft.identity.spec_id,
                "method": draft.identity.method,
                "path": draft.identity.path,
                "summary": draft.summary,
                "effect": draft.effect,
                "deprecated": draft.deprecated,
                "provides": " ".join(draft.provides),
                "card": exactjson.dumps(_with_named_feeds(draft.card, by_address)),
            }
            for name, draft in named
        ],
    )
    if added:
        connection.execute(insert(table), [{"api": api, "alias": one, "name": name} for one, name in added.items()])
    provided = [
        {"capability": capability, "version_id": version_id, "name": name}
        for name, draft in named
        for capability in draft.provides
    ]
    if provided:
        connection.execute(insert(tables.provisions), provided)


def _with_named_feeds(card: Card, by_address: Mapping[str, str]) -> Card:
    if not card.feeds:
        return card
    return replace(card, feeds=tuple(replace(feed, operation=by_address[feed.operation]) for feed in card.feeds))


def _known(connection: Connection, api: str) -> dict[str, ids.Identity]:
    """Every name that the API's operations ever had, with the identity it last stood for."""
    table = tables.operations
    latest = select(func.max(table.c.id)).join(tables.versions).where(tables.versions.c.api == api)
    query = select(table.c.name, table.c.method, table.c.path, table.c.key, table.c.spec_id)
    query = query.where(table.c.id.in_(latest.group_by(table.c.name).correlate(None))).order_by(table.c.id.desc())
    return {name: ids.Identity(*identity) for name, *identity in connection.execute(query)}
