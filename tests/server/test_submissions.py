import json

import pytest

from tests.support.bank import PAY, QUOTE, refused, secured, spec
from tests.support.provider import reply

SPEC = json.dumps(spec(QUOTE))


@pytest.fixture
def host(bank):
    host = bank.provider("specs").answers(reply(SPEC))
    allow = f'[[ingest.allow]]\ncredential = "env:LISTED"\norigin = "{host.origin}"'
    bank.configure(f'[server]\nallowed_spec_urls = ["{host.origin}/open"]\n{allow}')
    return host


def test_a_packed_spec_comes_back_whole_and_a_damaged_one_is_refused(bank):
    submissions, text = bank.router.submissions, f"{SPEC}\n# Zoë"
    parts = submissions.pack(text)
    assert submissions.unpack(parts) == text
    with refused("invalid_arguments", "damaged"):
        submissions.unpack([parts[0][:-8]])


def test_an_upload_is_drafted_checked_and_submitted_but_never_synced(bank):
    bank.add("quotes", PAY)
    submissions = bank.router.submissions
    manifest = submissions.draft(SPEC, name="quotes")
    checked = submissions.check(manifest, SPEC)
    assert [one.path for one in checked.operations] == ["/quote"]
    assert "server" in checked.missing
    assert len(bank.router.review.versions("quotes")) == 1
    assert submissions.submit(manifest, SPEC).apis[0].version == 2
    with refused("not_found", "no source"):
        bank.router.sync()


def test_errors_name_their_lines(bank):
    check = bank.router.submissions.check
    assert {one.line for one in check("name: a\nownr: b\nrate_limits: often\n", SPEC).errors} == {2, 3}
    assert check("name: a\nname: b\n", SPEC).errors[0].line == 2


def test_no_file_is_read(bank, host):
    file, check = bank.write("local.json", SPEC), bank.router.submissions.check
    for place in (str(file), file.as_uri()):
        assert not check(url=place).ok
        assert not check(f"name: a\nspec: {place}").ok
        assert "not a file" in check(f"name: a\noverlays: [{place}]", SPEC).errors[0].message
        assert "not a file" in check(f"name: a\nroot: {place}", SPEC).errors[0].message
        referring = json.dumps(spec({"/quote": {"$ref": f"{place}#/paths/~1quote"}}))
        assert "would be missing" in check(spec_text=referring, name="a").errors[0].message


def test_only_listed_secrets_are_used(bank, host):
    document = json.dumps(secured(QUOTE, {"type": "http", "scheme": "bearer"}))

    def check(**keys):
        return bank.router.submissions.check(json.dumps({"name": "a", "server": host.origin, **keys}), document)

    assert check(credential="env:LISTED").ok
    for keys in (
        {"credential": "env:OTHER"},
        {"credential": "env:OTHER", "server": None},
        {"credential": "env:LISTED", "tls": {"ca": f"file:{bank.write('ca', 'x')}"}},
        {"credential": f"file:{bank.write('key', 'x')}"},
        {"credential": "env:LISTED", "server": bank.provider("other").origin},
    ):
        assert "ingest.allow" in check(**keys).errors[0].hint


@pytest.mark.parametrize("manifest", [None, "name: quotes"])
def test_fetches_stay_below_the_allowed_urls_in_a_sync_too(bank, host, manifest):
    router = bank.router
    for path in ("/closed/a.json", "/open/../closed/a.json", "/open/..%5cclosed"):
        with refused("invalid_spec", "allowed_spec_urls"):
            router.submissions.submit(manifest, url=host.origin + path)
    router.submissions.submit(manifest, url=f"{host.origin}/open/quotes.json")
    for answer, status in (
        (reply(SPEC), "unchanged"),
        (reply(status=302, headers={"Location": "/closed/a.json"}), "failed"),
        (reply(spec({"/quote": {"$ref": "/closed/a.json"}})), "failed"),
        (reply(spec(QUOTE | PAY)), "published"),
    ):
        host.answers(answer)
        assert [one.status for one in router.sync().sources] == [status]
    assert {one.path for one in host.requests} == {"/open/quotes.json"}
