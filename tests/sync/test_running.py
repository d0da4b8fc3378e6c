"""The commands, their reports, and the schedule."""

import json
import signal
import subprocess
import sys
import threading
from datetime import UTC, datetime

import pytest

from router.config import cron
from tests.support.bank import refused
from tests.support.provider import hang, reply
from tests.sync.site import api, served, statuses

pytestmark = pytest.mark.slow


def command(bank, *arguments):
    line = [sys.executable, "-m", "router", "--home", str(bank.home), *arguments]
    return subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def scheduled(router):
    """The report of the first run that a scheduler makes."""
    stop, reports = threading.Event(), []
    deadline = threading.Timer(30, stop.set)
    deadline.start()
    router.schedule(stop, on_report=lambda report: (reports.append(report), stop.set()))
    deadline.cancel()
    return reports[0]


def test_exit_status_reports_and_webhook(bank, cli):
    hook = bank.provider("hook")
    bank.configure(f'[webhook]\nurl = "{hook.origin}"')
    for name in "ab":
        bank.router.onboard(bank.write(f"{name}.json", api("one")))
    assert cli("sync")[:2] == (0, "2 unchanged. The catalog is at revision 2.\n")
    bank.write("a.json", "{")

    status, output, _ = cli("sync", "--json")

    report, posted = json.loads(output), hook.requests[-1].json
    assert (status, report["ok"]) == (1, False)
    assert (posted["event"], posted["id"], posted["counts"]) == ("sync", report["id"], {"failed": 1, "unchanged": 1})
    assert posted["sources"] == report["sources"][:1]
    assert json.loads(cli("sync", "--history", "--json")[1])[0] == report
    assert "1 failed, 1 unchanged" in cli("sync", "--history")[1]
    assert sorted(one.outcome for one in bank.records(kind="sync")) == ["failed", "ok"]


def test_a_failing_webhook_fails_no_sync(bank, cli):
    bank.configure(f'[webhook]\nurl = "{bank.provider("hook").answers(reply(status=500)).origin}"')
    bank.router.onboard(bank.write("a.json", api("one")))

    status, _, errors = cli("sync")

    assert (status, "HTTP 500" in errors) == (0, True)


def test_with_no_source_it_says_what_to_do(bank):
    with refused("not_found", "router onboard"):
        bank.router.sync()


@pytest.mark.parametrize(
    ("expression", "days"),
    [
        ("0 2 * * 0", [9, 16, 23]),
        ("0 2 * * 7", [9, 16, 23]),
        ("0 2 * * 1", [10, 17, 24]),
        ("0 2 * * 5-7", [7, 8, 9, 14]),
        ("0 2 * * SAT-SUN", [8, 9, 15]),
        ("0 2 * * sun-mon", [9, 10, 16]),
        ("0 2 * * */2", [6, 8, 9, 11]),
        ("0 2 13 * fri", [7, 13, 14]),
        ("0 2 */2 * 1", [17, 31]),
        ("@weekly", [9, 16]),
    ],
)
def test_days_are_numbered_as_in_crontab(expression, days):
    """From Tuesday 4 March."""
    moment, checked = datetime(2031, 3, 4, 12, tzinfo=UTC), cron.check(expression)

    assert [(moment := cron.next_after(checked, moment)).day for _ in days] == days


@pytest.mark.parametrize("expression", ["nightly", "0 2 * *", "0 2 * * 8", "60 2 * * *", "0 2 30 2 *"])
def test_a_bad_schedule_is_refused(bank, expression):
    with refused("invalid_spec", "schedule", "cron"):
        bank.add("a", api("one"), schedule=expression)


def test_each_source_has_its_turn_and_missed_ones_are_made_up_once(bank):
    bank.add("nightly", api("one"))
    bank.add("hourly", api("one"), schedule="@hourly")
    bank.add("sundays", api("one"), schedule="0 2 * * 0")

    for hours, due in [(1, {"hourly"}), (72, {"hourly", "nightly"}), (1, {"hourly"}), (48, set(bank.providers))]:
        bank.clock.advance(hours=hours)
        assert statuses(scheduled(bank.router)).keys() == due


def test_schedule_reports_as_it_goes_and_stops_on_sigterm(bank):
    bank.clock.moment = datetime(2020, 1, 1, tzinfo=UTC)
    bank.router.onboard(bank.write("a.json", api("one")))
    bank.write("a.json", api("one", "two"))

    with command(bank, "schedule") as process:
        deadline = threading.Timer(60, process.kill)
        deadline.start()
        line = process.stdout.readline()
        process.send_signal(signal.SIGTERM)
        process.communicate()
        deadline.cancel()

    assert (line, process.returncode) == ("published a@2\n", 0)


def test_a_killed_run_leaves_the_catalog_whole_and_the_lock_free(bank, site):
    bank.router.onboard(site.put("/a.json", api("one")))
    bank.router.onboard(site.put("/b.json", api("one")))
    reached = threading.Event()
    site.put("/a.json", api("one", "two"))
    site.put("/b.json", lambda handler: (reached.set(), hang(handler)))

    with command(bank, "sync") as process:
        try:
            assert reached.wait(60)
            with refused("conflict", "Another sync"):
                bank.router.sync()
        finally:
            process.kill()

    assert served(bank.router) == ["a/one", "b/one"]
    site.put("/b.json", api("one"))
    assert statuses(bank.router.sync()) == {"a": "published", "b": "unchanged"}
