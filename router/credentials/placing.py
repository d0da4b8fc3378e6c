"""Putting a secret in its place in a request."""

from base64 import b64encode
from dataclasses import replace
from urllib.parse import quote, unquote_plus

from router.credentials.scrubbing import MASK, SHORTEST
from router.openapi import Request


def spellings(place: str, secret: str) -> list[str]:
    """The forms of a secret that a provider could repeat. The first is the one to send."""
    if place != "basic":
        return [secret, secret.rpartition(" ")[2]]
    # Some providers take a key as the user name, with no password or a stand-in such as `X`.
    user, _, password = secret.partition(":")
    return [b64encode(f"{user}:{password}".encode()).decode(), secret, password if len(password) >= SHORTEST else user]


def put(request: Request, place: str, secret: str) -> Request:
    where, _, name = place.partition(":")
    if where == "query":
        pairs = [pair for pair in request.query.split("&") if pair and unquote_plus(pair.partition("=")[0]) != name]
        value = MASK if secret == MASK else quote(secret, safe="")
        return replace(request, query="&".join([*pairs, f"{quote(name, safe='')}={value}"]))
    if where == "cookie":
        sent = [pair for key, value in request.headers if key.lower() == "cookie" for pair in value.split("; ")]
        others = [pair for pair in sent if pair.partition("=")[0] != name]
        name, secret = "Cookie", "; ".join([*others, f"{name}={secret}"])
    elif where != "header":
        name, secret = "Authorization", f"{where.capitalize()} {secret}"
    kept = [pair for pair in request.headers if pair[0].lower() != name.lower()]
    return replace(request, headers=(*kept, (name, secret)))
