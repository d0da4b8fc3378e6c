"""Which operations one find or browse may return, given the caller's constraints, policy and suspensions."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Protocol

from router.catalog import Revision
from router.catalog.lookup import Sees
from router.controls.suspensions import Suspended, stops
from router.graph.eligibility import QUERY, Constraints, ineligible, request_turtle
from router.model.errors import InvalidArguments, RouterError, did_you_mean
from router.model.results import Explanation, Operation
from router.model.vocabulary import Kind
from router.policy import CallerAccess
from router.search.documents import IndexedOperation
from router.search.index import SearchView

_MOSTLY = 0.75
ALL_HITS = 1_000_000
"""A count of hits to fetch that stands for all of them."""
Names = str | Sequence[str] | None
_KINDS: dict[str, Kind] = {"domain": "domain", "delivers": "type", "supports": "input"}
_CLASSES = {"domain": "r:Domain", "delivers": "r:DataType", "supports": "r:InputType"}


class Eligibility(Protocol):
    """What a find asks of its filter. `EligibilityFilter` is an agent's, and documents each part."""

    required: dict[str, list[str]]

    @property
    def customer_apis(self) -> frozenset[str]: ...

    def visible(self, operations: Sequence[IndexedOperation]) -> list[IndexedOperation]: ...

    def filter(self, operations: Sequence[IndexedOperation]) -> list[IndexedOperation]: ...

    def scope(self) -> dict[str, list[str]]: ...

    def among(self, ids: Sequence[str]) -> list[IndexedOperation]: ...

    def explanation(self) -> Explanation | None: ...


class EligibilityFilter:
    """The filter for one request. It asks policy first, and puts each operation to the SPARQL query only once."""

    def __init__(self, view: SearchView, constraints: Constraints, access: CallerAccess, suspended: Suspended) -> None:
        self.required = constraints.required
        self.customer_apis = access.caller.customer_apis
        self.hidden: set[str] = set()
        """The ids that policy has hidden so far. They are recorded, and never shown to the caller."""
        self._view = view
        self._constraints = constraints
        self._access = access
        self._suspended = suspended
        self._most_are_hidden = False
        self._verdicts: dict[str, str | None] = {}
        for api in self.required.get("api", ()):
            if not self._sees_part_of(api):
                raise self._unknown(api)

    def visible(self, operations: Sequence[IndexedOperation]) -> list[IndexedOperation]:
        """Return the operations that policy lets the caller discover."""
        if self._access.hides_writes:
            # These are not added to `hidden`, since a replay expects policy to have hidden each of those.
            operations = [hit for hit in operations if _operation(hit).effect != "write"]
        hidden = {hit.id for hit in operations if not self._access.sees_id(hit.id, partial(_operation, hit))}
        self.hidden |= hidden
        self._most_are_hidden |= len(hidden) > _MOSTLY * len(operations)
        return [hit for hit in operations if hit.id not in hidden]

    def filter(self, operations: Sequence[IndexedOperation]) -> list[IndexedOperation]:
        """Return the operations that are visible, are not suspended, and meet every constraint."""
        if unjudged := [hit.profile for hit in self.visible(operations) if hit.id not in self._verdicts]:
            unmet = {profile.operation.id: "suspended" for profile in unjudged if self._is_stopped(profile.operation)}
            unmet |= ineligible(unjudged, self._constraints, self._view.linker.vocabulary)
            self._verdicts |= {profile.operation.id: unmet.get(profile.operation.id) for profile in unjudged}
        return [hit for hit in operations if self._verdicts.get(hit.id, "hidden") is None]

    def scope(self) -> dict[str, list[str]]:
        """Return the facets to search within. A caller who sees few APIs is searched for only in those."""
        if not self._most_are_hidden or "api" in self.required:
            return self.required
        apis = self._access.apis()
        if len(apis) > _MOSTLY * len(self._view.revision.members):
            return self.required
        return {**self.required, "api": apis}

    def among(self, ids: Sequence[str]) -> list[IndexedOperation]:
        """Return the eligible operations among these ids."""
        return self.filter(self._view.lexical.with_facet("id", ids, len(ids)))

    def left_out(self) -> dict[str, str]:
        """Return the visible operations that were filtered out so far, each with the reason."""
        return {name: unmet for name, unmet in self._verdicts.items() if unmet}

    def explanation(self) -> Explanation:
        return Explanation(
            sparql=QUERY,
            request=request_turtle(self._constraints, self._view.linker.vocabulary),
            left_out=self.left_out(),
        )

    def _is_stopped(self, operation: Operation) -> bool:
        """Say whether the operation is suspended, or is a workflow with a step that is."""
        steps = self._view.revision.steps_of(operation).values() if self._suspended else ()
        return any(stops(self._suspended, one) for one in (operation, *(step.operation for step in steps if step)))

    def _sees_part_of(self, api: str) -> bool:
        hits = (hit for count in (1, ALL_HITS) for hit in self._view.lexical.with_facet("api", [api], count))
        return any(self._access.sees_id(hit.id, partial(_operation, hit)) for hit in hits)

    def _unknown(self, api: str) -> RouterError:
        """Return the same error for a hidden API as for one that does not exist."""
        if self._access.policy.is_missing:
            return self._access.refusal(api)
        near = [name for name in self._view.revision.members if did_you_mean(api, [name]) and self._sees_part_of(name)]
        message = f"`api`: there is no API named {api[:200]!r}.{did_you_mean(api, near)}"
        return InvalidArguments(message, hint="Leave it out, or browse a domain to see its APIs.")


def _operation(hit: IndexedOperation) -> Operation:
    return hit.profile.operation


def expand(stated: Mapping[str, Names], revision: Revision, sees: Sees = lambda _: True) -> dict[str, list[str]]:
    """Check the stated constraints, and return the names that meet each: those given, and their subclasses."""
    required = {}
    for constraint, given in stated.items():
        names: list[Any] = list(given) if isinstance(given, list | tuple | set) else [] if given is None else [given]
        if not all(isinstance(name, str) and name.isprintable() for name in names):
            raise InvalidArguments(
                f"`{constraint}` must be a name, or a list of names.", hint="Browse lists the names."
            )
        if names:
            required[constraint] = [
                member for name in names for member in _matching_names(constraint, name, revision, sees)
            ]
    return required


def _matching_names(constraint: str, name: str, revision: Revision, sees: Sees) -> list[str]:
    vocabulary = revision.vocabulary
    if constraint == "api":
        return [name]
    if concept := vocabulary.concept(name, _KINDS[constraint]):
        return vocabulary.family(concept.name)
    if constraint == "domain" and _is_own_domain(name, revision, sees):
        return [name]
    raise InvalidArguments(
        f"`{constraint}`: the ontology has no {name!r}.{did_you_mean(name, vocabulary.names(_KINDS[constraint]))}",
        hint=f"Leave it out, or list the names: router sparql 'SELECT ?x {{ ?x a {_CLASSES[constraint]} }}'",
    )


def _is_own_domain(name: str, revision: Revision, sees: Sees) -> bool:
    """A domain that only manifests name exists for a caller who sees an operation in it."""
    return any(
        revision.config(operation).domain == name and sees(operation)
        for version in revision.versions()
        if any(config.domain == name for config in (version.manifest, *version.manifest.operations.values()))
        for operation in revision.operations(version.api)
    )
