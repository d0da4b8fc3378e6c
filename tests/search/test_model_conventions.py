"""Pooling, prefixes and replies that differ between embedding models."""

import json

import pytest

from tests.search.test_embedders import load, points, provider, tiny, write  # noqa: F401
from tests.support.bank import QUOTE, refused
from tests.support.embeddings import knowing, texts
from tests.support.provider import reply

# ruff: noqa: F811


def pooled(folder, config):
    return write(folder, tiny() | {"1_Pooling/config.json": json.dumps(config).encode()})


@pytest.mark.parametrize(
    "config",
    [
        {"pooling_mode_lasttoken": True, "pooling_mode_mean_tokens": False},
        {"pooling_mode": "lasttoken"},
        {"pooling_mode": ["lasttoken"]},
    ],
)
def test_last_token_is_taken_and_its_vectors_are_kept_apart(load, tmp_path, config):
    embedder = load(pooled(tmp_path / "last", config))

    assert points(embedder.embed(["pay pay price"])[0], 0, 0, 0, 1)
    assert embedder.key != load(pooled(tmp_path / "mean", {"pooling_mode_mean_tokens": True})).key


@pytest.mark.parametrize(
    ("config", "named"),
    [
        ({"pooling_mode_max_tokens": True}, "max"),
        ({"pooling_mode": "weightedmean"}, "weightedmean"),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": True}, "cls and mean"),
    ],
)
def test_any_other_pooling_is_refused(load, tmp_path, cli, monkeypatch, config, named):
    folder = pooled(tmp_path / "model", config)
    monkeypatch.setenv("ROUTER_SEARCH_MODEL", str(folder))

    with refused("model_unavailable", named):
        load(folder)
    assert "does not run" in cli("doctor", "--json")[1]


def test_index_may_be_left_out_when_it_is_zero(load, provider):
    provider.answers(reply({"data": [{"index": 1, "embedding": [0, 1]}, {"embedding": [1, 0]}]}))

    assert load("gemini", base_url=provider.origin).embed(["a", "b"]).tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("name", "sent"),
    [
        ("intfloat/multilingual-e5-large", "query: pay"),
        ("E5-small-v2", "query: pay"),
        ("intfloat/multilingual-e5-large-instruct", "pay"),
        ("e5-base/another-model", "pay"),
        ("bge5-small", "pay"),
    ],
)
def test_e5_is_known_by_its_name(load, provider, name, sent):
    load(name, base_url=provider.answers(knowing()).origin).embed(["pay"])

    assert texts(provider.requests) == [sent]


def test_e5_gets_its_prefixes_and_vectors_made_without_them_are_not_used(bank, monkeypatch):
    monkeypatch.delenv("ROUTER_SEARCH_MODEL")
    model = bank.provider("model").answers(knowing(["price"]))
    settings = f'[search]\nmodel = "intfloat/e5-small-v2"\nbase_url = "{model.origin}"\n'
    bank.configure(f'{settings}query_prefix = ""\npassage_prefix = ""')
    bank.add("quotes", QUOTE)
    bare = texts(model.requests)
    model.requests.clear()

    bank.configure(settings)
    assert bank.router.embed().embedded == len(bare) > 0
    bank.tools.find("latest price")

    assert texts(model.requests) == [*(f"passage: {text}" for text in bare), "query: latest price"]
