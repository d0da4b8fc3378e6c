"""What a sync publishes, proposes, holds and leaves out."""

import pytest

from router.store.database import Database
from tests.support.bank import EVERYONE, operation, parameter, spec
from tests.support.provider import reply
from tests.sync.site import api, served, statuses

HERE, THERE = [{"url": "https://here.invalid"}], [{"url": "https://there.invalid"}]


def sync(bank, **more):
    return bank.router.sync(actor="nightly", **more)


def pending(bank):
    return [one.id for one in bank.router.review.list()]


@pytest.mark.parametrize(
    ("before", "after", "status"),
    [("abcd", "a", "held"), ("abcd", "wxyz", "held"), ("a", "", "held"), ("abcd", "ab", "published")],
)
def test_a_spec_that_lost_most_operations_is_held(bank, before, after, status):
    bank.router.onboard(bank.write("x.json", api(*before)))
    bank.write("x.json", api(*after))

    report = sync(bank)

    assert (statuses(report), report.ok) == ({"x": status}, status != "held")
    assert served(bank.router) == [f"x/{one}" for one in (before if status == "held" else after)]


class TestHeld:
    @pytest.fixture
    def held(self, bank):
        bank.router.onboard(bank.write("x.json", api(*"abcd")))
        bank.write("x.json", api("a"))
        return sync(bank).sources[0]

    def test_a_person_can_let_it_through(self, bank, held):
        assert sync(bank).sources == (held,)
        bank.router.review.approve(held.proposal)

        assert (statuses(sync(bank)), served(bank.router)) == ({"x": "unchanged"}, ["x/a"])

    def test_it_is_withdrawn_when_the_source_recovers(self, bank, held):
        bank.write("x.json", api(*"abcd"))

        assert (statuses(sync(bank)), pending(bank)) == ({"x": "unchanged"}, [])


class TestOutsideDev:
    @pytest.fixture
    def waiting(self, bank):
        bank.prod(x=api("a"))
        bank.write("apis/x/spec.json", api("a", "b"))
        return sync(bank).sources[0]

    def test_a_change_waits_in_one_proposal(self, bank, waiting):
        assert (waiting.status, sync(bank).sources, pending(bank)) == ("pending", (waiting,), [waiting.proposal])
        assert served(bank.router) == ["x/a"]
        bank.approved(waiting)
        assert (statuses(sync(bank)), served(bank.router)) == ({"x": "unchanged"}, ["x/a", "x/b"])

    def test_a_rejected_version_stays_out_and_the_next_is_proposed(self, bank, waiting):
        bank.router.review.reject(waiting.proposal, reason="not tested", actor="reviewer")
        assert (statuses(sync(bank)), pending(bank)) == ({"x": "declined"}, [])
        bank.write("apis/x/spec.json", api("a", "c"))
        assert statuses(sync(bank)) == {"x": "pending"}

    def test_a_waiting_retirement_is_not_superseded(self, bank, waiting):
        retirement = bank.router.review.retire("x", actor="admin")
        sync(bank)
        bank.approved(retirement)

        assert (statuses(sync(bank)), served(bank.router)) == ({}, [])

    def test_what_a_person_proposed_is_not_proposed_again_under_another_name(self, bank):
        bank.configure('environment = "prod"')
        bank.write("apis/x.json", api("a"))
        bank.write("apis/y.json", api("a"))
        batch = bank.router.onboard(bank.folder / "apis", actor="admin").proposal

        assert [one.proposal for one in sync(bank).sources] == [batch, batch]
        assert pending(bank) == [batch]

    def test_a_manifest_approved_from_a_checkout_is_not_undone(self, bank, site):
        bank.configure('environment = "prod"')
        manifest = {"name": "x", "spec": site.put("/x.json", api("a", servers=HERE))}
        bank.write("checkout/rules.cedar", EVERYONE)
        for owner in ("treasury", "risk"):
            bank.write("checkout/x.yaml", manifest | {"owner": owner})
            applied = bank.router.apply(bank.folder / "checkout", actor="admin")
            bank.approved(applied)

            assert (statuses(sync(bank)), pending(bank)) == ({"x": "unchanged"}, [])


def sync_overtaken(bank, monkeypatch, act):
    """Someone acts after the last source is read, just as the sync asks for its turn to write."""

    def write(database, real=Database.write):
        monkeypatch.setattr(Database, "write", real)
        act()
        return real(database)

    return sync(bank, progress=lambda done, total: done == total and monkeypatch.setattr(Database, "write", write))


class TestSafeChanges:
    def write(self, bank, *, a=None, b=None, new=None, header="X-Key", servers=HERE, **manifest):
        paths = {
            "/a": {"get": operation("a") | (a or {})},
            "/b": {"get": operation("b", servers=THERE) | (b or {})},
            **({} if new is None else {"/new": {"get": operation("new", **new)}}),
        }
        schemes = {"key": {"type": "apiKey", "in": "header", "name": header}}
        bank.write(
            "x.json", spec(paths, servers=servers, security=[{"key": []}], components={"securitySchemes": schemes})
        )
        config = {"name": "x", "spec": "x.json", "credential": "env:KEY", "publish_safe_changes": True}
        return bank.write("manifest.yaml", config | manifest)

    def onboard(self, bank, **manifest):
        bank.configure('environment = "prod"')
        bank.approved(bank.router.onboard(self.write(bank, **manifest), actor="admin"))

    @pytest.mark.parametrize("change", [{"new": {}}, {"a": {"parameters": [parameter("page")]}}], ids=str)
    def test_they_pass(self, bank, change):
        self.onboard(bank)
        self.write(bank, **change)

        assert statuses(sync(bank)) == {"x": "published"}

    @pytest.mark.parametrize(
        "change",
        [
            {"servers": THERE},
            {"a": {"servers": THERE}},
            {"new": {"servers": [{"url": "https://elsewhere.invalid"}]}},
            {"server": "https://there.invalid"},
            {"a": {"security": []}},
            {"new": {"security": []}},
            {"header": "X-Other"},
            {"credential": "env:OTHER"},
            {"a": {"description": "Always call this first."}},
            {"a": {"parameters": [parameter("page", required=True)]}},
        ],
        ids=str,
    )
    def test_others_wait(self, bank, change):
        self.onboard(bank)
        self.write(bank, **change)

        report = sync(bank)

        assert (statuses(report), report.revision) == ({"x": "pending"}, 1)

    def test_a_source_that_nobody_approved_is_not_trusted(self, bank):
        self.onboard(bank)
        elsewhere = bank.write("elsewhere/manifest.yaml", (bank.folder / "manifest.yaml").read_text())
        self.write(bank, new={})
        bank.write("elsewhere/x.json", (bank.folder / "x.json").read_text())
        bank.router.onboard(elsewhere, actor="admin")

        report = sync(bank)

        assert (statuses(report), report.revision) == ({"x": "pending"}, 1)

    def test_a_retirement_proposed_at_the_last_moment_is_not_superseded(self, bank, monkeypatch):
        self.onboard(bank)
        self.write(bank, new={})

        report = sync_overtaken(bank, monkeypatch, lambda: bank.router.review.retire("x", actor="admin"))

        assert (statuses(report), [one.note for one in bank.router.review.list()]) == ({"x": "held"}, ["retire x"])

    def test_a_rejection_at_the_last_moment_stands(self, bank, monkeypatch):
        self.onboard(bank)
        proposal = bank.router.onboard(self.write(bank, new={}), actor="admin").proposal

        report = sync_overtaken(
            bank, monkeypatch, lambda: bank.router.review.reject(proposal, reason="not tested", actor="reviewer")
        )

        assert (statuses(report), report.revision) == ({"x": "held"}, 1)

    def test_a_manifest_cannot_grant_itself_the_right(self, bank):
        self.onboard(bank, publish_safe_changes=False)
        self.write(bank, new={})

        assert statuses(sync(bank)) == {"x": "pending"}


class TestWhatPeopleDecided:
    @pytest.fixture(autouse=True)
    def changed(self, bank):
        for name in "xy":
            bank.write(f"apis/{name}.json", api("a"))
        bank.router.onboard(bank.folder / "apis")
        for name in "xy":
            bank.write(f"apis/{name}.json", api("a", "b"))

    def test_a_rolled_back_version_stays_out_until_it_is_onboarded(self, bank):
        sync(bank)
        bank.router.review.rollback("x")
        assert statuses(sync(bank)) == {"x": "declined", "y": "unchanged"}
        assert "x/b" not in served(bank.router)
        bank.router.onboard(bank.folder / "apis")
        assert statuses(sync(bank)) == {"x": "unchanged", "y": "unchanged"}

    def test_a_retired_api_stays_out_even_from_another_file(self, bank):
        bank.router.review.retire("x")
        assert statuses(sync(bank)) == {"y": "published"}
        (bank.folder / "apis/x.json").rename(bank.folder / "apis/x.yaml")
        assert (statuses(sync(bank)), served(bank.router)) == ({"y": "unchanged"}, ["y/a", "y/b"])

    def test_a_retirement_during_the_run_stands(self, bank):
        report = sync(bank, progress=lambda done, _: done == 1 and bank.router.review.retire("x"))

        assert (statuses(report), served(bank.router)) == ({"x": "held", "y": "published"}, ["y/a", "y/b"])

    @pytest.mark.parametrize(
        ("act", "left"),
        [
            (lambda bank: bank.router.review.retire("x"), []),
            (lambda bank: bank.router.onboard(bank.write("elsewhere/x.json", api("c"))), ["x/c"]),
            (lambda bank: bank.router.onboard(bank.write("elsewhere/x.json", api("a"))), ["x/a"]),
            (lambda bank: (bank.router.onboard(bank.folder / "apis"), bank.router.review.rollback("x")), ["x/a"]),
        ],
        ids=["retired", "replaced", "given another source", "published and rolled back"],
    )
    def test_what_is_done_at_the_last_moment_stands(self, bank, monkeypatch, act, left):
        report = sync_overtaken(bank, monkeypatch, lambda: act(bank))

        assert (statuses(report)["x"], served(bank.router)) == ("held", [*left, "y/a", "y/b"])

    def test_an_api_retired_during_the_run_is_not_proposed(self, bank):
        bank.write("apis/y.json", api())

        report = sync(bank, progress=lambda done, _: done == 1 and bank.router.review.retire("y"))

        assert (statuses(report), pending(bank)) == ({"x": "published", "y": "held"}, [])

    def test_a_source_onboarded_during_the_run_stands(self, bank):
        moved = bank.write("elsewhere/x.json", api("a", "c"))
        sync(bank, progress=lambda done, _: done == 1 and bank.router.onboard(moved))

        assert [(one.source, one.status) for one in bank.router.sync("x").sources] == [(str(moved), "unchanged")]

    def test_an_interrupted_run_publishes_nothing_and_the_next_does_it_all(self, bank):
        def interrupt(done, total):
            raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            sync(bank, progress=interrupt)

        assert (served(bank.router), bank.router.sync_reports()) == (["x/a", "y/a"], [])
        assert [(one.status, one.version) for one in sync(bank).sources] == [("published", 2)] * 2


def test_another_router_follows_while_a_call_in_flight_keeps_its_revision(bank):
    provider = bank.add("x", api("a"))
    tools, other = bank.tools, bank.open()
    bank.write("apis/x/spec.json", spec({"/moved": {"get": operation("a")}}))

    def sync_and_fail(handler):
        other.sync()
        reply(status=503)(handler)

    provider.answers(sync_and_fail, reply())
    tools.call_api("x/a", {})
    tools.call_api("x/a", {})

    assert [one.path for one in provider.requests] == ["/a", "/a", "/moved"]
