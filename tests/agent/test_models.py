"""Models made from settings, against an endpoint on loopback."""

import sys
from importlib.util import find_spec

import pytest

from router.agent import build_model, run_agent
from router.config.settings import AgentSettings
from router.exact import exactjson
from router.model.errors import AgentFailed, InvalidSettings
from tests.support.models import ChatEndpoint

PROVIDERS = [
    "openai",
    "huggingface",
    pytest.param("litellm", marks=pytest.mark.skipif(not find_spec("litellm"), reason="needs the litellm extra")),
]


def ask(endpoint, provider, api_key):
    name = "openai/small" if provider == "litellm" else "small"
    settings = AgentSettings(provider=provider, model=name, base_url=endpoint.base_url)
    return run_agent(None, "A question?", model=build_model(settings, api_key), run_id="r1", settings=settings)


@pytest.mark.parametrize("provider", PROVIDERS)
def test_the_endpoint_gets_the_model_and_the_key(provider):
    with ChatEndpoint("final_answer(6 * 7)") as endpoint:
        assert ask(endpoint, provider, "the-key").answer == 42

    [request] = endpoint.requests
    assert request["path"] == "/v1/chat/completions"
    assert request["authorization"] == "Bearer the-key"
    assert request["body"]["model"] == "small"


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_key_for_another_service_is_not_sent_to_the_endpoint(provider, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "other")
    monkeypatch.setenv("HF_TOKEN", "other")

    with ChatEndpoint("final_answer(0)") as endpoint:
        ask(endpoint, provider, None)

    assert "other" not in endpoint.requests[0]["authorization"]


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_refused_key_is_not_repeated(provider, capfd):
    with ChatEndpoint(401) as endpoint, pytest.raises(AgentFailed, match="HTTP 401") as failure:
        ask(endpoint, provider, "the-key")

    assert "ROUTER_AGENT_CREDENTIAL" in failure.value.hint
    assert "the-key" not in exactjson.text(failure.value)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("settings", "hint"),
    [
        ({}, "ROUTER_AGENT_MODEL"),
        ({"model": "small"}, "ROUTER_AGENT_CREDENTIAL"),
        ({"model": "small", "base_url": "127.0.0.1:8080"}, "http://127.0.0.1:8080/v1"),
        ({"model": "small", "base_url": "http://127.0.0.1:port"}, "http://127.0.0.1:8080/v1"),
    ],
)
def test_a_missing_setting_is_named(settings, hint, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)

    with pytest.raises(InvalidSettings) as failure:
        build_model(AgentSettings(**settings), None)

    assert hint in failure.value.hint


@pytest.mark.parametrize("provider", ["openai", "litellm"])
def test_a_missing_library_says_how_to_install_it(provider, monkeypatch):
    monkeypatch.setitem(sys.modules, provider, None)

    with pytest.raises(InvalidSettings) as failure:
        build_model(AgentSettings(provider=provider, model="small"), "the-key")

    assert f'pip install ".[{provider}]"' in failure.value.hint
