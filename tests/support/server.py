"""The real server on loopback, in a thread, over a bank's router."""

import time
from contextlib import contextmanager

import httpx

from router.server.running import running


class Served:
    def __init__(self, router, url):
        self.router = router
        self.url = url
        self.http = httpx.Client(base_url=url, trust_env=False, verify=False, timeout=30)

    def token(self, *roles, name=None, **more):
        return self.router.keys.create(name or f"the-{roles[0]}", roles=roles, actor="operator", **more)[1]

    def headers(self, *roles, **more):
        return {"Authorization": f"Bearer {self.token(*roles, **more)}"}


@contextmanager
def serving(router, **options):
    with running(router, **options) as url:
        served = Served(router, url)
        with served.http:
            yield served


def eventually(condition):
    ends = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < ends
        time.sleep(0.01)
