"""What a manifest would use with which origin, so that one from the network can be held to a list."""

from collections.abc import Iterator, Mapping
from itertools import product

from router.config.manifest import OperationConfig
from router.credentials.recipe import one, references_in, settled, token_url
from router.credentials.schemes import references
from router.openapi import SecurityScheme
from router.transport import origin_of


def exposures(
    terms: OperationConfig, schemes: Mapping[str, SecurityScheme], environment: str, server: str
) -> Iterator[tuple[str, str]]:
    """Each reference with an origin. What has no reference is named `subject_token`, `signer:NAME` or `proxy`."""
    tls = references_in(settled(terms.tls, environment))
    used = [*references(terms, schemes, environment), *tls, *references_in(settled(terms.signature, environment))]
    if terms.signature and terms.signature.signer not in ("jws", "none"):
        used.append(f"signer:{terms.signature.signer}")
    if terms.oauth:
        client = references_in(settled(terms.oauth, environment))
        client += ["subject_token"] if terms.oauth.grant == "token_exchange" else []
        # The token that they buy goes to the server, and is worth as much.
        used += client
        declared = [None, *(scheme.token_url for scheme in schemes.values())]
        urls = filter(None, (token_url(terms.oauth, url, server, environment) for url in declared))
        yield from product([*client, *tls], map(origin_of, urls))
    yield from product(used, [origin_of(server)])
    if (proxy := settled(terms.proxy, environment)) and proxy.url:
        yield from product(["proxy", *references_in(proxy)], [origin_of(one(proxy.url))])
