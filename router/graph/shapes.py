"""Validating a snapshot against its own SHACL shapes.

Callers cannot bring shapes, because a shape can hold a query and this does not run in a confined worker.
"""

from collections.abc import Iterable
from typing import Any

import pyshacl
import rdflib
from pyoxigraph import NamedNode, Quad, RdfFormat, Store, serialize
from pyshacl.errors import ReportableRuntimeError
from rdflib.namespace import SH

from router.graph.terms import sparql_name, term
from router.graph.views import is_catalog
from router.model import iris
from router.model.errors import InvalidOntology, NotFound, QueryLimit
from router.model.graph import ShapeFinding, ShapeReport


def validate(store: Store, api: str | None, *, restricted: bool, most: int) -> ShapeReport:
    """Validate the whole graph, or one API with its versions and operations. Violations come first."""
    focus = None if api is None else _members(store, api)
    operations = {quad.subject for quad in store.quads_for_pattern(None, term("rdf:type"), term("r:Operation"))}
    if len(operations if focus is None else operations & focus) > most:
        hint = "Name one API, or raise graph.max_validated."
        raise QueryLimit(f"At most {most:,} operations are validated at once.", hint=hint, limit="size")
    shapes = [quad for quad in store if not is_catalog(quad.subject)]
    if focus is None:
        report = _report(store, shapes, None)
    else:
        own = [quad for node in focus for quad in store.quads_for_pattern(node, None, None)]
        # A workflow's steps lie in other APIs, and their shape asks only that they exist.
        used = operations.intersection(quad.object for quad in own if quad.predicate == term("r:uses"))
        own += [Quad(node, term("rdf:type"), term("r:Operation")) for node in used]
        report = _report([*shapes, *own], shapes, [rdflib.URIRef(node.value) for node in focus])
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


def _members(store: Store, api: str) -> set[Any]:
    node = NamedNode(iris.api_iri(api if isinstance(api, str) and api.isprintable() else ""))
    if members := {quad.subject for quad in store.quads_for_pattern(None, term("r:api"), node)}:
        return {node, *members}
    raise NotFound(f"The graph has no API named {api!r}.", hint='List them with find_entities(…, of="r:Api").')


def _report(data: Iterable[Quad], shapes: Iterable[Quad], focus: Any) -> rdflib.Graph:
    try:
        _, report, text = pyshacl.validate(_graph(data), shacl_graph=_graph(shapes), inplace=True, focus_nodes=focus)
    except ReportableRuntimeError as error:
        report, text = None, error.message
    if not isinstance(report, rdflib.Graph):
        raise InvalidOntology(f"The ontology's shapes cannot be applied: {' '.join(text.split())}")
    return report


def _graph(quads: Iterable[Quad]) -> rdflib.Graph:
    return rdflib.Graph().parse(
        data=serialize((quad.triple for quad in quads), format=RdfFormat.N_TRIPLES), format="nt"
    )


def _finding(report: rdflib.Graph, result: Any) -> ShapeFinding:
    path = report.value(result, SH.resultPath)
    return ShapeFinding(
        severity=str(report.value(result, SH.resultSeverity)).rpartition("#")[2].lower(),
        focus=sparql_name(str(report.value(result, SH.focusNode))),
        path=sparql_name(str(path)) if isinstance(path, rdflib.URIRef) else None,
        message=" ".join(sorted(map(str, report.objects(result, SH.resultMessage))))[:500],
    )
