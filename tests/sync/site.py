"""Specs to sync, and a site on loopback that serves them."""

import hashlib
import json

from tests.support.bank import operation, spec
from tests.support.provider import reply


def api(*names, **more):
    return spec({f"/{name}": {"get": operation(name)} for name in names}, **more)


def statuses(report):
    return {one.api or one.source.rpartition("/")[2]: one.status for one in report.sources}


def served(router):
    return sorted(one.id for one in router.operations())


class Site:
    """Serves `pages` by path: a document, bytes, or an answer of the provider's."""

    def __init__(self, provider, etags=True):
        self.provider, self.etags = provider.answers(self._answer), etags
        self.pages, self.sent, self.edition = {}, [], 1

    def put(self, path, content):
        self.pages[path] = json.dumps(content).encode() if isinstance(content, dict) else content
        return self.provider.origin + path

    def _answer(self, handler):
        page = self.pages.get(handler.received.path, reply(status=404))
        if callable(page):
            return page(handler)
        etag = f'"{self.edition}-{hashlib.sha256(page).hexdigest()}"' if self.etags else None
        status = 304 if etag and handler.received.headers["If-None-Match"] == etag else 200
        self.sent.append(status)
        return reply(page if status == 200 else b"", status, {"ETag": etag})(handler)
