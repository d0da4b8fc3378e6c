import base64
import json

import pytest
from joserfc import jwt
from joserfc.jwk import ECKey, OctKey
from joserfc.jws import JWSRegistry
from sqlalchemy import update

from router.store.tables import api_keys
from tests.support.bank import Bank, refused
from tests.support.provider import reply
from tests.support.server import serving

METADATA = "/.well-known/oauth-protected-resource/mcp"


def status(served, token):
    return served.http.get("/metrics", headers={"Authorization": f"Bearer {token}"}).status_code


@pytest.mark.slow
def test_a_key_works_until_it_expires_or_is_revoked(bank):
    with serving(bank.router) as served:
        brief, lasting = served.token("admin", expires_in="1 day"), served.token("admin")
        assert [status(served, one) for one in (brief, lasting, lasting[:-4] + "AAAA")] == [200, 200, 401]
        bank.clock.advance(days=1)
        assert [status(served, one) for one in (brief, lasting)] == [401, 200]
        bank.open().keys.revoke(lasting.split("_")[1])
        assert status(served, lasting) == 401
    assert [record.outcome for record in bank.records(kind="key")] == ["created", "created", "revoked"]


def test_a_key_is_stored_hashed_and_the_database_cannot_widen_it(bank):
    _, token = bank.router.keys.create("advisor", roles=["agent"])
    assert not any(token[-43:].encode() in file.read_bytes() for file in bank.home.glob("router.db*"))
    assert bank.router.keys.verify(token).roles == {"agent"}
    with bank.router._services.database.write() as connection:
        body = connection.execute(api_keys.select()).one().body
        connection.execute(update(api_keys).values(body=body.replace(b'"agent"', b'"admin"')))
    assert bank.router.keys.verify(token) is None


@pytest.mark.parametrize("wrong", [{"roles": []}, {"roles": ["root"]}, {"expires_in": "9 years"}, {"expires_in": "x"}])
def test_a_key_needs_known_roles_and_a_bounded_life(bank, wrong):
    with refused("invalid_arguments"):
        bank.router.keys.create("advisor", **{"roles": ["agent"], **wrong})


def test_keys_from_the_terminal(cli, bank):
    token = cli("keys", "create", "advisor", "--role", "agent", "--attribute", "desk=fx")[1].strip()
    assert bank.router.keys.list()[0].attributes == {"desk": "fx"}
    assert cli("keys", "revoke", token.split("_")[1])[0] == 0
    listed = cli("keys", "list")[1]
    assert "revoked" in listed and token not in listed
    assert cli("keys", "revoke", "nope")[0] == 1


class Issuer:
    def __init__(self, bank, settings=""):
        self.bank, self.provider = bank, bank.provider("issuer")
        self.rotate("first")
        self.provider.answers(self.answer)
        bank.configure(f"""[server.oidc]
issuer = "{self.provider.origin}"
audience = "router"
roles_claim = "realm.roles"
attribute_claims = {{ desk = "org.desk" }}
role_names = {{ auditor = ["compliance"] }}
{settings}
""")

    def rotate(self, name):
        self.key = ECKey.generate_key("P-256", {"kid": name})

    def answer(self, handler):
        origin = self.provider.origin
        keys = {"keys": [self.key.as_dict(private=False)]}
        reply(keys if handler.received.path == "/keys" else {"issuer": origin, "jwks_uri": f"{origin}/keys"})(handler)

    def claims(self, **more):
        claims = {"iss": self.provider.origin, "aud": "router", "exp": int(self.bank.clock.now().timestamp()) + 300}
        claims |= {"azp": "advisor", "sub": "u17", "realm": {"roles": ["compliance", "router:agent"]}, **more}
        return {name: value for name, value in claims.items() if value is not None}

    def token(self, key=None, algorithm="ES256", **more):
        return jwt.encode({"alg": algorithm, "kid": self.key.kid}, self.claims(**more), key or self.key, [algorithm])


@pytest.fixture(scope="module")
def oidc(tmp_path_factory):
    bank = Bank(tmp_path_factory.mktemp("oidc"))
    issuer = Issuer(bank)
    with serving(bank.router) as served:
        yield issuer, served
    bank.close()


@pytest.mark.parametrize(
    ("claims", "expected"),
    [
        ({}, 200),
        ({"aud": ["other", "router"]}, 200),
        ({"iss": "https://issuer.example"}, 401),
        ({"iss": None}, 401),
        ({"aud": "other"}, 401),
        ({"aud": "router-two"}, 401),
        ({"aud": None}, 401),
        ({"exp": 1}, 401),
        ({"exp": None}, 401),
        ({"exp": 10**30}, 401),
        ({"nbf": 10**10}, 401),
        ({"azp": None, "sub": None}, 401),
        ({"realm": {"roles": 7}}, 401),
        ({"realm": {"roles": "compliance other"}}, 200),
        ({"realm": {"roles": ["auditor", "admin", "router:auditor"]}}, 403),
    ],
)
def test_claims_are_checked(oidc, claims, expected):
    issuer, served = oidc
    assert status(served, issuer.token(**claims)) == expected


def test_only_the_issuers_signature_counts(oidc):
    issuer, served = oidc
    parts = [{"alg": "none", "kid": issuer.key.kid}, issuer.claims()]
    unsigned = "".join(base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "." for part in parts)
    shared = issuer.token(OctKey.import_key(json.dumps(issuer.key.as_dict(private=False))), "HS256")
    foreign = issuer.token(ECKey.generate_key("P-256"))
    assert {status(served, one) for one in (unsigned, shared, foreign, "a.b.c", "..", "W10.W10.W10")} == {401}


def test_claims_become_the_caller(oidc):
    from router.server.authentication import Authenticator

    issuer, served = oidc
    identify = Authenticator(served.router._services, served.router.keys).identify
    identity = identify(issuer.token(org={"desk": "fx"}))
    caller = identity.caller
    assert (identity.name, identity.roles) == ("u17", {"agent", "auditor"})
    assert (caller.agent, caller.user, caller.attributes) == ("advisor", "u17", {"desk": "fx"})
    assert caller.roles == {"compliance", "router:agent"}
    assert identify(issuer.token(sub="advisor")).caller.user is None


@pytest.mark.slow
def test_rotation_is_followed_without_flooding_the_issuer_and_an_outage_is_bridged(bank):
    issuer = Issuer(bank)
    with serving(bank.router) as served:
        assert status(served, old := issuer.token()) == 200
        issuer.rotate("second")
        asked = len(issuer.provider.requests)
        assert (status(served, issuer.token()), len(issuer.provider.requests)) == (401, asked)
        bank.clock.advance(seconds=11)
        assert (status(served, issuer.token()), status(served, old)) == (200, 401)
        issuer.provider.answers(reply(status=500))
        bank.clock.advance(minutes=20)
        assert status(served, issuer.token()) == 200
        bank.clock.advance(hours=1)
        assert status(served, issuer.token()) == 502


def encoded(part):
    return base64.urlsafe_b64encode(part).decode().rstrip("=")


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ({"pi.atm": "1", "app_id": "router"}, 200),
        ({"typ": "at+jwt"}, 200),
        ({"x5c": ["A" * 2000]}, 200),
        ({"pi.atm": "1", "crit": ["pi.atm"]}, 401),
        ({"crit": ["absent"]}, 401),
        ({"crit": 7}, 401),
    ],
)
def test_a_private_header_parameter_is_ignored_unless_it_is_critical(oidc, header, expected):
    issuer, served = oidc
    parts = [{"alg": "ES256", "kid": issuer.key.kid, **header}, issuer.claims()]
    signed = ".".join(encoded(json.dumps(part).encode()) for part in parts)
    signature = JWSRegistry().get_alg("ES256").sign(signed.encode(), issuer.key)
    assert status(served, f"{signed}.{encoded(signature)}") == expected


def mcp_status(served, token, **headers):
    headers |= {"Authorization": f"Bearer {token}", "Accept": "application/json, text/event-stream"}
    return served.http.post("/mcp", json={"jsonrpc": "2.0", "id": 1, "method": "ping"}, headers=headers).status_code


def test_a_token_for_the_advertised_resource_opens_mcp_alone(oidc):
    issuer, served = oidc
    token = issuer.token(aud=served.http.get(METADATA).json()["resource"])
    assert (mcp_status(served, token), status(served, token)) == (200, 401)
    assert mcp_status(served, issuer.token()) == 200


def test_the_host_header_cannot_make_another_servers_token_fit(oidc):
    issuer, served = oidc
    assert mcp_status(served, issuer.token(aud="http://localhost:9/mcp"), Host="localhost:9") == 401


@pytest.mark.slow
def test_the_public_url_is_the_only_resource_once_it_is_set(bank):
    issuer = Issuer(bank, '[server]\npublic_url = "https://router.example"')
    with serving(bank.router) as served:
        tokens = [issuer.token(aud=f"{base}/mcp") for base in ("https://router.example", served.url)]
        assert [mcp_status(served, token) for token in tokens] == [200, 401]


@pytest.mark.parametrize(
    ("issuer", "settings", "scopes"),
    [
        ("https://issuer.example", "", ["openid"]),
        ("https://issuer.example", 'scopes = ["tools", "offline_access"]', ["tools", "offline_access"]),
        ("https://issuer.example", 'roles_claim = "scp"', ["router:agent"]),
        ("https://login.microsoftonline.com/tenant/v2.0", "", ["api://router/.default"]),
    ],
)
@pytest.mark.slow
def test_mcp_names_the_scopes_to_ask_for(bank, issuer, settings, scopes):
    """The issuer is not contacted, since no token is sent."""
    bank.configure(f'[server.oidc]\nissuer = "{issuer}"\naudience = "api://router"\n{settings}')
    with serving(bank.router) as served:
        assert f'scope="{" ".join(scopes)}"' in served.http.post("/mcp").headers["WWW-Authenticate"]
        assert served.http.get(METADATA).json()["scopes_supported"] == scopes
