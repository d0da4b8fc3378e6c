"""Published specs, synced over loopback and diffed. None of their operations is called.

Its name keeps it out of `make test`. Run `ROUTER_TEST_SPECS=folder pytest tests/sync/published.py`,
where the folder holds `finance` and `versions`.
"""

import os
import re
from pathlib import Path

import pytest

from tests.sync.site import statuses

SPECS = Path(os.environ["ROUTER_TEST_SPECS"]).resolve()
IS_SPEC = re.compile(rb"""\b(openapi|swagger)["']?\s*:\s*["']?\d""")
FILES = [
    file
    for file in sorted(SPECS.rglob("*"))
    if file.suffix in (".json", ".yaml", ".yml") and IS_SPEC.search(file.read_bytes())
]


def ids(router):
    return {(one.method, one.path): one.id for one in router.operations()}


@pytest.mark.parametrize(
    ("series", "first", "steps"),
    [
        ("adyen-transfers", 3, [(0, 0), (7, 0), (2, 0)]),
        ("finnhub", 53, [(20, 2), (18, 0), (7, 1), (4, 0), (6, 0)]),
        ("obuk-account-info", 28, [(1, 0), (0, 0), (0, 0), (0, 0), (0, 0)]),
    ],
)
def test_a_series_syncs_from_first_to_last(bank, site, series, first, steps):
    oldest, *later = sorted((SPECS / "versions" / series).iterdir())
    bank.router.onboard(site.put("/spec", oldest.read_bytes()), name=series)
    before, counted = ids(bank.router), []
    given = dict(before)
    assert len(before) == first

    for file in later:
        site.put("/spec", file.read_bytes())
        assert [statuses(bank.router.sync())[series] for _ in range(2)] == ["published", "unchanged"]
        after = ids(bank.router)
        counted.append((len(after.keys() - before.keys()), len(before.keys() - after.keys())))
        assert {address: given.setdefault(address, one) for address, one in after.items()} == after
        before = after

    assert counted == steps
    assert site.sent == [200, *[200, 304] * len(later)]


def test_the_specs_are_found():
    assert len(FILES) >= 62


@pytest.mark.parametrize("file", FILES, ids=lambda file: str(file.relative_to(SPECS)))
def test_a_spec_does_not_differ_from_itself(bank, file):
    assert bank.router.diff(file, file).changes == ()
