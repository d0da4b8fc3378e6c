"""Where personal values are: the paths that manifests mark, and the fields of one reply that they lead to."""

from collections.abc import Iterable
from functools import cache, partial

from router.catalog import Entry, Version
from router.inference.api import WHOLE_API
from router.ingest.publish.personal_changes import members_of
from router.model.inventory import PersonalField
from router.model.personal import require_class
from router.openapi.shapes import Shape
from router.privacy.marks import Place, marks_of

_MOST_OBJECTS = 5000
"""A schema written out in full can be exponentially large."""


def marked(versions: Iterable[Version], kind: str) -> list[PersonalField]:
    if kind:
        require_class(kind)
    return [
        PersonalField(
            api=version.api,
            operation=address or None,
            path=path,
            kind=mark or None,
            evidence=version.manifest.evidence.get(address, {}).get(f"personal.{path}"),
        )
        for version in versions
        for address, level in {WHOLE_API: version.manifest, **version.manifest.operations}.items()
        for path, mark in level.personal.items()
        if kind in ("", mark)
    ]


def in_reply(entry: Entry) -> dict[str, str]:
    """Return the class of each marked field in the reply's schema. A field that inherits its mark is left out."""
    marks, reply, shapes = marks_of(entry), entry.spec.reply, entry.spec.context.shapes
    if marks is None or reply is None:
        return {}
    members = cache(partial(members_of, shapes))
    found = {"[]": marks.root.mark} if marks.root.mark else {}
    waiting: list[tuple[tuple[Shape, ...], Place, str]] = [((shapes.of(reply.written_schema),), marks.root, "")]
    for holders, place, path in waiting:
        for name, member in members(holders[-1]).items():
            below = marks.below(place, name)
            if below.mark and below.mark != place.mark:
                found[path + name] = below.mark
            if members(member) and member not in holders and len(waiting) < _MOST_OBJECTS:
                waiting.append(((*holders, member), below, f"{path}{name}."))
    return dict(sorted(found.items()))
