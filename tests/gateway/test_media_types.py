"""Choosing the media types of a body and a reply, and judging a payment that is not JSON."""

import pytest

from router import File
from router.adapters import Dispatcher
from tests.support.bank import EVERYONE, operation, refused
from tests.support.provider import reply

TEXT = {"type": "string"}
PAYMENT = {"type": "object", "required": ["to"], "properties": {"to": TEXT, "amount": TEXT, "currency": TEXT}}
FACTS = {
    "amount": {"money": "body.amount", "currency": "body.currency", "optional": True},
    "payee": {"string": "body.to", "optional": True},
}


def content(by_type):
    return {"content": {name: {"schema": schema} for name, schema in by_type.items()}}


def takes(by_type):
    return {"/pay": {"post": operation("pay", requestBody=content(by_type))}}


PAY = takes(
    {
        "application/json": PAYMENT,
        "application/xml": {"oneOf": [TEXT]},
        "application/x-www-form-urlencoded": {"properties": {"sum": {"type": "integer"}}},
        "multipart/form-data": {"properties": {"xml": TEXT}},
        "text/plain": TEXT,
        "text/csv": TEXT,
    }
)


def pain(*amounts, head=""):
    transfers = "".join(
        f'<CdtTrfTxInf><Amt><InstdAmt Ccy="EUR">{amount}</InstdAmt></Amt>'
        "<CdtrAcct><Id><IBAN>DE02</IBAN></Id></CdtrAcct></CdtTrfTxInf>"
        for amount in amounts
    )
    return (
        f'{head}<Document xmlns="urn:iso:std:iso:20022:tech:xsd:pain.001.001.03">'
        f"<CstmrCdtTrfInitn><PmtInf>{transfers}</PmtInf></CstmrCdtTrfInitn></Document>"
    )


def test_the_body_or_the_caller_chooses_the_type(bank):
    provider = bank.add("bank", PAY)
    for arguments, media_type, body in [
        ({"body": {"to": "a"}}, "application/json", b'{"to":"a"}'),
        ({"body": '{"to": "a"}'}, "application/json", b'{"to":"a"}'),
        ({"body": {"sum": 5}}, "application/x-www-form-urlencoded", b"sum=5"),
        ({"body": "<a/>"}, "application/xml", b"<a/>"),
        ({"body": "a,b", "content-type": "TEXT/CSV"}, "text/csv", b"a,b"),
    ]:
        bank.tools.call_api("bank/pay", arguments)
        assert (provider.requests[-1].headers["Content-Type"], provider.requests[-1].body) == (media_type, body)
    for arguments, words in [
        ({"body": "a,b"}, "say which as `Content-Type`"),
        ({"body": '{"to": '}, "body"),
        ({"body": {"amount": "5"}}, "body.to"),
        ({"body": "a", "Content-Type": "image/png"}, "application/xml"),
        ({"body": "a", "Content-Type": 7}, "application/xml"),
    ]:
        with refused("invalid_arguments", words):
            bank.tools.call_api("bank/pay", arguments)
    assert "Content-Type: application/x-www-form-urlencoded" in str(bank.tools.describe("bank/pay"))


def test_a_document_cannot_avoid_a_bound_field(bank):
    provider = bank.add("bank", PAY, bind={"body.to": "me"})

    with refused("invalid_arguments", "the router sets"):
        bank.tools.call_api("bank/pay", {"body": "<a/>"})

    assert provider.requests == []


def test_a_pain_001_payment_counts_in_totals_and_is_sent_as_approved(bank):
    limit = '[[limits]]\nper = "agent"\namounts = ["100 EUR/day"]\n'
    bank.prod(EVERYONE, settings=limit, bank=(PAY, {"operations": {"pay": {"facts": FACTS}}}))
    bank.tools.call_api("bank/pay", {"body": pain("30.00")})
    bank.tools.call_api("bank/pay", {"body": File(pain("30.00").encode(), "application/xml")})
    bank.tools.call_api("bank/pay", {"body": {"xml": pain("30.00")}})

    with refused("approval_required") as held:
        bank.tools.call_api("bank/pay", {"body": pain("6", "4.01")})
    approval_id = held.value.details["approval_id"]
    shown = bank.router.approvals.show(approval_id, actor="boss")
    bank.router.approvals.approve(approval_id, actor="boss")
    bank.tools.resume(approval_id)

    assert (shown.amount, shown.payee) == ("10.01 EUR", "DE02")
    sent = bank.provider("bank").requests[-1]
    assert (sent.headers["Content-Type"], sent.body.decode()) == ("application/xml", pain("6", "4.01"))


def test_a_body_whose_amount_is_in_doubt_is_denied_though_the_fact_is_optional(bank):
    provider = bank.add("bank", PAY, operations={"pay": {"facts": FACTS}})
    bodies = [
        "<Payment>900</Payment>",
        {"sum": 900},
        pain("9<!-- -->00"),
        pain("9<![CDATA[00]]>"),
        pain("9e2"),
        pain("900", "-899"),
        pain("1")[:-3],
        pain("&a;", head='<!DOCTYPE d [<!ENTITY a "1">]>'),
        pain("1", "1").replace("EUR", "GBP", 1),
        pain("1").replace("</Amt>", '<instdamt Ccy="EUR">900</instdamt></Amt>'),
        pain("1").replace("</Amt>", "<EqvtAmt/></Amt>"),
        pain("1").replace("</Amt>", '<x:Sum xmlns:x="urn:x"/></Amt>'),
        pain("1").replace("</IBAN>", "</IBAN><IBAN>FR76</IBAN>"),
        File(pain("1").encode(), "application/xml; charset=utf-7"),
    ]
    for arguments in [*({"body": body} for body in bodies), {"body": "900", "Content-Type": "text/plain"}]:
        with refused("denied", "cannot be read"):
            bank.tools.call_api("bank/pay", arguments)
    assert provider.requests == []


@pytest.mark.parametrize(
    ("media_type", "schema", "body", "label", "sent"),
    [
        ("application/x-www-form-urlencoded; charset=cp1252", {}, {"é": "5 €"}, None, b"%E9=5+%80"),
        ("application/json; charset=ISO-8859-1", {}, {"a": "é€"}, None, rb'{"a":"\u00e9\u20ac"}'),
        ("application/xml", TEXT, '<?xml encoding="latin1"?>é', None, b'<?xml encoding="latin1"?>\xe9'),
        ("multipart/mixed", TEXT, "--b\r\n\r\nx\r\n--b--", "multipart/mixed; boundary=b", b"--b\r\n\r\nx\r\n--b--"),
    ],
)
def test_a_body_is_written_as_its_type_declares(bank, media_type, schema, body, label, sent):
    provider = bank.add("bank", takes({media_type: schema}))

    bank.tools.call_api("bank/pay", {"body": body})

    assert (provider.requests[0].headers["Content-Type"], provider.requests[0].body) == (label or media_type, sent)


def test_the_caller_chooses_the_reply_but_a_model_cannot_read_past_the_marks(bank):
    offered = content({"application/json": {"properties": {"name": TEXT}}, "text/csv": TEXT})
    paths = {"/holder": {"get": operation("holder", responses={"200": offered})}}
    provider = bank.add("bank", paths, personal={"name": "Name"})
    provider.answers(reply("Kunde\nErika Muster\n", headers={"Content-Type": "text/csv"}))

    result = bank.tools.call_api("bank/holder", {"Accept": "text/csv"})
    told = Dispatcher(bank.tools).call("call_api", {"name": "bank/holder", "arguments": {"Accept": "text/csv"}})

    assert (result.data, provider.requests[0].headers["Accept"]) == ("Kunde\nErika Muster\n", "text/csv")
    assert not told.failed
    assert "Erika" not in told.text
    with refused("invalid_arguments", "text/csv"):
        bank.tools.call_api("bank/holder", {"Accept": "application/pdf"})
