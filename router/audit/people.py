"""Recognising one person behind the several names that tokens and keys give them.

An identity provider may give a person another `sub` in each application. The links are learnt from verified tokens
and keys, and stored as keyed hashes, so the table names nobody.
"""

from collections.abc import Iterable

from sqlalchemy import Connection, select

from router.audit.journal import Journal
from router.model.identity import folded_name
from router.store.database import insert_if_absent
from router.store.tables import person_names as table


def link(journal: Journal, names: Iterable[str], person: str) -> None:
    """Remember that each of these names stands for this person."""
    person_hash = _hash(journal, person)
    if rows := [{"name": name, "person": person_hash} for name in sorted(_hashes(journal, names) - {person_hash})]:
        journal.commit(lambda connection: connection.execute(insert_if_absent(connection, table), rows))


def are_one_person(
    connection: Connection, journal: Journal, first: Iterable[str | None], second: Iterable[str | None]
) -> bool:
    """Say whether any of the first names stands for the same person as any of the second."""
    return not _known_as(connection, journal, first).isdisjoint(_known_as(connection, journal, second))


def _known_as(connection: Connection, journal: Journal, names: Iterable[str | None]) -> set[str]:
    """Follow the links: from a key's name to its user, and from there to the identity provider's id."""
    known: set[str] = set()
    found = _hashes(journal, names)
    while new := found - known:
        known |= new
        found = set(connection.scalars(select(table.c.person).where(table.c.name.in_(new))))
    return known


def _hashes(journal: Journal, names: Iterable[str | None]) -> set[str]:
    return {_hash(journal, name) for name in names if name}


def _hash(journal: Journal, name: str) -> str:
    return journal.pseudonym(f"person {folded_name(name)}")
