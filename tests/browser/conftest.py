import os
import shutil
from contextlib import ExitStack, contextmanager

import pytest
from playwright.sync_api import sync_playwright

from router.server.running import running
from tests.support import server
from tests.support.keys import Authority
from tests.support.postgres import new_database

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    # The tests' network guard cannot see the browser's sockets.
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
WATCH = "addEventListener('securitypolicyviolation', event => console.error('Violation: ' + event.violatedDirective))"


@pytest.fixture
def windows():
    with ExitStack() as stack:
        yield stack


@pytest.fixture(autouse=True)
def is_as_deployed(tmp_path, monkeypatch, windows):
    """With ROUTER_TEST_POSTGRES, each test's router is on PostgreSQL and `serving` serves it over HTTPS."""
    if not (postgres := os.environ.get("ROUTER_TEST_POSTGRES")):
        yield False
        return
    (certificate := tmp_path / "console.pem").write_text("".join(Authority(tmp_path).issue("console")))

    @contextmanager
    def over_https(router):
        # The windows close first, since an idle browser never answers the server's TLS goodbye.
        with running(router, certificate=certificate) as url, windows:
            yield url

    monkeypatch.setattr(server, "running", over_https)
    with new_database(postgres) as url:
        monkeypatch.setenv("ROUTER_DATABASE_URL", url)
        yield True


@pytest.fixture(scope="module")
def chromium():
    if not (program := os.environ.get("ROUTER_TEST_CHROMIUM") or shutil.which("chromium")):
        pytest.skip("Install Chromium, or name it in ROUTER_TEST_CHROMIUM.")
    with sync_playwright() as playwright:
        # As root, Chromium starts only with --no-sandbox, which Playwright then adds.
        browser = playwright.chromium.launch(executable_path=program, args=FLAGS, chromium_sandbox=os.geteuid() != 0)
        yield browser
        browser.close()


@pytest.fixture
def violations():
    return []


@pytest.fixture
def visitor(chromium, violations, windows, is_as_deployed):
    """Signs a new person in, by keyboard. The test fails if a page breaks the content security policy."""

    def sign_in(served, *roles, name=None):
        context = windows.enter_context(chromium.new_context(base_url=served.url, ignore_https_errors=True))
        context.add_init_script(WATCH)
        page = context.new_page()
        page.on("console", lambda said: said.text.startswith("Violation") and violations.append(said.text))
        page.goto("/console/sync")
        page.wait_for_selector("[name=key]:focus")
        page.keyboard.insert_text(served.token(*roles, name=name))
        page.keyboard.press("Enter")
        page.wait_for_url("**/console/sync")
        assert {cookie["secure"] for cookie in context.cookies()} == {is_as_deployed}
        return page

    yield sign_in
    assert violations == []
