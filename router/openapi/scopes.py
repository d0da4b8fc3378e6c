"""Warnings for the references of JSON Schema that depend on a scope, since the resolver has none."""

from collections import Counter
from collections.abc import Iterable, Iterator

from router.openapi.lenient import Node, as_text, shorten
from router.openapi.refs import ANCHORS, BUNDLED, Resolver, mappings_under, refs_under

_NAMED = 3


def ignored_scopes(resolver: Resolver) -> Iterator[str]:
    """One warning for each keyword whose meaning is lost in this document."""
    written = resolver.written
    if not any(written[keyword] for keyword in ("$dynamicRef", "$id", *ANCHORS)):
        return
    nodes = list(mappings_under(resolver.document))
    if dynamic := set(_texts(nodes, "$dynamicRef")):
        yield f"The `$dynamicRef` {_listed(dynamic)} is not followed, so any value passes there."

    # Which `$id` a broken reference meant cannot be told once it is bundled.
    any_broken = any(map(resolver.fault, _texts(nodes, "$ref")))
    with_id = (node for node in nodes if as_text(node.get("$id")))
    if bases := set(_texts((node for node in with_id if any_broken or any(refs_under(node))), "$id")):
        yield f"The `$id` {_listed(bases)} is ignored: a reference is resolved against the file that holds it."

    own = mappings_under({key: value for key, value in resolver.document.items() if key != BUNDLED})
    anchors = Counter(name for node in own for name in {as_text(node.get(keyword)) for keyword in ANCHORS} if name)
    if repeated := {name for name, count in anchors.items() if count > 1 and f"#{name}" in written["$ref"]}:
        yield f"The `$anchor` {_listed(repeated)} is defined more than once, and every reference gets the same one."


def _texts(nodes: Iterable[Node], keyword: str) -> Iterator[str]:
    return (text for node in nodes if (text := as_text(node.get(keyword))))


def _listed(texts: set[str]) -> str:
    named = ", ".join(repr(shorten(text, 100)) for text in sorted(texts)[:_NAMED])
    return f"{named} (and {len(texts) - _NAMED} more)" if len(texts) > _NAMED else named
