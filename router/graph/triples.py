"""What the graph says of APIs, versions, operations and their annotations."""

from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Any

from pyoxigraph import NamedNode, Quad

from router.catalog import Version
from router.config.manifest import OperationConfig
from router.graph.terms import literal, term
from router.meaning.tagging import TaggedApi, TaggedOperation
from router.model import iris
from router.model.cards import ConceptTags, OperationProfile
from router.model.notes import Note
from router.model.vocabulary import Vocabulary

_UNLICENSED = ("none", "free", "open", "public")
_NOTE_PREDICATES = {"gloss": "r:gloss", "example": "r:exampleIntent", "concept": "r:notedConcept"}
Said = Iterable[tuple[str, Any]]


def about(subject: NamedNode, said: Said) -> Iterator[Quad]:
    """Triples from pairs of predicate and value. A value that is None or empty says nothing."""
    for predicate, value in said:
        if value is not None and value != "":
            yield Quad(subject, term(predicate), value if isinstance(value, NamedNode) else literal(value))


def concept_node(name: str, vocabulary: Vocabulary) -> NamedNode:
    concept = vocabulary.concepts.get(name)
    return NamedNode(concept.iri if concept else iris.domain_iri(name))


def profile_triples(profile: OperationProfile, vocabulary: Vocabulary) -> Iterator[Quad]:
    """The part of an operation's description that the eligibility filter reads."""
    operation = profile.operation
    said = [
        ("r:api", NamedNode(iris.api_iri(operation.api))),
        ("r:isDeprecated", operation.deprecated),
        ("r:sunsetDate", profile.sunset),
        *(("r:allowedEnvironments", name) for name in profile.environments),
        *_tags(profile.declared, profile.inferred, vocabulary),
    ]
    return about(NamedNode(iris.operation_iri(operation.id)), said)


def api_triples(api: TaggedApi, history: Sequence[Version], vocabulary: Vocabulary) -> Iterator[Quad]:
    version, manifest = api.version, api.version.manifest
    node = NamedNode(iris.api_iri(version.api))
    profiles = [reading.profile for reading in api.operations]
    declared = _union(
        [one.declared for one in profiles],
        vocabulary.former_names.get(manifest.domain or "", manifest.domain),
    )
    inferred = _union([one.inferred for one in profiles], api.inferred_domain)
    yield from about(
        node,
        [
            ("rdf:type", term("r:Api")),
            ("rdf:type", term("dcat:DataService")),
            ("r:name", version.api),
            ("dct:title", version.title),
            ("dct:description", version.description),
            ("r:currentVersion", NamedNode(iris.version_iri(version.api, version.number))),
            ("r:supersedes", manifest.supersedes and NamedNode(iris.api_iri(manifest.supersedes))),
            ("r:isDeprecated", bool(manifest.deprecated)),
            *(("r:allowedEnvironments", name) for name in manifest.allowed_environments or ()),
            *(("r:inferredContext", concept_node(name, vocabulary)) for name in api.contexts),
            *_tags(declared, inferred, vocabulary),
            *_constraints(manifest, any(one.listing.card.secured for one in api.operations)),
        ],
    )
    for name in {one.declared.domain for one in profiles} | {declared.domain}:
        if name and name not in vocabulary.concepts:
            said = [("rdf:type", term("r:Domain")), ("skos:prefLabel", name)]
            yield from about(concept_node(name, vocabulary), said)
    yield from _version_triples(node, history)
    for reading in api.operations:
        yield from _operation_triples(reading, vocabulary)


def note_triples(note: Note, vocabulary: Vocabulary) -> Iterator[Quad]:
    """A node of its own, so that no query for an operation's declared facts can meet it."""
    operation = iris.operation_iri(note.operation)
    concept = vocabulary.concept(note.text, "type") if note.kind == "concept" else None
    if note.kind == "concept" and concept is None:
        return
    said = [
        ("rdf:type", term("r:Annotation")),
        ("r:annotates", NamedNode(operation)),
        (_NOTE_PREDICATES[note.kind], NamedNode(concept.iri) if concept else note.text),
        ("r:origin", note.origin),
        ("r:modelName", note.model),
        ("dct:creator", note.author),
        ("prov:generatedAtTime", note.created_at),
    ]
    yield from about(NamedNode(f"{operation}#note-{note.id}"), said)


def _version_triples(api: NamedNode, history: Sequence[Version]) -> Iterator[Quad]:
    previous = None
    for version in history:
        node = NamedNode(iris.version_iri(version.api, version.number))
        said = [
            ("rdf:type", term("r:ApiVersion")),
            ("r:api", api),
            ("r:versionNumber", version.number),
            ("r:contentHash", version.content_hash),
            ("r:isSuccessorOf", previous),
            ("r:isDeprecated", bool(version.manifest.deprecated)),
            ("r:sunsetDate", version.manifest.sunset),
            ("prov:generatedAtTime", version.created_at),
        ]
        yield from about(node, said)
        if previous:
            yield from about(previous, [("r:isPredecessorOf", node)])
        previous = node


def _operation_triples(reading: TaggedOperation, vocabulary: Vocabulary) -> Iterator[Quad]:
    operation, card = reading.listing.operation, reading.listing.card
    node = NamedNode(iris.operation_iri(operation.id))
    provided = [found.name for name in operation.provides if (found := vocabulary.capability(name))]
    yield from profile_triples(reading.profile, vocabulary)
    yield from about(
        node,
        [
            ("rdf:type", term("r:Operation")),
            ("r:id", operation.id),
            ("r:method", operation.method),
            ("r:path", operation.path),
            ("r:effect", operation.effect),
            ("dct:title", operation.summary),
            ("dct:description", card.description),
            *(("dcat:keyword", tag) for tag in card.tags),
            *(("r:provides", concept_node(name, vocabulary)) for name in provided),
            *_constraints(reading.listing.config, card.secured),
        ],
    )
    for need in reading.needs:
        for producer in need.producers:
            said = [
                ("rdf:type", term("r:Dependency")),
                ("r:producer", NamedNode(iris.operation_iri(producer))),
                ("r:consumer", node),
                ("r:argument", need.argument),
                ("r:evidence", need.evidence),
            ]
            yield from about(NamedNode(iris.operation_iri(f"{operation.id}/{need.argument}/{producer}")), said)


def _union(tags: Sequence[ConceptTags], domain: str | None) -> ConceptTags:
    return ConceptTags(
        domain=domain,
        delivers=tuple({name: None for one in tags for name in one.delivers}),
        supports=tuple({name: None for one in tags for name in one.supports}),
    )


def _tags(declared: ConceptTags, inferred: ConceptTags, vocabulary: Vocabulary) -> Said:
    for predicate, names in (
        ("r:domain", [declared.domain]),
        ("r:delivers", declared.delivers),
        ("r:supports", declared.supports),
        ("r:inferredDomain", [inferred.domain]),
        ("r:inferredDelivers", inferred.delivers),
        ("r:inferredSupports", inferred.supports),
    ):
        yield from ((predicate, concept_node(name, vocabulary)) for name in names if name)


def _constraints(config: OperationConfig, secured: bool) -> Said:
    yield from (("r:rateLimit", str(rate)) for rate in config.rate_limits)
    if config.rate_limits:
        sustained = min(rate.per_minute for rate in config.rate_limits)
        yield "r:rateLimitPerMinute", sustained.quantize(Decimal("0.000001")).normalize()
    if config.cost_per_request:
        yield "r:costPerRequest", config.cost_per_request.amount
        yield "r:costCurrency", config.cost_per_request.currency
    if config.license:
        yield "r:licenseType", config.license
        yield "r:licenseRequired", config.license.lower() not in _UNLICENSED
    yield "r:owner", config.owner
    yield "r:typicalLatencyMs", config.typical_latency_ms
    yield "r:dataDelaySeconds", config.data_delay and config.data_delay.seconds
    yield "r:requiresApiKey", secured
    yield "r:apiKeyOwner", (config.credential_owner or config.owner) if config.has_credential else None
    yield "r:dataClassification", config.data_classification
    yield "r:dataRetentionPolicy", config.data_retention and str(config.data_retention)
    yield "r:sunsetDate", config.sunset
