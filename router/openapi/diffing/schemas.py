"""Compares old and new schemas, each pair once however often and however circularly it is used.

A finding's text is the end of a sentence, which starts with the name of the place.
"""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any, NamedTuple

from router.model.changes import LEVELS
from router.openapi.diffing.equivalence import Equivalence, literal
from router.openapi.diffing.findings import Finding, listed, match, narrowed, plain, widened
from router.openapi.diffing.keywords import (
    are_unrelated,
    compare_annotations,
    compare_constraints,
    compare_presence,
    compare_types,
)
from router.openapi.diffing.overlap import may_overlap
from router.openapi.diffing.views import SchemaView, SchemaViews

UNCHANGED = len(LEVELS)

_MAX_PAIRS = 1_000_000
"""Compositions can be written whose combinations are exponentially many."""


@dataclass(eq=False, slots=True)
class SchemaPair:
    """An old schema and its new version, with the changes found between them."""

    old: SchemaView
    new: SchemaView
    request: bool
    findings: list[tuple[str, Finding]] = field(default_factory=list)
    """Each with the step to the field that it is about, or with no step."""
    children: list[tuple[str, "SchemaPair"]] = field(default_factory=list)
    parents: list["SchemaPair"] = field(default_factory=list)
    worst: int = UNCHANGED
    """The index in LEVELS of the worst change here or anywhere below."""
    distance: int = 0
    """How many steps below that change is."""

    def note(self, findings: Iterator[Finding] | list[Finding], step: str = "") -> None:
        self.findings += [(step, finding) for finding in findings]


class _Group(NamedTuple):
    kind: str
    options: list[SchemaView]
    fingerprints: frozenset[int]


class SchemaComparer:
    """Builds and caches the schema pairs of one diff."""

    def __init__(self, old: SchemaViews, new: SchemaViews, equivalence: Equivalence) -> None:
        self._old, self._new, self._equivalence = old, new, equivalence
        self._known: dict[tuple[SchemaView, SchemaView, bool], SchemaPair] = {}
        self._fresh: list[SchemaPair] = []

    def of(self, old: Any, new: Any, request: bool) -> SchemaPair:
        """Return the pair for two schemas as written, with everything below it compared."""
        root = self._pair(self._old.of([old]), self._new.of([new]), request)
        # The list grows meanwhile, which keeps long chains of references off the stack.
        for pair in self._fresh:
            self._compare(pair)
        _propagate_worst(self._fresh)
        self._fresh = []
        return root

    def _pair(self, old: SchemaView, new: SchemaView, request: bool) -> SchemaPair:
        if (old, new, request) not in self._known:
            self._known[old, new, request] = pair = SchemaPair(old, new, request)
            self._fresh.append(pair)
        return self._known[old, new, request]

    def _descend(self, pair: SchemaPair, step: str, old: SchemaView, new: SchemaView) -> None:
        child = self._pair(old, new, pair.request)
        pair.children.append((step, child))
        child.parents.append(pair)

    def _compare(self, pair: SchemaPair) -> None:
        old, new = pair.old, pair.new
        if len(self._known) > _MAX_PAIRS:
            return pair.note([("review", "is too complex to compare")])
        if bool(old.groups) != bool(new.groups) and _is_only_a_choice(old if old.groups else new):
            return self._became_a_choice(pair)
        pair.note(compare_types(old, new, pair.request))
        pair.note(compare_annotations(old, new))
        if are_unrelated(old, new):
            return None
        pair.note(compare_constraints(old, new, pair.request))
        pair.note(self._others(old, new))
        self._fields(pair)
        for step, kind, was, now in (("[]", "array", old.items, new.items), (".*", "object", old.values, new.values)):
            if (was or now) and old.may_be(kind) and new.may_be(kind):
                self._descend(pair, step, self._old.of(was), self._new.of(now))
        self._groups(pair)
        return self._subtypes(pair)

    def _others(self, old: SchemaView, new: SchemaView) -> Iterator[Finding]:
        for key in sorted(old.others.keys() | new.others.keys()):
            was, now = old.others.get(key, []), new.others.get(key, [])
            if key == "default" and {*map(literal, was)} != {*map(literal, now)}:
                yield "review", f"changed its default from {listed(map(literal, was))} to {listed(map(literal, now))}"
            elif not self._agree(key, was, now):
                yield "review", f"has a changed {plain(key)!r}"

    def _agree(self, key: str, old: list[Any], new: list[Any]) -> bool:
        """Tell whether two lists of values agree, ignoring repeats. Of several defaults, the first is the one shown."""
        same = [[self._equivalence.holds(key, was, now) for now in new] for was in old]
        covered = bool(old and new) and all(map(any, same)) and all(map(any, zip(*same, strict=True)))
        return covered and (key != "default" or same[0][0])

    def _fields(self, pair: SchemaPair) -> None:
        old, new = pair.old, pair.new
        excluding_flag = "readOnly" if pair.request else "writeOnly"
        for name in sorted({*old.properties, *new.properties, *old.required, *new.required}):
            was, now = self._old.of(old.properties.get(name, ())), self._new.of(new.properties.get(name, ()))
            had, has = (
                _is_required(old, name, excluding_flag in was.flags),
                _is_required(new, name, excluding_flag in now.flags),
            )
            if name not in old.properties and name not in new.properties:
                # Another part of a composition describes it; this one only asks for it.
                had, has = bool(had), bool(has)
            if had is not None and excluding_flag in now.flags:
                pair.note([("breaking", f"is now {excluding_flag}")], f".{name}")
            else:
                pair.note(compare_presence(had, has, pair.request), f".{name}")
            if had is not None and has is not None:
                self._descend(pair, f".{name}", was, now)

    def _became_a_choice(self, pair: SchemaPair) -> None:
        """Compare a plain schema with a choice of alternatives. The plain side counts as a choice of one."""
        old, new = pair.old, pair.new
        choice = old if old.groups else new
        # What the choice says of itself holds for each of its alternatives.
        was, now = (
            [_merged_into(choice, views.of([option])) for option in view.groups[0][1]] if view.groups else [view]
            for view, views in ((old, self._old), (new, self._new))
        )
        if any(option.groups for option in (*was, *now)):
            return pair.note([("breaking", "has alternatives that were rearranged")])
        return self._alternatives(pair, was, now, exclusive=bool(new.groups) and new.groups[0][0] == "oneOf")

    def _groups(self, pair: SchemaPair) -> None:
        old, new = _groups(pair.old, self._old), _groups(pair.new, self._new)
        for was, now in match(old, new, (lambda group: group.fingerprints, lambda _: True)):
            # A part that is included twice counts once by reference, and twice when written out.
            was = was or next((option for option in old if now and option.fingerprints == now.fingerprints), None)
            now = now or next((option for option in new if was and option.fingerprints == was.fingerprints), None)
            if was and now:
                if was.kind != now.kind:
                    pair.note([("review", f"changed from {was.kind} to {now.kind}")])
                self._alternatives(pair, was.options, now.options, exclusive=now.kind == "oneOf")
            elif now:
                pair.note([("breaking" if pair.request else "review", "must now fit one of several alternatives")])
            else:
                pair.note([("review" if pair.request else "breaking", "lost its alternatives")])

    def _alternatives(self, pair: SchemaPair, old: list[SchemaView], new: list[SchemaView], *, exclusive: bool) -> None:
        fingerprints = {
            view: views.fingerprint(view) for side, views in ((old, self._old), (new, self._new)) for view in side
        }
        marks = (
            lambda view: (fingerprints[view], view.name),
            lambda view: fingerprints[view],
            lambda view: view.name or None,
            lambda view: (view.types, frozenset(view.properties), view.choices),
            lambda view: (view.types, frozenset(view.required)),
            lambda view: view.types,
        )
        matched = match(old, new, marks)
        # With a discriminator, the provider chooses the alternative by its tag.
        if exclusive and pair.request and "discriminator" not in pair.new.others:
            changed = [
                (was, now) for was, now in matched if now and (was is None or fingerprints[was] != fingerprints[now])
            ]
            if any(self._newly_overlaps(was, now, matched) for was, now in changed):
                pair.note([("review", "may now fit two alternatives at once, which oneOf refuses")])
        for was, now in matched:
            if was and now:
                self._descend(pair, "", was, now)
            elif now:
                pair.note([(widened(pair.request), f"has a new alternative{_label(now)}")])
            elif was:
                # Unlike a listed value, an alternative takes with it fields that a reader may rely on.
                level = "review" if was.properties and not pair.request else narrowed(pair.request)
                pair.note([(level, f"lost an alternative{_label(was)}")])

    def _newly_overlaps(
        self, was: SchemaView | None, now: SchemaView, matched: list[tuple[SchemaView | None, SchemaView | None]]
    ) -> bool:
        """Tell whether a new or changed alternative may take in values that were sent under another one."""
        others = [(before, after) for before, after in matched if before and after and (before, after) != (was, now)]
        return any(
            may_overlap(self._new, now, after)
            and (was is None or not may_overlap(self._old, was, before) or self._is_looser(was, now))
            for before, after in others
        )

    def _is_looser(self, was: SchemaView, now: SchemaView) -> bool:
        """Tell whether a schema, or one of its own fields, accepts something that it refused."""
        fields = (
            (self._old.of(was.properties[name]), self._new.of(now.properties[name]))
            for name in was.properties.keys() & now.properties.keys()
        )
        return any(_accepts_more(old, new) for old, new in ((was, now), *fields))

    def _subtypes(self, pair: SchemaPair) -> None:
        old, new = pair.old.subtypes, pair.new.subtypes
        if lost := sorted(old.keys() - new.keys()):
            pair.note([("breaking" if pair.request else "review", f"lost the subtypes {listed(lost)}")])
        if gained := sorted(new.keys() - old.keys()):
            pair.note([(widened(pair.request), f"has the new subtypes {listed(gained)}")])
        for tag in sorted(old.keys() & new.keys()):
            self._descend(pair, "", self._old.of([old[tag]]), self._new.of([new[tag]]))


def _accepts_more(old: SchemaView, new: SchemaView) -> bool:
    findings = (*compare_types(old, new, request=True), *compare_constraints(old, new, request=True))
    return bool(old.required - new.required) or any(level == "safe" for level, _ in findings)


def _propagate_worst(fresh: list[SchemaPair]) -> None:
    """Tell each pair the worst change below it and how far down that is. Earlier pairs know theirs already."""
    queue, order = [], count()
    for pair in fresh:
        own = [(LEVELS.index(level), 0) for _, (level, _) in pair.findings]
        below = [(child.worst, child.distance + 1) for _, child in pair.children if child.worst != UNCHANGED]
        if own or below:
            queue.append((*min(own + below), next(order), pair))
    heapq.heapify(queue)
    while queue:
        worst, distance, _, pair = heapq.heappop(queue)
        if pair.worst == UNCHANGED:
            pair.worst, pair.distance = worst, distance
            for parent in pair.parents:
                heapq.heappush(queue, (worst, distance + 1, next(order), parent))


def _groups(view: SchemaView, views: SchemaViews) -> list[_Group]:
    groups = ((kind, [views.of([option]) for option in options]) for kind, options in view.groups)
    return [_Group(kind, options, frozenset(map(views.fingerprint, options))) for kind, options in groups]


def _is_required(view: SchemaView, name: str, hidden: bool) -> bool | None:
    """Tell whether a field is required. Return None if it is absent, or is not sent in this direction."""
    if hidden or (name not in view.properties and name not in view.required):
        return None
    return name in view.required


def _is_only_a_choice(view: SchemaView) -> bool:
    own = view.properties or view.required or view.items or view.values or view.closed or view.bounds or view.rules
    return len(view.groups) == 1 and view.choices is None and not own


def _merged_into(choice: SchemaView, option: SchemaView) -> SchemaView:
    """Return one alternative together with what its `oneOf` or `anyOf` says beside the alternatives."""
    return replace(
        option,
        types=choice.types if option.types is None else option.types,
        nullable=choice.nullable or option.nullable,
        flags=choice.flags | option.flags,
        texts={key: choice.texts.get(key, []) + option.texts.get(key, []) for key in choice.texts | option.texts},
        others={key: choice.others.get(key, []) + option.others.get(key, []) for key in choice.others | option.others},
    )


def _label(view: SchemaView) -> str:
    name = view.name or " or ".join(sorted(view.choices or view.types or ()))
    return f", {plain(name)}" if name else ""
