"""The real server on loopback, in a thread, over a bank's router."""

import socket
import threading
import time
from contextlib import contextmanager

import httpx
import uvicorn

from router.server.app import create_app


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
def serving(router):
    server = uvicorn.Server(uvicorn.Config(create_app(router), log_config=None, ws="none", timeout_graceful_shutdown=2))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        while thread.is_alive() and not server.started:
            time.sleep(0.005)
        served = Served(router, f"http://127.0.0.1:{listener.getsockname()[1]}")
        try:
            yield served
        finally:
            served.http.close()
            server.should_exit = True
            thread.join()
