"""A receiver of events that goes down, and then checks what it heard against the log."""

import itertools

from standardwebhooks import Webhook

from tests.support.provider import hang_up, reply


class Receiver:
    def __init__(self, bank, monkeypatch):
        monkeypatch.setenv("EVENTS_KEY", "events key")
        origin = bank.provider("events").answers(self._answer).origin
        self.settings = f'destinations = [{{name = "ops", url = "{origin}", secret = "env:EVENTS_KEY"}}]\n'
        self.taken, self.refused, self._takes = [], 0, float("inf")
        self._failures = itertools.cycle([reply(status=503), hang_up])

    def go_down_after(self, events):
        self._takes = len(self.taken) + events

    def come_back(self):
        assert self.refused, "No event met the outage."
        self._takes = float("inf")

    def has_decisions_of(self, approvals):
        return set(approvals) <= {event.get("approval_id") for _, event in list(self.taken)}

    def check_against(self, router):
        first_seen = list(dict(self.taken).values())
        about_approvals = [
            (event["event"], event.get("approval_id") or event["approval"]["id"])
            for event in first_seen
            if event["event"].startswith("approval_")
        ]
        kinds = {("refusal", "approval_required"): "approval_required", ("approval", "approved"): "approval_decided"}
        records = [record for record in router.audit.feed() if (record.kind, record.outcome) in kinds]
        assert about_approvals == [(kinds[one.kind, one.outcome], one.details["approval"]) for one in records]
        writes = {record.call_id for record in router.audit.unsettled() if record.api == "pay"}
        assert writes and writes <= {event["call_id"] for event in first_seen if event["event"] == "write_unsettled"}
        assert [event["event"] for event in first_seen].count("limit_nearly_reached") == 1
        print(f"{len(first_seen)} events, {len(self.taken) - len(first_seen)} repeated, {self.refused} posts refused")

    def _answer(self, handler):
        if len(self.taken) >= self._takes:
            self.refused += 1
            return next(self._failures)(handler)
        sent = handler.received
        self.taken.append((sent.headers["webhook-id"], Webhook(b"events key").verify(sent.body, dict(sent.headers))))
        return reply()(handler)
