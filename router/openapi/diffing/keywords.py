"""Rates a change to each keyword of one schema. A finding's text is the end of a sentence about the schema."""

from collections.abc import Iterator

from router.openapi.diffing.findings import Finding, listed, narrowed, widened
from router.openapi.diffing.views import Bound, SchemaView, negated
from router.openapi.lenient import as_number

_WIDER_FORMATS = {("int32", "int64"), ("float", "double"), ("uri", "uri-reference")}


def are_unrelated(old: SchemaView, new: SchemaView) -> bool:
    """Whether no value fits both, so that nothing more is worth saying."""
    return bool(old.types and new.types and old.types.isdisjoint(new.types))


def compare_types(old: SchemaView, new: SchemaView, request: bool) -> Iterator[Finding]:
    if old.types != new.types:
        wider = new.types is None or (old.types is not None and old.types < new.types)
        narrower = old.types is None or (new.types is not None and new.types < old.types)
        level = widened(request) if wider else narrowed(request) if narrower else "breaking"
        yield level, f"changed type from {_type_name(old)} to {_type_name(new)}"
    if old.nullable != new.nullable and (old.types is None) == (new.types is None):
        yield (widened(request), "may now be null") if new.nullable else (narrowed(request), "may no longer be null")


def compare_constraints(old: SchemaView, new: SchemaView, request: bool) -> Iterator[Finding]:
    yield from _choices(old.choices, new.choices, request)
    for key in sorted(old.bounds.keys() | new.bounds.keys()):
        was, now = old.bounds.get(key), new.bounds.get(key)
        if was != now:
            tighter = was is None or (now is not None and now > was)
            level = narrowed(request) if tighter else widened(request)
            yield level, f"changed its {key} from {_bound(key, was)} to {_bound(key, now)}"
    for key in sorted(old.rules.keys() | new.rules.keys()):
        yield from _rule(key, old.rules.get(key, set()), new.rules.get(key, set()), request)
    if "uniqueItems" in new.flags - old.flags:
        yield narrowed(request), "may no longer repeat an item"
    if "uniqueItems" in old.flags - new.flags:
        yield widened(request), "may now repeat an item"
    if new.closed and not old.closed:
        yield narrowed(request), "no longer allows fields that are not listed"
    if old.closed and not new.closed:
        # A new field in a reply breaks no reader, but these are fields that nobody has described.
        yield "safe" if request else "review", "now allows fields that are not listed"


def compare_annotations(old: SchemaView, new: SchemaView) -> Iterator[Finding]:
    for key in sorted(old.texts.keys() | new.texts.keys()):
        was, now = old.texts.get(key, []), new.texts.get(key, [])
        # Dropping an inner text that an outer one had replaced changes nothing that is read.
        if set(now) - set(was) or was[0] not in now:
            yield "review", f"has a changed {key}"
    kept = (old.choices or frozenset()) & (new.choices or frozenset())
    if reworded := sorted(value for value in kept if old.value_notes.get(value) != new.value_notes.get(value)):
        yield "review", f"has a changed description of {listed(reworded)}"
    if "deprecated" in new.flags - old.flags:
        yield "review", "is now deprecated"
    if "deprecated" in old.flags - new.flags:
        yield "safe", "is no longer deprecated"


def compare_presence(was: bool | None, now: bool | None, request: bool) -> Iterator[Finding]:
    """Compare a field, parameter or body. Each side says whether it is required, or is None if it is absent."""
    if was == now:
        return
    if now is None:
        yield "breaking", "was removed"
    elif was is None:
        yield ("breaking", "was added and is required") if now and request else ("safe", "was added")
    else:
        yield (narrowed(request), "is now required") if now else (widened(request), "is no longer required")


def _choices(old: frozenset[str] | None, new: frozenset[str] | None, request: bool) -> Iterator[Finding]:
    if old is not None and new is not None:
        if old - new:
            yield narrowed(request), f"can no longer be {listed(sorted(old - new))}"
        if new - old:
            yield widened(request), f"can now be {listed(sorted(new - old))}"
    elif new is not None:
        yield narrowed(request), f"is now limited to {listed(sorted(new))}"
    elif old is not None:
        yield widened(request), "is no longer limited to listed values"


def _rule(key: str, old: set[str], new: set[str], request: bool) -> Iterator[Finding]:
    if old == new:
        return
    message = f"changed its {key} from {listed(sorted(old))} to {listed(sorted(new))}"
    if _implies(key, new, old):
        yield narrowed(request), message
    elif _implies(key, old, new):
        yield widened(request), message
    else:
        # Whether one pattern covers another cannot be told here.
        yield "review" if key == "pattern" else "breaking", message


def _implies(key: str, tight: set[str], loose: set[str]) -> bool:
    return all(any(_covers(key, wide, narrow) for narrow in tight) for wide in loose)


def _covers(key: str, wide: str, narrow: str) -> bool:
    if key == "multipleOf" and (step := as_number(wide)) and (multiple := as_number(narrow)):
        (a, b), (c, d) = multiple.as_integer_ratio(), step.as_integer_ratio()
        return (a * d) % (b * c) == 0
    return wide == narrow or (key == "format" and (narrow, wide) in _WIDER_FORMATS)


def _type_name(view: SchemaView) -> str:
    if view.types is None:
        return "any"
    names = view.types - {"integer"} if "number" in view.types else view.types
    return " or ".join(sorted(names)) or ("null" if view.nullable else "nothing")


def _bound(key: str, bound: Bound | None) -> str:
    if bound is None:
        return "none"
    return f"{negated(bound[0]) if key.startswith('max') else bound[0]}{' (exclusive)' if bound[1] else ''}"
