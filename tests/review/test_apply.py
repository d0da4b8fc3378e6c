import os
import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests.support.bank import EVERYONE, PAY, QUOTE, refused, spec


def git(bank, *arguments):
    command = ["git", "-C", bank.folder / "repo", "-c", "user.name=Test", "-c", "user.email=test@bank.example"]
    variables = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    return subprocess.run([*command, *arguments], capture_output=True, text=True, check=True, env=variables).stdout


def commit(bank):
    git(bank, "add", "-A"), git(bank, "commit", "--allow-empty", "-m", "Change")
    return git(bank, "rev-parse", "HEAD").strip()


def names(bank):
    return [api.name for api in bank.router.apis()]


def dump(bank):
    bank.router.audit.seal()  # Otherwise the background sealer may move rows between two dumps.
    with closing(sqlite3.connect(next(bank.home.glob("*.db")))) as connection:
        return list(connection.iterdump())


@pytest.fixture
def repo(bank):
    bank.write("repo/apis/_defaults.yaml", {"origin": bank.provider("gateway").origin, "allow_http": True})
    for name, paths in (("quotes", QUOTE), ("payments", PAY)):
        bank.write(f"repo/apis/{name}.json", spec(paths, servers=[{"url": f"/{name}"}]))
    bank.write("repo/policies/all.cedar", EVERYONE)
    bank.write("repo/ontology/ours.ttl", "<urn:x:Desks> a <urn:kg-api-router:core#Domain> .")
    git(bank, "init")
    return bank.folder / "repo"


@pytest.mark.slow
def test_one_approval_makes_one_revision_with_the_commit(bank, repo):
    bank.prod()
    head = commit(bank)
    report = bank.router.apply(repo, actor="ci")

    assert names(bank) == []
    assert {item.name for item in report.items} == {"apis-quotes", "apis-payments", "policies", "ontology"}
    bank.approved(report)

    assert [(one.number, one.commit) for one in bank.router.review.history()] == [(1, head)]
    assert bank.records(kind="publish")[0].details["commit"] == head
    assert bank.router.sparql("ASK { <urn:x:Desks> a r:Domain }").rows[0]["answer"]
    bank.tools.call_api("apis-quotes/quote", {"symbol": "A"})
    assert bank.provider("gateway").requests[-1].path == "/quotes/quote"
    again = bank.router.apply(repo, actor="ci")
    assert (again.revision, again.proposal, again.items) == (1, None, ())


def test_what_is_absent_is_retired(bank, repo):
    bank.add("stray", QUOTE)

    report = bank.router.apply(repo / "apis")

    assert names(bank) == ["payments", "quotes"]
    assert (report.items[0].name, report.items[0].level, report.commit) == ("stray", "breaking", None)


@pytest.mark.parametrize(
    ("file", "text", "code"),
    [
        ("zz.yaml", "name: zz\nspec: absent.yaml", "invalid_spec"),
        ("bad.cedar", "permit (", "invalid_policy"),
        ("bad.cedar", "permit (principal, action, resource) when { resource.nothing };", "invalid_policy"),
        ("bad.ttl", "no Turtle", "invalid_ontology"),
    ],
)
def test_one_faulty_file_stops_it_all(bank, repo, file, text, code):
    bank.add("stray", QUOTE)
    bank.write(f"repo/{file}", text)

    with refused(code):
        bank.router.apply(repo)

    assert (names(bank), len(bank.router.review.history())) == (["stray"], 1)


def test_an_empty_folder_retires_nothing(bank):
    bank.add("stray", QUOTE)

    with refused("invalid_spec", "holds no spec"):
        bank.router.apply(bank.write("empty/notes.txt", "").parent)


def test_check_stores_nothing(prod, repo, cli):
    before = dump(prod)

    status, out, _ = cli("apply", repo, "--check")

    assert (status, dump(prod)) == (1, before)
    assert "quotes: breaking" in out
    assert "apis-payments: review" in out


def test_losing_every_rule_is_breaking(bank, repo):
    bank.router.apply(repo)
    (repo / "policies/all.cedar").unlink()

    assert [(one.name, one.level) for one in bank.router.apply(repo, check=True).items] == [("policies", "breaking")]


def test_files_that_the_commit_lacks_mark_it_dirty(bank, repo):
    bank.write("repo/.gitignore", "ignored.*")
    head = commit(bank)

    bank.write("repo/ignored.log", "")
    assert bank.router.apply(repo, check=True).commit == head
    bank.write("repo/ignored.json", spec(QUOTE))
    assert bank.router.apply(repo, check=True).commit == f"{head}-dirty"
    (repo / "ignored.json").unlink()
    bank.write("repo/policies/all.cedar", f"{EVERYONE}\n")
    assert bank.router.apply(repo, check=True).commit == f"{head}-dirty"


def test_only_the_newest_commit_waits(prod, repo):
    commit(prod)
    prod.router.apply(repo, actor="ci")
    (repo / "apis/payments.json").unlink()
    commit(prod)
    prod.router.apply(repo, actor="ci")
    head = commit(prod)
    prod.router.apply(repo, actor="ci")

    assert [one.commit for one in prod.router.review.list()] == [head]


def test_sources_are_followed_until_the_checkout_is_approved(prod, repo):
    report = prod.router.apply(repo, actor="ci")

    assert [one.api for one in prod.router.sync(actor="nightly").sources] == ["quotes"]
    prod.approved(report)
    with closing(sqlite3.connect(next(prod.home.glob("*.db")))) as connection:
        assert connection.execute("SELECT location FROM sources").fetchall() == []


@pytest.mark.parametrize("page", [{"limit": "ten"}, {"offset": -1}, {"limit": 2**70}])
def test_lists_of_changes_refuse_a_bad_page(bank, page):
    for listed in (bank.router.review.list, bank.router.review.history, bank.router.sync_reports):
        with refused("invalid_arguments", "whole numbers"):
            listed(**page)
