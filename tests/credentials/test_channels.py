"""Mutual TLS, private authorities, proxies and pools, on real sockets."""

import ssl
import tempfile
import threading
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.bank import PAY, QUOTE, refused, secured
from tests.support.keys import Authority, common_name
from tests.support.provider import hang_up, reply
from tests.support.secrecy import Tunnel, everything_said

MUTUAL = secured(QUOTE | PAY, {"type": "mutualTLS"})


def pay(bank):
    return bank.tools.call_api("quotes/pay", {"body": {"amount": 1}})


def never_sent(bank, *mentions):
    """A write that may have arrived would end in `outcome_unknown`."""
    with refused("upstream_failed", *mentions) as caught:
        pay(bank)
    assert {attempt.sent for attempt in caught.value.attempts} == {False}
    assert bank.provider("quotes").requests == []
    return caught.value


@pytest.mark.parametrize("in_memory", [True, False])
def test_certificate_is_presented_rotated_and_left_nowhere(bank, authority, tls, monkeypatch, caplog, in_memory):
    if not in_memory:
        monkeypatch.delattr("os.memfd_create", raising=False)
    provider = bank.provider("quotes", authority.server())
    bank.add("quotes", MUTUAL, tls=tls)
    scratch = bank.write("scratch/marker", "").parent
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))

    pay(bank)
    for name, text in zip(("certificate", "key"), authority.issue("second"), strict=True):
        bank.write(f"apis/quotes/{name}.pem", text)
    pay(bank)

    assert [common_name(one) for one in provider.requests] == ["first", "second"]
    assert [file.name for file in scratch.iterdir()] == ["marker"]
    assert "PRIVATE KEY" not in everything_said(bank, caplog)


def test_key_may_have_a_password_and_share_a_file(bank, authority, tls, monkeypatch):
    bank.write("apis/quotes/both.pem", "".join(authority.issue("sealed", "the-password")))
    provider = bank.provider("quotes", authority.server())
    both = {"certificate": "file:both.pem", "key": "file:both.pem", "key_password": "env:PASSWORD"}
    bank.add("quotes", MUTUAL, tls=tls | both)

    monkeypatch.setenv("PASSWORD", "another")
    with refused("credential_unavailable", "key_password"):
        pay(bank)
    monkeypatch.setenv("PASSWORD", "the-password")
    pay(bank)

    assert common_name(provider.requests[0]) == "sealed"


@pytest.mark.parametrize(("name", "mentions"), [("key", "does not belong"), ("certificate", "PEM"), ("ca", "PEM")])
def test_unusable_pem_is_the_credentials_fault(bank, authority, tls, name, mentions):
    bank.provider("quotes", authority.server())
    bank.add("quotes", MUTUAL, tls=tls)
    bank.write(f"apis/quotes/{name}.pem", authority.issue("other")[1])

    with refused("credential_unavailable", mentions) as caught:
        pay(bank)

    assert caught.value.__context__ is None


def test_bundle_that_is_too_large_is_refused_and_not_cut_short(bank, authority, tls):
    bank.provider("quotes", authority.server())
    bank.add("quotes", MUTUAL, tls=tls)
    bank.write("apis/quotes/ca.pem", Authority(bank.folder).certificate + "\n" * 1_000_000 + authority.certificate)

    with refused("credential_unavailable", "ca.pem", "1,000,000 bytes"):
        pay(bank)


def test_certificate_is_required_where_the_spec_says_and_needs_https(bank, tls):
    provider = bank.add("quotes", MUTUAL)
    with refused("credential_unavailable", "`tls`"):
        pay(bank)

    bank.add("quotes", MUTUAL, tls=tls)
    with refused("credential_unavailable", "plain HTTP"):
        pay(bank)
    assert provider.requests == []


def test_server_of_an_unknown_authority_is_sent_nothing(bank, authority):
    bank.provider("quotes", authority.server(mutual=False))
    bank.add("quotes", PAY)

    never_sent(bank, "CERTIFICATE_VERIFY_FAILED")


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
@pytest.mark.parametrize("stranger", [True, False])
def test_refused_certificate_means_that_nothing_was_sent(bank, authority, tls, version, stranger):
    bank.provider("quotes", authority.server(version=version))
    bank.write("apis/quotes/other.pem", "".join(Authority(bank.folder, "Other CA").issue("stranger")))
    presented = {"certificate": "file:other.pem", "key": "file:other.pem"} if stranger else {}
    bank.add("quotes", PAY, tls={"ca": tls["ca"], **presented})

    never_sent(bank)


class TlsTunnel(Tunnel):
    """It asks for a certificate and needs none, so that a test can see whether one was shown."""

    def __init__(self, provider, context):
        self.context, self.certificates = context, []
        context.verify_mode = ssl.CERT_OPTIONAL
        super().__init__(provider)
        self.url = self.url.replace("http:", "https:")

    def get_request(self):
        plain, address = super().get_request()
        connection = self.context.wrap_socket(plain, server_side=True)
        self.certificates.append(connection.getpeercert())
        return connection, address


@pytest.fixture(params=["http", "https"])
def tunnel(request, bank, authority, tls, monkeypatch):
    monkeypatch.setenv("PROXY_PASSWORD", "proxy-secret")
    provider = bank.provider("quotes", authority.server())
    with Tunnel(provider) if request.param == "http" else TlsTunnel(provider, authority.server()) as proxy:
        bank.add("quotes", MUTUAL, tls=tls, proxy={"url": proxy.url, "user": "u", "password": "env:PROXY_PASSWORD"})
        yield proxy


def test_mutual_tls_goes_through_a_proxy_whose_password_stops_there(bank, tunnel):
    pay(bank)

    [head], [request] = tunnel.heads, bank.provider("quotes").requests
    assert head.startswith(f"CONNECT 127.0.0.1:{tunnel.target[1]} ")
    assert f"Proxy-Authorization: Basic {b64encode(b'u:proxy-secret').decode()}" in head
    assert (common_name(request), request.headers["Proxy-Authorization"]) == ("first", None)


@pytest.mark.parametrize(
    ("answer", "mentions"), [(b"HTTP/1.1 407 proxy-secret\r\n\r\n", "407"), (b"", "before sending")]
)
def test_proxys_failure_means_that_nothing_was_sent(bank, tunnel, caplog, answer, mentions):
    tunnel.answer = answer

    assert "proxy-secret" not in everything_said(bank, caplog, never_sent(bank, mentions))


@pytest.mark.parametrize("tunnel", ["https"], indirect=True)
class TestHttpsProxy:
    def test_it_is_shown_no_certificate_and_its_connection_is_used_again(self, bank, tunnel):
        assert [pay(bank).status, pay(bank).status] == [200, 200]
        assert tunnel.certificates == [None]

    def test_one_of_an_unknown_authority_is_not_given_the_password(self, bank, tunnel):
        tunnel.context = Authority(bank.folder, "Other CA").server(mutual=False)

        never_sent(bank, "CERTIFICATE_VERIFY_FAILED")

        assert tunnel.heads == []

    def test_certificate_refused_behind_it_means_that_nothing_was_sent(self, bank, tunnel):
        for name, text in zip(("certificate", "key"), Authority(bank.folder, "Other CA").issue("x"), strict=True):
            bank.write(f"apis/quotes/{name}.pem", text)

        never_sent(bank)

    def test_write_that_is_lost_behind_it_has_an_unknown_outcome(self, bank, tunnel):
        provider = bank.provider("quotes").answers(hang_up)

        with refused("outcome_unknown"):
            pay(bank)

        assert len(provider.requests) == 1


@pytest.mark.parametrize("over_tls", [False, True])
def test_plain_request_is_handed_to_the_proxy_unless_the_operation_says_none(bank, authority, tls, over_tls):
    proxy = bank.provider("proxy", authority.server(mutual=False) if over_tls else None)
    direct = {"quote": {"proxy": "none"}}
    provider = bank.add("quotes", QUOTE | PAY, proxy=proxy.origin, tls={"ca": tls["ca"]}, operations=direct)

    pay(bank)
    bank.tools.call_api("quotes/quote", {"symbol": "A"})

    assert [one.target for one in proxy.requests] == [f"{provider.origin}/payments"]
    assert [one.path for one in provider.requests] == ["/quote"]


def test_connection_that_the_server_closed_does_not_fail_a_write(bank):
    closed = threading.Event()

    def then_close(handler):
        reply()(handler)
        handler.connection.shutdown(2)
        closed.set()

    provider = bank.add("quotes", PAY).answers(then_close, reply())
    pay(bank)
    closed.wait(10)

    assert [attempt.outcome for attempt in pay(bank).attempts] == ["ok"]
    assert len(provider.requests) == 2


def test_slow_api_leaves_connections_for_another_behind_the_same_gateway(bank):
    arrived, release = threading.Semaphore(0), threading.Event()

    def answer(handler):
        if handler.path.startswith("/slow"):
            arrived.release()
            release.wait(20)
        reply()(handler)

    gateway = bank.provider("gateway").answers(answer)
    for name in ("slow", "quick"):
        bank.add(name, QUOTE, server=f"{gateway.origin}/{name}")

    with ThreadPoolExecutor(32) as pool:
        try:
            for _ in range(32):
                pool.submit(bank.tools.call_api, "slow/quote", {"symbol": "A"})
            assert all(arrived.acquire(timeout=10) for _ in range(32))
            assert bank.tools.call_api("quick/quote", {"symbol": "A"}, timeout_s=5).status == 200
        finally:
            release.set()
