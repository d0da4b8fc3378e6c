"""One person is recognised behind the names that applications, the console and keys give them."""

import json
from contextlib import contextmanager
from urllib.parse import parse_qsl, urlsplit

import httpx
import pytest
from joserfc import jwt
from joserfc.jwk import ECKey

from router import Caller, Router
from router.store.tables import person_names
from tests.support.bank import EVERYONE, PAY, QUOTE, refused, spec
from tests.support.provider import reply
from tests.support.server import form_token, serving, sign_in

pytestmark = pytest.mark.slow

ATTENDED = '@id("ask-first") forbid (principal, action == Action::"call_unattended", resource);'
PAYMENT = ("payments/pay", {"body": {"to": "GB00"}})
ROLES = ["router:agent", "router:admin", "router:approver"]


def entra_v1(name, app):
    claims = {"sub": f"{name}-in-{app}", "oid": f"id-of-{name}", "upn": f"{name}@bank.example"}
    return claims if app == "console" else claims | {"appid": app}


def entra_v2(name, app):
    claims = {"sub": f"{name}-in-{app}", "oid": f"id-of-{name}", "preferred_username": f"{name}@bank.example"}
    return claims if app == "console" else claims | {"azp": app}


def okta(name, app):
    if app == "console":
        return {"sub": f"id-of-{name}", "preferred_username": f"{name}@bank.example"}
    return {"sub": f"{name}@bank.example", "uid": f"id-of-{name}", "cid": app}


each_provider = pytest.mark.parametrize("claims", [entra_v1, entra_v2, okta])
each_renamed = pytest.mark.parametrize("claims", [entra_v1, okta])
"""Release 0.1.0 took the subject of these providers' tokens for the agent."""


class Office:
    """A router in prod and its identity provider. The console's claims are an ID token's, which name no application."""

    def __init__(self, bank, served, key):
        self.bank, self.served, self.key = bank, served, key

    def token(self, claims, audience="router"):
        standard = {"iss": self.bank.provider("issuer").origin, "aud": audience, "roles": ROLES}
        standard["exp"] = int(self.bank.clock.now().timestamp()) + 300
        return jwt.encode({"alg": "ES256", "kid": "first"}, standard | claims, self.key)

    @contextmanager
    def connected(self, holder):
        """The holder is a key, or the claims of a token."""
        with Router.connect(self.served.url, holder if isinstance(holder, str) else self.token(holder)) as remote:
            yield remote.toolbox()

    def pay(self, holder, **options):
        with self.connected(holder) as tools:
            return tools.call_api(*PAYMENT, **options)

    def ask_to_pay(self, holder):
        with refused("approval_required") as caught:
            self.pay(holder)
        return caught.value.approval_id

    def propose(self, holder, name="more"):
        return self.post(holder, "/v1/submissions", {"spec": json.dumps(spec(QUOTE)), "name": name}).json()["proposal"]

    def post(self, holder, path, body=None):
        token = holder if isinstance(holder, str) else self.token(holder)
        return self.served.http.post(path, json=body, headers={"Authorization": f"Bearer {token}"})

    def approve_by_rest(self, holder, approval, proposal):
        paths = (f"/v1/approvals/{approval}/approve", f"/v1/proposals/{proposal}/approve")
        return [self.post(holder, path).status_code for path in paths]

    def approve_in_console(self, holder, approval, proposal):
        with httpx.Client(base_url=self.served.url, trust_env=False, verify=False) as client:
            if isinstance(holder, str):
                sign_in(client, holder)
            else:
                asked = dict(parse_qsl(urlsplit(client.get("/console/sign-in/oidc").headers["location"]).query))
                self.bank.id_token = self.token(holder | {"nonce": asked["nonce"]}, "console")
                client.get(asked["redirect_uri"], params={"code": "c1", "state": asked["state"]})
            form = {"csrf": form_token(client.get("/console/sync")), "verdict": "approve"}
            paths = (f"/console/review/calls/{approval}", f"/console/review/changes/{proposal}")
            return [client.post(path, data=form, follow_redirects=True).status_code for path in paths]


@contextmanager
def office_of(bank, *policies, settings=""):
    key, issuer = ECKey.generate_key("P-256", {"kid": "first"}), bank.provider("issuer")

    def answer(handler):
        if handler.received.path == "/token":
            body = {"id_token": bank.id_token}
        elif handler.received.path == "/keys":
            body = {"keys": [key.as_dict(private=False)]}
        else:
            places = {"jwks_uri": "keys", "authorization_endpoint": "authorize", "token_endpoint": "token"}
            body = {"issuer": issuer.origin} | {name: f"{issuer.origin}/{path}" for name, path in places.items()}
        reply(body)(handler)

    issuer.answers(answer)
    oidc = f'[server.oidc]\nissuer = "{issuer.origin}"\naudience = "router"\nclient_id = "console"\n'
    bank.prod(EVERYONE, *policies, settings=oidc + settings, payments=PAY)
    with serving(bank.router) as served:
        yield Office(bank, served, key)


def limit(per, rate, **more):
    lines = [f"{name} = {json.dumps(value)}" for name, value in {"per": per, "rate_limits": [rate], **more}.items()]
    return "\n".join(["[[limits]]", *lines, ""])


@each_provider
def test_nobody_approves_their_own_payment_or_proposal_with_another_token(bank, claims):
    with office_of(bank, ATTENDED) as office:
        own = office.ask_to_pay(claims("ann", "chat")), office.propose(claims("ann", "deploy"))
        assert office.approve_in_console(claims("ann", "console"), *own) == [403, 403]
        assert office.approve_by_rest(claims("ann", "desk"), *own) == [403, 403]
        assert office.approve_in_console(claims("bob", "console"), *own) == [200, 200]


@each_provider
def test_nobody_approves_their_own_with_a_key_for_any_of_their_names(bank, claims):
    with office_of(bank, ATTENDED) as office:
        ann = claims("ann", "chat")
        own = office.ask_to_pay(ann), office.propose(ann)
        for number, user in enumerate((ann["sub"], "id-of-ann", "Ann@Bank.example")):
            key = office.served.token("approver", name=f"desk-{number}", user=user)
            assert office.approve_in_console(key, *own) == [403, 403]
            assert office.approve_by_rest(key, *own) == [403, 403]
        assert office.approve_by_rest(office.served.token("approver", user="id-of-bob"), *own) == [200, 200]


def test_what_a_key_asked_for_is_its_users_own(bank):
    with office_of(bank, ATTENDED) as office:
        token = office.served.token
        own = office.ask_to_pay(token("agent", user="id-of-ann")), office.propose(token("admin", user="id-of-ann"))
        assert office.approve_by_rest(token("approver", user="id-of-ann"), *own) == [403, 403]
        assert office.approve_in_console(entra_v2("ann", "console"), *own) == [403, 403]
        assert office.approve_by_rest(entra_v2("bob", "desk"), *own) == [200, 200]


def test_keeping_the_subject_as_the_agent_still_recognises_the_person(bank):
    with office_of(bank, ATTENDED, settings='agent_claim = "sub"') as office:
        own = office.ask_to_pay(entra_v1("ann", "chat")), office.propose(entra_v1("ann", "chat"))
        assert bank.router.approvals.list()[0].agent == "ann-in-chat"
        assert office.approve_in_console(entra_v1("ann", "console"), *own) == [403, 403]


def test_a_claim_that_names_no_person_can_be_switched_off(bank):
    with office_of(bank, ATTENDED, settings="person_claims = []") as office:
        ann, bob = ({"azp": "chat", "sub": name, "oid": "the-organisation"} for name in ("ann", "bob"))
        assert office.approve_by_rest(bob, office.ask_to_pay(ann), office.propose(ann)) == [200, 200]


def test_the_links_outlive_the_server_and_name_nobody(bank):
    with office_of(bank, ATTENDED) as office:
        approval = office.ask_to_pay(entra_v2("ann", "chat"))
    bank.restart()
    with refused("denied", "Nobody may approve"):
        bank.router.approvals.approve(approval, actor="ann@bank.example")
    with bank.router._services.database.read() as connection:
        rows = connection.execute(person_names.select()).all()
    assert rows and "ann" not in str(rows)


@each_provider
def test_a_users_limit_holds_across_tokens_and_keys(bank, claims):
    with office_of(bank, settings=limit("user", "2/day")) as office:
        office.pay(claims("ann", "chat"))
        office.pay(claims("ann", "mobile"))
        for holder in (claims("ann", "desk"), office.served.token("agent", user="id-of-ann")):
            with refused("rate_limited", "this user"):
                office.pay(holder)
        office.pay(claims("bob", "chat"))
    assert len(bank.provider("payments").requests) == 3


def test_a_limit_applies_whatever_the_case_of_its_names(bank):
    bank.configure(limit("agent", "1/day", name="Advisor", api="Payments"))
    bank.add("payments", PAY)
    bank.tools.call_api(*PAYMENT)
    with refused("rate_limited"):
        bank.tools.call_api(*PAYMENT)
    bank.toolbox("other").call_api(*PAYMENT)


@each_renamed
def test_an_idempotency_key_and_a_suspension_under_the_former_name_stay_with_their_owner(bank, claims):
    ann = claims("ann", "chat")
    with office_of(bank) as office:
        bank.toolbox(ann["sub"]).call_api(*PAYMENT, idempotency_key="rent")
        office.pay(ann, idempotency_key="rent")
        assert len(bank.provider("payments").requests) == 1

        bank.router.suspensions.add("agent", ann["sub"], reason="Fraud", actor="operator")
        with refused("denied", "suspended"):
            office.pay(ann)
        office.pay(claims("bob", "chat"), idempotency_key="rent")
    assert len(bank.provider("payments").requests) == 2


def test_an_idempotency_key_stays_with_its_owner_under_another_user_claim(bank):
    with office_of(bank, settings='user_claim = "upn"') as office:
        bank.toolbox("ann-in-chat", user="ann@bank.example").call_api(*PAYMENT, idempotency_key="rent")
        office.pay(entra_v1("ann", "chat"), idempotency_key="rent")
    assert len(bank.provider("payments").requests) == 1


@each_renamed
def test_an_approval_under_the_former_name_stays_with_its_owner(bank, claims):
    ann = claims("ann", "chat")
    with office_of(bank, ATTENDED) as office:
        with refused("approval_required") as caught:
            bank.toolbox(ann["sub"]).call_api(*PAYMENT)
        approval = caught.value.approval_id
        with office.connected(ann) as tools, refused("approval_required"):
            tools.resume(approval)
        assert office.post(claims("ann", "desk"), f"/v1/approvals/{approval}/approve").status_code == 403
        assert office.post(claims("bob", "desk"), f"/v1/approvals/{approval}/approve").status_code == 200
        with office.connected(claims("bob", "chat")) as tools, refused("not_found"):
            tools.resume(approval)
        with office.connected(ann) as tools:
            tools.resume(approval)
    assert len(bank.provider("payments").requests) == 1


def test_a_limit_on_the_former_name_keeps_its_count_and_counts_nobody_else(bank):
    rules = limit("agent", "2/day", name="ann-in-chat") + limit("agent", "100/day")
    with office_of(bank, settings=rules) as office:
        bank.toolbox("ann-in-chat").call_api(*PAYMENT)
        for _ in range(3):
            office.pay(entra_v1("bob", "chat"))
        office.pay(entra_v1("ann", "chat"))
        with refused("rate_limited"):
            office.pay(entra_v1("ann", "chat"))


def test_the_application_is_the_agent_and_one_that_acts_for_nobody_keeps_its_name(bank):
    expected = [
        (entra_v1("ann", "chat"), "chat", "ann-in-chat"),
        (okta("ann", "chat"), "chat", "ann@bank.example"),
        ({"appid": "batch", "sub": "principal", "oid": "principal"}, "principal", None),
        ({"cid": "batch", "sub": "batch"}, "batch", None),
    ]
    with office_of(bank) as office:
        for claims, agent, user in expected:
            with Router.connect(office.served.url, office.token(claims)) as remote:
                assert remote.caller == Caller(agent=agent, user=user, roles=set(ROLES))


def test_two_seniors_are_two_people_whatever_they_sign_in_with(bank):
    two = '@approvers("2") permit (principal in Role::"senior", action == Action::"approve", resource);'
    senior = {"roles": [*ROLES, "senior", *(f"group-{number:040}" for number in range(100))]}
    with office_of(bank, ATTENDED, two) as office:
        waiting = office.ask_to_pay(entra_v2("ann", "chat")), office.propose(entra_v2("ann", "deploy"))

        assert office.approve_in_console(entra_v2("jo", "console"), *waiting) == [403, 403]
        assert office.approve_in_console(entra_v2("sam", "console") | senior, *waiting) == [200, 200]
        assert office.approve_by_rest(entra_v2("sam", "desk") | senior, *waiting) == [403, 403]
        assert office.approve_by_rest(entra_v2("sue", "desk") | senior, *waiting) == [200, 200]

    assert (bank.router.approvals.list(), bank.router.review.list()) == ([], [])
