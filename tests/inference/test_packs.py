"""Banks that publish an open standard in their own way get its mappings, and lookalikes do not."""

import copy
import random
import re
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest

from tests.support.bank import EVERYONE, EXAMPLES, parameter, refused
from tests.support.provider import reply

DOCS = Path(__file__).parents[2] / "docs/reference/packs.md"
SHIPPED = Path(__file__).parents[2] / "router" / "inference" / "standards"
ACCOUNT = {"account_id": "A1"}


def schema_of(*samples):
    """The schema that declares every field of these values."""
    if isinstance(samples[0], list):
        return {"type": "array", "items": schema_of(*(item for sample in samples for item in sample))}
    if isinstance(samples[0], dict):
        names = dict.fromkeys(name for sample in samples for name in sample)
        members = {name: schema_of(*(sample[name] for sample in samples if name in sample)) for name in names}
        return {"type": "object", "properties": members}
    return {"type": "string"}


def paths(address, sample, *parameters, body=None, **more):
    method, path = address.split()
    declared = [*(parameter(name, "path") for name in re.findall(r"\{(.*?)\}", path)), *parameters]
    content = {"application/json": {"schema": schema_of(sample)}}
    described = {"parameters": declared, "responses": {"200": {"description": "OK", "content": content}}, **more}
    if body:
        described["requestBody"] = {"content": {"application/json": {"schema": schema_of(body)}}}
    return {path: {method.lower(): described}}


def without(value, name):
    if isinstance(value, dict):
        return {key: without(member, name) for key, member in value.items() if key != name}
    return [without(item, name) for item in value] if isinstance(value, list) else value


def entry(bank, address):
    return bank.router.manifest("bank").get("operations", {}).get(address, {})


def evidence(bank, api="bank"):
    """The comments of the manifest in force, as one line."""
    lines = (line.strip() for line in bank.router.manifest_text(api).splitlines())
    return " ".join(line.removeprefix("# ") for line in lines if line.startswith("#"))


def pounds(amount):
    return {"Amount": amount, "Currency": "GBP"}


def euros(amount):
    return {"amount": amount, "currency": "EUR"}


def reais(amount):
    return {"amount": amount, "currency": "BRL"}


def uk_entry(number, status, day="2031-03-02"):
    return {
        "TransactionId": number,
        "Status": status,
        "CreditDebitIndicator": "Debit",
        "Amount": pounds("4.50"),
        "BookingDateTime": f"{day}T09:00:00Z",
        "CreditorAccount": {"Name": "Grocer"},
        "DebtorAccount": {"Name": "Self"},
    }


def uk_balance(kind, amount):
    return {"Type": kind, "CreditDebitIndicator": "Debit", "Amount": pounds(amount)}


def brasil_entry(number, state):
    return {
        "transactionId": number,
        "completedAuthorisedPaymentType": state,
        "creditDebitType": "DEBITO",
        "transactionAmount": reais("4.50"),
    }


def cdr_order(number, kind, *amounts):
    payments = [{"amount": amount, "to": {"nickname": "Landlord"}} for amount in amounts]
    return {"scheduledPaymentId": number, "paymentSet": payments, "recurrence": {"recurrenceUType": kind}}


UK_BALANCES = {"Data": {"Balance": [uk_balance("InterimAvailable", "90.00"), uk_balance("InterimBooked", "10.00")]}}
UK_ENTRIES = {"Data": {"Transaction": [uk_entry("T1", "BOOK"), uk_entry("T2", "PDNG")]}}
UK_PAYEE = {
    "AccountId": "A1",
    "CreditorAccount": {"SchemeName": "UK.OBIE.IBAN", "Identification": "GB01", "Name": "Jo"},
}
UK_PAYEES = {"Data": {"Beneficiary": [UK_PAYEE, {**UK_PAYEE, "AccountId": "A2"}]}}
UK_STATEMENT = {
    "StatementId": "S1",
    "StartDateTime": "2031-01-01T00:00:00Z",
    "EndDateTime": "2031-01-31T00:00:00Z",
    "StatementAmount": [uk_balance("UK.OBIE.ClosingBalance", "7.00")],
}
BERLIN_BALANCES = {
    "balances": [
        {"balanceType": "interimBooked", "balanceAmount": euros("900.00"), "creditLimitIncluded": True},
        {"balanceType": "closingBooked", "balanceAmount": euros("-100.00")},
    ]
}
BERLIN_ENTRY = {"entryReference": "E1", "transactionAmount": euros("4.50"), "creditorName": "Self", "debtorName": "Jo"}
CDR_BALANCE = {"data": {"accountId": "A1", "currentBalance": "-5.00", "availableBalance": "95.00"}}
SFTI_ENTRY = {
    "entryId": "E1",
    "transactionType": "DBIT",
    "amount": euros("4.50"),
    "transactions": [{"counterparty": {"name": "Jo"}}],
}

READS = {
    "uk balance": ("AccountBalance", "/accounts/{}/balances", UK_BALANCES, {"balance": Decimal("-10.00")}),
    "uk transactions": (
        "Transactions",
        "/accounts/{}/transactions",
        UK_ENTRIES,
        [{"transaction_id": "T1", "amount": Decimal("-4.50"), "counterparty": "Grocer", "status": "booked"}],
    ),
    "uk payees": ("PayeeList", "/beneficiaries", UK_PAYEES, [{"name": "Jo", "iban": "GB01", "account_number": None}]),
    "uk statements": (
        "StatementList",
        "/accounts/{}/statements",
        {"Data": {"Statement": [UK_STATEMENT]}},
        [{"period_end": date(2031, 1, 31), "opening_balance": None, "closing_balance": Decimal("-7.00")}],
    ),
    "uk standing orders": (
        "StandingOrderList",
        "/accounts/{}/standing-orders",
        {"Data": {"StandingOrder": [{"AccountId": "A1", "Frequency": "EvryDay", "NextPaymentAmount": pounds("3.00")}]}},
        [{"frequency": "EvryDay", "amount": Decimal("3.00")}],
    ),
    "uk direct debits": (
        "DirectDebitList",
        "/accounts/{}/direct-debits",
        {"Data": {"DirectDebit": [{"AccountId": "A1", "Name": "Gym", "MandateIdentification": "M1"}]}},
        [{"direct_debit_id": "M1", "payee": "Gym"}],
    ),
    "berlin balance": ("AccountBalance", "/accounts/{}/balances", BERLIN_BALANCES, {"balance": Decimal("-100.00")}),
    "berlin transactions": (
        "Transactions",
        "/accounts/{}/transactions",
        {"transactions": {"booked": [BERLIN_ENTRY]}},
        [{"transaction_id": "E1", "amount": Decimal("4.50"), "counterparty": "Jo"}],
    ),
    "berlin cards": (
        "CardList",
        "/card-accounts",
        {"cardAccounts": [{"resourceId": "C1", "maskedPan": "5254xx3241"}]},
        [{"card_id": "C1", "card_number": "5254xx3241"}],
    ),
    "cdr balance": ("AccountBalance", "/accounts/{}/balance", CDR_BALANCE, {"balance": -5, "currency": "AUD"}),
    "cdr standing orders": (
        "StandingOrderList",
        "/accounts/{}/payments/scheduled",
        {
            "data": {
                "scheduledPayments": [
                    cdr_order("S1", "intervalSchedule", "8.00"),
                    cdr_order("S2", "onceOff", "1.00"),
                    cdr_order("S3", "lastWeekDay", "2.00", "3.00"),
                ]
            }
        },
        [{"standing_order_id": "S1", "payee": "Landlord", "amount": 8}, {"standing_order_id": "S3", "amount": None}],
    ),
    "cdr direct debits": (
        "DirectDebitList",
        "/accounts/{}/direct-debits",
        {
            "data": {
                "directDebitAuthorisations": [{"authorisedEntity": {"description": "Gym"}, "lastDebitAmount": "-9"}]
            }
        },
        [{"payee": "Gym", "last_amount": 9}],
    ),
    "brasil balance": (
        "AccountBalance",
        "/accounts/{}/balances",
        {"data": {"availableAmount": reais("7.10"), "blockedAmount": reais("1.20"), "automaticallyInvestedAmount": {}}},
        {"balance": Decimal("8.30"), "currency": "BRL"},
    ),
    "brasil transactions": (
        "Transactions",
        "/accounts/{}/transactions",
        {"data": [brasil_entry("T1", "TRANSACAO_EFETIVADA"), brasil_entry("T2", "LANCAMENTO_FUTURO")]},
        [{"transaction_id": "T1", "amount": Decimal("-4.50")}],
    ),
    "sfti accounts": (
        "AccountList",
        "/accounts",
        {"accounts": [{"id": "A1", "designation": "Salary", "account": {"type": "IBAN", "identification": "CH01"}}]},
        [{"account_id": "A1", "name": "Salary", "iban": "CH01"}],
    ),
    "sfti transactions": (
        "Transactions",
        "/accounts/{}/transactions",
        {"transactions": [{"entries": [SFTI_ENTRY]}]},
        [{"transaction_id": "E1", "amount": Decimal("-4.50"), "counterparty": "Jo"}],
    ),
}


@pytest.mark.parametrize("case", READS)
def test_a_republished_operation_provides_its_capability(bank, case):
    capability, ending, sample, expected = READS[case]
    choose = random.Random(case).choice
    prefix = choose(["", "/v2", "/open-banking/v3.1/aisp", "/accounts/api"])
    path = prefix + ending.replace("{}", choose(["{id}", "{acct-ref}", "{AccountId}"]))
    provider = bank.add("bank", paths(f"GET {path}", sample), infer=True).answers(reply(sample))

    data = bank.tools.call_api(capability, {} if capability in ("AccountList", "CardList") else ACCOUNT).data

    records, expected = (data, expected) if isinstance(expected, list) else ([data], [expected])
    assert [{name: got[name] for name in wanted} for got, wanted in zip(records, expected, strict=True)] == expected
    assert provider.requests[0].path == prefix + ending.replace("{}", "A1")


@pytest.mark.parametrize(
    ("path", "sample"),
    [
        ("/accounts/{id}/transactions", without(UK_ENTRIES, "CreditDebitIndicator")),
        ("/accounts/{id}/transactions", without(UK_ENTRIES, "Status")),
        ("/accounts/{id}/statements/{statement}/transactions", UK_ENTRIES),
        ("/loan-accounts/{id}/transactions", UK_ENTRIES),
        ("/{brand}/accounts/{id}/transactions", UK_ENTRIES),
        ("/accounts/{id}/balances", {"Data": {"Balance": uk_balance("InterimBooked", "1.00")}}),
        ("/accounts/{id}/balance", {"balanceType": "ITBD", "date": "2031-01-01", "balance": euros("1.00")}),
    ],
)
def test_a_lookalike_gets_no_mapping(bank, path, sample):
    bank.add("bank", paths(f"GET {path}", sample), infer=True)

    assert "provides" not in entry(bank, f"GET {path}")


def test_the_same_fields_with_other_codes_are_another_standard(bank):
    document = paths("GET /accounts/{id}/balances", BERLIN_BALANCES)
    other = copy.deepcopy(document)
    schema = other["/accounts/{id}/balances"]["get"]["responses"]["200"]["content"]["application/json"]["schema"]
    schema["properties"]["balances"]["items"]["properties"]["balanceType"]["enum"] = ["CLBD", "XPCD"]
    bank.add("bank", document, infer=True)
    bank.add("other", other, infer=True)

    assert "Berlin Group" in evidence(bank)
    assert "Berlin Group" not in evidence(bank, "other")


@pytest.mark.parametrize("takes_dates", [True, False])
def test_a_period_is_sent_or_else_applied_to_the_records(bank, takes_dates):
    dates = [parameter("fromBookingDateTime")] if takes_dates else []
    provider = bank.add("bank", paths("GET /accounts/{id}/transactions", UK_ENTRIES, *dates), infer=True)
    older = [] if takes_dates else [uk_entry("T0", "Booked", "2031-02-01")]
    provider.answers(
        reply({**UK_ENTRIES, "Links": {"Next": f"{provider.origin}/accounts/A1/transactions?p=2"}}),
        reply({"Data": {"Transaction": [uk_entry("T3", "Booked"), *older]}}),
    )

    data = bank.tools.call_api("Transactions", {**ACCOUNT, "since": "2031-03-01"}).data

    assert [record["transaction_id"] for record in data] == ["T1", "T3"]
    assert provider.requests[0].query == ({"fromBookingDateTime": "2031-03-01T00:00:00Z"} if takes_dates else {})


def test_payees_are_listed_without_an_account(bank):
    document = paths("GET /accounts/{id}/beneficiaries", UK_PAYEES) | paths("GET /beneficiaries", UK_PAYEES)
    bank.add("bank", document, infer=True).answers(reply(UK_PAYEES))

    assert len(bank.tools.call_api("PayeeList", {}).data) == 2


@pytest.mark.parametrize(("extensions", "sent"), [({"x-version": "7"}, ("7", None)), ({}, ("1", "1"))])
def test_the_version_header_is_the_operations_own_or_else_a_range(bank, extensions, sent):
    headers = parameter("x-v", "header", required=True), parameter("x-min-v", "header")
    document = paths("GET /banking/accounts/{id}/balance", CDR_BALANCE, *headers, **extensions)
    provider = bank.add("bank", document, infer=True).answers(reply(CDR_BALANCE))

    bank.tools.call_api("AccountBalance", ACCOUNT)

    assert (provider.requests[0].headers["x-v"], provider.requests[0].headers["x-min-v"]) == sent


PAYMENT = {
    "amount": "1200.00",
    "currency": "gbp",
    "payee_name": "Jo",
    "payee_account": "11223312345678",
    "payer_account": "44556687654321",
    "reference": "Rent",
    "consent_id": "C1",
}
UK_PAID = {"Data": {"DomesticPaymentId": "P1", "Status": "PDNG"}}


def uk_payments(remittance):
    initiation = {
        "InstructedAmount": pounds("1.00"),
        "CreditorAccount": {"Identification": "1"},
        "RemittanceInformation": remittance,
    }
    body = {"Data": {"ConsentId": "C1", "Initiation": initiation}, "Risk": {}}
    key = parameter("x-idempotency-key", "header", required=True)
    funds = {"Data": {"FundsAvailableResult": {"FundsAvailable": "true"}}}
    return (
        paths("POST /domestic-payments", UK_PAID, key, body=body, operationId="pay")
        | paths("GET /domestic-payment-consents/{ConsentId}/funds-confirmation", funds, operationId="check")
        | paths("POST /domestic-payment-consents", {"Data": {"ConsentId": "C1"}}, body=without(body, "ConsentId"))
    )


@pytest.mark.parametrize("remittance", [{"Reference": "Rent"}, {"Unstructured": ["Rent"]}])
def test_an_open_banking_payment_is_made_in_each_versions_shape(bank, remittance):
    provider = bank.add("bank", uk_payments(remittance), infer=True).answers(reply(UK_PAID))

    result = bank.tools.call_api("DomesticPayment", PAYMENT)

    [request] = provider.requests
    assert result.data == {"payment_id": "P1", "status": "PDNG"}
    assert request.json["Data"]["Initiation"]["InstructedAmount"] == pounds("1200.00")
    assert request.json["Data"]["Initiation"]["RemittanceInformation"] == remittance
    assert request.json["Risk"] == {}
    assert request.headers["x-idempotency-key"]


def test_a_payment_without_a_payer_or_a_reference_sends_no_part_of_either(bank):
    provider = bank.add("bank", uk_payments({"Reference": "Rent"}), infer=True).answers(reply(UK_PAID))

    bank.tools.call_api("DomesticPayment", PAYMENT)
    bank.tools.call_api("DomesticPayment", without(without(PAYMENT, "payer_account"), "reference"))

    full, bare = (request.json["Data"]["Initiation"] for request in provider.requests)
    assert full["DebtorAccount"]["Identification"] == PAYMENT["payer_account"]
    assert full.keys() - bare.keys() == {"DebtorAccount", "RemittanceInformation"}


def test_a_refusal_names_the_input_that_the_provider_needs(bank):
    document = uk_payments({"Reference": "Rent"})
    body = document["/domestic-payments"]["post"]["requestBody"]["content"]["application/json"]["schema"]
    body["properties"]["Data"]["required"] = ["ConsentId"]
    bank.add("bank", document, infer=True)

    with refused("invalid_arguments") as caught:
        bank.tools.call_api("DomesticPayment", without(PAYMENT, "consent_id"))

    assert "needs `consent_id`" in caught.value.message


def test_an_available_balance_is_taken_only_without_an_overdraft_in_it(bank):
    def balances(is_included):
        return {"Data": {"Balance": [uk_balance("ITAV", "90.00") | {"CreditLine": [{"Included": is_included}]}]}}

    provider = bank.add("bank", paths("GET /accounts/{id}/balances", balances(True)), infer=True)
    provider.answers(reply(balances(False)), reply(UK_BALANCES), reply(balances(True)))

    first, second = (bank.tools.call_api("AccountBalance", ACCOUNT).data for _ in range(2))

    assert (first["balance"], second["balance"]) == (-90, -10)
    with refused("upstream_failed"):
        bank.tools.call_api("AccountBalance", ACCOUNT)


def test_a_plan_checks_the_funds_before_it_pays(bank):
    bank.add("bank", uk_payments({"Reference": "Rent"}), infer=True)

    plan = bank.tools.plan(["bank/pay", "bank/check"], have={"ConsentId": "C1", "body": {"Data": {"ConsentId": "C1"}}})

    steps = {step.name: step for step in plan.steps}
    assert "bank/check" in steps["bank/pay"].after


def test_a_small_first_payment_does_not_hide_a_standing_orders_size(bank):
    amounts = {"FirstPaymentAmount": pounds("9.00"), "RecurringPaymentAmount": pounds("5000.00")}
    body = {"Data": {"ConsentId": "C1", "Initiation": {**amounts, "CreditorAccount": {"Identification": "1"}}}}
    document = paths("POST /domestic-standing-orders", UK_PAID, body=body, operationId="order")
    bank.prod(EVERYONE, EXAMPLES / "payments.cedar", bank=(document, {"infer": True}))

    with refused("approval_required") as caught:
        bank.tools.call_api("bank/order", {"body": body})

    facts = bank.router.approvals.show(caught.value.approval_id, actor="supervisor").request["facts"]
    assert (Decimal(facts["amount"]["amount"]), facts["payee"]) == (5000, "1")
    assert bank.provider("bank").requests == []


def test_a_berlin_payment_fits_a_path_that_spells_out_the_service(bank):
    made = {"paymentId": "P1", "transactionStatus": "RCVD"}
    body = {"instructedAmount": euros("1.00"), "creditorAccount": {"iban": "DE01"}}
    document = paths("POST /v1/payments/{product}", made, body=body)
    document |= paths("GET /v1/payments/{product}/{id}/status", made)
    provider = bank.add("bank", document, infer=True).answers(reply(made))

    paid = bank.tools.call_api("DomesticPayment", without({**PAYMENT, "currency": "EUR"}, "consent_id")).data
    status = bank.tools.call_api("PaymentStatus", {"payment_id": paid["payment_id"]}).data

    assert status["status"] == "RCVD"
    base = "/v1/payments/sepa-credit-transfers"
    assert [request.path for request in provider.requests] == [base, f"{base}/P1/status"]


def test_a_berlin_path_for_all_services_judges_a_bulk_payment_by_its_total(bank):
    made = {"paymentId": "P1", "transactionStatus": "RCVD"}
    small, large = ({"instructedAmount": euros(sum_), "creditorAccount": {"iban": "DE01"}} for sum_ in ("1", "900"))
    document = paths("POST /v1/{service}/{product}", made, body={**small, "payments": [small]}, operationId="pay")
    limit = """@id("limit") forbid (principal, action == Action::"call", resource)
        when { context.facts has amount && context.facts.amount.value.greaterThan(decimal("1000.0")) };"""
    bank.prod(EVERYONE, limit, bank=(document, {"infer": True}))
    provider = bank.provider("bank").answers(reply(made))

    def pay(body):
        bank.tools.call_api("bank/pay", {"service": "bulk-payments", "product": "sepa", "body": body})

    pay(large)
    pay({"payments": [small, large]})
    for body in ({"payments": [large, large]}, {**large, "payments": [large]}, {"payments": [small, {}]}, {}):
        with refused("denied"):
            pay(body)
    with refused("invalid_arguments", "InstructedAmount"):
        pay({"payments": [{**small, "InstructedAmount": euros("5000")}]})
    with refused("invalid_arguments", "Payments"):
        pay({**small, "Payments": [large, large]})
    assert len(provider.requests) == 2


POSITION = {"position": {"units": "12.00", "side": "DR"}}
LEDGER = paths("GET /core/ledgers/{id}/position", POSITION)


def documented_pack():
    return re.search(r"```yaml\n(.*?)```", DOCS.read_text(), re.DOTALL)[1]


@pytest.mark.parametrize("folder", ["packs", "ours"])
def test_a_deployment_adds_the_documented_pack(bank, folder):
    bank.write(f"home/{folder}/ledger.yaml", documented_pack())
    if folder != "packs":
        bank.configure(f'[ingest]\npacks = "{folder}"')
    bank.add("bank", LEDGER, infer=True).answers(reply(POSITION))

    assert bank.tools.call_api("AccountBalance", ACCOUNT).data == {"balance": -12, "currency": "EUR", "as_of": None}


def test_a_sync_applies_a_new_pack_to_an_unchanged_spec(bank):
    bank.add("bank", LEDGER, infer=True)
    assert "Group Ledger" not in evidence(bank)
    bank.write("home/packs/ledger.yaml", documented_pack())

    bank.router.sync()

    assert "AccountBalance" in entry(bank, "GET /core/ledgers/{id}/position")["provides"]


def test_the_shipped_packs_pass_the_checks_of_a_deployments_own(bank):
    for file in SHIPPED.iterdir():
        bank.write(f"home/packs/{file.name}", file.read_bytes())

    bank.add("bank", paths("GET /accounts/{id}/balances", UK_BALANCES), infer=True)

    assert "AccountBalance" in entry(bank, "GET /accounts/{id}/balances")["provides"]


@pytest.mark.parametrize(
    ("right", "wrong", "mention"),
    [
        ("fields:", "feilds:", "fields"),
        ("GET /ledgers", "/ledgers", "a method and the end of a path"),
        ("AccountBalance", "AccountBalanse", "AccountBalance"),
        ("signed(units,", "signed(units.,", "JMESPath"),
        ("{account_id}", "{account}", "`account` is not one of its inputs"),
        ("  balance:", "  amount:", "must map `balance`"),
        ("operations:", "operations: [", "line"),
    ],
)
def test_a_faulty_pack_is_named_and_stops_only_inference(bank, right, wrong, mention):
    bank.write("home/packs/ledger.yaml", documented_pack().replace(right, wrong))

    with refused("invalid_spec", "ledger.yaml", mention):
        bank.add("bank", LEDGER, infer=True)
    bank.add("plain", LEDGER)


def test_a_named_folder_must_exist(bank):
    bank.configure('[ingest]\npacks = "absent"')

    with refused("invalid_settings", "ingest.packs", "absent"):
        bank.open()


def test_a_variable_switches_packs_off(bank, monkeypatch):
    monkeypatch.setenv("ROUTER_INGEST_PACKS", "none")
    bank.add("bank", paths("GET /accounts/{id}/balances", UK_BALANCES), infer=True)

    assert "UK Open Banking" not in evidence(bank)
