"""Two replicas under load, while one is killed, PostgreSQL crashes and the receiver of events is down.

The kill and the crash each come with a payment on the wire.
"""

import itertools
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import timedelta

import httpx

from router import Router
from router.model.clock import Clock
from tests.replicas.cluster import Replica, new_home, until
from tests.replicas.receiver import Receiver
from tests.replicas.rotation import rotate_under_load
from tests.support.bank import EVERYONE, EXAMPLES, PAY, QUOTE, FakeClock
from tests.support.embeddings import knowing, texts
from tests.support.provider import reply

LIMIT, AFFORDABLE, APPROVALS_EACH_ROUND = 250, 200, 15
APIS = {
    "limited": (QUOTE, {"rate_limits": [f"{LIMIT}/day"]}),
    "priced": (QUOTE, {"cost_per_request": "0.01 USD"}),
    "pay": (PAY, {"facts": {"amount": {"money": "body.amount", "currency": "body.currency"}}}),
}
SETTINGS = """
search = {model = "tiny", base_url = "%s"}
server.rate_limit = "100000/second"
limits = [{per = "agent", api = "priced", budgets = "2 USD/day"}]
"""


class Load:
    """Every request carries a word of its own, by which its record is found."""

    def __init__(self, router):
        self.router = router
        self.headers = {"Authorization": f"Bearer {router.keys.create('advisor', roles=['agent'], actor='ops')[1]}"}
        self.answers, self.approvals, self.seconds = [], {}, 0
        self._numbers = itertools.count()

    def post(self, replica, tool, **body):
        try:
            answer = replica.http.post(f"/v1/{tool}", json=body, headers=self.headers)
        except httpx.TransportError:
            self.answers.append("no answer")
            return {}
        self.answers.append("ok" if answer.is_success else answer.json()["code"])
        return answer.json()

    def approved(self, replica, payee):
        body = {"amount": 2500, "currency": "GBP", "to": payee}
        approval = self.post(replica, "call", name="pay/pay", arguments={"body": body})["details"]["approval_id"]
        return self.router.approve(approval, actor="supervisor").id

    def round(self, replicas, *, calls, fault=None):
        """Four threads call each replica, and two on each race to resume every approval there has been."""
        for _ in range(APPROVALS_EACH_ROUND):
            payee = f"payee{next(self._numbers)}"
            self.approvals[payee] = self.approved(replicas[0], payee)
        started, before, calm = time.monotonic(), len(self.answers), threading.Event()
        with ThreadPoolExecutor(12) as pool:
            work = [
                pool.submit(self._call, one, api, calls, calm) for one in replicas for api in ("limited", "priced") * 2
            ]
            work += [pool.submit(self._resume, one) for one in replicas * 2]
            try:
                if fault:
                    until(lambda: len(self.answers) > before + 40, "the load")
                    fault()
            finally:
                calm.set()
            for one in work:
                one.result()
        self.seconds += time.monotonic() - started

    def _call(self, replica, api, calls, calm):
        for made in itertools.count():
            if made >= calls and calm.is_set():
                return
            if "data" not in self.post(replica, "call", name=f"{api}/quote", arguments=self._symbol()):
                calm.wait(0.05)

    def _resume(self, replica):
        for approval in reversed(list(self.approvals.values())):
            self.post(replica, "resume", approval_id=approval)

    def _symbol(self):
        return {"symbol": f"symbol{next(self._numbers)}"}


def test_limits_approvals_and_the_log_hold_through_a_kill_and_a_crash(bank, postgres, monkeypatch):
    monkeypatch.delenv("ROUTER_SEARCH_MODEL")
    # The replicas have the real clock.
    bank.clock = Clock()
    model = bank.provider("model").answers(knowing(["price", "worth"], ["payment"]))
    receiver = Receiver(bank, monkeypatch)
    bank.prod(EVERYONE, EXAMPLES / "payments.cedar", settings=SETTINGS % model.origin, **APIS)
    embedded, load = set(texts(model.requests)), Load(bank.router)
    model.requests.clear()
    # The router of this process is open already, so only the replicas deliver.
    bank.write("home/router.toml", (bank.home / "router.toml").read_text() + receiver.settings)
    faults = {}

    def take_payment(handler):
        faults.pop(handler.received.json["to"], lambda: None)()
        reply()(handler)

    def during_payment(replica, payee, fault):
        faults[payee], approval = fault, load.approved(replica, payee)
        load.post(replica, "resume", approval_id=approval)
        assert not faults, "The payment did not reach its provider."
        interrupted[payee] = approval

    def crash():
        before = len(load.answers)
        during_payment(second, "crashed", postgres.crash)
        until(lambda: len(load.answers) > before + 40, "calls without a database")
        postgres.start()

    interrupted = {}
    bank.provider("pay").answers(take_payment)
    with ExitStack() as stack:

        def start(*names):
            made = [stack.enter_context(closing(Replica(new_home(bank.home, bank.folder / name)))) for name in names]
            until(lambda: all(one.is_ready() for one in made), "the replicas")
            return made

        first, second = start("first", "second")
        receiver.go_down_after(5)
        load.round([first, second], calls=10, fault=lambda: during_payment(first, "killed", first.kill))
        [third] = start("third")
        assert load.post(third, "find", intent="worth")["candidates"][0]["operation"]["id"].endswith("/quote")
        load.round([second, third], calls=10, fault=crash)
        until(lambda: second.is_ready() and third.is_ready(), "recovery")
        load.approvals |= interrupted
        receiver.come_back()
        load.round([second, third], calls=LIMIT // 4, fault=lambda: rotate_under_load(load, [second, third]))
        until(lambda: receiver.has_decisions_of(load.approvals.values()), "the events")
        for replica in (second, third):
            replica.process.terminate()
        assert [replica.process.wait(60) for replica in (second, third)] == [0, 0]

    assert embedded and set(texts(model.requests)) == {"worth"}
    seen = {api: [one.query.get("symbol") or one.json["to"] for one in bank.provider(api).requests] for api in APIS}
    answers = Counter(load.answers)
    print(f"{len(load.answers)} requests, {load.seconds:.1f} s under load: {dict(answers)}")
    print({api: len(words) for api, words in seen.items()}, f"of {LIMIT}, {AFFORDABLE} and {len(load.approvals)}")
    # A fault may come between reserving and sending, which wastes the place: one at most for each thread and fault.
    assert LIMIT - 6 <= len(seen["limited"]) <= LIMIT
    assert AFFORDABLE - 6 <= len(seen["priced"]) <= AFFORDABLE
    assert answers["rate_limited"] and answers["over_budget"] and answers["store_unavailable"]
    assert "internal_error" not in answers
    assert len(load.approvals) - 6 <= len(seen["pay"]) == len(set(seen["pay"]))
    # A call counts as unsettled only after its deadline.
    later = FakeClock()
    later.moment = bank.clock.now() + timedelta(minutes=5)
    with Router.open(bank.home, clock=later) as router:
        audit = router.audit
        for word, times in Counter(itertools.chain(*seen.values())).items():
            assert len(list(audit.records(kind="intent", value=word))) >= times, word
        unsettled = {record.call_id for record in audit.unsettled()}
        for payee in interrupted:
            [intent] = audit.records(kind="intent", value=payee)
            assert intent.call_id in unsettled
        router.events.deliver()
        receiver.check_against(router)
        verification = audit.verify(audit.checkpoint())
    print(f"{len(unsettled)} calls unsettled; {verification}")
    assert verification.ok and not verification.unsealed
