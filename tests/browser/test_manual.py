"""The manual's site works on a network that reaches no other host."""

import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

ROOT = Path(__file__).parents[2]
SITE = "http://manual.test"


def test_the_manual_is_read_and_searched_without_another_host(chromium, tmp_path):
    site = tmp_path / "site"
    build = [sys.executable, "-m", "mkdocs", "build", "--no-strict", "--site-dir", site]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    foreign = []

    def answer(route):
        if route.request.url.startswith(f"{SITE}/"):
            route.fulfill(path=site / urlsplit(route.request.url).path[1:])
        else:
            foreign.append(route.request.url)
            route.abort()

    with chromium.new_context() as window:
        window.route("**/*", answer)
        page = window.new_page()
        page.goto(f"{SITE}/index.html")
        page.locator("[name=query]").press_sequentially("breaker_failures")
        page.locator(".md-search-result a[href*='reference/settings.html']").first.click()
        page.wait_for_url("**/reference/settings.html*")

    assert foreign == []
