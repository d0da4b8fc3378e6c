import hashlib
from base64 import b64encode, urlsafe_b64encode
from urllib.parse import parse_qsl, urlsplit

import pytest
from joserfc import jwt
from joserfc.jwk import ECKey

from router.store.tables import ended_sessions
from tests.support.provider import reply
from tests.support.server import form_token, serving, sign_in, signed_in

pytestmark = pytest.mark.slow


def inside(client):
    return client.get("/console/sync", follow_redirects=False).status_code == 200


def test_a_key_signs_in_and_returns_to_the_page_that_was_asked_for(bank):
    with serving(bank.router) as served:
        client, key = served.http, served.token("auditor")
        assert client.get("/console/sync?offset=2").headers["location"].endswith("%2Fconsole%2Fsync%3Foffset%3D2")
        first_tab = form_token(client.get("/console/sign-in"))
        client.get("/console/sign-in")
        response = client.post("/console/sign-in", data={"csrf": first_tab, "key": key, "next": "/console/sync?a=2"})
        assert response.headers["location"] == "/console/sync?a=2"
        cookie = response.headers.get_list("set-cookie")[0]
        assert "HttpOnly" in cookie and "SameSite=lax" in cookie and key not in cookie
        assert inside(client)


def test_a_bad_key_an_agents_key_and_a_form_without_its_token_are_refused(bank):
    with serving(bank.router) as served:
        client, good = served.http, served.token("admin")
        assert client.post("/console/sign-in", data={"key": good}).status_code == 403
        assert sign_in(client, good, csrf="other").status_code == 403
        for key in ("", "é", good[:-4] + "AAAA", served.token("agent")):
            response = sign_in(client, key)
            assert response.status_code == 403 and "rk_" not in response.text
        assert not inside(client)


def test_signing_in_never_leads_to_another_site(bank):
    with serving(bank.router) as served:
        key = served.token("admin")
        for address in ("https://a.example", "//a.example", "/\\a.example", "/console//a.example", "/console/a\r\nX:"):
            assert sign_in(served.http, key, next=address).headers["location"] == "/console/catalog"


@pytest.mark.parametrize("ending", ["revoked", "old", "altered", "signed out"])
def test_a_session_ends(bank, ending):
    with serving(bank.router) as served, signed_in(served, "admin") as client:
        assert inside(client)
        if ending == "revoked":
            bank.open().keys.revoke(bank.router.keys.list()[0].id)
        elif ending == "old":
            bank.clock.advance(hours=8)
        elif ending == "altered":
            value = client.cookies["router_session"]
            client.headers["Cookie"] = f"router_session={value[:-12]}{value[-12:][::-1]}"
        else:
            client.submit("/console/sign-out")
        assert not inside(client)


def test_signing_out_ends_a_copy_of_the_cookie_on_every_replica_and_no_other_session(bank):
    with serving(bank.router) as one, serving(bank.open()) as other, signed_in(one, "admin") as bystander:
        key = one.token("admin")
        sign_in(one.http, key)
        copies = [one.http.cookies["router_session"]]
        sign_in(one.http, key)
        copies.append(one.http.cookies["router_session"])
        other.http.headers["Cookie"] = f"router_session={copies[-1]}"
        assert inside(other.http)

        one.http.post("/console/sign-out", data={"csrf": form_token(one.http.get("/console/sync"))})

        for copy in copies:
            other.http.headers["Cookie"] = f"router_session={copy}"
            assert not inside(other.http)
        assert inside(bystander)


def test_an_ended_session_is_remembered_only_while_its_cookie_could_serve(bank):
    def sign_out_after(**wait):
        bank.clock.advance(**wait)
        with signed_in(served, "admin") as client:
            client.submit("/console/sign-out")
        with bank.router._services.database.read() as connection:
            return len(connection.execute(ended_sessions.select()).all())

    with serving(bank.router) as served:
        assert [sign_out_after(hours=hours) for hours in (0, 7, 2, 9)] == [1, 2, 2, 1]


def test_another_replica_honours_the_session_and_https_makes_it_secure(bank):
    bank.configure('[server]\npublic_url = "https://router.example"')
    with serving(bank.router) as one, serving(bank.open()) as other:
        form = one.http.get("/console/sign-in")
        one.http.headers["Cookie"] = form.headers["set-cookie"].partition(";")[0]
        response = one.http.post("/console/sign-in", data={"csrf": form_token(form), "key": one.token("admin")})
        cookie = response.headers.get_list("set-cookie")[0]
        other.http.headers["Cookie"] = cookie.partition(";")[0]
        assert "Secure" in cookie and inside(other.http)


class Issuer:
    """Gives a token only for its code, the verifier of the last challenge, and the client's secret."""

    def __init__(self, bank):
        self.bank, self.origin = bank, bank.provider("issuer").answers(self.answer).origin
        self.key = self.signer = ECKey.generate_key("P-256", {"kid": "first"})
        bank.configure(f"""[server.oidc]
issuer = "{self.origin}"
audience = "router"
client_id = "console"
client_secret = "file:{bank.write("secret", "hush")}"
""")

    def begin(self, client, next="/console/review", **claims):
        address = client.get("/console/sign-in/oidc", params={"next": next}).headers["location"]
        assert address.startswith(f"{self.origin}/authorize?")
        self.asked = dict(parse_qsl(urlsplit(address).query))
        self.claims = {"iss": self.origin, "aud": "console", "azp": "console", "sub": "u17"}
        self.claims |= {"exp": int(self.bank.clock.now().timestamp()) + 300, "nonce": self.asked["nonce"]}
        self.claims |= {"roles": ["router:approver"], **claims}

    def finish(self, client, **query):
        return client.get(self.asked["redirect_uri"], params={"code": "c1", "state": self.asked["state"], **query})

    def answer(self, handler):
        places = {"jwks_uri": "keys", "authorization_endpoint": "authorize", "token_endpoint": "token"}
        if handler.received.path == "/token":
            body = self.token(handler.received)
        elif handler.received.path == "/keys":
            body = {"keys": [self.key.as_dict(private=False)]}
        else:
            body = {"issuer": self.origin} | {name: f"{self.origin}/{path}" for name, path in places.items()}
        reply(body, 400 if "error" in body else 200)(handler)

    def token(self, received):
        fields = dict(parse_qsl(received.body.decode()))
        challenge = urlsafe_b64encode(hashlib.sha256(fields["code_verifier"].encode()).digest()).decode().rstrip("=")
        given = fields["code"], challenge, fields["redirect_uri"], received.headers["Authorization"]
        secret = f"Basic {b64encode(b'console:hush').decode()}"
        if given != ("c1", self.asked["code_challenge"], self.asked["redirect_uri"], secret):
            return {"error": "invalid_grant"}
        return {"id_token": jwt.encode({"alg": "ES256", "kid": "first"}, self.claims, self.signer)}


def test_single_sign_on_gives_the_tokens_roles_for_as_long_as_the_token_lasts(bank):
    issuer = Issuer(bank)
    with serving(bank.router) as served:
        client = served.http
        assert "single sign-on" in client.get("/console/sign-in").text
        issuer.begin(client)
        assert issuer.asked["code_challenge_method"] == "S256"
        assert issuer.finish(client).headers["location"] == "/console/review"
        assert "u17" in client.get("/console/review").text
        assert issuer.finish(client).status_code == 403
        issuer.begin(client, next="//a.example")
        assert issuer.finish(client).headers["location"] == "/console/catalog"
        bank.clock.advance(seconds=300)
        assert not inside(client)


def test_single_sign_on_refuses_whatever_does_not_match(bank):
    issuer = Issuer(bank)
    with serving(bank.router) as served:
        client = served.http

        def refused(words, **query):
            response = issuer.finish(client, **query)
            assert response.status_code == 403 and words in response.text and not inside(client)

        for claims in ({"nonce": "other"}, {"aud": "router"}, {"iss": "https://a.example"}, {"exp": 1}):
            issuer.begin(client, **claims)
            refused("is not valid")
        issuer.begin(client, roles=["router:agent"])
        refused("needs the role")
        issuer.begin(client)
        refused("did not begin here", state="other")
        issuer.begin(client)
        issuer.asked["code_challenge"] = "of another browser"
        refused("gave no token")
        issuer.begin(client)
        client.cookies.clear()
        refused("cookies are off")
        issuer.begin(client)
        issuer.signer = ECKey.generate_key("P-256")
        refused("is not valid")


def test_failed_returns_from_the_issuer_are_limited_and_a_good_one_still_signs_in(bank):
    issuer = Issuer(bank)
    bank.configure(f'server.rate_limit = "2/minute"\n{(bank.home / "router.toml").read_text()}')
    with serving(bank.router) as served:

        def status(code):
            issuer.begin(served.http)
            return issuer.finish(served.http, code=code).status_code

        assert [status(code) for code in ("x", "y", "z", "c1")] == [403, 403, 429, 303]


def test_without_an_issuer_there_is_no_single_sign_on(bank):
    with serving(bank.router) as served:
        assert "single sign-on" not in served.http.get("/console/sign-in").text
        assert served.http.get("/console/sign-in/oidc").status_code == 404
