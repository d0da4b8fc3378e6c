"""Records as PROV-O. They name the catalog's own nodes, so the two graphs join when loaded together."""

from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote

from pyoxigraph import NamedNode

from router.audit import Record
from router.exact import exactjson
from router.graph.terms import PREFIXES, literal
from router.model import iris

_PREFIXES = {"prov": PREFIXES["prov"], "dct": PREFIXES["dct"], "audit": f"{iris.BASE}audit#"}


def turtle(records: Iterable[Record]) -> Iterator[str]:
    """Yield records as Turtle. Each repeats the facts about its agent and its call, so that no state is kept."""
    yield "".join(f"@prefix {name}: <{iri}> .\n" for name, iri in _PREFIXES.items())
    for record in records:
        properties = (f"{name} {_term(value)}" for name, value in _properties(record) if value is not None)
        yield f"\n{_node('record', record.id)} a prov:Activity ;\n    " + " ;\n    ".join(properties) + " .\n"
        yield from _parties(record)


def _properties(record: Record) -> Iterator[tuple[str, Any]]:
    personal = getattr(record, "personal", None)
    yield "prov:startedAtTime", record.at
    yield "prov:wasAssociatedWith", _node("person", record.actor) or _node("agent", record.agent)
    yield "dct:isPartOf", _node("call", record.call_id)
    yield "dct:isPartOf", _node("run", record.run_id)
    if record.operation:
        yield "prov:used", NamedNode(iris.operation_iri(record.operation))
    if record.api:
        yield "prov:used", NamedNode(iris.api_iri(record.api))
    if record.api and record.version:
        yield "prov:used", NamedNode(iris.version_iri(record.api, record.version))
    yield "prov:used", _node("approval", record.details.get("approval"))
    for candidate in record.details.get("candidates", ()) if record.kind == "find" else ():
        yield "audit:offered", NamedNode(iris.operation_iri(candidate))
    for name in ("kind", "attempt", "revision", "outcome", "status"):
        yield f"audit:{name}", getattr(record, name)
    yield "audit:agent", _node("agent", record.agent)
    yield "audit:user", _node("person", record.user)
    yield "audit:traceId", record.trace_id
    yield "audit:latencyMs", record.latency_ms
    yield "audit:details", exactjson.text(record.details) if record.details else None
    yield "audit:personal", exactjson.text(personal) if personal else None
    yield "audit:erased", getattr(record, "erased", None) or None


def _parties(record: Record) -> Iterator[str]:
    agent, user = _node("agent", record.agent), _node("person", record.user)
    if agent:
        yield f"{agent} a prov:SoftwareAgent ; dct:identifier {_term(record.agent)} .\n"
    if agent and user:
        yield f"{agent} prov:actedOnBehalfOf {user} .\n"
    for name in filter(None, (record.user, record.actor)):
        yield f"{_node('person', name)} a prov:Person ; dct:identifier {_term(name)} .\n"
    if record.call_id:
        yield f"{_node('call', record.call_id)} a prov:Activity ; dct:identifier {_term(record.call_id)} .\n"


def _node(kind: str, name: str | None) -> NamedNode | None:
    return NamedNode(f"{iris.BASE}{kind}:{quote(name, safe='')}") if name else None


def _term(value: Any) -> str:
    return str(value if isinstance(value, NamedNode) else literal(value))
