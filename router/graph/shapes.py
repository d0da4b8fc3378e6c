"""Validating a graph against its own SHACL shapes.

A shape can hold a query. So callers cannot bring shapes, and those of a `.rete` file run in a confined process.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import rdflib
from pyoxigraph import NamedNode, Quad, RdfFormat, serialize
from rdflib.namespace import SH

from router.graph import dataset
from router.graph.terms import Triples, is_catalog, sparql_name, term
from router.model import iris
from router.model.errors import InvalidOntology, NotFound, QueryLimit
from router.model.graph import ShapeFinding, ShapeReport

Check = Callable[[str, str, list[str] | None], rdflib.Graph]
"""Takes data and shapes as N-Triples, and the IRIs to focus on. Returns the SHACL report."""


def ontology_of(store: Triples) -> Iterator[Quad]:
    """Yield the triples that are not about the catalog.

    The store's iterator may be dropped only on the thread that made it, and an error's traceback can cross threads.
    So it is not made until the triples are read.
    """
    yield from (quad for quad in store if not is_catalog(quad.subject))


def validate(
    store: Triples, ontology: Iterable[Quad], api: str | None, check: Check, *, restricted: bool, most: int
) -> ShapeReport:
    """Validate the whole graph, or one API with its versions and operations. Violations come first."""
    focus = None if api is None else _members(store, api)
    if dataset.count(store, "?x a r:Operation" + ("" if api is None else f" ; r:api <{iris.api_iri(api)}>")) > most:
        hint = "Name one API. On a router, graph.max_validated raises the limit."
        raise QueryLimit(f"At most {most:,} operations are validated at once.", hint=hint, limit="size")
    shapes = _text(ontology)
    if focus is None:
        report = check(_text(store), shapes, None)
    else:
        own = [quad for node in focus for quad in store.quads_for_pattern(node, None, None)]
        # A workflow's steps lie in other APIs, and their shape asks only that they exist.
        used = {quad.object for quad in own if quad.predicate == term("r:uses") and isinstance(quad.object, NamedNode)}
        own += [quad for node in used for quad in store.quads_for_pattern(node, term("rdf:type"), term("r:Operation"))]
        report = check(shapes + _text(own), shapes, [node.value for node in focus])
    found = (_finding(report, result) for result in report.objects(None, SH.result))
    # A caller's view leaves hashes out, which is no fault of the catalog.
    findings = [finding for finding in found if not (restricted and finding.path == "r:contentHash")]
    findings.sort(key=lambda finding: (finding.severity != "violation", finding.focus, finding.message))
    violations = sum(finding.severity == "violation" for finding in findings)
    return ShapeReport(
        conforms=not violations,
        violations=violations,
        warnings=len(findings) - violations,
        findings=tuple(findings),
        truncated=False,
    )


def _members(store: Triples, api: str) -> set[Any]:
    node = NamedNode(iris.api_iri(api if isinstance(api, str) and api.isprintable() else ""))
    if members := {quad.subject for quad in store.quads_for_pattern(None, term("r:api"), node)}:
        return {node, *members}
    raise NotFound(f"The graph has no API named {api!r}.", hint='List them with find_entities(…, of="r:Api").')


def check_here(data: str, shapes: str, focus: list[str] | None) -> rdflib.Graph:
    """Validate in this process, which is only for shapes that went through the router's review."""
    import pyshacl
    from pyshacl.errors import ReportableRuntimeError

    nodes: Any = focus and [rdflib.URIRef(iri) for iri in focus]
    try:
        _, report, text = pyshacl.validate(parsed(data), shacl_graph=parsed(shapes), inplace=True, focus_nodes=nodes)
    except ReportableRuntimeError as error:
        report, text = None, error.message
    if not isinstance(report, rdflib.Graph):
        raise unusable(text)
    return report


def unusable(reason: str) -> InvalidOntology:
    return InvalidOntology(f"The ontology's shapes cannot be applied: {' '.join(reason.split())}")


def parsed(triples: str) -> rdflib.Graph:
    return rdflib.Graph().parse(data=triples, format="nt")


def _text(quads: Iterable[Quad]) -> str:
    return (serialize((quad.triple for quad in quads), format=RdfFormat.N_TRIPLES) or b"").decode()


def _finding(report: rdflib.Graph, result: Any) -> ShapeFinding:
    path = report.value(result, SH.resultPath)
    return ShapeFinding(
        severity=str(report.value(result, SH.resultSeverity)).rpartition("#")[2].lower(),
        focus=sparql_name(str(report.value(result, SH.focusNode))),
        path=sparql_name(str(path)) if isinstance(path, rdflib.URIRef) else None,
        message=" ".join(sorted(map(str, report.objects(result, SH.resultMessage))))[:500],
    )
