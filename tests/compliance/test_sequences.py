import json

from router import Caller
from tests.support.bank import operation, refused


def run(bank, run_id, *names, agent="advisor"):
    tools = bank.router.toolbox(Caller(agent=agent), run_id=run_id)
    for name in names:
        tools.call_api(name if "/" in name else f"core/{name}")


def test_the_report_counts_the_runs_that_made_each_sequence(bank, cli):
    bank.add("core", {f"/{name}": {"get": operation(name)} for name in "abcd"})
    bank.add("rates", {"/x": {"get": operation("x")}})
    run(bank, "1", "a", "b", "c")
    run(bank, "2", "a", "b", "b", "b", "c", agent="teller")
    run(bank, "3", "d", "a", "b", "a", "b")
    run(bank, "4", "d", "rates/x")
    run(bank, "5", "d", "rates/x")
    run(bank, None, "c", "d", "c", "d")
    run(bank, None, "c", "d", agent="teller")
    report = bank.router.compliance.sequences

    assert [(row.runs, row.operations, row.last_run_id) for row in report()] == [
        (3, ("core/a", "core/b"), "3"),
        (2, ("core/a", "core/b", "core/c"), "2"),
        (2, ("core/d", "rates/x"), "5"),
    ]
    assert report(limit=1)[0].agents == ("advisor", "teller")
    assert [row.operations for row in report(api="rates")] == [("core/d", "rates/x")]
    assert report(agent="teller") == []
    assert [row["runs"] for row in json.loads(cli("audit", "report", "sequences", "--json")[1])] == [3, 2, 2]
    with refused("invalid_arguments", "limit"):
        report(limit=0)
