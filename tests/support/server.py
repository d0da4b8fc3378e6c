"""The real server on loopback, in a thread, over a bank's router."""

import re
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


def form_token(page):
    return re.search(r'name="csrf" value="([^"]+)"', page.text)[1]


def sign_in(client, key, **fields):
    csrf = form_token(client.get("/console/sign-in"))
    return client.post("/console/sign-in", data={"csrf": csrf, "key": key, **fields})


@contextmanager
def signed_in(served, *roles, name=None):
    """A client with a console session. `submit(path, **fields)` posts a form with its token."""
    with httpx.Client(base_url=served.url, trust_env=False, verify=False, follow_redirects=True, timeout=30) as client:

        def submit(path, page="/console/sync", files=None, **fields):
            csrf = form_token(client.get(page))
            return client.post(path, data={"csrf": csrf, **fields}, files=files)

        sign_in(client, served.token(*roles, name=name), next="/console/sync")
        client.submit = submit
        yield client
