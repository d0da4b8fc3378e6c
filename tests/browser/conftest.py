import os
import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import sync_playwright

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
def visitor(chromium, violations):
    """Signs a new person in, by keyboard. The test fails if a page breaks the content security policy."""
    with ExitStack() as stack:

        def sign_in(served, *roles, name=None):
            context = stack.enter_context(chromium.new_context(base_url=served.url))
            context.add_init_script(WATCH)
            page = context.new_page()
            page.on("console", lambda said: said.text.startswith("Violation") and violations.append(said.text))
            page.goto("/console/sync")
            page.wait_for_selector("[name=key]:focus")
            page.keyboard.insert_text(served.token(*roles, name=name))
            page.keyboard.press("Enter")
            page.wait_for_url("**/console/sync")
            return page

        yield sign_in
    assert violations == []
