"""Large immutable JSON values (specs, ontologies), stored compressed under their content's hash."""

import zlib

from sqlalchemy import Connection, select

from router.store.database import insert_if_absent
from router.store.tables import documents


def put(connection: Connection, content_hash: str, content: bytes) -> None:
    if not has(connection, content_hash):
        put_packed(connection, content_hash, pack(content))


def has(connection: Connection, content_hash: str) -> bool:
    return connection.scalar(select(documents.c.hash).where(documents.c.hash == content_hash)) is not None


def pack(content: bytes) -> bytes:
    return zlib.compress(content, 1)


def put_packed(connection: Connection, content_hash: str, packed: bytes) -> None:
    connection.execute(insert_if_absent(connection, documents), {"hash": content_hash, "content": packed})


def get(connection: Connection, content_hash: str) -> bytes:
    query = select(documents.c.content).where(documents.c.hash == content_hash)
    return zlib.decompress(connection.execute(query).scalar_one())
