"""Tells whether one value could fit two schemas, which `oneOf` then refuses."""

from router.openapi.diffing.views import SchemaView, SchemaViews, negated

_DEPTH = 4
_RANGES = (
    ("minimum", "maximum", {"number", "integer"}),
    ("minLength", "maxLength", {"string"}),
    ("minItems", "maxItems", {"array"}),
    ("minProperties", "maxProperties", {"object"}),
)


def may_overlap(views: SchemaViews, one: SchemaView, other: SchemaView, depth: int = _DEPTH) -> bool:
    """Return False only where the two schemas are shown to share no value. Null is not considered."""
    if one.choices is not None and other.choices is not None and one.choices.isdisjoint(other.choices):
        return False
    stated = [view.types for view in (one, other) if view.types is not None]
    common = frozenset.intersection(*stated) if stated else None
    if common is not None and not common:
        return False
    if not depth:
        return True
    for first, second in ((one, other), (other, one)):
        for _, options in first.groups:
            if not any(may_overlap(views, views.of([option]), second, depth - 1) for option in options):
                return False
        if common and _lies_above(first, second, common):
            return False
        if common == frozenset({"object"}) and _requires_what_is_refused(views, first, second, depth):
            return False
    return True


def _lies_above(upper: SchemaView, lower: SchemaView, types: frozenset[str]) -> bool:
    for least, most, bounded in _RANGES:
        if types <= bounded and least in upper.bounds and most in lower.bounds:
            (floor, floor_excluded), (ceiling, ceiling_excluded) = upper.bounds[least], lower.bounds[most]
            if floor > negated(ceiling) or (floor == negated(ceiling) and (floor_excluded or ceiling_excluded)):
                return True
    return False


def _requires_what_is_refused(views: SchemaViews, asking: SchemaView, other: SchemaView, depth: int) -> bool:
    for name in asking.required:
        if name not in other.properties:
            if other.closed and "patternProperties" not in other.others:
                return True
            continue
        mine, theirs = (views.of(view.properties.get(name, ())) for view in (asking, other))
        if not (mine.nullable and theirs.nullable) and not may_overlap(views, mine, theirs, depth - 1):
            return True
    return False
