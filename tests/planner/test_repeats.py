"""Running a plan with a payment a second time."""

from router.types import Plan
from tests.planner.world import read, sent, serve, troubles, write


def test_a_second_run_says_that_it_sent_nothing_and_a_renewed_plan_pays(bank):
    provider = serve(bank.add("w", write("pay")))
    saved = bank.tools.plan(["w/pay"], {"body": {}}).to_json()

    first, second = (bank.tools.execute(Plan.from_json(saved)) for _ in range(2))

    assert (first.repeated, second.repeated, sent(provider)) == ((), ("w/pay",), ["pay"])
    assert "Nothing was sent" in second.results["w/pay"][0].notes[-1]
    assert bank.tools.execute(first).repeated == ("w/pay",)
    renewed = Plan.from_json(saved).renewed()
    assert [bank.tools.execute(renewed).repeated for _ in range(2)] == [(), ("w/pay",)]
    assert sent(provider) == ["pay", "pay"]


def test_refusing_repeats_still_lets_a_run_carry_on(bank):
    bank.configure("[planner]\nrefuse_repeats = true")
    provider = serve(bank.add("w", write("consent") | write("pay") | read("receipt")), pay=400)
    plan = bank.tools.plan(["w/consent", "w/pay"], {"body": {}})
    assert not bank.tools.execute(plan).complete
    serve(provider)

    retried = bank.tools.execute(plan)
    again = bank.tools.execute(plan)

    assert retried.complete and retried.repeated == ("w/consent",)
    assert not again.complete and troubles(again) == [("w/consent", "already_made"), ("w/pay", "already_made")]
    assert sent(provider) == ["consent", "pay", "pay"]


def test_the_command_says_what_it_did_not_send_and_can_pay_again(bank, cli):
    provider, file = serve(bank.add("w", write("pay"))), bank.folder / "plan.json"
    cli("plan", "w/pay", "--have", "body:={}", "--save", file, "--execute")

    assert "Not sent again: w/pay" in cli("plan", "--from", file, "--execute")[2]
    assert "Not sent" not in cli("plan", "--from", file, "--again", "--execute")[2]
    assert sent(provider) == ["pay", "pay"]
