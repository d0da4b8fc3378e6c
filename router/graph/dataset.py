"""Describing a snapshot as a dataset: its card, its schema and its example queries."""

from collections import Counter, defaultdict
from typing import Any

from pyoxigraph import Literal

from router.graph.terms import PREFIXES, Triples, sparql_name, term
from router.model.graph import DatasetCard, DatasetSchema, ExampleQuery, Relation
from router.runtime.resources import shipped

_DOMAINS_ON_CARD = 15
_CATALOG_FIRST = ("r:Operation", "r:Api", "r:Dependency", "r:ApiVersion", "r:Capability", "r:Process")
_DESCRIPTION = (
    "APIs, their versions and operations, what they deliver, take and cost, and how they depend on one another, "
    "with the vocabulary that describes them. r:domain, r:delivers and r:supports are declared; r:inferredDomain, "
    "r:inferredDelivers and r:inferredSupports are guessed from a spec's words. It holds no replies and no credentials."
)


def select(store: Triples, query: str) -> Any:
    """Run one of the router's own queries in this process. A caller's query must go to a worker instead."""
    return store.query(query, prefixes=PREFIXES)


def count(store: Triples, pattern: str) -> int:
    """Count the distinct values of `?x` in a pattern."""
    return int(next(select(store, f"SELECT (COUNT(DISTINCT ?x) AS ?n) {{ {pattern} }}"))[0].value)


def card(store: Triples, revision: int) -> DatasetCard:
    domains = select(
        store,
        "SELECT ?d (COUNT(*) AS ?n) { ?op a r:Operation ; r:domain|r:inferredDomain ?d FILTER isIRI(?d) } "
        f"GROUP BY ?d ORDER BY DESC(?n) ?d LIMIT {_DOMAINS_ON_CARD}",
    )
    return DatasetCard(
        title="API catalog",
        description=_DESCRIPTION,
        revision=revision,
        triples=len(store),
        apis=count(store, "?x a r:Api"),
        operations=count(store, "?x a r:Operation"),
        capabilities=count(store, "[] r:provides ?x"),
        domains={sparql_name(domain.value): int(n.value) for domain, n in domains},
        prefixes=dict(PREFIXES),
    )


def schema(store: Triples) -> DatasetSchema:
    """Count all classes and relations. A node of several classes counts under each class, but once in relations."""
    kinds = defaultdict(list)
    for quad in store.quads_for_pattern(None, term("rdf:type"), None):
        kinds[quad.subject].append(sparql_name(getattr(quad.object, "value", "")))
    main_class: dict[Any, str] = {node: min(names, key=_rank) for node, names in kinds.items()}
    counts: Counter[tuple[str, str, str]] = Counter()
    for subject, predicate, value, _ in store:
        if subject in main_class and predicate != term("rdf:type"):
            target = value.datatype.value if isinstance(value, Literal) else main_class.get(value, "rdfs:Resource")
            counts[main_class[subject], predicate.value, target] += 1
    relations = (
        Relation(
            subject=subject, predicate=sparql_name(predicate), object=sparql_name(to) if "//" in to[:8] else to, count=n
        )
        for (subject, predicate, to), n in counts.items()
    )
    return DatasetSchema(
        classes=dict(Counter(name for names in kinds.values() for name in names).most_common()),
        relations=tuple(sorted(relations, key=lambda row: (_rank(row.subject), -row.count, row.predicate))),
        truncated=False,
    )


def examples() -> list[ExampleQuery]:
    """Read the shipped example queries. The first line of each file is its question."""
    found = []
    for file in sorted((shipped("ontology") / "queries").glob("*.rq")):
        question, _, query = file.read_text("utf-8").partition("\n")
        found.append(ExampleQuery(name=file.stem, question=question.lstrip("# "), query=query.strip()))
    return found


def _rank(name: str) -> tuple[int, str]:
    return _CATALOG_FIRST.index(name) if name in _CATALOG_FIRST else len(_CATALOG_FIRST), name
