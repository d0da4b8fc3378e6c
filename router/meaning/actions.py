"""What an operation does to its subject, and what an intent asks to have done."""

from collections.abc import Sequence

from router.catalog import Listing
from router.meaning.linker import Linker, Mention
from router.model.vocabulary import Concept


def asked_for(mentions: Sequence[Mention]) -> list[Concept]:
    """The actions among an intent's mentions, in order. A verb inside the name of a type is part of that name."""
    named = {
        index
        for one in mentions
        if one.concept.kind == "type" and one.end - one.start > 1
        for index in range(one.start, one.end)
    }
    return [
        one.concept for one in mentions if one.concept.kind == "action" and one.strength == 1 and one.start not in named
    ]


def done_by(listing: Listing, linker: Linker) -> tuple[str, ...]:
    """The action that its title names first, and the one that is most typical of its method."""
    operation = listing.operation
    mentions = linker.spec_mentions(f"{operation.summary} {listing.card.spec_id}")
    named = [mention.concept.name for mention in mentions if mention.concept.kind == "action"][:1]
    typical = linker.action_of(operation.method)
    if typical and (not named or operation.method == "DELETE"):
        named.append(typical)
    return tuple(dict.fromkeys(named))
