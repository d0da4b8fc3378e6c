"""Adding secrets to a request."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import replace
from urllib.parse import quote, unquote_plus

from router.credentials.schemes import Use
from router.credentials.scrubbing import Scrubber
from router.credentials.secrets import read_secret
from router.model.errors import CredentialUnavailable
from router.openapi import Request


def authenticate(request: Request, uses: Sequence[Use]) -> tuple[Request, Scrubber]:
    """The request with its secrets, and the means to take them out of whatever comes back."""
    secrets = []
    for use in uses:
        secret = read_secret(use.reference)
        if not secret.isprintable():
            raise CredentialUnavailable(
                f"The credential {use.reference} holds a line break or a control character.",
                hint="Store the secret alone, on one line.",
            )
        secrets.append(secret)
        if use.place == "basic":
            # Some providers take a key as the user name, with no password.
            user, _, password = secret.partition(":")
            secrets.append(password or user)
            secret = b64encode((secret if ":" in secret else f"{secret}:").encode()).decode()
        request = _place(request, use.place, secret)
        secrets += [secret, secret.rpartition(" ")[2]]
    return request, Scrubber(secrets)


def _place(request: Request, place: str, secret: str) -> Request:
    where, _, name = place.partition(":")
    if where == "query":
        pairs = [pair for pair in request.query.split("&") if pair and unquote_plus(pair.partition("=")[0]) != name]
        return replace(request, query="&".join([*pairs, f"{quote(name, safe='')}={quote(secret, safe='')}"]))
    if where == "cookie":
        sent = [pair for key, value in request.headers if key.lower() == "cookie" for pair in value.split("; ")]
        others = [pair for pair in sent if pair.partition("=")[0] != name]
        name, secret = "Cookie", "; ".join([*others, f"{name}={secret}"])
    elif where != "header":
        name, secret = "Authorization", f"{where.capitalize()} {secret}"
    kept = [pair for pair in request.headers if pair[0].lower() != name.lower()]
    return replace(request, headers=(*kept, (name, secret)))
