"""What a sync notices in files, folders and URLs."""

import json
from base64 import b64encode

import pytest
import yaml

from router.ingest.load import loader
from tests.support.bank import operation, refused, spec
from tests.support.provider import hang_up, reply
from tests.support.secrecy import everything_said
from tests.sync.site import api, served, statuses

SECRET = "s3cret-of-the-portal"


@pytest.fixture
def folder(bank):
    bank.write("apis/a.json", api("one"))
    bank.write("apis/b.json", api("two"))
    bank.router.onboard(bank.folder / "apis")
    return bank.folder / "apis"


def with_part(*names):
    return spec({f"/{name}": {"$ref": f"parts/{name}.json"} for name in names})


def test_a_changed_file_is_published_once_under_its_given_name(bank):
    bank.router.onboard(bank.write("a.json", api("one")), name="given")
    bank.write("a.json", api("one", "two"))

    first, second = bank.router.sync(), bank.router.sync()

    assert (statuses(first), statuses(second)) == ({"given": "published"}, {"given": "unchanged"})
    assert first.revision == second.revision == 2
    assert served(bank.router) == ["given/one", "given/two"]


@pytest.mark.parametrize("write", [lambda one: json.dumps(one, indent=4, sort_keys=True), yaml.safe_dump])
def test_reformatting_is_no_change(bank, site, write):
    bank.router.onboard(bank.write("a.yaml", api("one", "two")))
    bank.router.onboard(site.put("/b", api("one", "two")))
    bank.write("a.yaml", write(api("two", "one")))
    site.put("/b", write(api("two", "one")).encode())

    assert statuses(bank.router.sync()) == {"a": "unchanged", "b": "unchanged"}
    assert [len(bank.router.review.versions(one)) for one in "ab"] == [1, 1]


def test_only_the_named_apis_are_synced(bank, folder):
    bank.write("apis/a.json", api("one", "more"))
    bank.write("apis/b.json", api("two", "more"))
    bank.write("apis/c.json", api("three"))

    assert statuses(bank.router.sync("a")) == {"a": "published"}
    assert statuses(bank.router.sync()) == {"a": "unchanged", "b": "published", "c": "published"}
    with refused("not_found", "nope"):
        bank.router.sync("nope")


class TestFolders:
    def test_new_specs_go_in_as_one_revision_and_other_files_are_passed_over(self, bank, folder):
        bank.write("apis/c.json", api("three"))
        bank.write("apis/deep/d.json", api("four"))
        bank.write("apis/notes.json", {"any": "thing"})

        report = bank.router.sync()

        assert statuses(report) == {"a": "unchanged", "b": "unchanged", "c": "published", "deep-d": "published"}
        assert report.revision == 2
        (folder / "notes.json").unlink()
        assert set(statuses(bank.router.sync()).values()) == {"unchanged"}

    def test_a_removed_file_fails_and_serves_until_it_is_retired(self, bank, folder):
        (folder / "a.json").unlink()

        assert [statuses(bank.router.sync()) for _ in range(2)] == [{"a": "failed", "b": "unchanged"}] * 2
        assert served(bank.router) == ["a/one", "b/two"]
        bank.router.review.retire("a")
        assert statuses(bank.router.sync()) == {"b": "unchanged"}

    def test_a_folder_that_is_away_fails_until_it_is_back(self, bank, folder):
        away = folder.rename(bank.folder / "away")
        assert statuses(bank.router.sync()) == {"a": "failed", "b": "failed"}
        away.rename(folder)
        assert statuses(bank.router.sync()) == {"a": "unchanged", "b": "unchanged"}

    @pytest.mark.parametrize("only", [(), ("a",)])
    def test_a_move_from_json_to_yaml_is_no_change(self, bank, folder, only):
        (folder / "a.json").unlink()
        bank.write("apis/a.yaml", yaml.safe_dump(api("one")))

        assert statuses(bank.router.sync(*only))["a"] == "unchanged"
        assert [one.source for one in bank.router.sync().sources] == [str(folder / "a.yaml"), str(folder / "b.json")]

    def test_a_manifest_takes_over_a_bare_spec_even_after_a_false_start(self, bank, folder):
        bank.write("apis/manifest.yaml", {"name": "a", "spec": "a.json", "ownr": "treasury"})
        assert not bank.router.sync().ok
        bank.write("apis/manifest.yaml", {"name": "a", "spec": "a.json", "owner": "treasury"})

        assert statuses(bank.router.sync()) == {"a": "published", "b": "unchanged"}
        assert statuses(bank.router.sync()) == {"a": "unchanged", "b": "unchanged"}

    def test_a_new_name_in_a_manifest_says_what_is_left_behind(self, bank):
        bank.router.onboard(bank.source("old", api("one")))
        bank.write("apis/old/manifest.yaml", {"name": "new", "spec": "spec.json"})

        assert "router review retire old" in bank.router.sync().sources[0].message

    def test_a_new_file_cannot_take_a_name_in_use(self, bank, folder):
        bank.write("apis/a.yaml", api("other"))

        assert statuses(bank.router.sync()) == {"a": "unchanged", "a.yaml": "failed", "b": "unchanged"}

    def test_defaults_that_come_change_and_go_change_every_api(self, bank, folder):
        for text in ("owner: treasury", "owner: risk"):
            bank.write("apis/_defaults.yaml", text)
            assert statuses(bank.router.sync()) == {"a": "published", "b": "published"}
        bank.write("apis/_defaults.yaml", "owner: [")
        assert statuses(bank.router.sync()) == {"a": "failed", "b": "failed"}
        (folder / "_defaults.yaml").unlink()
        assert [(one.status, one.version) for one in bank.router.sync().sources] == [("published", 1)] * 2

    @pytest.mark.parametrize("content", ["", '{"error": "Sign in"}', "{"])
    def test_a_file_that_is_no_longer_a_spec_fails(self, bank, folder, content):
        bank.write("apis/a.json", content)

        assert [statuses(bank.router.sync()) for _ in range(2)] == [{"a": "failed", "b": "unchanged"}] * 2


class TestParts:
    @pytest.fixture(autouse=True)
    def onboarded(self, bank):
        bank.write("parts/one.json", {"get": operation("one")})
        bank.router.onboard(bank.write("a.json", with_part("one")))

    def test_a_changed_part_is_a_change(self, bank):
        bank.write("parts/one.json", {"get": operation("one"), "post": operation("add")})

        assert statuses(bank.router.sync()) == {"a": "published"}
        assert served(bank.router) == ["a/add", "a/one"]

    def test_a_lost_part_fails(self, bank):
        (bank.folder / "parts/one.json").unlink()

        (one,) = bank.router.sync().sources

        assert (one.status, "parts/one.json" in one.message) == ("failed", True)

    def test_a_new_part_is_waited_for(self, bank):
        bank.write("a.json", with_part("one", "two"))
        assert statuses(bank.router.sync()) == {"a": "failed"}
        bank.write("parts/two.json", {"get": operation("two")})
        assert statuses(bank.router.sync()) == {"a": "published"}


class TestUrls:
    def test_a_spec_is_downloaded_once_for_each_etag(self, bank, site):
        bank.router.onboard(site.put("/a.json", api("one")))
        bank.router.sync()
        site.put("/a.json", api("one", "two"))
        assert statuses(bank.router.sync()) == {"a": "published"}
        site.edition += 1

        assert [statuses(bank.router.sync()) for _ in range(2)] == [{"a": "unchanged"}] * 2
        assert site.sent == [200, 304, 200, 200, 304]

    @pytest.mark.parametrize(
        ("answer", "status", "words"),
        [
            (reply(status=500), "failed", "HTTP 500"),
            (reply(status=401), "failed", "ingest.credentials"),
            (hang_up, "failed", "cannot be read"),
            (reply({"error": "Sign in"}), "failed", "not a spec"),
            (reply("\n<!DOCTYPE html><form>Sign in</form>"), "held", "sign-in page"),
        ],
    )
    def test_a_bad_answer_keeps_the_last_version_and_stops_no_other(self, bank, site, answer, status, words):
        bank.router.onboard(site.put("/a.json", api("one")))
        bank.router.onboard(site.put("/b.json", api("two")))
        site.put("/a.json", answer)
        site.put("/b.json", api("two", "more"))

        report = bank.router.sync()

        assert (statuses(report), report.ok) == ({"a": status, "b": "published"}, False)
        assert words in report.sources[0].message
        assert served(bank.router) == ["a/one", "b/more", "b/two"]
        site.put("/a.json", api("one"))
        assert bank.router.sync().ok

    def test_a_redirect_to_another_origin_is_held_and_not_followed(self, bank, site):
        bank.router.onboard(site.put("/a.json", api("one")))
        sign_in = bank.provider("sign-in")
        site.put("/a.json", reply(status=302, headers={"Location": f"{sign_in.origin}/login"}))

        (one,) = bank.router.sync().sources

        assert (one.status, sign_in.requests, served(bank.router)) == ("held", [], ["a/one"])
        assert all(words in one.message for words in (f"{sign_in.origin}/login", "ingest.credentials"))


def test_an_unforeseen_error_in_one_source_stops_no_other(bank, folder, monkeypatch):
    def draft(source, *more, real=loader.build_version):
        return real(source, *more) if source.manifest.name == "b" else {}["flaw"]

    monkeypatch.setattr(loader, "build_version", draft)
    bank.write("apis/_defaults.yaml", "owner: treasury")

    assert statuses(bank.router.sync()) == {"a": "failed", "b": "published"}


class TestCredentials:
    @pytest.fixture(autouse=True)
    def secret(self, monkeypatch, caplog):
        monkeypatch.setenv("PORTAL", SECRET)
        caplog.set_level("DEBUG")

    def configure(self, bank, site, auth="bearer"):
        bank.configure(
            f'[webhook]\nurl = "{bank.provider("hook").origin}"\n[[ingest.credentials]]\n'
            f'url = "{site.provider.origin}/private"\ncredential = "env:PORTAL"\nauth = "{auth}"'
        )

    @pytest.mark.parametrize(
        ("auth", "header", "value"),
        [
            ("bearer", "Authorization", f"Bearer {SECRET}"),
            ("basic", "Authorization", f"Basic {b64encode(SECRET.encode()).decode()}"),
            ("header:Private-Token", "Private-Token", SECRET),
        ],
    )
    def test_it_goes_only_below_its_url(self, bank, site, auth, header, value):
        self.configure(bank, site, auth)
        bank.router.onboard(site.put("/private/a.json", api("one")))
        site.put("/private/a.json", reply(status=302, headers={"Location": site.put("/private-not/a", api("one"))}))

        assert bank.router.sync().ok
        assert {(one.path, one.headers[header]) for one in site.provider.requests} == {
            ("/private/a.json", value),
            ("/private-not/a", None),
        }

    @pytest.mark.parametrize("trouble", ["redirect", "fragment", "app", "echo", "refusal", "line break", "unset"])
    def test_it_reaches_no_report_log_or_other_origin(self, bank, site, caplog, monkeypatch, trouble):
        self.configure(bank, site)
        other = bank.provider("other")
        bank.router.onboard(site.put("/private/a.json", api("one")))
        answers = {
            "redirect": reply(status=302, headers={"Location": f"{other.origin}/login?token={SECRET}"}),
            "fragment": reply(status=302, headers={"Location": f"{other.origin}/login#token={SECRET}"}),
            "app": reply(status=302, headers={"Location": f"portal://login?token={SECRET}"}),
            "echo": reply(f"token: {SECRET}: [is bad"),
        }
        site.put("/private/a.json", answers.get(trouble, reply(f"{SECRET} is bad", 403)))
        if trouble == "line break":
            monkeypatch.setenv("PORTAL", f"{SECRET}\nmore")
        if trouble == "unset":
            monkeypatch.delenv("PORTAL")
        # The HTTP library's own trace shows what a server sends.
        caplog.set_level("INFO", logger="httpcore")

        report = bank.router.sync()
        bank.router.events.deliver()

        status = "held" if trouble in ("redirect", "fragment", "app") else "failed"
        assert (statuses(report), other.requests) == ({"a": status}, [])
        assert SECRET not in everything_said(bank, caplog, report, bank.provider("hook").requests[0].body)

    def test_a_token_in_a_query_is_in_no_report(self, bank, site):
        bank.router.onboard(f"{site.put('/a.json', api('one'))}?token={SECRET}")
        site.put("/a.json", reply(status=500))

        assert SECRET not in repr([bank.router.sync(), bank.records()])
