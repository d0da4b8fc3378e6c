"""The triples about APIs, versions, operations and their annotations."""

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
_Properties = Iterable[tuple[str, Any]]


def about(subject: NamedNode, properties: _Properties) -> Iterator[Quad]:
    """Yield triples from pairs of predicate and value, skipping values that are None or empty."""
    for predicate, value in properties:
        if value is not None and value != "":
            yield Quad(subject, term(predicate), value if isinstance(value, NamedNode) else literal(value))


def concept_node(name: str, vocabulary: Vocabulary) -> NamedNode:
    concept = vocabulary.concepts.get(name)
    return NamedNode(concept.iri if concept else iris.domain_iri(name))


def dependency_node(consumer: str, argument: str, producer: str) -> NamedNode:
    return NamedNode(iris.operation_iri(f"{consumer}/{argument}/{producer}"))


def profile_triples(profile: OperationProfile, vocabulary: Vocabulary) -> Iterator[Quad]:
    """Yield the part of an operation's description that the eligibility filter reads."""
    operation = profile.operation
    properties = [
        ("r:api", NamedNode(iris.api_iri(operation.api))),
        ("r:isDeprecated", operation.deprecated),
        ("r:sunsetDate", profile.sunset),
        *(("r:allowedEnvironments", name) for name in profile.environments),
        *_tags(profile.declared, profile.inferred, vocabulary),
    ]
    return about(NamedNode(iris.operation_iri(operation.id)), properties)


def api_triples(api: TaggedApi, history: Sequence[Version], vocabulary: Vocabulary) -> Iterator[Quad]:
    version, manifest = api.version, api.version.manifest
    node = NamedNode(iris.api_iri(version.api))
    profiles = [tagged.profile for tagged in api.operations]
    declared = _union(
        [profile.declared for profile in profiles],
        vocabulary.former_names.get(manifest.domain or "", manifest.domain),
    )
    inferred = _union([profile.inferred for profile in profiles], api.inferred_domain)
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
            *_constraints(manifest, any(tagged.listing.card.secured for tagged in api.operations)),
        ],
    )
    for name in {profile.declared.domain for profile in profiles} | {declared.domain}:
        if name and name not in vocabulary.concepts:
            properties = [("rdf:type", term("r:Domain")), ("skos:prefLabel", name)]
            yield from about(concept_node(name, vocabulary), properties)
    yield from _version_triples(node, history)
    for tagged in api.operations:
        yield from _operation_triples(tagged, vocabulary)


def workflow_triples(workflow: str, uses: Iterable[str]) -> Iterator[Quad]:
    properties = [("rdf:type", term("r:Workflow")), *(("r:uses", NamedNode(iris.operation_iri(name))) for name in uses)]
    return about(NamedNode(iris.operation_iri(workflow)), properties)


def note_triples(note: Note, vocabulary: Vocabulary) -> Iterator[Quad]:
    """Yield a note as a node of its own, so that it is never mistaken for a declared fact of the operation."""
    operation = iris.operation_iri(note.operation)
    concept = vocabulary.concept(note.text, "type") if note.kind == "concept" else None
    if note.kind == "concept" and concept is None:
        return
    properties = [
        ("rdf:type", term("r:Annotation")),
        ("r:annotates", NamedNode(operation)),
        (_NOTE_PREDICATES[note.kind], NamedNode(concept.iri) if concept else note.text),
        ("r:origin", note.origin),
        ("r:modelName", note.model),
        ("dct:creator", note.author),
        ("prov:generatedAtTime", note.created_at),
    ]
    yield from about(NamedNode(f"{operation}#note-{note.id}"), properties)


def _version_triples(api: NamedNode, history: Sequence[Version]) -> Iterator[Quad]:
    previous = None
    for version in history:
        node = NamedNode(iris.version_iri(version.api, version.number))
        properties = [
            ("rdf:type", term("r:ApiVersion")),
            ("r:api", api),
            ("r:versionNumber", version.number),
            ("r:contentHash", version.content_hash),
            ("r:isSuccessorOf", previous),
            ("r:isDeprecated", bool(version.manifest.deprecated)),
            ("r:sunsetDate", version.manifest.sunset),
            ("prov:generatedAtTime", version.created_at),
        ]
        yield from about(node, properties)
        if previous:
            yield from about(previous, [("r:isPredecessorOf", node)])
        previous = node


def _operation_triples(tagged: TaggedOperation, vocabulary: Vocabulary) -> Iterator[Quad]:
    operation, card = tagged.listing.operation, tagged.listing.card
    node = NamedNode(iris.operation_iri(operation.id))
    provided = [found.name for name in operation.provides if (found := vocabulary.capability(name))]
    yield from profile_triples(tagged.profile, vocabulary)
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
            *_constraints(tagged.listing.config, card.secured),
        ],
    )
    for need in tagged.needs:
        for producer in need.producers:
            properties = [
                ("rdf:type", term("r:Dependency")),
                ("r:producer", NamedNode(iris.operation_iri(producer))),
                ("r:consumer", node),
                ("r:argument", need.argument),
                ("r:evidence", need.evidence),
            ]
            yield from about(dependency_node(operation.id, need.argument, producer), properties)


def _union(tags: Sequence[ConceptTags], domain: str | None) -> ConceptTags:
    return ConceptTags(
        domain=domain,
        delivers=tuple({name: None for tag_set in tags for name in tag_set.delivers}),
        supports=tuple({name: None for tag_set in tags for name in tag_set.supports}),
    )


def _tags(declared: ConceptTags, inferred: ConceptTags, vocabulary: Vocabulary) -> _Properties:
    for predicate, names in (
        ("r:domain", [declared.domain]),
        ("r:delivers", declared.delivers),
        ("r:supports", declared.supports),
        ("r:inferredDomain", [inferred.domain]),
        ("r:inferredDelivers", inferred.delivers),
        ("r:inferredSupports", inferred.supports),
    ):
        yield from ((predicate, concept_node(name, vocabulary)) for name in names if name)


def _constraints(config: OperationConfig, secured: bool) -> _Properties:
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
