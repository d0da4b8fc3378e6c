"""Models that answer 400 to `stop`."""

import pytest
from smolagents.models import AzureOpenAIModel

from tests.support.bank import refused
from tests.support.models import turn
from tests.support.provider import reply

UNSUPPORTED = {"message": "Unsupported parameter: 'stop' is not supported with this model.", "param": "stop"}


def saying(text):
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": text}}
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    return reply({"id": "c", "created": 0, "model": "m", "choices": [choice], "usage": usage})


def without_stop(handler):
    """With nothing to stop it, the model makes up what its code printed, and goes on."""
    rambling = saying(f"{turn('print(6 * 7)')}\nObservation: 41\n{turn('final_answer(41)')}")
    if handler.received.json.get("stop"):
        reply({"error": UNSUPPORTED}, 400)(handler)
    elif len(handler.received.json["messages"]) == 2:
        rambling(handler)
    else:
        saying(turn("final_answer(42)"))(handler)


def configure(bank, endpoint, provider="openai"):
    bank.configure(f'agent = {{provider = "{provider}", model = "newest", base_url = "{endpoint.origin}/v1"}}')


def stops_sent(endpoint):
    return [bool(request.json.get("stop")) for request in endpoint.requests]


@pytest.mark.parametrize("provider", ["openai", "huggingface", "the host's"])
def test_stop_is_dropped_for_good_and_the_text_is_cut(bank, provider):
    endpoint = bank.provider("model").answers(without_stop)
    if provider != "the host's":
        configure(bank, endpoint, provider)

    for _ in range(2):
        model = None
        if provider == "the host's":
            model = AzureOpenAIModel("deployment", azure_endpoint=endpoint.origin, api_key="k", api_version="1")
        assert bank.tools.ask("What is six times seven?", model=model).answer == 42

    assert stops_sent(endpoint) == [True, False, False, False, False]


def test_another_400_is_not_retried_and_the_model_keeps_its_stop(bank):
    too_long = reply({"error": {"message": "The context is too long."}}, 400)
    endpoint = bank.provider("model").answers(too_long, saying(turn("final_answer(42)")))
    configure(bank, endpoint)

    with refused("agent_failed", "HTTP 400"):
        bank.tools.ask("What is six times seven?")
    bank.tools.ask("What is six times seven?")

    assert stops_sent(endpoint) == [True, True]
