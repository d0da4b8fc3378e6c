"""Large immutable JSON values (specs, ontologies), stored compressed under their content's hash."""

import zlib

from sqlalchemy import Connection, select

from router.store.database import insert_if_absent
from router.store.tables import documents


def put(connection: Connection, content_hash: str, content: bytes) -> None:
    if connection.scalar(select(documents.c.hash).where(documents.c.hash == content_hash)) is None:
        values = {"hash": content_hash, "content": zlib.compress(content, 1)}
        connection.execute(insert_if_absent(connection, documents), values)


def get(connection: Connection, content_hash: str) -> bytes:
    query = select(documents.c.content).where(documents.c.hash == content_hash)
    return zlib.decompress(connection.execute(query).scalar_one())
