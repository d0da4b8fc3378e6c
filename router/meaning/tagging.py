"""Tagging operations with domains, data types and actions, as a manifest declares and as a spec's words suggest."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from router.catalog import Listing, Version
from router.config.manifest import FullOperationConfig
from router.meaning.linker import Linker, Mention
from router.meaning.producers import needs_of
from router.model.cards import ConceptTags, OperationProfile, RequiredIdentifier
from router.model.vocabulary import GENERAL_DOMAIN, UNCLASSIFIED_TYPE, Concept, Kind, Vocabulary

_MOST_TYPES = 3


@dataclass(frozen=True, kw_only=True, slots=True)
class TaggedOperation:
    """An operation with its declared and inferred tags, and the identifiers that it needs from others."""

    listing: Listing
    profile: OperationProfile
    weights: dict[str, float]
    """How strongly each data type is named."""
    needs: tuple[RequiredIdentifier, ...]


@dataclass(frozen=True, kw_only=True)
class TaggedApi:
    """One version of an API with all its operations tagged. The search index and the graph are built from it."""

    version: Version
    inferred_domain: str | None
    """The domain that its words suggest, or None if the manifest declares one."""
    contexts: tuple[str, ...]
    operations: list[TaggedOperation]


def tag_api(version: Version, listings: Sequence[Listing], linker: Linker) -> TaggedApi:
    """Give every operation a domain, and infer delivered types and supported inputs where none are declared."""
    vocabulary = linker.vocabulary
    weighed = [(listing, _weigh(listing, linker)) for listing in listings]
    votes: Counter[str] = Counter()
    votes.update(filter(None, (_domain(weights, vocabulary) for _, weights in weighed)))
    for mention in linker.spec_mentions(f"{version.title} {version.api}"):
        domain = mention.concept.name if mention.concept.kind == "domain" else None
        if domain := domain or vocabulary.domain_of(mention.concept.name):
            votes[domain] += max(1, len(listings) // 4)
    api_domain = votes.most_common(1)[0][0] if votes else GENERAL_DOMAIN
    # What an API calls itself outweighs what its description mentions in passing.
    contexts = _contexts(f"{version.api} {version.title}", linker) or _contexts(version.description, linker)
    # Most operations share their API's configuration.
    distinct = {id(listing.config): listing.config for listing in listings}
    declared = {key: declared_tags(config, vocabulary) for key, config in distinct.items()}
    return TaggedApi(
        version=version,
        inferred_domain=None if version.manifest.domain else api_domain,
        contexts=contexts,
        operations=[
            _tag_operation(listing, declared[id(listing.config)], weights, needs, api_domain, linker)
            for (listing, weights), needs in zip(weighed, needs_of(listings, version.manifest), strict=True)
        ],
    )


def declared_tags(config: FullOperationConfig, vocabulary: Vocabulary) -> ConceptTags:
    """Return the tags that a manifest declares. Mapping a capability declares its type and the types of its inputs."""
    capabilities = [found for name in config.provides if (found := vocabulary.capability(name))]
    inputs = [slot.input_type for capability in capabilities for slot in capability.inputs if slot.input_type]

    def present(names: list[str], kind: Kind) -> tuple[str, ...]:
        return tuple(dict.fromkeys(found.name for name in names if (found := vocabulary.concept(name, kind))))

    return ConceptTags(
        domain=vocabulary.former_names.get(config.domain, config.domain) if config.domain else None,
        delivers=present([*config.provides, *config.delivers], "type"),
        supports=present([*inputs, *config.supports], "input"),
    )


def actions_of(listing: Listing, linker: Linker) -> tuple[str, ...]:
    """Return the action that an operation's title names first, and the one that is most typical of its method."""
    operation = listing.operation
    mentions = linker.spec_mentions(f"{operation.summary} {listing.card.spec_id}")
    named = [mention.concept.name for mention in mentions if mention.concept.kind == "action"][:1]
    typical = linker.action_of(operation.method)
    if typical and (not named or operation.method == "DELETE"):
        named.append(typical)
    return tuple(dict.fromkeys(named))


def requested_actions(mentions: Sequence[Mention]) -> list[Concept]:
    """Return the actions that an intent asks for, in order. A verb inside the name of a type is not one."""
    named = {
        index
        for mention in mentions
        if mention.concept.kind == "type" and mention.end - mention.start > 1
        for index in range(mention.start, mention.end)
    }
    return [
        mention.concept
        for mention in mentions
        if mention.concept.kind == "action" and mention.strength == 1 and mention.start not in named
    ]


def _contexts(text: str, linker: Linker) -> tuple[str, ...]:
    return tuple(
        {mention.concept.name: None for mention in linker.spec_mentions(text) if mention.concept.kind == "context"}
    )


def _weigh(listing: Listing, linker: Linker) -> dict[str, float]:
    """Weigh the data types that an operation names. A name counts for more the nearer it is to the title."""
    operation, card = listing.operation, listing.card
    segments = [part for part in operation.path.split("/") if part and not part.startswith("{")]
    places = [
        (operation.summary, 1.0),
        (card.spec_id, 0.6),
        (" ".join(segments[-2:]), 0.6),
        (" ".join(segments[:-2]), 0.3),
        (" ; ".join(card.tags), 0.4),
        (card.description[:300], 0.3),
    ]
    weights: dict[str, float] = defaultdict(float)
    for text, weight in places:
        named = {
            mention.concept.name: mention.strength
            for mention in linker.spec_mentions(text)
            if mention.concept.kind == "type"
        }
        for name, strength in named.items():
            weights[name] += weight * strength
    return dict(sorted(weights.items(), key=lambda pair: -pair[1]))


def _domain(weights: dict[str, float], vocabulary: Vocabulary) -> str | None:
    return next((domain for name in weights if (domain := vocabulary.domain_of(name))), None)


def _tag_operation(
    listing: Listing,
    declared: ConceptTags,
    weights: dict[str, float],
    needs: tuple[RequiredIdentifier, ...],
    api_domain: str,
    linker: Linker,
) -> TaggedOperation:
    vocabulary, card = linker.vocabulary, listing.card
    best = max(weights.values(), default=0)
    delivers = [name for name, weight in weights.items() if weight >= best / 2][:_MOST_TYPES]
    names = [*(parameter.name for parameter in card.inputs), *card.body_fields]
    supports = dict.fromkeys(found for name in names for found in linker.input_types(name))
    inferred = ConceptTags(
        domain=None if declared.domain else _domain(weights, vocabulary) or api_domain,
        delivers=() if declared.delivers else tuple(delivers or [UNCLASSIFIED_TYPE]),
        supports=tuple(name for name in supports if name not in declared.supports),
    )
    profile = OperationProfile(
        operation=listing.operation,
        declared=declared,
        inferred=inferred,
        environments=listing.config.allowed_environments or (),
        sunset=listing.config.sunset,
    )
    return TaggedOperation(listing=listing, profile=profile, weights=weights, needs=needs)
