"""Embedding models: from a folder, from a hub and from an endpoint, all on loopback."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from router.config.settings import SearchSettings
from router.credentials.secrets import read_secret
from router.search.embedders import load_embedder
from router.transport import Transport
from tests.support.bank import refused
from tests.support.embeddings import embeddings
from tests.support.provider import Provider, hang, hang_up, reply

WORDS = ["[CLS]", "[UNK]", "pay", "price"]
KEY = "sk-very-secret"
REAL_MODEL = os.environ.get("ROUTER_TEST_MODEL")


def message(*fields):
    """Protocol buffers, from pairs of a field's number and its value."""

    def varint(number):
        return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)

    def field(number, value):
        if isinstance(value, int):
            return varint(number << 3) + varint(value)
        data = value.encode() if isinstance(value, str) else value
        return varint(number << 3 | 2) + varint(len(data)) + data

    return b"".join(field(*pair) for pair in fields)


def weights(scale=1):
    """An ONNX model of one node, which gives each of the four words an axis of its own."""
    table = message((1, 4), (1, 4), (2, 1), (8, "table"), (9, (np.eye(4) * scale).astype("<f4").tobytes()))
    node = message((1, "table"), (1, "input_ids"), (2, "last_hidden_state"), (4, "Gather"))
    ids = message((1, "input_ids"), (2, message((1, message((1, 7))))))
    states = message((1, "last_hidden_state"), (2, message((1, message((1, 1))))))
    graph = message((1, node), (2, "tiny"), (5, table), (11, ids), (12, states))
    return message((1, 8), (7, graph), (8, message((2, 17))))


def tiny():
    tokenizer = Tokenizer(models.WordLevel({word: number for number, word in enumerate(WORDS)}, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing(single="[CLS] $A", special_tokens=[("[CLS]", 0)])
    # As published tokenizers do; padding must not reach the mean.
    tokenizer.enable_padding(length=16, pad_id=1)
    return {"tokenizer.json": tokenizer.to_str().encode(), "onnx/model.onnx": weights()}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def points(vector, *direction):
    return np.allclose(vector, np.array(direction) / np.linalg.norm(direction))


@pytest.fixture
def load(tmp_path):
    with closing(Transport()) as transport:

        def run(model, *, download=False, api_key=lambda: None, **settings):
            chosen = SearchSettings(model=str(model), **settings)
            home = tmp_path / "home"
            return load_embedder(chosen, home=home, transport=transport, api_key=api_key, download=download)

        yield run


@pytest.fixture
def provider():
    with closing(Provider()) as made:
        yield made


def test_none_switches_the_model_off(load):
    assert load("none", download=True) is None


class TestFolder:
    def test_a_vector_is_the_mean_of_the_tokens_at_unit_length(self, load, tmp_path):
        embedder = load(write(tmp_path / "m", tiny()))
        vectors = embedder.embed(["pay pay price", "", "\ud800"])
        assert vectors.dtype == np.float32
        assert points(vectors[0], 1, 0, 2, 1) and points(vectors[1], 1, 0, 0, 0) and points(vectors[2], 1, 1, 0, 0)
        assert len(embedder.embed([])) == 0

    def test_the_first_token_is_taken_if_the_model_says_so(self, load, tmp_path):
        folder = write(tmp_path / "m", tiny() | {"1_Pooling/config.json": b'{"pooling_mode_cls_token": true}'})
        assert points(load(folder).embed(["pay"])[0], 1, 0, 0, 0)

    def test_a_text_is_cut_at_128_tokens(self, load, tmp_path):
        assert points(load(write(tmp_path / "m", tiny())).embed(["pay " * 127 + "price"])[0], 1, 0, 127, 0)

    def test_threads_share_it_and_rows_keep_their_order(self, load, tmp_path):
        embedder, texts = load(write(tmp_path / "m", tiny())), ["pay " * count for count in range(40)]
        with ThreadPoolExecutor(4) as pool:
            for vectors in pool.map(embedder.embed, [texts] * 8):
                assert all(points(vector, 1, 0, count, 0) for count, vector in enumerate(vectors))

    def test_int8_weights_are_preferred(self, load, tmp_path):
        folder = write(tmp_path / "m", tiny() | {"onnx/model_quantized.onnx": weights(-1)})
        assert points(load(folder).embed([""])[0], -1, 0, 0, 0)

    @pytest.mark.parametrize("parent", ["home", "work"])
    def test_it_may_be_relative_to_the_home_or_the_working_folder(self, load, tmp_path, monkeypatch, parent):
        (tmp_path / "work").mkdir()
        monkeypatch.chdir(tmp_path / "work")
        write(tmp_path / parent / "models/m", {"tokenizer.json": tiny()["tokenizer.json"], "model.onnx": weights()})
        embedder = load("models/m")
        monkeypatch.chdir(tmp_path)
        assert embedder.name == "models/m" and embedder.embed(["pay"]).shape == (1, 4)

    def test_the_key_follows_the_content_and_not_the_place(self, load, tmp_path):
        folder = write(tmp_path / "m", tiny())
        first = load(folder).key
        assert first.isalnum() and first == load(folder).key == load(shutil.copytree(folder, tmp_path / "copy")).key
        (folder / "onnx/model.onnx").write_bytes(weights(2))
        os.utime(folder / "onnx/model.onnx", (1, 1))
        second = load(folder).key
        write(folder, {"1_Pooling/config.json": b'{"pooling_mode_cls_token": true}'})
        assert len({first, second, load(folder).key}) == 3

    @pytest.mark.parametrize("name", ["tokenizer.json", "onnx/model.onnx", "1_Pooling/config.json"])
    def test_a_damaged_file_is_reported(self, load, tmp_path, name):
        with refused("model_unavailable", "Replace the files"):
            load(write(tmp_path / "m", tiny() | {name: b"damaged"})).embed(["pay"])

    def test_a_wrong_folder_is_never_taken_for_a_hub_name(self, load, tmp_path, hub):
        with refused("model_unavailable", "tokenizer.json"):
            load(tmp_path, download=True)
        with refused("model_unavailable", "neither a folder"):
            load(tmp_path / "missing", download=True)
        assert not hub.requests


def serving(files):
    def answer(handler):
        content = files.get(handler.received.path.removeprefix("/acme/tiny/resolve/main/"))
        handler.send_response(404 if content is None else 200)
        content = content or b""
        handler.send_header("X-Repo-Commit", "c" * 40)
        handler.send_header("ETag", f'"{hashlib.sha256(content).hexdigest()}"')
        handler.send_header("Content-Length", str(len(content)))
        handler.send_header("Connection", "close")
        handler.end_headers()
        if handler.command == "GET":
            handler.wfile.write(content)

    return answer


@pytest.fixture
def hub(provider, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", provider.origin)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    # So that a developer's own token and offline mode stay out of it.
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    return provider.answers(serving(tiny()))


class TestHub:
    def test_it_downloads_once_with_a_notice(self, load, hub, caplog, tmp_path):
        embedder = load("acme/tiny", download=True)
        assert points(embedder.embed(["pay"])[0], 1, 0, 1, 0)
        assert all(request.path.startswith("/acme/tiny/resolve/") for request in hub.requests)
        hub.requests.clear()
        assert load("acme/tiny", download=True).key == load("acme/tiny").key == embedder.key
        assert load(write(tmp_path / "m", tiny())).key == embedder.key
        assert not hub.requests
        (notice,) = [record.getMessage() for record in caplog.records if record.name == "router.search"]
        assert all(words in notice for words in ("acme/tiny", "127.0.0.1", "MB", "ROUTER_SEARCH_MODEL=none"))

    def test_without_leave_it_neither_asks_the_hub_nor_imports_its_client(self, hub, tmp_path):
        script = """if True:
            import pathlib, sys
            from router import RouterError
            from router.config.settings import SearchSettings
            from router.search.embedders import load_embedder
            try:
                load_embedder(SearchSettings(), home=pathlib.Path(), transport=None, api_key=None, download=False)
            except RouterError as error:
                print(error.code, error.hint, {"huggingface_hub", "onnxruntime"} & sys.modules.keys())
        """
        said = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
        assert said.startswith("model_unavailable Run `router embed`") and said.endswith("set()\n")
        assert not hub.requests

    @pytest.mark.parametrize("answer", [reply(b"", 503), reply(b"", 401), reply(b"", 404), hang_up])
    def test_a_failure_is_quick_and_a_later_try_works(self, load, hub, answer):
        hub.answers(answer)
        started = time.monotonic()
        with refused("model_unavailable", "acme/tiny"):
            load("acme/tiny", download=True)
        assert time.monotonic() - started < 10
        hub.answers(serving(tiny()))
        assert load("acme/tiny", download=True)

    def test_a_model_without_onnx_weights_is_refused_and_not_taken_for_downloaded(self, load, hub):
        hub.answers(serving({"tokenizer.json": tiny()["tokenizer.json"]}))
        with refused("model_unavailable", "model.onnx"):
            load("acme/tiny", download=True)
        with refused("model_unavailable", "router embed"):
            load("acme/tiny")


def backwards(handler):
    texts = handler.received.json["input"]
    reply({"data": [{"index": at, "embedding": [1, len(text)]} for at, text in enumerate(texts)][::-1]})(handler)


class TestEndpoint:
    def test_it_sends_batches_and_orders_by_index(self, load, provider):
        embedder = load("small", base_url=provider.answers(backwards).origin + "/v1/", api_key=lambda: KEY)
        assert len(embedder.embed([])) == 0 and not provider.requests
        vectors = embedder.embed(["x" * length for length in range(1, 71)])
        assert vectors.dtype == np.float32 and all(points(row, 1, at + 1) for at, row in enumerate(vectors))
        assert [len(request.json["input"]) for request in provider.requests] == [32, 32, 6]
        first = provider.requests[0]
        assert (first.method, first.path, first.json["model"]) == ("POST", "/v1/embeddings", "small")
        assert first.headers["authorization"] == f"Bearer {KEY}"

    def test_the_api_key_is_optional_and_read_each_time(self, load, provider):
        embedder = load("small", base_url=provider.answers(backwards).origin, api_key=iter([None, "new"]).__next__)
        embedder.embed(["a"])
        embedder.embed(["a"])
        assert [request.headers["authorization"] for request in provider.requests] == [None, "Bearer new"]

    def test_the_key_follows_the_model_and_the_address(self, load, provider):
        pairs = [("a/b", "/v1"), ("a/b", "/v1/"), ("a/c", "/v1"), ("a/b", "/v2")]
        keys = [load(model, base_url=provider.origin + path).key for model, path in pairs]
        assert keys[0].isalnum() and keys[0] == keys[1] and len(set(keys)) == 3

    @pytest.mark.parametrize(
        "answer",
        [
            reply({"error": f"Incorrect API key provided: {KEY}"}, 401),
            reply(f"<html>{KEY}</html>"),
            reply({"data": [{"index": 0, "embedding": [1]}] * 2}),
            embeddings([1, 2]),
            embeddings([1, 2], [1]),
            embeddings([1, 2], [0, 0]),
            embeddings([1, 2], [KEY, 1]),
            embeddings([], []),
            embeddings(),
            hang,
            hang_up,
        ],
    )
    def test_a_bad_reply_is_refused_without_the_api_key(self, load, provider, answer):
        embedder = load("small", base_url=provider.answers(answer).origin, api_key=lambda: KEY, timeout_s=0.5)
        with refused("model_unavailable", provider.origin) as caught:
            embedder.embed(["a", "b"])
        assert KEY not in json.dumps(caught.value.to_dict())

    def test_vectors_may_not_change_their_length(self, load, provider):
        embedder = load("small", base_url=provider.answers(embeddings([1, 2]), embeddings([1, 2, 3])).origin)
        embedder.embed(["a"])
        with refused("model_unavailable", "from 2 to 3"):
            embedder.embed(["a"])

    def test_a_missing_credential_makes_the_model_unavailable(self, load, provider):
        embedder = load("small", base_url=provider.origin, api_key=lambda: read_secret("env:UNSET_EMBEDDINGS_KEY"))
        with refused("model_unavailable", "UNSET_EMBEDDINGS_KEY"):
            embedder.embed(["a"])
        assert not provider.requests

    @pytest.mark.parametrize("url", ["127.0.0.1/v1", "http://127.0.0.1:port", f"http://me:{KEY}@127.0.0.1/v1"])
    def test_a_malformed_address_is_refused(self, load, url):
        with refused("model_unavailable", "search.base_url") as caught:
            load("small", base_url=url)
        assert KEY not in str(caught.value)


@pytest.mark.skipif(not REAL_MODEL, reason="ROUTER_TEST_MODEL names no downloaded model; see .ci/with-model")
class TestRealModel:
    def test_meaning_counts_for_more_than_shared_words(self, load):
        intent, meant, other = load(REAL_MODEL).embed(["send money abroad", "international wire transfer", "send logs"])
        assert intent @ meant > intent @ other

    def test_a_vector_does_not_depend_on_its_batch(self, load):
        embedder, texts = load(REAL_MODEL), [f"list the last {count} payments " * count for count in range(1, 13)]
        assert np.array_equal(embedder.embed(texts), [embedder.embed([text])[0] for text in texts])
