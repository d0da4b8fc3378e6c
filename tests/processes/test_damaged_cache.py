"""Whatever happens to the files in `cache/`, the answers stay the same."""

import shutil

import pytest

from tests.support.bank import QUOTE, operation
from tests.support.embeddings import knowing

ZOO = {"/giraffes": {"get": operation("giraffes", summary="Giraffe sightings")}}


def flip_bytes(file):
    content = file.read_bytes()
    middle = len(content) // 2
    with file.open("r+b") as opened:
        opened.seek(middle)
        opened.write(bytes(byte ^ 0x55 for byte in content[middle : middle + 64]))


def truncate(file):
    file.write_bytes(b"")


def delete(file):
    file.unlink()


def answers(bank):
    selection = bank.tools.find("camelopard or latest price")
    return (
        selection.ranker,
        selection.candidates,
        bank.router.sparql("SELECT (COUNT(*) AS ?n) { ?s ?p ?o }").rows,
        bank.tools.graph.find_entities("giraffes"),
    )


@pytest.fixture
def expected(bank, monkeypatch):
    monkeypatch.delenv("ROUTER_SEARCH_MODEL")
    origin = bank.provider("embeddings").answers(knowing(["giraffe", "camelopard"])).origin
    bank.configure(f'[search]\nmodel = "small"\nbase_url = "{origin}/v1"')
    bank.add("quotes", QUOTE)
    bank.add("zoo", ZOO)
    found = answers(bank)
    assert "zoo/giraffes" in [candidate.operation.id for candidate in found[1]]
    return found


def damage_and_compare(bank, expected, patterns, damage, restart):
    files = [file for pattern in patterns for file in (bank.home / "cache").rglob(pattern) if file.is_file()]
    assert files
    if restart:
        bank.restart()
    for file in files:
        damage(file)
    assert answers(bank) == expected, patterns


@pytest.mark.parametrize(("damage", "restart"), [(flip_bytes, True), (truncate, False)])
def test_damaged_words_vectors_and_graphs_are_rebuilt(bank, expected, damage, restart):
    damage_and_compare(bank, expected, ["*.store", "values-*.bin", "*.sst"], damage, restart)


@pytest.mark.slow
@pytest.mark.parametrize("restart", [True, False])
@pytest.mark.parametrize("damage", [flip_bytes, truncate, delete])
def test_every_kind_of_file_is_covered(bank, expected, damage, restart):
    kinds = [["*.term", "heads-*.bin", "MANIFEST-*"], ["*.idx", "layout.json", "CURRENT"], ["*.fast", "*.sst"]]
    for patterns in [*kinds, ["checksums.json"], [".managed.json"], ["*"]]:
        damage_and_compare(bank, expected, patterns, damage, restart)


@pytest.mark.slow
def test_a_file_in_place_of_a_folder_is_replaced_and_an_intact_cache_is_kept(bank, expected):
    for listing in list((bank.home / "cache").rglob("checksums.json")):
        shutil.rmtree(listing.parent)
        listing.parent.write_text("not a folder")
    assert answers(bank) == expected

    written = {file: file.stat().st_ctime_ns for file in (bank.home / "cache").rglob("checksums.json")}
    bank.restart()

    assert answers(bank) == expected
    assert len(written) == 3
    assert written == {file: file.stat().st_ctime_ns for file in written}
