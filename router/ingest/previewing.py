"""A draft, understood as it would be if it were published. Nothing is stored."""

from datetime import datetime

from msgspec.structs import replace

from router.catalog import Listing, Version, ids
from router.catalog.writing import Draft
from router.meaning.inference import ApiReading, read_api
from router.meaning.linker import Linker
from router.model.results import Operation


def preview(draft: Draft, linker: Linker, now: datetime) -> ApiReading:
    """Its operations are in the spec's order."""
    api = draft.manifest.name
    version = Version(
        id=0,
        api=api,
        number=1,
        content_hash=draft.content_hash,
        spec_hash=draft.spec_hash,
        manifest=draft.manifest,
        served_from=draft.served_from,
        title=draft.title,
        description=draft.description,
        source=draft.source,
        proposed_by=None,
        created_at=now,
    )
    names, _ = ids.assign([one.identity for one in draft.operations], {}, {})
    listings = []
    for key, (name, one) in enumerate(zip(names, draft.operations, strict=True)):
        method, path = one.identity.method, one.identity.path
        operation = Operation(
            id=f"{api}/{name}",
            api=api,
            version=1,
            method=method,
            path=path,
            summary=one.summary,
            effect=one.effect,
            deprecated=one.deprecated,
            provides=one.provides,
        )
        # A draft's links name their targets by address, which only storing it turns into ids.
        card = replace(one.card, feeds=())
        listings.append(Listing(key=key, operation=operation, card=card, terms=version.terms(method, path)))
    return read_api(version, listings, linker)
