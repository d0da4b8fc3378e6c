"""A catalog as one file: the same tools over a path or a URL, and the server's export."""

import asyncio
import io
import json
import random
import shutil
import socket
import threading
from contextlib import contextmanager
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from router import Caller, CatalogFile, Router, RouterError, adapters
from router.graph import rete_format
from router.graph.rete_format import FOOTER
from router.runtime.resources import shipped
from tests.support.bank import PAY, QUOTE, Bank, refused
from tests.support.keys import Authority
from tests.support.server import serving

rete = pytest.importorskip("rete_graph")
pytestmark = pytest.mark.slow

RULE = '@id("reads") permit (principal, action, resource) when { resource in Api::"quotes" };'
NAMES = "SELECT ?name { [] a r:Api ; r:name ?name } ORDER BY ?name"
EVERYTHING = "SELECT * { ?s ?p ?o }"


def exported(router, format="rete"):
    output = io.BytesIO()
    router.export(output, format=format)
    return output.getvalue()


def names(catalog):
    return [row["name"] for row in catalog.sparql(NAMES).rows]


@pytest.fixture(scope="module")
def file(shipped_catalog, tmp_path_factory):
    path = tmp_path_factory.mktemp("exported") / "catalog.rete"
    path.write_bytes(exported(shipped_catalog))
    return path


@pytest.fixture(scope="module")
def catalog(file):
    with CatalogFile(file) as opened:
        yield opened


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """A server of two APIs, of which agents see one. Tests that change the catalog or the policy come last."""
    bank = Bank(tmp_path_factory.mktemp("served"))
    settings = "[graph]\nviews_kept = 2\nmax_file_operations = 2\n"
    with core_ontology(bank):
        bank.prod(RULE, settings=settings, quotes=QUOTE, zebrapay=(PAY, {"domain": "zebrapay"}))
    with serving(bank.router) as served:
        served.bank, served.file = bank, f"{served.url}/catalog.rete"
        served.agent, served.admin = served.token("agent"), served.token("admin")
        served.http.headers["Authorization"] = f"Bearer {served.agent}"
        yield served
    bank.close()


@contextmanager
def core_ontology(bank):
    """Publish without the finance ontology, which is nine tenths of the work of building or validating a file."""
    folder = bank.folder / "ontology"
    shutil.copytree(shipped("ontology"), folder, ignore=shutil.ignore_patterns("finance"), dirs_exist_ok=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("router.ingest.load.ontologies.shipped", lambda _: folder)
        yield


@contextmanager
def hosting(content):
    """A plain file server, whose `content`, `etag`, `status` and `shift` of each range a test may change."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            first, last = (int(end) + host.shift for end in self.headers["range"][6:].split("-"))
            body = host.content[first : last + 1] if host.status == 206 else host.content[: host.page_bytes]
            self.send_response(host.status)
            self.send_header("content-range", f"bytes {first}-{first + len(body) - 1}/{len(host.content)}")
            self.send_header("content-length", str(len(body)))
            self.send_header("etag", host.etag)
            self.end_headers()
            host.sent += len(body)
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as host:
        vars(host).update(content=content, etag='"1"', status=206, shift=0, sent=0, page_bytes=None)
        host.url, host.handle_error = f"http://127.0.0.1:{host.server_port}/c.rete?signature=hush", lambda *_: None
        threading.Thread(target=host.serve_forever, args=(0.01,), daemon=True).start()
        yield host
        host.shutdown()


QUESTIONS = {
    "card": lambda tools: tools.dataset_card(),
    "schema": lambda tools: (tools.dataset_schema(limit=1000), tools.dataset_schema("Operation")),
    "examples": lambda tools: tools.example_queries(),
    "find": lambda tools: [tools.find_entities("PRIC tick"), tools.find_entities("quote", of="r:Operation")],
    "describe": lambda tools: [tools.describe_entity(name) for name in ("finnhub/quote", "fin:PaymentInitiation")],
}


@pytest.mark.parametrize("question", QUESTIONS)
def test_a_tool_answers_as_the_router_does(shipped_catalog, catalog, question):
    ask = QUESTIONS[question]

    assert ask(catalog) == ask(shipped_catalog.toolbox(Caller(agent="reader")).graph)


def test_queries_answer_as_the_router_does(shipped_catalog, catalog):
    def answer(source, query, **options):
        table = source.sparql(query, **options)
        return table.columns, sorted(map(repr, table.rows))

    for query in (*(one.query for one in catalog.example_queries()), "ASK { ?a r:name 'fmp' }", "DESCRIBE api:fmp"):
        assert answer(catalog, query) == answer(shipped_catalog, query)
    wider = "SELECT ?api { ?api r:delivers fin:ReferenceData }"
    assert answer(catalog, wider, reasoning=True) == answer(shipped_catalog, wider, reasoning=True)
    assert answer(catalog, wider, reasoning=True) != answer(catalog, wider)
    assert [catalog.sparql_query(f"{NAMES} {end}", limit=2).truncated for end in ("# all", "LIMIT 2")] == [True, False]


def test_a_file_of_the_first_release_still_opens(shipped_catalog, catalog, tmp_path):
    builder = rete.Builder().add(exported(shipped_catalog, "nt").decode()).pyramid(False)
    builder.card(version=str(catalog.dataset_card().revision)).export(tmp_path / "old.rete")

    with CatalogFile(tmp_path / "old.rete") as old:
        assert (old.dataset_card(), names(old)) == (catalog.dataset_card(), names(catalog))
        assert old.dataset_schema("Api") == catalog.dataset_schema("Api")


def test_the_engines_own_reader_opens_an_export(file, catalog):
    graph = rete.open(file)
    example = next(one for one in graph.examples() if one["id"] == "providers-by-cost")

    assert graph.card()["title"] == "API catalog"
    assert len(graph.query(example["sparql"])) == len(catalog.sparql(example["sparql"]).rows) > 0


def test_bad_queries_are_explained_and_open_no_connection(catalog):
    with socket.create_server(("127.0.0.1", 0)) as server:
        service = f"SELECT * {{ SERVICE SILENT <http://127.0.0.1:{server.getsockname()[1]}/> {{ ?s ?p ?o }} }}"
        for query, words in ((service, "SERVICE"), ("SELECT * { ?a nope:b ?c }", "nope:"), ("DROP ALL", "read-only")):
            with refused("invalid_query", words):
                catalog.sparql(query)

        # Past the vetting, the process's confinement still holds.
        catalog._reader.ask(service, rows=1)

        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_runaway_query_is_stopped_and_the_file_stays_usable(file):
    with CatalogFile(file, timeout_s=1, memory_mb=512) as catalog:
        answer = catalog.sparql_query("SELECT (COUNT(*) AS ?n) { ?a ?b ?c . ?d ?e ?f . ?g ?h ?i FILTER(?c != ?i) }")

        assert answer.error["code"] == "query_limit"
        assert "finnhub" in names(catalog)
    with refused("invalid_arguments", "closed"):
        catalog.dataset_card()


def test_what_is_no_whole_file_is_refused(file, tmp_path):
    whole = file.read_bytes()
    without_trailer = whole[: FOOTER.unpack(whole[-FOOTER.size :])[0]]
    cases = [
        (b"", "not a .rete file"),
        (b"@prefix r: <urn:x> ." * 99, "not a .rete file"),
        (whole[:500], "end is missing"),
        (whole[:-1], "end is missing"),
        (whole[:9000] + whole[9001:], "length"),
        (without_trailer, "checksums are missing"),
        (b"RETE" + bytes(5000) + b"RETE", "damaged"),
    ]
    for content, words in cases:
        (tmp_path / "bad.rete").write_bytes(content)
        with refused("invalid_arguments", words):
            CatalogFile(tmp_path / "bad.rete")
    with refused("not_found"):
        CatalogFile(tmp_path / "absent.rete")
    with refused("invalid_arguments", "not a file"):
        CatalogFile(tmp_path)


def test_a_changed_byte_never_changes_an_answer(file, catalog, tmp_path):
    chance, expected, refusals = random.Random(0), catalog.sparql(EVERYTHING, limit=50), 0
    for _ in range(8):
        content = bytearray(file.read_bytes())
        content[chance.randrange(len(content))] ^= 0x55
        (tmp_path / "bad.rete").write_bytes(content)
        try:
            with CatalogFile(tmp_path / "bad.rete") as bad:
                assert bad.sparql(EVERYTHING, limit=50) == expected
        except RouterError as error:
            assert "damaged" in error.message
            refusals += 1
    assert refusals


def test_a_file_that_is_replaced_is_never_mixed_with_its_successor(file, tmp_path):
    path = shutil.copy(file, tmp_path / "c.rete")
    with CatalogFile(path) as overwritten:
        path.write_bytes(file.read_bytes()[::-1] + b"longer")
        with refused("conflict", "changed"):
            overwritten.dataset_card()
    shutil.copy(file, path)
    with CatalogFile(path) as renamed_over:
        (tmp_path / "new").write_text("other")
        (tmp_path / "new").replace(path)
        assert renamed_over.dataset_card().apis == 10


def test_a_url_is_read_in_part_and_its_changes_are_noticed(file):
    with hosting(file.read_bytes()) as host:
        with CatalogFile(host.url) as catalog:
            assert catalog.dataset_card().apis == 10
            assert host.sent == catalog.fetched.bytes < catalog.fetched.file_bytes == len(host.content)
        with CatalogFile(host.url) as catalog:
            host.etag = '"2"'
            with refused("conflict", "Open it again"):
                catalog.dataset_card()
            host.etag, host.content = '"1"', host.content[::-1]
            with refused("invalid_arguments", "checksum"):
                catalog.dataset_card()


@pytest.mark.parametrize(
    ("fault", "code", "words"),
    [
        ({"status": 200}, "upstream_failed", "range of bytes"),
        ({"status": 200, "page_bytes": 50}, "upstream_failed", "range of bytes"),
        ({"shift": 1}, "upstream_failed", "range of bytes"),
        ({"status": 302, "page_bytes": 0}, "upstream_failed", "Redirects"),
        ({"status": 404, "page_bytes": 50}, "not_found", "404"),
    ],
)
def test_a_server_that_does_not_serve_ranges_is_named(file, fault, code, words):
    with hosting(file.read_bytes()) as host:
        vars(host).update(fault)
        with refused(code, words) as caught:
            CatalogFile(host.url)
    assert "hush" not in caught.value.message


def test_a_token_goes_over_plain_http_only_to_loopback():
    # The address is this host's own, but is not one of the names that count as loopback.
    with socket.create_server(("127.0.0.2", 0)) as server, refused("invalid_arguments", "expose the token"):
        CatalogFile(f"http://127.0.0.2:{server.getsockname()[1]}/c.rete", token="secret", timeout_s=1)


def test_a_files_shapes_run_confined(tmp_path):
    slow = "SELECT $this { ?a ?b ?c . ?d ?e ?f . ?g ?h ?i . ?j ?k ?l FILTER(?c = 'never' && ?l = $this) }"
    turtle = f"""@prefix sh: <http://www.w3.org/ns/shacl#> .
    <urn:x:shape> a sh:NodeShape ; sh:targetNode <urn:x:a> ; sh:sparql [ sh:select "{slow}" ] .
    <urn:x:a> <urn:x:p> {", ".join(map(str, range(200)))} ."""
    (tmp_path / "slow.rete").write_bytes(rete.build(turtle, "ttl"))

    with CatalogFile(tmp_path / "slow.rete", timeout_s=2) as catalog, refused("query_limit"):
        catalog.validate_shacl()


def test_an_agent_is_given_the_files_tools(catalog):
    offered = [tool["name"] for tool in adapters.function_definitions(catalog=True)]
    reply = adapters.Dispatcher(catalog).call("sparql_query", {"query": NAMES, "limit": 1})

    assert json.loads(reply.text)["rows"] == [{"name": "alphavantage"}]
    assert len(offered) == 7 and "dataset_card" in adapters.system_prompt(catalog=True)
    assert adapters.Dispatcher(catalog).call("call_api", {}).failed


def test_the_frameworks_take_the_files_tools(catalog):
    pydantic_ai = pytest.importorskip("pydantic_ai")
    pytest.importorskip("langgraph")
    from pydantic_ai.models.test import TestModel

    agent = pydantic_ai.Agent(TestModel(call_tools=["dataset_card"]), toolsets=[adapters.pydantic_ai_toolset(catalog)])

    assert "API catalog" in asyncio.run(agent.run("What is there?")).output
    assert "API catalog" in adapters.langchain_tools(catalog)[0].invoke({})
    assert "API catalog" in adapters.smolagents_tools(catalog)[0]()


def test_the_commands_open_no_home_and_report_what_they_fetched(cli, bank, file):
    status, output, notes = cli("sparql", "--file", file, NAMES)

    assert (status, "finnhub" in output) == (0, True)
    assert f"of {file.stat().st_size:,} bytes" in notes
    for *command, words in (
        ("card", file, "API catalog"),
        ("schema", file, "--of", "r:Api", "r:name"),
        ("examples", file, "providers-by-cost"),
        ("find", file, "price tick", "fin:PriceTick"),
        ("describe", file, "finnhub", "Finnhub"),
    ):
        assert words in cli("catalog-file", *command)[1]
    assert cli("sparql", "--file", file, "--at", "1", NAMES)[0] == 2
    assert not list(bank.home.glob("*.db"))


def test_validation_fails_the_command_on_a_violation(cli, tmp_path):
    turtle = """@prefix sh: <http://www.w3.org/ns/shacl#> .
    <urn:x:shape> sh:targetNode <urn:x:a> ; sh:property [ sh:path <urn:x:p> ; sh:minCount 1 ] ."""
    (tmp_path / "c.rete").write_bytes(rete.build(turtle, "ttl"))

    status, output, _ = cli("catalog-file", "validate", tmp_path / "c.rete")

    assert (status, json.loads(output)["violations"]) == (1, 1)


def test_the_served_file_holds_only_the_callers_view(served, monkeypatch):
    with refused("unauthenticated", "ROUTER_CATALOG_TOKEN"):
        CatalogFile(served.file)
    monkeypatch.setenv("ROUTER_CATALOG_TOKEN", served.agent)
    with CatalogFile(served.file) as own, CatalogFile(served.file, token=served.admin) as whole:
        assert (names(own), names(whole)) == (["quotes"], ["quotes", "zebrapay"])
        view = served.bank.toolbox("the-agent").graph
        assert (own.dataset_card(), own.validate_shacl("quotes")) == (
            view.dataset_card(),
            view.validate_shacl("quotes"),
        )

    for token, present in ((served.agent, False), (served.admin, True)):
        graph = rete.open(served.file, headers={"Authorization": f"Bearer {token}"})
        assert bool(graph.text_search("zebrapay")) == present
        assert bool(graph.prefix_search("zebrapay")) == present
        assert ("zebrapay" in str(list(graph.iter_quads()))) == present
        assert ("zebrapay" in str([graph.card(), graph.examples(), graph.schema()])) == present
        assert ("contentHash>" in str(graph.card()["predicates"])) == present
        assert graph.card()["extra"]["apis"] == 1 + present
    assert any(record.details["tool"] == "export" for record in served.bank.records(kind="graph"))


def test_the_server_honours_ranges_and_conditions(served):
    def get(**headers):
        return served.http.get("/catalog.rete", headers={k.replace("_", "-"): v for k, v in headers.items()})

    whole, head = get(), served.http.head("/catalog.rete")
    size, etag = len(whole.content), whole.headers["etag"]

    assert etag == f'"{sha256(whole.content).hexdigest()}"' and "private" in whole.headers["cache-control"]
    assert (head.content, head.headers["etag"], head.headers["content-length"]) == (b"", etag, str(size))
    assert get(range="bytes=10-19", if_range=etag).content == whole.content[10:20]
    assert get(range="bytes=-4").headers["content-range"] == f"bytes {size - 4}-{size - 1}/{size}"
    for other in ('"other"', whole.headers["last-modified"]):
        assert get(range="bytes=10-19", if_range=other).content == whole.content
    beyond = get(range=f"bytes={size}-")
    assert (beyond.status_code, beyond.headers["content-range"]) == (416, f"bytes */{size}")
    assert get(if_none_match=etag).status_code == 304


def test_a_replica_builds_the_same_bytes_and_a_damaged_copy_is_rebuilt(served):
    before = served.http.get("/catalog.rete").content
    for kept in served.bank.home.glob("cache/*/graph-files/*/catalog.rete"):
        kept.write_bytes(b"damaged")
    # A new snapshot names its blank nodes anew, as a replica's own does.
    shutil.rmtree(next(served.bank.home.glob("cache/*/graph-views")))

    assert served.http.get("/catalog.rete").content == before


def test_a_suspended_agent_gets_no_file(served):
    token = served.token("agent", name="stopped")
    served.router.suspensions.add("agent", "stopped", reason="incident", actor="ops")

    with refused("denied"):
        CatalogFile(served.file, token=token)


def test_a_second_server_on_the_home_offers_the_same_file_over_https(served, tmp_path, monkeypatch):
    authority, etag = Authority(tmp_path), served.http.head("/catalog.rete").headers["etag"]
    (tmp_path / "ca.pem").write_text(authority.certificate)
    (tmp_path / "chain.pem").write_text("".join(authority.issue("server")))

    with Router.open(served.bank.home) as router, serving(router, certificate=tmp_path / "chain.pem") as second:
        with refused("upstream_failed", "SSL_CERT_FILE"):
            CatalogFile(f"{second.url}/catalog.rete", token=served.agent)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        with CatalogFile(f"{second.url}/catalog.rete", token=served.agent) as catalog:
            assert names(catalog) == ["quotes"]
        assert second.http.head("/catalog.rete", headers=served.http.headers).headers["etag"] == etag


def test_a_file_that_another_release_cached_is_not_served(served, monkeypatch):
    served.http.head("/catalog.rete")
    monkeypatch.setattr(rete_format, "releases", lambda: "next")
    monkeypatch.setattr(rete_format, "build", lambda *_, **__: b"the next release's bytes")

    assert served.http.get("/catalog.rete").content == b"the next release's bytes"


def test_the_file_follows_the_policy_and_the_catalog_up_to_the_limit(served):
    def kept():
        return sorted(served.bank.home.glob("cache/*/graph-files/*/catalog.rete"))

    etag = served.http.head("/catalog.rete").headers["etag"]

    with core_ontology(served.bank):
        served.bank.prod(RULE.replace('"quotes"', '"more"'), more=QUOTE)

    reply = served.http.get("/catalog.rete", headers={"If-None-Match": etag})
    assert reply.headers["etag"] != etag
    quads = str(list(rete.open(reply.content).iter_quads()))
    assert "api:more" in quads and "api:quotes" not in quads
    before = kept()
    with refused("upstream_failed", "graph.max_file_operations"):
        CatalogFile(served.file, token=served.admin)
    assert kept() == before and len(before) == 2
