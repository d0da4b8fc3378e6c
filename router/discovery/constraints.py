"""The constraints that a caller states outright, checked against the catalog."""

from collections.abc import Mapping, Sequence
from typing import Any

from router.catalog import Revision
from router.catalog.lookup import Sees
from router.model.errors import InvalidArguments, did_you_mean
from router.model.vocabulary import Kind

Names = str | Sequence[str] | None
_KINDS: dict[str, Kind] = {"domain": "domain", "delivers": "type", "supports": "input"}
_CLASSES = {"domain": "r:Domain", "delivers": "r:DataType", "supports": "r:InputType"}


def expand(stated: Mapping[str, Names], revision: Revision, sees: Sees = lambda _: True) -> dict[str, list[str]]:
    """For each constraint, every name that meets it: any of those given, or a subclass of one."""
    required = {}
    for constraint, given in stated.items():
        names: list[Any] = list(given) if isinstance(given, list | tuple | set) else [] if given is None else [given]
        if not all(isinstance(name, str) and name.isprintable() for name in names):
            raise InvalidArguments(f"`{constraint}` must be a name, or a list of names.", hint="Browse to see them.")
        if names:
            required[constraint] = [one for name in names for one in _family(constraint, name, revision, sees)]
    return required


def _family(constraint: str, name: str, revision: Revision, sees: Sees) -> list[str]:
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
        revision.terms(operation).domain == name and sees(operation)
        for version in revision.versions()
        if any(terms.domain == name for terms in (version.manifest, *version.manifest.operations.values()))
        for operation in revision.operations(version.api)
    )
