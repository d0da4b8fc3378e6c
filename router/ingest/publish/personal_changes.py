"""Finds the replies that gain a personal field. The spec's diff calls any added field safe."""

from collections.abc import Iterator, Mapping
from functools import cache, partial

from router.catalog.ids import address_of
from router.config.manifest import Manifest
from router.model.changes import Change
from router.model.errors import first_few
from router.openapi import OperationSpec, Spec
from router.openapi.shapes import Shape, Shapes
from router.privacy.marks import Marks, Place, rules_in

_NAMED = 5
_Members = Mapping[str, Shape]


def personal_changes(old: Spec, new: Spec, manifest: Manifest, moved: Mapping[str, str]) -> Iterator[Change]:
    """Yield a change for each kept operation whose reply has a new field that the new manifest marks."""
    before = {moved.get(address_of(op), address_of(op)): op for op in old.operations()}
    for operation in new.operations():
        address = address_of(operation)
        rules = rules_in(manifest, operation.method, operation.path)
        if address in before and rules and (gained := _gained(before[address], operation, Marks(rules))):
            message = f"The reply gains personal data: {first_few(gained, _NAMED)}."
            yield Change(level="review", operation=address, message=message)


def _gained(old: OperationSpec, new: OperationSpec, marks: Marks) -> list[str]:
    """Walk both replies side by side. A schema that is shared, or holds itself, is read once for each place."""
    old_members, new_members = (cache(partial(members_of, side.context.shapes)) for side in (old, new))
    start = _reply(old), _reply(new), marks.root
    waiting: list[tuple[tuple[Shape | None, Shape | None, Place], str]] = [(start, "")]
    seen, gained = {start}, []
    for (was, now, place), path in waiting:
        had = old_members(was)
        for name, member in new_members(now).items():
            below = marks.below(place, name)
            if below.mark and name not in had:
                gained.append(f"`{path}{name}` ({below.mark})")
            elif (step := (had.get(name), member, below)) not in seen:
                seen.add(step)
                waiting.append((step, f"{path}{name}."))
    return gained


def _reply(operation: OperationSpec) -> Shape | None:
    return operation.context.shapes.of(operation.reply.written_schema) if operation.reply else None


def members_of(shapes: Shapes, shape: Shape | None) -> _Members:
    """Return the members of an object, of a list's items, and of any alternative of either."""
    members: dict[str, Shape] = {}
    parts = [shape] if shape else []
    for part in parts:
        members |= {name: shapes.of(schema) for name, schema in part.properties.items() if name not in members}
        inner = [*part.alternatives, part.keywords.get("items"), part.keywords.get("additionalProperties")]
        parts += [found for schema in inner if schema and (found := shapes.of(schema)) not in parts]
    return members
