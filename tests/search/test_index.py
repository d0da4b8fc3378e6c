"""The index is a view of the catalog: it follows each revision, persists, and can be lost."""

import shutil

import pytest

from router import Caller
from tests.support.bank import QUOTE, operation


def animal(name):
    return {f"/{name}": {"get": operation(name, summary=f"{name} sightings")}}


def found(tools, intent):
    return [candidate.operation.id for candidate in tools.find(intent).candidates]


def segments(bank):
    return {file: file.stat().st_mtime_ns for file in (bank.home / "cache").rglob("*.store")}


def test_it_follows_an_update_of_one_api_without_rewriting_the_others(bank):
    bank.add("quotes", QUOTE)
    before = segments(bank)
    bank.add("zoo", animal("giraffe"))
    assert found(bank.tools, "sightings") == ["zoo/giraffe"]

    bank.add("zoo", animal("penguin"))

    assert found(bank.tools, "sightings") == ["zoo/penguin"]
    assert found(bank.tools, "latest price") == ["quotes/quote"]
    assert before and before.items() < segments(bank).items()


def test_it_follows_what_another_router_publishes(bank):
    bank.add("zoo", animal("giraffe"))
    other = bank.open().toolbox(Caller(agent="advisor"))
    assert found(other, "sightings") == ["zoo/giraffe"]

    bank.add("zoo", animal("penguin"))

    assert found(other, "sightings") == ["zoo/penguin"]


def test_onboarding_builds_it_and_a_search_after_a_restart_builds_nothing(bank):
    bank.add("zoo", animal("giraffe"))
    built = segments(bank)
    bank.restart()

    assert found(bank.tools, "sightings") == ["zoo/giraffe"]
    assert built and segments(bank) == built


@pytest.mark.parametrize("restart", [True, False])
def test_a_deleted_cache_loses_nothing(bank, restart):
    bank.add("zoo", animal("giraffe"))
    before = bank.tools.find("sightings").candidates
    if restart:
        bank.restart()

    shutil.rmtree(bank.home / "cache")

    assert bank.tools.find("sightings").candidates == before
    bank.add("pool", animal("penguin"))
    assert set(found(bank.tools, "sightings")) == {"zoo/giraffe", "pool/penguin"}


@pytest.mark.parametrize("name", ["state.json", "meta.json", "*.store"])
def test_a_damaged_index_is_rebuilt(bank, name):
    bank.add("zoo", animal("giraffe"))
    bank.restart()

    (file,) = (bank.home / "cache").rglob(name)
    file.write_bytes(b"damaged" * 10)

    assert found(bank.tools, "sightings") == ["zoo/giraffe"]
